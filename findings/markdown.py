"""Write numbers and tables as Markdown, and put each table in its place in a page."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence

import pandas as pd

from findings.estimates import Interval
from fslm.core.errors import FslmError

# A table's first row is its header.
Table = Iterable[Sequence[object]]


def _number(value: float, decimals: int | None = None) -> str:
    if decimals is None:
        decimals = _decimals(value)
    return f"{round(value, decimals) + 0.0:.{decimals}f}".replace("-", "−")


def _decimals(size: float) -> int:
    """Return the decimals that show a number of this size to two or three significant digits."""
    return max(1 if abs(size) < 100 else 0, 1 - math.floor(math.log10(abs(size)))) if size else 0


def _interval(parts: Iterable[float], decimals: int, unit: str = "") -> str:
    value, low, high = (_number(part, decimals) for part in parts)
    return f"{value}{unit} ({low} to {high})"


def count(holds: pd.Series) -> str:
    return f"{holds.sum()} of {len(holds)}"


def percent(share: Interval) -> str:
    return _interval((100 * part for part in share), 0, "%")


def factor(ratio: Interval) -> str:
    return _interval(ratio, 2 if ratio.value < 2 else 1, "×")


def code(text: str) -> str:
    """Return text as code, for a table's cell."""
    if "|" not in text:
        return f"`{text}`"
    # Between backticks, GitHub needs a backslash before a bar, and MkDocs would show it.
    return f"<code>{text.replace('|', '&#124;').replace('*', '&#42;')}</code>"


def _cell(content: object) -> str:
    if isinstance(content, Interval):
        decimals = _decimals(max(abs(content.value), (content.high - content.low) / 2))
        return _interval(content, decimals)
    return _number(content) if isinstance(content, float) else str(content).replace("|", r"\|")


def _rendered(table: Table) -> str:
    header, *rows = (f"| {' | '.join(map(_cell, row))} |" for row in table)
    return "\n".join([header, "|---" * (header.count(" | ") + 1) + "|", *rows])


def with_tables(page: str, tables: Mapping[str, Table]) -> str:
    """Return the page with each table between `<!-- NAME -->` and `<!-- end -->`."""
    for name, table in tables.items():
        place = re.search(rf"<!-- {name} -->\n((?:\|.*\n|\n)*)<!-- end -->", page)
        if place is None:
            raise FslmError(f"the table {name} has no place: <!-- {name} -->, then <!-- end -->")
        page = f"{page[: place.start(1)]}\n{_rendered(table)}\n\n{page[place.end(1) :]}"
    return page
