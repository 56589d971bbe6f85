"""The atlas's results, as the workflow wrote them, and the plan's measures of them."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from findings.atlas.theory import LANGUAGES, predictions
from findings.markdown import unfinished
from fslm.formats.tables import read_csv

FAMILIES = (
    {
        "transformer": "Transformer",
        "ssm": "SSM",
        "deltanet": "DeltaNet",
        "ssm signed": "SSM, signed",
        "deltanet signed": "DeltaNet, signed",
    },
    {
        "elman": "Elman",
        "gru": "GRU",
        "lstm": "LSTM",
        "second-order rnn": "second-order RNN",
        "stack rnn": "stack RNN",
    },
    {"ngram": "n-gram", "spectral": "spectral", "merging": "state merging"},
)
LEARNERS = {name: label for family in FAMILIES for name, label in family.items()}
SHORT, MIDDLE, LONG = 0, 41, 129  # where the bands begin
THRESHOLD = 0.1
ON_THE_GRID = {
    "lstm": "LSTM",
    "transformer": "Transformer",
    "ssm": "SSM, signed",
    "merging": "state merging",
    "oracle": "oracle",
}
NETWORKS = ("lstm", "transformer", "ssm")
FOUND = 0.95  # a probe's accuracy
_CELLS = 80
_MODEL = ["learner", "automaton", "data_seed"]


class Published(NamedTuple):
    models: pd.DataFrame  # every rate
    bands: pd.DataFrame  # of the selected models, with each one's `share` and `error`
    predictions: pd.Series
    converged: pd.DataFrame  # the second study's selected models
    more_rates: pd.DataFrame  # for some of its automata

    @classmethod
    def read(cls, folder: Path) -> "Published":
        models, bands = (_read(folder / f"{name}.csv") for name in ("results", "lengths"))
        bands, same = bands[bands["selected"]], ["automaton", "data_seed", "low"]
        bigram = bands[bands["learner"] == "bigram"].set_index(same)["kl"].rename("bigram")
        bands = bands.join(bigram, on=same)
        share, wrong = bands["kl"] / bands["bigram"], 1 - bands["forced_accuracy"].fillna(1)
        bands = bands.assign(share=share, error=np.maximum(share, wrong))
        grid = _read(folder / "converged/results.csv").query("selected")
        more_rates = _read(folder / "converged-rates/results.csv")
        published = cls(models, bands, predictions(folder / "plan.md"), grid, more_rates)
        if any(published.scores(low).isna().any(axis=None) for low in bands["low"].unique()):
            raise unfinished(folder / "lengths.csv")
        has_states = grid["learner"].isin(NETWORKS) & (grid["minimal_states"] > 1)
        measured = grid[grid["probe_score"].notna() | ~has_states]
        counts = measured["learner"].value_counts().reindex(ON_THE_GRID)
        if (counts != _CELLS * grid["replicate"].nunique()).any():
            raise unfinished(folder / "converged/results.csv")
        by_automaton = more_rates.set_index(["learner", "learning_rate", "automaton"])["kl"]
        if by_automaton.unstack().isna().any(axis=None):
            raise unfinished(folder / "converged-rates/results.csv")
        return published

    def scores(self, low: int, measure: str = "error") -> pd.DataFrame:
        """A row for each learner and language, and a column for each seed."""
        table = self.bands[self.bands["low"] == low].set_index(_MODEL)[measure].unstack()
        return table.reindex(pd.MultiIndex.from_product([LEARNERS, LANGUAGES], names=_MODEL[:2]))

    def holds(self, low: int, threshold: float = THRESHOLD, measure: str = "error") -> pd.Series:
        """For most seeds. In the short band it *learns*, and in the long one it *keeps*."""
        return for_most_seeds(self.scores(low, measure) < threshold)

    def on_grid(self, learner: str) -> pd.DataFrame:
        """By automaton, in one order for every learner."""
        return (
            self.converged[self.converged["learner"] == learner].set_index("automaton").sort_index()
        )

    def has_high_kl(self, learner: str) -> pd.Series:
        return self.on_grid(learner)["kl"] > np.maximum(10 * self.on_grid("oracle")["kl"], 0.1)


def for_most_seeds(holds: pd.DataFrame) -> pd.Series:
    return holds.mean(axis=1) > 0.5


def _read(path: Path) -> pd.DataFrame:
    """A study of one seed has no column for it."""
    table = read_csv(path, _MODEL[:2])
    return table if "data_seed" in table else table.assign(data_seed=0)
