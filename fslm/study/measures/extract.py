"""Measure how well a small automaton, extracted from a model, matches it and the language.

`Measure`, in `base.py`, explains the methods that this measure overrides. A recipe is the settings
that decide the measure's stored file, and `truth` gives the language's next-symbol distributions.
"""

import math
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

# The automaton learns from this many times as many strings as it is scored on.
_TRAINING_FACTOR = 5
# These two values are rough estimates, for scheduling.
_SECONDS_PER_TOKEN = 5e-5
_MEMORY_FACTOR = 10


class Extract(SamplingMeasure):
    """This measure extracts a small deterministic automaton from each model, and scores it."""

    extract: bool = False
    """Whether to extract an automaton from each model, except on a corpus. It learns from five
    times `evaluation.strings` of the model's strings, and no model is trained again. This adds
    `extraction.csv` and the columns `extracted_states`, `extracted_kl` (the KL from the language,
    on the same strings as `kl`) and `extracted_distance` (the KL from the model).
    """

    needs: ClassVar[str] = "a language that is not a corpus"
    inputs: ClassVar[tuple[str, ...]] = ("language", "truth", "model")
    columns: ClassVar[tuple[str, ...]] = ("extracted_states", "extracted_kl", "extracted_distance")
    test_sets: ClassVar = {"extracted_kl": "fresh", "extracted_distance": "model"}

    def parts(self, evaluation: Any) -> Mapping[str, Measure]:
        return {"": self.with_string_count(evaluation)} if self.extract else {}

    def applies(self, language: LanguageSummary, learner: Learner) -> bool:
        return Capability.PROBABILITIES in language.capabilities

    def sample(self, sampling: SamplingSeed) -> tuple[dict[str, Any], float]:
        # The automaton is scored on the same strings as the model's own KL.
        return KL(strings=self._strings).sample(sampling)

    def cost(self, workload: Workload) -> tuple[float, float]:
        tokens = _TRAINING_FACTOR * self._strings * workload.length
        seconds = 1 + _SECONDS_PER_TOKEN * tokens
        tokens_in_memory = _MEMORY_FACTOR * tokens
        return seconds, tokens_in_memory

    @classmethod
    def compute(cls, recipe: Mapping[str, Any], inputs: "Inputs") -> dict[str, Any]:
        from fslm.evaluation.divergence import kl
        from fslm.evaluation.extraction import extract
        from fslm.evaluation.sampled import stepwise_kl

        model = inputs.model
        count = recipe["strings"]
        max_length = recipe["max_length"]
        automaton = extract(
            model,
            strings=_TRAINING_FACTOR * count,
            seed=inputs.seed_for("extraction"),
            max_length=max_length,
        )
        strings, truth = inputs.scored_strings(recipe)
        seed = inputs.seed_for("distance")
        scores = {
            "extracted_kl": stepwise_kl(truth, automaton, strings).estimate,
            "extracted_distance": kl(
                model, automaton, strings=count, seed=seed, max_length=max_length
            ),
        }
        values: dict[str, Any] = {"extracted_states": automaton.states}
        for name, score in scores.items():
            # JSON has no infinity, so an infinite KL is stored as text.
            values[name] = score.value if math.isfinite(score.value) else "inf"
        return values

    @classmethod
    def sections(cls, results: "Results", shown_rows: "pd.DataFrame") -> Iterator["Section"]:
        from fslm.report.probes_and_extraction import extraction_sections

        return extraction_sections(results, shown_rows)
