"""Read the results of the studies on the paper's 80 random automata."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from fslm.atlas.searches import unfinished
from fslm.formats.tables import read_csv

LABELS = {
    "lstm": "LSTM",
    "transformer": "Transformer",
    "ssm": "SSM, signed",
    "merging": "state merging",
    "oracle": "oracle",
}
NETWORKS = ("lstm", "transformer", "ssm")
REGULARISED = {"regularised lstm": "LSTM, regularised", "second-order rnn": "Second-order RNN"}
FOUND = 0.95  # A network has found the states if a probe reads them with this accuracy.
_AUTOMATA = 80  # in each replicate
_NAMES = ["learner", "automaton"]


class RandomAutomata(NamedTuple):
    converged: pd.DataFrame  # the selected models of studies/converged.yaml
    more_rates: pd.DataFrame  # those of studies/converged-rates.yaml, on some of the automata
    regularised: pd.DataFrame  # the selected networks of studies/regularised.yaml

    @classmethod
    def read(cls, folder: Path) -> "RandomAutomata":
        path = folder / "converged/results.csv"
        converged = read_csv(path, _NAMES).query("selected")
        has_states = converged["learner"].isin(NETWORKS) & (converged["minimal_states"] > 1)
        measured = converged[converged["probe_score"].notna() | ~has_states]
        counts = measured["learner"].value_counts().reindex(LABELS)
        if (counts != _AUTOMATA * converged["replicate"].nunique()).any():
            raise unfinished(path)

        path = folder / "converged-rates/results.csv"
        more_rates = read_csv(path, _NAMES)
        by_automaton = more_rates.set_index(["learner", "learning_rate", "automaton"])["kl"]
        if by_automaton.unstack().isna().any(axis=None):
            raise unfinished(path)

        # The regularised networks had the same data, so `converged` already holds their oracle.
        path = folder / "regularised/results.csv"
        regularised = read_csv(path, _NAMES).query("selected and learner != 'oracle'")
        counts = regularised["learner"].value_counts().reindex(REGULARISED)
        if (counts != converged["automaton"].nunique()).any():
            raise unfinished(path)
        return cls(converged, more_rates, regularised)

    def models_of(self, learner: str) -> pd.DataFrame:
        """Return a learner's models by automaton, in one order for every learner."""
        models = self.regularised if learner in REGULARISED else self.converged
        own = models[models["learner"] == learner]
        return own.set_index("automaton").sort_index()

    def has_high_kl(self, learner: str) -> pd.Series:
        least_high = np.maximum(10 * self.models_of("oracle")["kl"], 0.1)
        return self.models_of(learner)["kl"] > least_high
