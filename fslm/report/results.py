"""The results table: one row for each trained model. docs/formats.md explains the columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

_FROM_SCORES = ("test_entropy", "mean_length", "kl", "kl_se", "kl_test", "kl_test_se")
_MORE_SCORES = ("kl_per_token", "test_cross_entropy", "capacity_floor")
_FROM_AUTOMATON = (
    *("entropy_se", "entropy_exact", "reachable_states", "minimal_states"),
    *("least_hidden_size", "nondeterminism"),
)
_FROM_DATASET = ("train_size", "test_size", "test_shortfall", "cut_fraction")
_COLUMNS = (
    *("learner", "automaton", "states", "symbols", "rank", "replicate", "hidden_size"),
    *("entropy", "expected_length", *_FROM_SCORES, *_MORE_SCORES, *_FROM_AUTOMATON),
    *(*_FROM_DATASET, "series", "kind", "family", "topology", "backend", "floor_applies"),
    *("automaton_path", "dataset_path", "checkpoint_path", "kl_path"),
)
# Lists, which the figures use and results.csv leaves to the KL files.
_CURVES = ("loss_curve", "training_steps", "kl_by_position", "tokens_by_position")
_MAY_BE_ABSENT = (
    *("rank", "minimal_states", "least_hidden_size"),
    *(*_FROM_SCORES, *_MORE_SCORES),
)


@dataclass
class Results:
    table: pd.DataFrame
    sweeps: list[str]  # the columns of swept settings

    def numeric(self, column: str) -> bool:
        values = self.table[column].dropna()
        return all(isinstance(v, int | float) and not isinstance(v, bool) for v in values.tolist())

    @property
    def axes(self) -> list[str]:
        """What the study varies beyond the paper's predictors."""
        drawn = self.table.loc[self.table["family"] == "random_pfsa", "nondeterminism"]
        varied = len(drawn) and self.table["nondeterminism"].nunique() > 1
        return [*self.sweeps, *(["nondeterminism"] if varied else [])]

    @property
    def extra_terms(self) -> list[str]:
        """A seed is a label: its models are repeats, not points on a line."""
        return [a for a in self.axes if self.numeric(a) and a not in ("seed", "hidden_size")]

    def along(self, column: str) -> pd.DataFrame:
        """The table, with series that span this setting's values even if they are names."""
        return self.table.assign(series=self.series(but=column))

    def series(self, but: str | None = None) -> pd.Series:
        """Models that differ in a setting with no order are different learners, never averaged."""
        series = self.table["learner"]
        for name in (n for n in self.sweeps if n != but and not self.numeric(n)):
            series = series + ["" if pd.isna(v) else f", {name}={v}" for v in self.table[name]]
        return series

    def for_csv(self) -> pd.DataFrame:
        table = self.table.drop(columns=list(_CURVES))
        # A blank would otherwise turn a column of whole numbers into 1.0, 2.0.
        for name in ("rank", "minimal_states", "least_hidden_size", *self.sweeps):
            if self.numeric(name) and all(
                n % 1 == 0 and abs(n) < 2**53 for n in table[name].dropna()
            ):
                table[name] = table[name].astype("Int64")
        return table


def sweep_column(setting: str, taken: Sequence[str]) -> str:
    """A learner's setting that shares a name with another column gets a prefix."""
    name = setting.removeprefix("options.")
    if setting == "hidden_size" or name not in (*_COLUMNS, *_CURVES, *taken):
        return name
    return f"{'option' if setting != name else 'learner'}_{name}"


def row_of(identity: Mapping[str, Any], scores: Mapping[str, Any]) -> dict[str, Any]:
    """`identity` says which model this is; `scores` is its KL file."""
    automaton = ("states", "symbols", "rank", "entropy", "expected_length", *_FROM_AUTOMATON)
    return {
        **{name: scores["automaton"][name] for name in automaton},
        **{name: scores["dataset"][name] for name in _FROM_DATASET},
        **{name: scores[name] for name in (*_FROM_SCORES, *_MORE_SCORES, *_CURVES)},
        "backend": scores["train"].get("backend", "numpy"),
        "floor_applies": scores["capacity_floor"] is not None,
        **identity,
    }


def tabulate(rows: Sequence[Mapping[str, Any]], sweeps: Sequence[str]) -> Results:
    added = [name for name in sweeps if name not in _COLUMNS]
    table = pd.DataFrame(list(rows), columns=[*_COLUMNS[:7], *added, *_COLUMNS[7:], *_CURVES])
    table = table.astype(dict.fromkeys(_MAY_BE_ABSENT, float))
    results = Results(table, list(sweeps))
    table["series"] = results.series()
    # The floor belongs to the automaton, the cut and D, whichever model it was computed for.
    same = ["automaton_path", "hidden_size", *({"max_length"} & {*sweeps})]
    if len(table):
        table["capacity_floor"] = table.groupby(same)["capacity_floor"].transform("min")
    return results
