"""Define the base class of the measures that add a score, other than the KL, to ranges and sets.

Such a measure has a part for each part of `Lengths` and of `Sets`, which says what strings to draw,
and the report shows the two parts' scores together. Its scores have files of their own, so a
study's KL files are the same with or without them. `Measure` explains the overridden methods.
"""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

from pydantic import PrivateAttr

from fslm.languages.base import Family, LanguageSpec, LanguageSummary
from fslm.learners.base import Learner
from fslm.study.measures.base import Measure, SamplingSeed, Workload
from fslm.study.measures.chosen_strings import ChosenStringsMeasure
from fslm.study.measures.lengths import Lengths
from fslm.study.measures.sets import Sets

if TYPE_CHECKING:
    import pandas as pd

_SECONDS_ON_TEST_STRINGS = 0.2  # a rough estimate, for scheduling


class FurtherMeasure(Measure):
    """A measure with a part for each length range and each test set."""

    inputs: ClassVar[tuple[str, ...]] = ("language", "test_language", "dataset", "model")
    columns: ClassVar[tuple[str, ...]] = ()

    # This is the part of `Lengths` or `Sets` whose strings are scored. None means the test strings.
    _chosen: ChosenStringsMeasure | None = PrivateAttr(None)

    def _on(self, chosen: Measure) -> Self:
        assert isinstance(chosen, ChosenStringsMeasure)
        part = self.model_copy()
        part._chosen = chosen
        return part

    def parts(self, evaluation: Any) -> Mapping[str, Measure]:
        parts: dict[str, Measure] = {}
        ranges = Lengths.model_construct(lengths=evaluation.lengths).parts(evaluation)
        sets = Sets.model_construct(sets=evaluation.sets).parts(evaluation)
        # A part's label is its `test_set` in scores.csv.
        parts |= {
            f"lengths {ends.replace(' ', '-')}": self._on(one) for ends, one in ranges.items()
        }
        parts |= {f"set {name}": self._on(one) for name, one in sets.items()}
        return parts

    def recipe(self) -> dict[str, Any]:
        chosen = self._chosen.recipe() if self._chosen else {}
        own = {name: value for name, value in super().recipe().items() if name == "version"}
        return {name: value for name, value in chosen.items() if name != "measure"} | own

    @property
    def test_family(self) -> Family | None:
        return self._chosen.test_family if self._chosen else None

    def applies(self, language: LanguageSummary, learner: Learner) -> bool:
        return self._chosen is None or self._chosen.applies(language, learner)

    def recipe_extras(self, learner: Learner, sampling: SamplingSeed) -> dict[str, Any]:
        return self._chosen.recipe_extras(learner, sampling) if self._chosen else {}

    def for_language(self, spec: LanguageSpec, tested: LanguageSpec, max_length: int) -> Self:
        if self._chosen is None:
            return self
        return self._on(self._chosen.for_language(spec, tested, max_length))

    def cautions(self, language: LanguageSummary, learner: Learner) -> Iterator[str]:
        if self._chosen:
            yield from self._chosen.cautions(language, learner)

    def cost(self, workload: Workload) -> tuple[float, float]:
        if self._chosen:
            return self._chosen.cost(workload)
        return _SECONDS_ON_TEST_STRINGS, workload.length * workload.test_strings

    @classmethod
    def join_parts(cls, parts: Mapping[str, dict[str, Any]]) -> dict[str, Any]:
        return {label: ChosenStringsMeasure.read_part(values) for label, values in parts.items()}

    @staticmethod
    def merge_parts(table: "pd.DataFrame", parts_column: str) -> None:
        """Put each model's parts beside its other scores in each range and on each set."""
        ranges, sets = (
            [dict(own) if isinstance(own, dict) else {} for own in table[column]]
            for column in ("length_bands", "named_sets")
        )
        for parts, own_ranges, own_sets in zip(table[parts_column], ranges, sets, strict=True):
            if not isinstance(parts, dict):  # This measure did not score this model.
                continue
            for label, part in parts.items():
                kind, _, name = label.partition(" ")
                # Where a model has a KL too, the facts of its strings and its note come first.
                if kind == "lengths":
                    ends = tuple(map(int, name.split("-")))
                    own_ranges[ends] = part | own_ranges.get(ends, {})
                else:
                    own_sets[name] = part | own_sets.get(name, {})
        table["length_bands"] = ranges
        table["named_sets"] = sets
