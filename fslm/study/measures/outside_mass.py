"""Measure how much probability a pretrained model gives to tokens that the language lacks.

Every other score of such a model is taken after that probability is discarded, and the rest is
renormalised. `Measure`, in `base.py`, explains the methods that this measure overrides.
"""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from fslm.core.examples import Objective, plain_strings
from fslm.languages.base import LanguageSummary
from fslm.learners.base import Learner, LearnerCapability
from fslm.study.measures.base import Measure, SamplingSeed, Workload

if TYPE_CHECKING:
    import pandas as pd

    from fslm.report.panels import Section
    from fslm.report.results import Results
    from fslm.study.inputs import Inputs

# Only this measure needs the logits of the whole vocabulary, which can double the cost of a token.
# So it reads just enough of the test strings to have this many tokens.
_TOKENS = 2_000
_SCORING_FRACTION = 0.4  # the rough time to score a token, relative to the time to train on it


class OutsideMass(Measure):
    """This measure gives the mean probability that a pretrained model puts outside the alphabet."""

    inputs: ClassVar[tuple[str, ...]] = ("dataset", "model")
    columns: ClassVar[tuple[str, ...]] = ("outside_mass",)
    test_sets: ClassVar = {"outside_mass": "test"}

    def takes(self, objective: Objective, language: LanguageSummary) -> bool:
        return True

    def applies(self, language: LanguageSummary, learner: Learner) -> bool:
        return LearnerCapability.OWN_VOCABULARY in learner.capabilities

    def recipe_extras(self, learner: Learner, sampling: SamplingSeed) -> dict[str, Any]:
        return {"tokens": _TOKENS}

    def cost(self, workload: Workload) -> tuple[float, float]:
        tokens = min(_TOKENS, workload.length * workload.test_strings)
        return _SCORING_FRACTION * workload.seconds_per_string * tokens / workload.length, tokens

    @classmethod
    def compute(cls, recipe: Mapping[str, Any], inputs: "Inputs") -> dict[str, Any]:
        masses = inputs.model.outside_mass(
            plain_strings(inputs.dataset.test).leading(recipe["tokens"])
        )
        return {"outside_mass": float(masses.mean()) if len(masses) else None}

    @classmethod
    def sections(cls, results: "Results", shown_rows: "pd.DataFrame") -> Iterator["Section"]:
        from fslm.report.outside_mass import sections

        return sections(results)
