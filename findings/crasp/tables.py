"""Make the tables of docs/crasp. Each function yields a header, and then rows."""

import math

import pandas as pd
from scipy import stats

from findings.crasp.languages import R_TRIVIAL
from findings.crasp.published import NETWORKS, Published
from findings.estimates import share
from findings.markdown import Table, code, count, percent
from fslm.atlas.searches import Search, passes

_LEVEL = 0.05  # of the plan's test
_REPEAT_HEADER = (
    "Network",
    "Languages",
    "Inside C-RASP",
    "Outside it",
    "p",
    "Does C-RASP predict?",
)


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
        return "not significantly"
    return "yes, but not sharply" if outside.any() else "yes, sharply"


def answers(published: Published) -> Table:
    """Give the plan's main test for each network."""
    yield "Network", "Generalises inside C-RASP", "Outside it", "p", "Does C-RASP predict?"
    for network, label in NETWORKS.items():
        sides = _by_side(published.outcomes(network), "generalises")
        yield label, *map(_with_interval, sides), _p_text(fisher_p(*sides)), _verdict(*sides)


def _test_rows(label: str, tests: dict[str, tuple[pd.Series, pd.Series]]) -> Table:
    """Yield a network's row for each test. A test is its outcomes inside C-RASP and outside it."""
    for row, (name, sides) in enumerate(tests.items()):
        p = _p_text(fisher_p(*sides))
        yield label if row == 0 else "", name, *map(count, sides), p, _verdict(*sides)


def repeats(published: Published) -> Table:
    """Give the three repeats of that test which the plan asks for."""
    yield _REPEAT_HEADER
    for network, label in NETWORKS.items():
        own = published.outcomes(network)
        tests = {
            "Those that it learns": _by_side(own[own["learns"]], "generalises"),
            "Not R-trivial": _by_side(own[own["class"] != R_TRIVIAL], "generalises"),
            "All, at 161–512 symbols": _by_side(own, "generalises_far"),
        }
        yield from _test_rows(label, tests)


def unplanned(published: Published) -> Table:
    """Repeat the test without the languages on which its outcome may have another cause."""
    yield _REPEAT_HEADER
    for network, label in NETWORKS.items():
        own = published.outcomes(network)
        guess_error = 1 - own["chance"]
        needs_learning = own[~passes(guess_error)]
        not_r_trivial = needs_learning[needs_learning["class"] != R_TRIVIAL]
        samples = {
            "Those that need learning": needs_learning,
            "Those that need learning and are not R-trivial": not_r_trivial,
            "Star-free": own[own["star_free"]],
        }
        tests = {name: _by_side(rows, "generalises") for name, rows in samples.items()}
        yield from _test_rows(label, tests)


def _accuracy_text(accuracy: float) -> str:
    """Return an accuracy as a percentage, in bold if it passes."""
    text = f"{accuracy:.1%}".replace(".0%", "%")
    return f"**{text}**" if passes(1 - accuracy) else text


def _result(search: Search) -> str:
    """Return the chosen model's accuracy, and the number of trials that pass."""
    accuracy = _accuracy_text(1 - search.chosen["test"])
    return f"{accuracy} ({search.passing()}){'' if search.learns else ' †'}"


def _strings_text(strings: float) -> str:
    return f"{strings:,.0f}" if strings < 1e6 else f"10<sup>{math.log10(strings):.0f}</sup>"


def languages(published: Published) -> Table:
    """Give each network's result on each language."""
    header = ("Language", "Star-free", "Memory", "Strings", "Constant guess", *NETWORKS.values())
    yield header
    for own_class, rows in published.languages.groupby("class", sort=False):
        yield f"**{own_class}**", *[""] * (len(header) - 1)
        for pattern, facts in rows.iterrows():
            yield (
                code(pattern),
                "yes" if facts["star_free"] else "no",
                "∞" if pd.isna(facts["suffix"]) else int(facts["suffix"]),
                _strings_text(facts["strings"]),
                _accuracy_text(facts["chance"]),
                *(_result(published.searches[network, pattern]) for network in NETWORKS),
            )


TABLES = {table.__name__: table for table in (answers, repeats, unplanned, languages)}
