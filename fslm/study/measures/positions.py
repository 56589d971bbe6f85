"""Measure the KL of one prediction at each position in the string.

The strings are those on which the model's `kl` is measured. That measure's own file has the same
sums in a few wide bins, and this one has a file of its own, so turning it on recomputes nothing.
`Measure`, in `base.py`, explains the methods that are overridden here.
"""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from fslm.languages.base import Capability, LanguageSummary
from fslm.learners.base import Learner
from fslm.study.measures.base import Measure, SamplingMeasure, SamplingSeed, Workload
from fslm.study.measures.kl import KL

if TYPE_CHECKING:
    import pandas as pd

    from fslm.report.panels import Section
    from fslm.report.results import Results
    from fslm.study.inputs import Inputs


class Positions(SamplingMeasure):
    """This measure shows how a model's predictions improve, or worsen, along a string."""

    positions: bool | None = None
    """Whether to write `positions.csv`, which has each model's KL at each position in the string,
    and to draw it for each language. With null, it is written for `markov_mixture` and `mixture`
    only. No model is trained again.
    """

    inputs: ClassVar[tuple[str, ...]] = ("language", "truth", "model")
    needs: ClassVar[str] = "the objective next_symbol, and a language with true probabilities"
    columns: ClassVar[tuple[str, ...]] = ()
    unlisted: ClassVar[tuple[str, ...]] = ("position_curve",)

    def parts(self, evaluation: Any) -> Mapping[str, Measure]:
        return {} if self.positions is False else {"": self.with_string_count(evaluation)}

    def recipe(self) -> dict[str, Any]:
        # `positions` decides only which languages get a file, so it is left out.
        return {name: value for name, value in super().recipe().items() if name != "positions"}

    def applies(self, language: LanguageSummary, learner: Learner) -> bool:
        is_wanted = self.positions or Capability.MIXTURE in language.capabilities
        return is_wanted and Capability.PROBABILITIES in language.capabilities

    def sample(self, sampling: SamplingSeed) -> tuple[dict[str, Any], float]:
        return KL(strings=self._strings).sample(sampling)

    def cost(self, workload: Workload) -> tuple[float, float]:
        return workload.scoring_cost(self._strings)

    @classmethod
    def compute(cls, recipe: Mapping[str, Any], inputs: "Inputs") -> dict[str, Any]:
        from fslm.evaluation.scores import score_positions

        fresh, truth = inputs.scored_strings(recipe)
        return {"position_curve": score_positions(truth, inputs.model, fresh)}

    @classmethod
    def sections(cls, results: "Results", shown_rows: "pd.DataFrame") -> Iterator["Section"]:
        from fslm.report.positions import sections

        return sections(results, shown_rows)
