"""Make the tables of docs/crasp. Each function yields a header, and then rows."""

import pandas as pd
from scipy import stats

from findings.crasp.languages import R_TRIVIAL
from findings.crasp.published import NETWORKS, Published
from findings.estimates import share
from findings.markdown import Table, code, count, percent
from fslm.atlas.searches import Search

_LEVEL = 0.05  # of the plan's test


def _by_side(outcomes: pd.DataFrame, column: str) -> tuple[pd.Series, pd.Series]:
    """Return a column for the languages inside C-RASP, and for those outside it."""
    is_inside = outcomes["inside"]
    return outcomes.loc[is_inside, column], outcomes.loc[~is_inside, column]


def fisher_p(inside: pd.Series, outside: pd.Series) -> float:
    """Return the one-sided p-value of Fisher's exact test, for more successes inside."""
    counts = [[side.sum(), len(side) - side.sum()] for side in (inside, outside)]
    return float(stats.fisher_exact(counts, alternative="greater").pvalue)


def _p_text(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def _with_interval(succeeds: pd.Series) -> str:
    return f"{count(succeeds)}, or {percent(share(succeeds.sum(), len(succeeds)))}"


def _verdict(inside: pd.Series, outside: pd.Series) -> str:
    if fisher_p(inside, outside) >= _LEVEL:
        return "not shown"
    return "yes, but not sharply" if outside.any() else "yes, sharply"


def answers(published: Published) -> Table:
    """Give the plan's main test for each network."""
    yield "Network", "Generalises inside C-RASP", "Outside it", "p", "Does C-RASP predict?"
    for network, label in NETWORKS.items():
        sides = _by_side(published.outcomes(network), "generalises")
        yield label, *map(_with_interval, sides), _p_text(fisher_p(*sides)), _verdict(*sides)


def repeats(published: Published) -> Table:
    """Give the three repeats of that test which the plan asks for."""
    yield "Network", "Test", "Inside C-RASP", "Outside it", "p", "Does C-RASP predict?"
    for network, label in NETWORKS.items():
        own = published.outcomes(network)
        tests = {
            "Only the languages that it learns": _by_side(own[own["learns"]], "generalises"),
            "Without the R-trivial ones": _by_side(own[own["class"] != R_TRIVIAL], "generalises"),
            "At 161–512 symbols": _by_side(own, "generalises_far"),
        }
        for row, (name, sides) in enumerate(tests.items()):
            p = _p_text(fisher_p(*sides))
            yield label if row == 0 else "", name, *map(count, sides), p, _verdict(*sides)


def _result(search: Search) -> str:
    """Return the chosen model's accuracy, in bold if it passes, and the trials that pass."""
    accuracy = f"{1 - search.chosen['test']:.1%}".replace(".0%", "%")
    if search.generalises:
        accuracy = f"**{accuracy}**"
    return f"{accuracy} ({search.passing()}){'' if search.learns else ' †'}"


def languages(published: Published) -> Table:
    """Give each network's result on each language."""
    yield "Language", "Star-free", "Last symbols that give the state", *NETWORKS.values()
    for own_class, rows in published.languages.groupby("class", sort=False):
        yield f"**{own_class}**", "", "", *[""] * len(NETWORKS)
        for pattern, facts in rows.iterrows():
            suffix = "" if pd.isna(facts["suffix"]) else int(facts["suffix"])
            results = (_result(published.searches[network, pattern]) for network in NETWORKS)
            yield code(pattern), "yes" if facts["star_free"] else "no", suffix, *results


TABLES = {table.__name__: table for table in (answers, repeats, languages)}
