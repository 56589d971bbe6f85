"""Make the tables on the regularised networks. Each function yields a header, and then rows."""

from findings.atlas.converged import comparison_rows, per_doubling, range_over_topologies
from findings.atlas.published import Published
from findings.atlas.random_automata import REGULARISED
from findings.estimates import typical_factor
from findings.markdown import Table, count, factor

_NEAR = 2  # By the plan, a network closes the gap if its KL is under this many times the oracle's.
_LABELS = {"lstm": "LSTM, not regularised", **REGULARISED}


def gap(published: Published) -> Table:
    """Compare each network's KL with the oracle's, and give the effect of doubling the rank."""
    yield (
        "Network",
        "Mean KL",
        "Typical KL / the oracle's",
        f"Under {_NEAR}× the oracle's",
        "Stopped by patience",
        "Doubling R multiplies KL",
        "In single topologies",
    )
    automata = published.random_automata
    oracle = automata.models_of("oracle")["kl"]
    for name, label in _LABELS.items():
        own = automata.models_of(name)
        yield (
            label,
            own["kl"].mean(),
            factor(typical_factor(own["topology"], own["kl"], oracle)),
            count(own["kl"] < _NEAR * oracle),
            count(own["stopped_by"] == "patience"),
            per_doubling(own, own["kl"]),
            range_over_topologies(own),
        )


def rivals(published: Published) -> Table:
    """Give the plan's two comparisons with the regularised LSTM, on small and large automata."""
    yield "Against the regularised LSTM", "Automata", "It is lower in", "Typical KL / its KL"
    automata = published.random_automata
    for name in ("lstm", "second-order rnn"):
        yield from comparison_rows(automata, _LABELS[name], name, "regularised lstm")


def sizes(published: Published) -> Table:
    """Give each network's typical KL over the oracle's, for each number of states."""
    yield "States", "Automata", *_LABELS.values()
    automata = published.random_automata
    for states, oracle in automata.models_of("oracle").groupby("states"):
        kls = (automata.models_of(name)["kl"][oracle.index] for name in _LABELS)
        ratios = (typical_factor(oracle["topology"], kl, oracle["kl"]) for kl in kls)
        yield int(states), len(oracle), *map(factor, ratios)


TABLES = {table.__name__: table for table in (gap, rivals, sizes)}
