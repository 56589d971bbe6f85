"""One column of numbers from a CSV file, as spreadsheets and weather services save it."""

import csv
import io
import re
from collections import Counter
from pathlib import Path

import numpy as np

from fslm.core.errors import FslmError, located
from fslm.core.text import read_text

# The first wins a tie, so that a lone column may have decimal commas.
_SEPARATORS = ";\t,|"
_HEADER_ROWS = 100
_NUMBER = re.compile(r"[+-]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][+-]?[0-9]+)?")
# What may mark thousands, and then what marks decimals.
_MARKS = [(",", "."), (".", ","), *((gap, point) for gap in " '" for point in ".,")]
_TOTAL = re.compile(r"(grand )?(totals?|sum|mean|average):?", re.IGNORECASE)
_MISSING_MARKS = (-999.0, -999.9, -9900.0, -9999.0, -9999.9)
_LARGEST = 1e100  # squares of sums must not overflow

# A row's line number in its file, and its cells.
_Row = tuple[int, list[str]]


def read_series(path: Path, column: str) -> np.ndarray:
    """The values in the order of the file. The header is the row that names `column`."""
    text = read_text(path)
    with located(path):
        if not text.strip():
            raise FslmError("the file is empty")
        separator, (line, header) = _find_header(text, column)
        places = [index for index, name in enumerate(header) if name == column.strip()] or [
            index for index, name in enumerate(header) if _plain(name) == _plain(column)
        ]
        if len(places) > 1:
            raise FslmError(f"row {line}: {len(places)} columns are named {column!r}; rename one")
        rows = [row for row in _rows(text, separator) if row[0] > line]
        filled = [index for index, (_, cells) in enumerate(rows) if any(cells)]
        if not filled:
            raise FslmError(f"no values follow the header in row {line}")
        # In a lone column, an empty row among the values is a missing value.
        lone = sum(map(bool, header)) == 1
        rows = rows[filled[0] : filled[-1] + 1] if lone else [rows[index] for index in filled]
        for number, cells in rows:
            if any(cells[len(header) :]):
                raise FslmError(
                    f"row {number}: {len(cells)} cells, but the header has {len(header)}; "
                    f"put quotes around a value that holds {separator!r}"
                )
        number, (label, *_) = rows[-1]
        if _TOTAL.fullmatch(label) and label != rows[0][1][0]:
            raise FslmError(f"row {number}: {label!r} marks a summary, not a value; remove the row")
        place = places[0]
        return _numbers(
            [(n, "".join(cells[place : place + 1])) for n, cells in rows], header[place]
        )


def _plain(name: str) -> str:
    return " ".join(name.casefold().split())


def _rows(text: str, separator: str, most: int | None = None) -> list[_Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows: list[_Row] = []
    try:
        for cells in reader:
            rows.append((reader.line_num, [cell.strip() for cell in cells]))
            if len(rows) == most:
                break
    except csv.Error as error:
        start = rows[-1][0] + 1 if rows else 1
        raise FslmError(f"row {start}: {error}; is a quote left open?") from None
    return rows


def _find_header(text: str, column: str) -> tuple[str, _Row]:
    readings = {separator: _rows(text, separator, _HEADER_ROWS) for separator in _SEPARATORS}
    headers = [
        (separator, row)
        for separator, rows in readings.items()
        for row in rows
        if any(name and _plain(name) == _plain(column) for name in row[1])
    ]
    if headers:
        return max(headers, key=lambda header: sum(map(bool, header[1][1])))
    guesses = [_likeliest_header(rows) for rows in readings.values()]
    if names := max(guesses, key=len):
        raise FslmError(f"no column is named {column!r}; there are {', '.join(map(repr, names))}")
    raise FslmError(f"no column is named {column!r}: the file has no row of column names")


def _likeliest_header(rows: list[_Row]) -> list[str]:
    """The fullest row that holds no number and is about as wide as most."""
    widths = Counter(len(cells) for _, cells in rows if any(cells))
    width = max(widths, key=widths.__getitem__, default=0)
    named = [
        [cell for cell in cells if cell]
        for _, cells in rows
        if abs(len(cells) - width) <= 1 and not any(map(_NUMBER.fullmatch, cells))
    ]
    return max(named, key=len, default=[])


def _number(text: str, gap: str, point: str) -> float | None:
    grouped = rf"[+-]?[1-9][0-9]{{0,2}}([{gap}][0-9]{{3}})+([{point}][0-9]*)?"
    text = text.replace(gap, "") if re.fullmatch(grouped, text) else text
    other = "," if point == "." else "."
    return float(text.replace(",", ".")) if _NUMBER.fullmatch(text) and other not in text else None


def _numbers(cells: list[tuple[int, str]], column: str) -> np.ndarray:
    def fault(row: int, cause: str) -> FslmError:
        return FslmError(f"row {row}, column {column!r}: {cause}")

    for row, cell in cells:
        if not cell:
            raise fault(row, "the value is missing; fill the gap, or cut the series there")
    texts = [re.sub(r"\s", " ", cell).replace("−", "-").replace("’", "'") for _, cell in cells]
    readings = [[_number(text, *marks) for text in texts] for marks in _MARKS]
    if not any("," in text for text in texts) and None not in readings[0]:
        readings = readings[:1]  # 1.200 alone is a decimal
    fitting = [reading for reading in readings if None not in reading]
    for (row, cell), *meanings in zip(cells, *readings, strict=True):
        if not any(meaning is not None for meaning in meanings):
            raise fault(row, f"{cell[:40]!r} is not a plain number")
    if not fitting or any(reading != fitting[0] for reading in fitting):
        row, cell = next((pair for pair in cells if "," in pair[1]), cells[0])
        raise fault(row, f"the comma in {cell!r} may mark decimals or thousands; write it without")
    values = np.array(fitting[0])
    for index in np.flatnonzero(abs(values) > _LARGEST)[:1]:
        raise fault(cells[index][0], f"{cells[index][1]} is past the limit of {_LARGEST:g}")
    marked = np.isin(values, _MISSING_MARKS)
    if marked.any() and (values[~marked] > -500).all():
        row, cell = cells[int(marked.argmax())]
        raise fault(row, f"{cell} marks a missing value; fill the gap, or cut the series there")
    return values
