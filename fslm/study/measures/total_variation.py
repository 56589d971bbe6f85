"""Measure the total variation distance (TVD) from each string's own automaton, as RegBench does.

A language with `Capability.KNOWN_SOURCES` has no true probabilities, so this measure takes the
place of the KL there. `Measure`, in `base.py`, explains the methods that are overridden here, and
`fslm.evaluation.total_variation` defines the scores.
"""

import math
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

from fslm.core.errors import FslmError
from fslm.core.examples import Objective
from fslm.languages.base import Capability, LanguageSpec, LanguageSummary
from fslm.languages.length_sampling import NoStringsError
from fslm.languages.mixtures.regbench import RegBench
from fslm.learners.base import Learner
from fslm.report.score import TVD, TVD_COLUMNS, Score
from fslm.study.inputs import Inputs, choice_of
from fslm.study.measures.base import SamplingMeasure, SamplingSeed, Workload, scores_named
from fslm.study.measures.chosen_strings import untrained_positions_note
from fslm.study.measures.further import FurtherMeasure
from fslm.study.measures.headline import HeadlineMeasure

if TYPE_CHECKING:
    import pandas as pd

_SCORES = ("tvd", "legal_share")


def _takes(objective: Objective, language: LanguageSummary) -> bool:
    return objective == "next_symbol" and Capability.KNOWN_SOURCES in language.capabilities


def _score(recipe: Mapping[str, Any], inputs: Inputs) -> dict[str, Any]:
    """Draw the recipe's strings with their automata, and score the model on them."""
    from fslm.evaluation.total_variation import score_against_sources

    language = inputs.language.model
    assert isinstance(language, RegBench)
    choice = choice_of(recipe)
    seed = inputs.seed_for(f"sources {choice.describe()}", recipe)
    drawn = language.sample_with_sources(recipe["strings"], seed, choice.length_range)
    scores: dict[str, Any] = score_against_sources(inputs.model, drawn)
    return scores | {"mean_length": float(drawn.strings.lengths.mean())}


class TotalVariation(SamplingMeasure, HeadlineMeasure):
    """This measure gives `tvd` and `legal_share` on `regbench`, on fresh strings."""

    columns: ClassVar[tuple[str, ...]] = TVD_COLUMNS
    unlisted: ClassVar = HeadlineMeasure.unlisted
    test_sets: ClassVar = {**dict.fromkeys(_SCORES, "fresh"), "validation_loss": "validation"}
    headlines: ClassVar = (TVD,)

    def parts(self, evaluation: Any) -> Mapping[str, Self]:
        return {"": self.with_string_count(evaluation)}

    def takes(self, objective: Objective, language: LanguageSummary) -> bool:
        return _takes(objective, language)

    def recipe_extras(self, learner: Learner, sampling: SamplingSeed) -> dict[str, Any]:
        # The strings are never cut, so `max_length` is left out.
        return {"seed": sampling.seed, "replicate": sampling.replicate}

    def cost(self, workload: Workload) -> tuple[float, float]:
        return workload.scoring_cost(self._strings)

    @classmethod
    def score(cls, recipe: Mapping[str, Any], inputs: Inputs) -> dict[str, Any]:
        from fslm.evaluation.scores import loss_per_token

        values = _score(recipe, inputs)
        validation = inputs.dataset.validation
        if validation:
            loss = loss_per_token(inputs.model, validation)
            # JSON has no infinity, and `select` takes a blank loss to be infinite.
            values["validation_loss"] = loss if math.isfinite(loss) else None
        return values

    @classmethod
    def row(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        return {**super().row(values), "mean_length": values.get("mean_length")}


class FurtherTotalVariation(FurtherMeasure):
    """This measure gives `tvd` and `legal_share` on `regbench`, in length ranges and on sets."""

    unlisted: ClassVar[tuple[str, ...]] = ("tvd_parts",)

    def takes(self, objective: Objective, language: LanguageSummary) -> bool:
        return _takes(objective, language)

    @property
    def test_family(self) -> None:
        # A set's own language is not an input, since `Sets` scores a model on it by the KL.
        return None

    def applies(self, language: LanguageSummary, learner: Learner) -> bool:
        assert self._chosen is not None
        return self._chosen.test_family is None

    def for_language(self, spec: LanguageSpec, tested: LanguageSpec, max_length: int) -> Self:
        assert self._chosen is not None
        if self._chosen.choice.has_runs:
            raise FslmError(
                f"evaluation.sets, on {spec.name}: its sets can give lengths, but not avoiding or "
                "containing"
            )
        return super().for_language(spec, tested, max_length)

    @classmethod
    def compute(cls, recipe: Mapping[str, Any], inputs: Inputs) -> dict[str, Any]:
        try:
            scores = _score(recipe, inputs)
        except NoStringsError as error:
            # A study's languages share their ranges, so one that does not fit is no fault.
            return {"note": str(error)}
        scores["training_length"] = int(inputs.dataset.train.lengths.max())
        is_longer = recipe.get("high", 0) > scores["training_length"]
        return scores | (untrained_positions_note(inputs.model) if is_longer else {})

    @classmethod
    def scores(cls, values: Mapping[str, Any]) -> Iterator[Score]:
        for test_set, part in values.items():
            yield from scores_named(_SCORES, test_set, part)

    @classmethod
    def row(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        return {"tvd_parts": dict(values)}

    @classmethod
    def complete(cls, table: "pd.DataFrame") -> None:
        cls.merge_parts(table, "tvd_parts")
