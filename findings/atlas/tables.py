"""The tables of the plan's first question. Each function yields a header, then rows."""

from itertools import product

import pandas as pd

from findings.atlas.published import LEARNERS, LONG, SHORT, THRESHOLD, Published, for_most_seeds
from findings.markdown import Table, count


def _over_seeds(holds: pd.DataFrame) -> str:
    """The languages that hold for most seeds; then for every seed, and for any."""
    most, every, some = for_most_seeds(holds), holds.all(axis=1), holds.any(axis=1)
    return f"{most.sum()}" + f" ({every.sum()} to {some.sum()})" * bool((every != some).any())


def _languages(holds: pd.DataFrame, learner: str) -> str:
    """With a dagger where the seeds disagree."""
    own = holds[holds.index.get_level_values("learner") == learner].droplevel("learner")
    return ", ".join(f"{name}{'†' * (seeds.nunique() > 1)}" for name, seeds in own.iterrows())


def agreement(published: Published) -> Table:
    yield "Theory says", "Threshold", "Learned", "Kept", "Learned, by share", "Kept, by share"
    said, columns = published.predictions, list(product(("error", "share"), (SHORT, LONG)))
    for verdict, label in {"can": "Can", "cannot": "Cannot", "": "Nothing"}.items():
        for threshold in (THRESHOLD, THRESHOLD / 2, THRESHOLD * 2):
            own = (published.holds(low, threshold, by)[said == verdict] for by, low in columns)
            yield label * (threshold == THRESHOLD), f"{threshold:g}", *map(count, own)


def learners(published: Published) -> Table:
    yield "Learner", "Learns", "Keeps", "Can, but does not keep", "Cannot, but some seed keeps"
    learns, keeps = (published.scores(low) < THRESHOLD for low in (SHORT, LONG))
    said = published.predictions.reindex(keeps.index)
    missed = keeps[(said == "can") & ~for_most_seeds(keeps)]
    surprising = keeps[(said == "cannot") & keeps.any(axis=1)]
    for name, label in LEARNERS.items():
        counts = (_over_seeds(one.loc[name]) for one in (learns, keeps))
        yield label, *counts, *(_languages(one, name) for one in (missed, surprising))


def training(published: Published) -> Table:
    networks = published.models.dropna(subset="stopped_by").query("selected")
    rates = sorted(published.models["learning_rate"].dropna().unique())
    yield "Network", "Parameters", "Stopped by patience", *(f"Rate {rate:g}" for rate in rates)
    for name, label in LEARNERS.items():
        if len(own := networks[networks["learner"] == name]):
            sizes = f"{own['parameters'].min():,.0f} to {own['parameters'].max():,.0f}"
            chosen = (own.loc[own["learning_rate"] == r, "automaton"].nunique() for r in rates)
            yield label, sizes, count(own["stopped_by"] == "patience"), *chosen


TABLES = {table.__name__: table for table in (agreement, learners, training)}
