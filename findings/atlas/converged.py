"""Make the tables on the 80 random automata. Each function yields a header, and then rows."""

from functools import partial

import numpy as np
import pandas as pd

from findings.atlas.published import Published
from findings.atlas.random_automata import FOUND, LABELS, NETWORKS, RandomAutomata
from findings.estimates import (
    Interval,
    factor_per_doubling,
    held_out_r_squared,
    jackknifed,
    ratio,
    typical_factor,
)
from findings.markdown import Table, count, factor, percent
from fslm.report.regression import regress

_LEAST_RANKS = 4  # A topology with fewer ranks gives a slope that is mostly noise.
_FEW_STATES = 4  # An automaton is small if it has at most this many states.


def per_doubling(models: pd.DataFrame, values: pd.Series) -> str:
    """Return the factor by which doubling the rank multiplies `values`, with its interval."""
    return factor(factor_per_doubling(models["topology"], models["rank"], values))


def range_over_topologies(models: pd.DataFrame) -> str:
    """Return the least and the greatest factor for a doubling that one topology gives alone."""
    factors = [
        2 ** np.polyfit(np.log2(own["rank"]), np.log2(own["kl"]), 1)[0]
        for _, own in models.groupby("topology")
        if own["rank"].nunique() >= _LEAST_RANKS
    ]
    return f"{min(factors):.2f}× to {max(factors):.2f}×"


def grid(published: Published) -> Table:
    """Compare each learner's KL with the oracle's."""
    yield "Learner", "Mean KL", "Median", "Typical KL / the oracle's", "Stopped by patience"
    automata = published.random_automata
    oracle = automata.models_of("oracle")["kl"]
    for name, label in LABELS.items():
        own = automata.models_of(name)
        typical = stopped = ""
        if name != "oracle":
            typical = factor(typical_factor(own["topology"], own["kl"], oracle))
        if name in NETWORKS:
            stopped = count(own["stopped_by"] == "patience")
        yield label, own["kl"].mean(), own["kl"].median(), typical, stopped


def rank(published: Published) -> Table:
    """Give the effect of doubling the rank on each learner."""
    yield (
        "Doubling R multiplies",
        "KL",
        "KL per token",
        "KL over state merging's",
        "β of R",
        "KL, in single topologies",
    )
    automata = published.random_automata
    merging = automata.models_of("merging")["kl"]
    for name, label in LABELS.items():
        own = automata.models_of(name)
        fit = regress(own.assign(series="")).set_index(["response", "term"]).loc["kl", "rank"]
        yield (
            label,
            per_doubling(own, own["kl"]),
            per_doubling(own, own["kl_per_token"]),
            "" if name == "merging" else per_doubling(own, own["kl"] / merging),
            Interval.of_coefficient(fit),
            range_over_topologies(own),
        )


def comparison_rows(automata: RandomAutomata, label: str, first: str, second: str) -> Table:
    """Compare two learners on all the automata, on the small ones, and on the large ones.

    A row says how often the second learner's KL is lower, and gives the first's KL over it.
    """
    models = automata.models_of(second)
    is_small = models["states"] <= _FEW_STATES
    samples = {"All": models, "2 or 4 states": models[is_small], "8 to 32": models[~is_small]}
    first_models = automata.models_of(first)
    for sample, rows in samples.items():
        first_kl = first_models["kl"][rows.index]
        typical = factor(typical_factor(rows["topology"], first_kl, rows["kl"]))
        yield label if sample == "All" else "", sample, count(rows["kl"] < first_kl), typical


def architectures(published: Published) -> Table:
    """Compare the other networks with the LSTM, on small automata and on large ones."""
    yield "Against the LSTM", "Automata", "LSTM lower in", "Typical KL / the LSTM's"
    for name in NETWORKS[1:]:
        yield from comparison_rows(published.random_automata, LABELS[name], name, "lstm")


def rates(published: Published) -> Table:
    """Compare the Transformer with the LSTM at each learning rate."""
    yield "Rate", "LSTM's mean KL", "Transformer's", "LSTM lower in", "Typical Transformer / LSTM"
    models = published.random_automata.more_rates.set_index("automaton").sort_index()
    samples = {f"{rate:g}": own for rate, own in models.groupby("learning_rate")}
    for label, own in {**samples, "Selected": models[models["selected"]]}.items():
        lstm, rival = (own[own["learner"] == name] for name in ("lstm", "transformer"))
        typical = factor(typical_factor(lstm["topology"], rival["kl"], lstm["kl"]))
        yield label, lstm["kl"].mean(), rival["kl"].mean(), count(lstm["kl"] < rival["kl"]), typical


def _mean_share(models: pd.DataFrame, column: str) -> str:
    """Return the mean of a column of shares, with its interval if there is one."""
    values = models[column].astype(float)
    # The jackknife has no interval for one topology, or for values that all agree.
    if models["topology"].nunique() < 2 or values.nunique() < 2:
        return f"{values.mean():.0%}" if len(values) else ""
    return percent(Interval(*np.clip(ratio(models["topology"], values), 0, 1)))


def states(published: Published) -> Table:
    """Count the networks whose states a probe can read, among those with a high KL and the rest."""
    yield (
        "Network",
        "KL",
        "Found the states",
        "That is",
        "Mean probe",
        "Untrained",
        "KL where the probe is right",
        "Found, at 90%",
        "At 99%",
    )
    automata = published.random_automata
    columns = ("found", "probe_score", "probe_control", "kl_share_with_state")
    for name in NETWORKS:
        own = automata.models_of(name)
        own = own.assign(found=own["probe_score"] >= FOUND)
        is_probed = own["probe_score"].notna()
        is_high = automata.has_high_kl(name)
        levels = {"High": own[is_probed & is_high], "Low": own[is_probed & ~is_high]}
        for level, rows in levels.items():
            label = LABELS[name] if level == "High" else ""
            means = (_mean_share(rows, column) for column in columns)
            others = (count(rows["probe_score"] >= accuracy) for accuracy in (0.9, 0.99))
            yield label, level, count(rows["found"]), *means, *others


def _r_squared(models: pd.DataFrame, terms: list[str]) -> float:
    return held_out_r_squared(models["topology"], models[terms], np.log(models["kl_per_token"]))


def _lead_of_entropy(models: pd.DataFrame, beside: list[str]) -> float:
    return _r_squared(models, [*beside, "local_entropy_3"]) - _r_squared(models, [*beside, "rank"])


def predictors(published: Published) -> Table:
    """Compare rank and local entropy as predictors of each network's KL."""
    yield "Held-out R²", "Beside", "Neither", "Rank", "Local entropy", "Local entropy − rank"
    for name in NETWORKS:
        own = published.random_automata.models_of(name)
        own = own.assign(**np.log2(own[["states", "symbols", "rank"]]))
        for label, beside in {"Nothing": [], "Size": ["states", "symbols"]}.items():
            added_terms: list[list[str]] = [[], ["rank"], ["local_entropy_3"]]
            scores = (f"{_r_squared(own, beside + added):z.2f}" for added in added_terms)
            lead = jackknifed(own, partial(_lead_of_entropy, beside=beside))
            yield "" if beside else LABELS[name], label, *scores, lead


TABLES = {table.__name__: table for table in (grid, rank, architectures, rates, states, predictors)}
