"""The tables of the plan's first question. Each function yields a header, then rows."""

import pandas as pd

from findings.atlas.published import (
    LEARNERS,
    LONG,
    MIDDLE,
    SHORT,
    THRESHOLD,
    Published,
    for_most_seeds,
)
from findings.markdown import Table, count


def _over_seeds(holds: pd.DataFrame) -> str:
    """The languages that hold for most seeds; then for every seed, and for any."""
    most, every, some = for_most_seeds(holds), holds.all(axis=1), holds.any(axis=1)
    return f"{most.sum()}" + f" ({every.sum()} to {some.sum()})" * bool((every != some).any())


def _languages(chosen: pd.Series) -> str:
    return ", ".join(chosen.index[chosen])


def agreement(published: Published) -> Table:
    columns = {
        "Learned": ("error", SHORT),
        "At 41–128": ("error", MIDDLE),
        "Kept": ("error", LONG),
        "Learned, by share": ("share", SHORT),
        "Kept, by share": ("share", LONG),
    }
    yield "Prediction", "Threshold", *columns
    said = published.predictions
    for verdict, label in {"can": "Can", "cannot": "Cannot", "": "None"}.items():
        for threshold in (THRESHOLD, THRESHOLD / 2, THRESHOLD * 2):
            holding = (published.holds(low, threshold, by) for by, low in columns.values())
            counts = (count(holds[said == verdict]) for holds in holding)
            yield label * (threshold == THRESHOLD), f"{threshold:g}", *counts


def learners(published: Published) -> Table:
    yield "Learner", "Learns", "Keeps", "Can, but does not keep", "Seeds disagree on keeping"
    learns, keeps = (published.scores(low) < THRESHOLD for low in (SHORT, LONG))
    missed = (published.predictions.reindex(keeps.index) == "can") & ~for_most_seeds(keeps)
    disputed = keeps.nunique(axis=1) > 1
    for name, label in LEARNERS.items():
        counts = (_over_seeds(one.loc[name]) for one in (learns, keeps))
        yield label, *counts, *(_languages(one.loc[name]) for one in (missed, disputed))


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
