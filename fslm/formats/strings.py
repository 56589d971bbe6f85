"""Files of strings: plain, with one string a line, and those of the PAutomaC competition."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fslm.core import limits
from fslm.core.arguments import PathName, checked, names
from fslm.core.errors import FslmError, located, suggestion
from fslm.core.strings import Strings
from fslm.core.text import read_text

FORMATS = ("plain", "pautomac")
_PAUTOMAC_SYMBOLS = 1_000_000

# A line's number in its file, and its symbols.
_Row = tuple[int, list[str]]


@checked
def read_strings(path: PathName, format: str | None = None, alphabet: Any = None) -> Strings:
    """The format defaults to PAutomaC if the file's name holds that word, and else to plain.

    The alphabet defaults to that of a PAutomaC header, or to the sorted symbols seen.
    """
    path, alphabet = Path(path), None if alphabet is None else names(alphabet, "alphabet")
    format = _checked(format or ("pautomac" if "pautomac" in path.name.lower() else "plain"))
    text = read_text(path)
    with located(path):
        if not text:
            raise FslmError("the file is empty")
        # Only a newline ends a line; splitlines would also break at a form feed.
        lines = text.removesuffix("\n").split("\n")
        limits.check("the number of lines", len(lines), limits.STRINGS)
        rows = [(number, line.split()) for number, line in enumerate(lines, start=1)]
        if format == "pautomac":
            rows, declared = _pautomac_rows(rows)
            alphabet = declared if alphabet is None else alphabet
        if alphabet is not None:
            _check_symbols(rows, alphabet, "the alphabet")
        number, longest = max(rows, key=lambda row: len(row[1]))
        limits.check(f"line {number}: the string's length", len(longest), limits.STRING_LENGTH)
        return Strings.of((symbols for _, symbols in rows), alphabet)


def format_strings(strings: Strings, format: str = "plain") -> str:
    """Neither format can mark a string as cut."""
    strings = strings.over(tuple(map(str, strings.alphabet)))
    if _checked(format) == "plain":
        for name in strings.alphabet:
            if name.split() != [name]:
                raise FslmError(
                    f"the symbol {name!r} is empty or holds white space, "
                    "so a strings file cannot hold it"
                )
        return "".join(" ".join(string) + "\n" for string in strings)
    for name in strings.alphabet:
        if not _is_count(name) or str(int(name)) != name:
            raise FslmError(f"PAutomaC symbols are 0, 1, 2, …, not {name!r}; use the plain format")
    size = max(map(int, strings.alphabet), default=-1) + 1
    lines = [" ".join([str(len(string)), *string]) + "\n" for string in strings]
    return f"{len(strings)} {size}\n" + "".join(lines)


def _checked(format: str) -> str:
    if format not in FORMATS:
        raise FslmError(f"unknown strings format {format!r}; {suggestion(format, FORMATS)}")
    return format


def _is_count(word: str) -> bool:
    return word.isascii() and word.isdigit() and len(word) < 19


def _pautomac_rows(rows: list[_Row]) -> tuple[list[_Row], list[str]]:
    # The empty string is written `0`, so a blank line means nothing.
    filled = [row for row in rows if row[1]]
    if not filled:
        raise FslmError("the file is empty")
    (first, header), *body = filled
    if len(header) != 2 or not all(map(_is_count, header)):
        raise FslmError(
            f"line {first}: a PAutomaC header is the number of strings and the alphabet's size, "
            f"not {' '.join(header)[:40]!r}"
        )
    count, size = map(int, header)
    limits.check(f"line {first}: the alphabet's size", size, _PAUTOMAC_SYMBOLS)
    for number, words in body:
        if not _is_count(words[0]) or int(words[0]) != len(words) - 1:
            raise FslmError(
                f"line {number}: it gives the length {words[0]!r}, "
                f"but {len(words) - 1} symbols follow"
            )
    if count != len(body):
        raise FslmError(
            f"line {first}: the header promises {count} strings, but {len(body)} follow"
        )
    if not body:
        raise FslmError("the file holds no strings")
    alphabet = [str(symbol) for symbol in range(size)]
    body = [(number, words[1:]) for number, words in body]
    _check_symbols(body, alphabet, f"the header's alphabet of {size}")
    return body, alphabet


def _check_symbols(rows: list[_Row], alphabet: Sequence[str], what: str) -> None:
    known = set(alphabet)
    for number, symbols in rows:
        if not known.issuperset(symbols):
            stranger = next(symbol for symbol in symbols if symbol not in known)
            raise FslmError(f"line {number}: the symbol {stranger!r} is outside {what}")
