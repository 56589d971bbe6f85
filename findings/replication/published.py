"""The published results, as the workflow wrote them."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd

from findings.markdown import unfinished
from fslm.formats.tables import read_csv

# Each split, and the estimate of KL that the page gives under it.
ESTIMATES = {"independent": "kl", "disjoint": "kl_test"}
NETWORKS = ("lstm", "transformer")
LEARNERS = {
    "lstm": "LSTM",
    "transformer": "Transformer",
    "spectral": "spectral",
    "ngram": "n-gram",
    "oracle": "oracle",
    "uniform": "uniform",
}
# Table 4 of Borenstein et al. (2024): mean KL by number of states.
PAPER_BY_STATES = pd.DataFrame(
    {"lstm": [0.44, 1.24, 5.11, 10.41, 16.38], "transformer": [29.99, 33.84, 31.00, 28.06, 29.59]},
    index=[2, 4, 8, 16, 32],
)
_AUTOMATON = ["automaton", "topology", "states", "symbols", "rank", "expected_length"]


class Published(NamedTuple):
    replication: pd.DataFrame  # both splits
    more_lstms: pd.DataFrame  # both splits
    causes: pd.DataFrame

    @classmethod
    def read(cls, folder: Path) -> "Published":
        parts = (_read(folder / split, ["learner"]).assign(split=split) for split in ESTIMATES)
        return cls(
            pd.concat(parts, ignore_index=True),
            _read(folder / "replication-lstm", ["split"]),
            _read(folder / "causes", ["learner", "hidden_size"]),
        )

    @property
    def more_lstms_label(self) -> str:
        return f"LSTM, {self.more_lstms['replicate'].nunique()} replicates"

    def both(self, learner: str) -> pd.DataFrame:
        return self.replication[self.replication["learner"] == learner]

    def networks(self) -> dict[str, pd.DataFrame]:
        """Each sample of networks by its label, with both splits."""
        samples = {LEARNERS[name]: self.both(name) for name in NETWORKS}
        return {**samples, self.more_lstms_label: self.more_lstms}

    def others(self) -> dict[str, pd.DataFrame]:
        return {label: self.both(name) for name, label in LEARNERS.items() if name not in NETWORKS}


def _read(folder: Path, compared: list[str]) -> pd.DataFrame:
    path = folder / "results.csv"
    table = read_csv(path, ["learner", "automaton"])
    counts = table.groupby(compared).size()
    if (counts != 80 * table["replicate"].nunique()).any():
        raise unfinished(path)
    return table


def of_split(models: pd.DataFrame, split: str) -> pd.DataFrame:
    return models[models["split"] == split]


def side_by_side(table: pd.DataFrame, by: str, value: str = "kl") -> pd.DataFrame:
    """A row for each automaton, with `value` in a column for each level of `by`."""
    return table.pivot(index=_AUTOMATON, columns=by, values=value).reset_index()
