"""What a report compares learners by. Inside a report, its column is always called `kl`."""

import re
from typing import NamedTuple

import pandas as pd


class Score(NamedTuple):
    column: str
    name: str
    unit: str
    label: str

    @property
    def title(self) -> str:
        return self.name[0].upper() + self.name[1:]

    def named(self, data: pd.DataFrame) -> pd.DataFrame:
        """A table of the report, with its columns called what they are."""
        if self == KL:
            return data
        data = data.drop(columns=["kl_per_token", "kl_test", "capacity_floor"], errors="ignore")
        return data.rename(columns=lambda name: re.sub(r"^kl(?=_|$)", self.column, name))


KL = Score("kl", "KL", "nats per string", "KL (nats per string)")
PERPLEXITY = Score("perplexity", "perplexity", "per token", "test perplexity (per token)")


def score_of(table: pd.DataFrame) -> Score:
    """A corpus has no KL."""
    return PERPLEXITY if len(table) and (table["family"] == "corpus").all() else KL
