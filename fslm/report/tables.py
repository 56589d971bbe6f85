"""This module defines a table of the report, and how numbers and names are written in it.

A table's unrounded numbers go to a CSV file, and its text goes to the page and to LaTeX.
"""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import pandas as pd

from fslm.core.errors import clip_message
from fslm.formats.latex import Caption, captioned_latex_bytes, latex_bytes
from fslm.formats.tables import csv_bytes

LONGEST_TEXT = 200  # characters of a user's name that are shown


def number(value: Any) -> str:
    """Return a number with three significant digits, or a dash if it is missing."""
    if pd.isna(value):
        return "–"
    if 0.9995 <= value < 1:
        # Rounding such an accuracy up to 1 would claim that the model made no mistake.
        return f"{min(value, 0.9999):.4f}"
    # From 999.5 on, three significant digits would need an exponent.
    return f"{value:,.0f}" if abs(value) >= 999.5 else f"{value:.3g}"


def four_decimals(value: float) -> str:
    """Return a number with four decimals, or a dash if it is missing."""
    if pd.isna(value) or 0.9995 <= value < 1:
        return number(value)
    return f"{value:.4f}"


def span(counts: pd.Series) -> str:
    """Return the range of some counts, such as "3 to 5", or one number if they all agree."""
    low, high = counts.min(), counts.max()
    return f"{low:,.0f}" if low == high else f"{low:,.0f} to {high:,.0f}"


def p_value(value: Any) -> str:
    """Return a p value with three decimals, or a dash if it is missing."""
    if pd.isna(value):
        return "–"
    return "<0.001" if value < 0.001 else f"{value:.3f}"


def text(value: Any) -> str:
    """Return a value as one line of limited length, or a dash if it is missing."""
    return "–" if pd.isna(value) else clip_message(str(value), LONGEST_TEXT)


def in_sentence(name: Any) -> str:
    """Return a name for use in a sentence, in quotes if it could be read as a list of names."""
    shown = text(name)
    if re.search(r"[,;:]| and ", shown):
        return f"“{shown}”"
    return shown


class Table(NamedTuple):
    """A table in two forms: `data` for programs, and `header` and `rows` for readers."""

    data: pd.DataFrame
    header: list[str]
    rows: list[list[str]]
    names: int = 1  # how many of the first columns name a row
    baselines: int = 0  # how many of the last columns are learners shown only for reference
    caption: Caption | None = None  # only for a table that goes into a paper as it is

    @classmethod
    def of(
        cls,
        data: pd.DataFrame,
        names: Mapping[str, pd.Series],
        numbers: Mapping[str, pd.Series],
        formats: Mapping[str, Callable[[Any], str]] = {},
    ) -> "Table":
        """Build a table whose CSV file is `data`, and which shows `names` and then `numbers`.

        Both map a heading to the values of its column. `formats` maps a heading to the function
        that writes its values, where that is not `number`.
        """
        columns = [[text(name) for name in column] for column in names.values()]
        for heading, column in numbers.items():
            format_value = formats.get(heading, number)
            columns.append([format_value(value) for value in column])
        rows = [list(row) for row in zip(*columns, strict=True)]
        return cls(data, [*names, *numbers], rows, len(names))

    def files(self, name: str) -> dict[str, bytes]:
        """Return the contents of NAME.csv and, unless the table has no header, NAME.tex."""
        if not self.header:
            return {f"{name}.csv": csv_bytes(self.data)}
        if self.caption is None:
            latex = latex_bytes(self.header, self.rows, self.names)
        else:
            latex = captioned_latex_bytes(
                self.header, self.rows, self.names, self.baselines, self.caption
            )
        return {f"{name}.csv": csv_bytes(self.data), f"{name}.tex": latex}
