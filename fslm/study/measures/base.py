"""Define the interface of a measure: its settings, its stored file, its columns and its figures.

A measure is something that a study computes for each model, such as its KL. Its recipe is the
settings that decide its stored file, and the file's key is a hash of the recipe and of its inputs'
keys. The inputs are named by the roles that `tasks.py` lists. A truth is a file of sampled strings
with their true next-symbol distributions. A language has such a file only if it is slow to compute
those distributions.

Planning, which lists the files to make, calls the methods from `parts` to `cost`. A job then calls
`compute`, and the report calls the methods after it.
"""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from pydantic import PrivateAttr

from fslm.core.examples import Objective
from fslm.core.settings import Settings
from fslm.languages.base import Family, LanguageSpec, LanguageSummary
from fslm.learners.base import Learner
from fslm.report.score import Headline, Score

if TYPE_CHECKING:
    import pandas as pd

    from fslm.report.panels import Section
    from fslm.report.results import Results
    from fslm.study.inputs import Inputs


# As the mean length of a sample, 0 stands for the language's own mean length.
USUAL_LENGTH = 0
# These are rough estimates, for scheduling.
FIXED_SECONDS = 0.1
SCORING_FRACTION = 0.2  # the time to score a string, relative to the time to train on it


class SamplingSeed(NamedTuple):
    """The settings that decide which strings are drawn, apart from their language and number."""

    seed: int
    replicate: int
    max_length: int


class Workload(NamedTuple):
    """The facts about a model from which a measure estimates its own cost."""

    learner: Learner
    seconds_per_string: float  # the time to train, divided by the training strings
    length: float  # the mean length of a string, in tokens
    test_strings: int

    def scoring_cost(self, strings: int) -> tuple[float, float]:
        """Return a measure's `cost`, if it scores this many strings of the usual length."""
        seconds = FIXED_SECONDS + SCORING_FRACTION * self.seconds_per_string * strings
        return seconds, self.length * strings


def scores_named(
    names: Iterable[str], test_set: str, values: Mapping[str, Any], in_results: bool = False
) -> Iterator[Score]:
    """Yield a row of scores.csv for each of `names` that has a value."""
    for name in names:
        if values.get(name) is not None:
            yield Score(test_set, name, values[name], values.get(f"{name}_se"), in_results)


class Measure(Settings):
    """A quantity that a study computes for each model, and stores as a JSON file.

    A measure's fields are config keys under `evaluation`, and affect the keys of its own files
    only. Planning loads every measure, so scipy, pandas and matplotlib are imported inside methods.
    """

    stage: ClassVar[str] = "measure"
    # The measure is computed from the files with these roles, as far as the language has them.
    # Models with equal recipes and inputs share one file.
    inputs: ClassVar[tuple[str, ...]] = ("language", "dataset", "model")
    # This is true if `compute` may run a user's language itself, and not only read a `truth`.
    runs_language: ClassVar[bool] = False
    # `columns` go into results.csv. `unlisted` values are added to a row for the figures only.
    columns: ClassVar[tuple[str, ...]]
    unlisted: ClassVar[tuple[str, ...]] = ()
    # This maps each column that is a score to the strings that it is measured on, such as "fresh"
    # (newly sampled) or "test". A score's standard error is in the column `NAME_se`.
    test_sets: ClassVar[Mapping[str, str]] = {}
    # A `HeadlineMeasure` lists here the scores by which a report can rank learners.
    headlines: ClassVar[tuple[Headline, ...]] = ()
    # Some measures are turned on by a setting of their own name, such as `evaluation.probe`. For
    # those, this says in words what `applies` requires, such as "an automaton", so that the report
    # can say why a model was left out.
    needs: ClassVar[str] = ""

    def parts(self, evaluation: Any) -> Mapping[str, "Measure"]:
        """Return one measure for each file that a model gets, by label; none if it is turned off.

        Most measures have one part, labelled "". `Lengths` has one for each range, as in "41 128".
        `evaluation` holds the settings of all measures.
        """
        return {"": self}

    @property
    def test_family(self) -> Family | None:
        """The family of the one language on which models are scored, if that is not their own.

        That language is then an input with the role `test_language`.
        """
        return None

    def takes(self, objective: Objective, language: LanguageSummary) -> bool:
        """Return whether this measure suits the models of this objective on this language.

        Most measures need a language model, and so take only `next_symbol`.
        """
        return objective == "next_symbol"

    def applies(self, language: LanguageSummary, learner: Learner) -> bool:
        """Return whether this measure can be taken of this learner on this language."""
        return True

    def recipe_extras(self, learner: Learner, sampling: SamplingSeed) -> dict[str, Any]:
        """Return what this measure's recipe holds beside its settings."""
        return sampling._asdict()

    def sample(self, sampling: SamplingSeed) -> tuple[dict[str, Any], float]:
        """Return the recipe of this measure's `truth` input, and the mean length of its strings.

        Nothing is drawn here. `sampling` holds the seed and the like, with which a job will draw
        them. The length may be `USUAL_LENGTH`. Only a measure that has `truth` among its inputs
        needs this method.
        """
        raise NotImplementedError

    def check(self, spec: LanguageSpec) -> None:
        """Raise an error during planning if measuring this language would exceed a limit."""

    def for_language(self, spec: LanguageSpec, tested: LanguageSpec, max_length: int) -> Self:
        """Return this measure, checked and completed for the models of the language `spec`.

        `tested` is the language of `test_family`, or else `spec` itself.
        """
        self.check(spec)
        return self

    def cautions(self, language: LanguageSummary, learner: Learner) -> Iterator[str]:
        """Yield the warnings that planning should give, whether or not the measure applies."""
        return iter(())

    def cost(self, workload: Workload) -> tuple[float, float]:
        """Return estimates of the seconds that one file takes, and of the tokens in memory."""
        return 1, 0

    @classmethod
    @abstractmethod
    def compute(cls, recipe: Mapping[str, Any], inputs: "Inputs") -> dict[str, Any]:
        """Return the values to store, which must be JSON data."""

    @classmethod
    def join_parts(cls, parts: Mapping[str, dict[str, Any]]) -> dict[str, Any]:
        """Combine the files of a model's parts into the values that `scores` and `row` take."""
        return parts[""]

    @classmethod
    def scores(cls, values: Mapping[str, Any]) -> Iterator[Score]:
        """Yield a model's scores. `values` is empty if the model has not been measured yet."""
        for name, test_set in cls.test_sets.items():
            if values.get(name) is not None:
                yield Score(test_set, name, float(values[name]), values.get(f"{name}_se"))

    @classmethod
    def row(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return a model's columns that are not scores."""
        scores = {*cls.test_sets, *(f"{name}_se" for name in cls.test_sets)}
        names = (*cls.columns, *cls.unlisted)
        return {name: values.get(name) for name in names if name not in scores}

    @classmethod
    def complete(cls, table: "pd.DataFrame") -> None:
        """Fill in, in place, the values that one model's row takes from other rows."""

    @classmethod
    def sections(cls, results: "Results", shown_rows: "pd.DataFrame") -> Iterator["Section"]:
        """Yield this measure's sections of the report.

        `results` holds all the study's results. `shown_rows` has a row for each model on the page,
        with the `series` (the line or colour of a figure) that it is drawn in. This method is
        called for every report, even if no model has this measure.
        """
        return iter(())


class SamplingMeasure(Measure):
    """A measure that scores a model on `evaluation.strings` freshly sampled strings."""

    _strings: int = PrivateAttr(0)

    def with_string_count(self, evaluation: Any, **changes: Any) -> Self:
        """Return a copy with these changes, which knows how many strings to draw."""
        part = self.model_copy(update=changes)
        part._strings = evaluation.strings
        return part

    def recipe(self) -> dict[str, Any]:
        return {**super().recipe(), "strings": self._strings}
