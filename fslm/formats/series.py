"""This module reads a time series: one column of numbers from a CSV file.

It takes files as spreadsheets and weather services save them, with a title above the header, any
usual separator, and numbers written in the style of any country.
"""

import re
from pathlib import Path

import numpy as np

from fslm.core.errors import FslmError, error_context
from fslm.core.text import read_text
from fslm.formats import csv_rows

# The separator that splits the header into the most names is used, and the first wins a tie. The
# comma is not first, so that a file of one column may have decimal commas, as in 1,5.
_SEPARATORS = ";\t,|"
# Each style of writing numbers is a mark for thousands and a mark for decimals.
_NUMBER_STYLES = [(",", "."), (".", ","), (" ", "."), (" ", ","), ("'", "."), ("'", ",")]
_TOTAL = re.compile(r"(grand )?(totals?|sum|mean|average):?", re.IGNORECASE)
# Weather services write these numbers for a missing value. One is refused as missing only if all
# other values are above _LOWEST_ORDINARY_VALUE, since it could otherwise be a real measurement.
_MISSING_MARKS = (-999.0, -999.9, -9900.0, -9999.0, -9999.9)
_LOWEST_ORDINARY_VALUE = -500
_LARGEST = 1e100  # Squares of sums of the values must not overflow.


def read_series(path: Path, column: str) -> np.ndarray:
    """Return a column's values, in the file's order. The header is the row that names `column`."""
    text = read_text(path)
    with error_context(path):
        if not text.strip():
            raise FslmError("the file is empty")
        candidates = csv_rows.headers(text, column, _SEPARATORS)
        separator, (line, header) = max(candidates, key=_count_names)
        index = csv_rows.column_index(column, (line, header))
        rows = [
            (number, cells) for number, cells in csv_rows.read(text, separator) if number > line
        ]
        _refuse_misread_quotes(text, separator, (line, header), rows)
        filled = [position for position, (_, cells) in enumerate(rows) if any(cells)]
        if not filled:
            raise FslmError(f"no values follow the header in row {line}")
        if _count_names((separator, (line, header))) == 1:
            # In a file of one column, an empty row among the values is a missing value.
            rows = rows[filled[0] : filled[-1] + 1]
        else:
            rows = [rows[position] for position in filled]
        for number, cells in rows:
            if any(cells[len(header) :]):
                raise FslmError(
                    f"row {number}: {len(cells)} cells, but the header has {len(header)}; "
                    f"put quotes around a value that holds {separator!r}"
                )
        _refuse_summary_row(rows)
        values = [(number, cells[index] if index < len(cells) else "") for number, cells in rows]
        return _parse_column(values, header[index])


def _count_names(candidate: tuple[str, csv_rows.Row]) -> int:
    """Return how many columns a header names, when it is split by its candidate separator."""
    _, (_, header) = candidate
    return sum(1 for name in header if name)


def _refuse_misread_quotes(
    text: str, separator: str, header: csv_rows.Row, rows: list[csv_rows.Row]
) -> None:
    """Refuse quotes that make the CSV reader join several rows, or several cells, into one."""
    header_line, names = header
    lines = text.split("\n")
    separators_per_row = len(names) - 1
    first_line = header_line + 1
    for last_line, cells in rows:
        # A note may span lines. One with as many separators as a row has probably swallowed rows.
        spans_lines = last_line > first_line
        if spans_lines and any(cell.count(separator) >= separators_per_row for cell in cells):
            raise FslmError(f"row {first_line}: a quote opens a cell that takes in the next rows")
        # The language R writes each row's name in a column with no header. The row "1",5 would
        # then be read as the decimal 1,5.
        if len(names) == 1 and re.match(r'"[^"]*",', lines[first_line - 1]):
            raise FslmError(f"row {first_line}: 2 cells, but the header has 1; name every column")
        first_line = last_line + 1


def _refuse_summary_row(rows: list[csv_rows.Row]) -> None:
    """Refuse a last row that is labelled as a total, unless the first has the same label."""
    _, first_cells = rows[0]
    number, last_cells = rows[-1]
    label = last_cells[0]
    if _TOTAL.fullmatch(label) and label != first_cells[0]:
        raise FslmError(f"row {number}: {label!r} marks a summary, not a value; remove the row")


def _parse_number(text: str, thousands: str, point: str) -> float | None:
    """Return the number that `text` is with these marks for thousands and decimals, or None."""
    grouped = rf"[+-]?[1-9][0-9]{{0,2}}([{thousands}][0-9]{{3}})+([{point}][0-9]*)?"
    if re.fullmatch(grouped, text):
        text = text.replace(thousands, "")
    other_point = "," if point == "." else "."
    if not csv_rows.NUMBER.fullmatch(text) or other_point in text:
        return None
    return float(text.replace(",", "."))


def _parse_column(cells: list[tuple[int, str]], column: str) -> np.ndarray:
    """Return the numbers in these cells, each of which comes with its row's number.

    The column is read in each of `_NUMBER_STYLES`, and all styles that fit the whole column must
    agree. So 1,200 alone is refused, but beside 3,5 it can only mean 1.2.
    """

    def cell_error(row: int, cause: str) -> FslmError:
        return FslmError(f"row {row}, column {column!r}: {cause}")

    for row, cell in cells:
        if not cell:
            raise cell_error(row, "the value is missing; fill the gap, or cut the series there")
    # Typographic spaces, minus signs and apostrophes become plain ones.
    texts = [re.sub(r"\s", " ", cell).replace("−", "-").replace("’", "'") for _, cell in cells]
    # readings[style][row] is the cell's number in that style, or None if the style does not fit.
    readings = [[_parse_number(text, *style) for text in texts] for style in _NUMBER_STYLES]
    if not any("," in text for text in texts) and None not in readings[0]:
        readings = readings[:1]  # In a column with no comma, 1.200 is a decimal and not 1200.
    fitting = [reading for reading in readings if None not in reading]
    for (row, cell), *meanings in zip(cells, *readings, strict=True):
        if all(meaning is None for meaning in meanings):
            raise cell_error(row, f"{cell[:40]!r} is not a plain number")
    if not fitting or any(reading != fitting[0] for reading in fitting):
        row, cell = next(((row, cell) for row, cell in cells if "," in cell), cells[0])
        raise cell_error(
            row, f"the comma in {cell!r} may mark decimals or thousands; write it without"
        )
    values = np.array(fitting[0])
    is_too_large = abs(values) > _LARGEST
    if is_too_large.any():
        row, cell = cells[int(is_too_large.argmax())]
        raise cell_error(row, f"{cell} is past the limit of {_LARGEST:g}")
    is_mark = np.isin(values, _MISSING_MARKS)
    if is_mark.any() and (values[~is_mark] > _LOWEST_ORDINARY_VALUE).all():
        row, cell = cells[int(is_mark.argmax())]
        raise cell_error(
            row, f"{cell} marks a missing value; fill the gap, or cut the series there"
        )
    return values
