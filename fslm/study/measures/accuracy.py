"""Measure the accuracy of a model that was trained on labels, on its dataset's test strings.

`Measure`, in `base.py`, explains the methods that this measure overrides, and
`fslm.evaluation.accuracy` defines the scores. `further_accuracy.py` gives the same scores on other
strings, and for a language model.
"""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from fslm.core.errors import FslmError
from fslm.core.examples import Examples, Objective
from fslm.languages.base import LanguageSummary
from fslm.learners.base import Learner
from fslm.report.score import ACCURACY, ACCURACY_COLUMNS, ACCURACY_SCORES
from fslm.study.measures.base import SamplingSeed, Workload
from fslm.study.measures.headline import HeadlineMeasure

if TYPE_CHECKING:
    from fslm.study.inputs import Inputs


class Accuracy(HeadlineMeasure):
    """This measure gives the accuracy on the test strings, under an objective of labels."""

    # `length_guess` is the accuracy in recognition of a guess that sees only a string's length.
    # `test_seen` is the share of the test strings that are training strings too.
    columns: ClassVar[tuple[str, ...]] = (
        *ACCURACY_COLUMNS,
        "length_guess",
        "test_seen",
        "mean_length",
    )
    test_sets: ClassVar = {
        **dict.fromkeys(ACCURACY_SCORES, "test"),
        "length_guess": "test",
        "validation_loss": "validation",
    }
    headlines: ClassVar = (ACCURACY,)

    def takes(self, objective: Objective, language: LanguageSummary) -> bool:
        return objective != "next_symbol"

    def recipe_extras(self, learner: Learner, sampling: SamplingSeed) -> dict[str, Any]:
        # Nothing is drawn, so the inputs alone decide the file.
        return {}

    def cost(self, workload: Workload) -> tuple[float, float]:
        return workload.scoring_cost(workload.test_strings)

    @classmethod
    def score(cls, recipe: Mapping[str, Any], inputs: "Inputs") -> dict[str, Any]:
        from fslm.evaluation.accuracy import (
            accuracy_from_length,
            label_loss,
            score_accuracy,
            share_seen,
        )

        train, test, validation = inputs.dataset
        assert isinstance(train, Examples) and isinstance(test, Examples)
        if not len(test):
            raise FslmError("the disjoint split left no string to test on")
        values = score_accuracy(inputs.model, test)
        values["label_objective"] = test.labelling.objective
        values["test_seen"] = share_seen(train, test)
        if test.labelling.objective == "recognition":
            values["length_guess"] = accuracy_from_length(train, test)
        if isinstance(validation, Examples):
            loss = label_loss(inputs.model, validation)
            # JSON has no infinity, and `select` takes a blank loss to be infinite.
            values["validation_loss"] = loss if math.isfinite(loss) else None
        return values
