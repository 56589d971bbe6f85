"""The results table: one row for each trained model. docs/formats.md explains the columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

# Those of the first release, in their order. A measure's own follow them.
_COLUMNS = (
    *("learner", "automaton", "states", "symbols", "rank", "replicate", "hidden_size"),
    *("entropy", "expected_length", "test_entropy", "mean_length"),
    *("kl", "kl_se", "kl_test", "kl_test_se", "kl_per_token", "test_cross_entropy"),
    *("capacity_floor", "entropy_se", "entropy_exact", "reachable_states", "minimal_states"),
    *("least_hidden_size", "nondeterminism", "train_size", "test_size", "test_shortfall"),
    *("cut_fraction", "series", "kind", "family", "topology", "backend", "floor_applies"),
    *("automaton_path", "dataset_path", "checkpoint_path", "kl_path"),
)
_COUNTS = (
    "states",
    "rank",
    "reachable_states",
    "minimal_states",
    "least_hidden_size",
    "nondeterminism",
)
_MAY_BE_ABSENT = (*_COUNTS, *_COLUMNS[_COLUMNS.index("entropy") : _COLUMNS.index("entropy_exact")])


@dataclass
class Results:
    table: pd.DataFrame
    sweeps: list[str]  # the columns of swept settings
    unlisted: Sequence[str] = ()  # columns for the figures, which results.csv leaves out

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
        table = self.table.drop(columns=list(self.unlisted))
        # A blank would otherwise turn a column of whole numbers into 1.0, 2.0.
        for name in (*_COUNTS, *self.sweeps):
            if self.numeric(name) and all(
                n % 1 == 0 and abs(n) < 2**53 for n in table[name].dropna()
            ):
                table[name] = table[name].astype("Int64")
        return table


def sweep_column(setting: str, taken: Sequence[str]) -> str:
    """A learner's setting that shares a name with another column gets a prefix."""
    name = setting.removeprefix("options.")
    if setting == "hidden_size" or name not in (*_COLUMNS, *taken):
        return name
    return f"{'option' if setting != name else 'learner'}_{name}"


def tabulate(
    rows: Sequence[Mapping[str, Any]],
    sweeps: Sequence[str],
    measured: Sequence[str] = (),
    unlisted: Sequence[str] = (),
) -> Results:
    """`measured` and `unlisted` are the measures' columns. What a row lacks is blank."""
    added = [name for name in sweeps if name not in _COLUMNS]
    columns = dict.fromkeys([*_COLUMNS[:7], *added, *_COLUMNS[7:], *measured, *unlisted])
    table = pd.DataFrame(list(rows), columns=list(columns))
    for name in _MAY_BE_ABSENT:
        table[name] = table[name].astype(float if table[name].isna().any() else table[name].dtype)
    results = Results(table, list(sweeps), unlisted)
    table["series"] = results.series()
    return results
