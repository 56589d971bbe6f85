"""Read the results of studies/crasp.yaml, as the workflow wrote them."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd

import fslm
from findings.crasp.languages import OUTSIDE, class_of, count_strings, deciding_suffix
from fslm.atlas.searches import Search, passes, searches_by_length, unfinished
from fslm.formats.config_yaml import read_config
from fslm.formats.tables import read_csv
from fslm.languages.automata.theory import theory

NO_POSITIONS = "transformer without positions"
NETWORKS = {
    NO_POSITIONS: "Transformer, no positions",
    "rotary transformer": "Transformer, rotary",
    "mamba2": "Mamba-2",
    "gated deltanet": "Gated DeltaNet",
}
_TEST_LENGTHS = (81, 160)


def _facts(pattern: str) -> dict[str, object]:
    """Return what theory says of one language. No network has a part in these."""
    automaton = fslm.language("regex", pattern=pattern)
    assert isinstance(automaton, fslm.Automaton)
    own_class = class_of(automaton)
    return {
        "class": own_class,
        "inside": own_class != OUTSIDE,
        "star_free": theory(automaton)["aperiodic"],
        "suffix": deciding_suffix(automaton),
        "strings": count_strings(automaton, *_TEST_LENGTHS),
    }


class Published(NamedTuple):
    searches: dict[tuple[str, str], Search]  # by network and pattern
    languages: pd.DataFrame  # each pattern's facts, and what a constant guess scores on it

    @classmethod
    def read(cls, folder: Path) -> "Published":
        searches = searches_by_length(folder)
        patterns = [entry["pattern"] for entry in read_config(folder / "config.yaml")["automata"]]
        if any((network, one) not in searches for network in NETWORKS for one in patterns):
            raise unfinished(folder / "lengths.csv")
        scores = read_csv(folder / "lengths.csv", ["automaton"])
        tests = scores[scores["low"] == _TEST_LENGTHS[0]]
        chance = tests.groupby("automaton")["chance"].first()
        return cls(searches, pd.DataFrame(map(_facts, patterns), patterns).assign(chance=chance))

    def outcomes(self, network: str) -> pd.DataFrame:
        """Return a row for each language, with its facts and what the network did on it."""
        searches = [self.searches[network, pattern] for pattern in self.languages.index]
        return self.languages.assign(
            learns=[search.learns for search in searches],
            generalises=[search.generalises for search in searches],
            generalises_far=[bool(passes(search.chosen["far"])) for search in searches],
            passing=[search.passing() for search in searches],
            trials=[search.trials for search in searches],
        )
