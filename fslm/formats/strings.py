"""Files of strings, one a line."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple
from unicodedata import normalize

from pydantic import Field

from fslm.core import limits
from fslm.core.arguments import PathName, checked, names
from fslm.core.errors import FslmError, located, some, suggestion, warn
from fslm.core.strings import Strings
from fslm.core.text import read_text
from fslm.formats import string_lines
from fslm.formats.string_lines import Line, Row, check_symbols, is_count

FORMATS = ("plain", "pautomac", "abbadingo", "labelled")
_SPELLINGS = {"labeled": "labelled", "spice": "pautomac"}
_SHOWN = {
    "pautomac": "a header, and then each string's length before it",
    "abbadingo": "a header, and then each string's label and length; the positive ones are read",
    "labelled": "a label on each line; the positive ones are read",
}
_composed = partial(normalize, "NFC")


class Layout(NamedTuple):
    """How a file holds its strings. White space parts the symbols, unless this says otherwise."""

    format: str | None = None
    characters: bool = False
    separator: str | None = None


def _symbols(lines: list[Line], layout: Layout, alphabet: Sequence[str]) -> list[Row]:
    if layout.separator:
        cells = ((number, text.split(layout.separator)) for number, text in lines)
        return [(number, [*filter(None, map(str.strip, own))]) for number, own in cells]
    if not layout.characters:
        return [(number, text.split()) for number, text in lines]
    seen = {character for _, text in lines for character in text}
    if not seen.issubset(alphabet):
        lines = [(number, _composed(text)) for number, text in lines]
    # White space that only ever pads a line is no symbol.
    inner = {character for _, text in lines for character in text.strip()}
    padding = "".join(filter(str.isspace, seen - inner - {*alphabet}))
    return [(number, list(text.strip(padding))) for number, text in lines]


def _one_spelling(rows: list[Row], alphabet: Sequence[str]) -> list[Row]:
    """An accent may be part of its letter or follow it, and no reader can tell."""
    seen, spelling = {symbol for _, symbols in rows for symbol in symbols}, dict[str, str]()
    for name in (*alphabet, *sorted(seen, key=len)):
        spelling.setdefault(_composed(name), name)
    changes = {name: spelling[_composed(name)] for name in seen.difference(alphabet)}
    if all(name == new for name, new in changes.items()):
        return rows
    return [(number, [changes.get(name, name) for name in symbols]) for number, symbols in rows]


def _judged(lines: list[Line]) -> str:
    if (format := string_lines.format_shown(lines)) in _SHOWN:
        warn(f"read as --format {format}, since it has {_SHOWN[format]}")
    elif other := string_lines.format_suspected(lines):
        warn(
            f"each whole line is read as a string, but it looks like --format {other}, which has "
            f"{_SHOWN[other]}. Give that, or --format plain"
        )
    return format


def read_rows(
    path: Path, layout: Layout, alphabet: Sequence[str] | None = None
) -> tuple[list[Row], list[str] | None]:
    """And the alphabet that a header declares. Symbols are spelt as in `alphabet`."""
    known = [str(name) for name in alphabet or ()]
    format = _checked(layout.format) if layout.format else ""
    if layout.characters and layout.separator:
        raise FslmError("give characters or a separator, not both")
    text = read_text(path)
    with located(path):
        if not text:
            raise FslmError("the file is empty")
        # Only a newline ends a line; splitlines would also break at a form feed.
        limits.check("the number of lines", text.count("\n"), limits.STRINGS)
        lines, declared = list(enumerate(text.removesuffix("\n").split("\n"), start=1)), None
        format = format or ("pautomac" if "pautomac" in path.name.lower() else "")
        format = format or _judged(lines)
        if format == "pautomac":
            rows, declared = string_lines.pautomac_rows(lines)
        elif format == "abbadingo":
            rows = string_lines.abbadingo_rows(lines)
        else:
            lines = string_lines.positive_lines(lines) if format == "labelled" else lines
            rows = _symbols(lines, layout, known)
        number, longest = max(rows, key=lambda row: len(row[1]))
        limits.check(f"line {number}: the string's length", len(longest), limits.STRING_LENGTH)
        if len(longest) == 1 and format in ("plain", "labelled") and layout[1:] == (False, None):
            _doubt_whole_lines(rows, known)
        return _one_spelling(rows, known), declared


def _doubt_whole_lines(rows: list[Row], alphabet: Sequence[str]) -> None:
    words = sorted({word for _, own in rows for word in own}.difference(alphabet))
    if long := [word for word in words if len(word) > 1]:
        warn(
            f"every string is one symbol, such as {some(long[:2])}: white space parts symbols. "
            "Give --characters (characters: true), or a --separator such as ,"
        )
    elif words and not alphabet:
        warn("every string is one symbol: a line is a string, and white space parts its symbols")


@checked
def read_strings(
    path: PathName,
    format: str | None = None,
    alphabet: Any = None,
    *,
    characters: bool = False,
    separator: Annotated[str, Field(min_length=1)] | None = None,
) -> Strings:
    """`format` is plain, pautomac, abbadingo or labelled; by default the name or the lines say.

    The alphabet defaults to that of a PAutomaC header, or to the sorted symbols seen.
    """
    path, alphabet = Path(path), None if alphabet is None else names(alphabet, "alphabet")
    rows, declared = read_rows(path, Layout(format, characters, separator), alphabet)
    with located(path):
        if alphabet is not None:
            check_symbols(rows, alphabet, "the alphabet")
        return Strings.of((row[1] for row in rows), declared if alphabet is None else alphabet)


def format_strings(strings: Strings, format: str = "plain", characters: bool = False) -> str:
    """As plain or pautomac. Neither can mark a string as cut."""
    strings = strings.over(tuple(map(str, strings.alphabet)))
    if format == "plain":
        for name in strings.alphabet:
            if characters and (len(name) != 1 or name in "\r\n"):
                raise FslmError(f"the symbol {name!r} is not one character of a line")
            if not characters and name.split() != [name]:
                raise FslmError(
                    f"the symbol {name!r} is empty or holds white space, "
                    "so a strings file cannot hold it"
                )
        return "".join((" " * (not characters)).join(string) + "\n" for string in strings)
    for name in strings.alphabet:
        if not is_count(name) or str(int(name)) != name:
            raise FslmError(f"PAutomaC symbols are 0, 1, 2, …, not {name!r}; use the plain format")
    size = max(map(int, strings.alphabet), default=-1) + 1
    lines = [" ".join([str(len(string)), *string]) + "\n" for string in strings]
    return f"{len(strings)} {size}\n" + "".join(lines)


def is_strings_format(format: str) -> bool:
    return format.lower() in (*FORMATS, *_SPELLINGS)


def _checked(format: str) -> str:
    if not is_strings_format(format):
        raise FslmError(f"unknown strings format {format!r}; {suggestion(format, FORMATS)}")
    return _SPELLINGS.get(format.lower(), format.lower())
