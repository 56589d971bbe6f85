"""What the labels of AT&T text mean: symbol tables, escapes, and the names of epsilon."""

import re
from collections.abc import Collection, Mapping

from fslm.core.errors import FslmError, some, warn
from fslm.formats.builder import is_epsilon

ESCAPES = {"@_SPACE_@": " ", "@_TAB_@": "\t", "@_COLON_@": ":"}
_FLAG = re.compile(r"@[PNDRCUE]\..+@")
_ANY_OTHER = ("@_IDENTITY_SYMBOL_@", "@_UNKNOWN_SYMBOL_@")


def _unescaped(label: str) -> str:
    return re.sub("|".join(ESCAPES), lambda found: ESCAPES[found[0]], label)


def parse_symbol_table(text: str) -> dict[str, int]:
    table: dict[str, int] = {}
    numbers = set()
    for line, words in enumerate(text.split("\n"), start=1):
        fields = words.split()
        if "\t" in words.rstrip() and len(fields) != 2:
            fields = words.rstrip().rsplit("\t", 1)
        if not fields:
            continue
        if len(fields) != 2 or not fields[1].isdecimal() or len(fields[1]) > 18:
            raise FslmError(f"line {line}: expected a symbol and its number")
        if (name := _unescaped(fields[0])) in table or int(fields[1]) in numbers:
            raise FslmError(f"line {line}: this symbol or its number is given twice")
        table[name] = int(fields[1])
        numbers.add(int(fields[1]))
    if not table:
        raise FslmError("the file is empty")
    return table


class Labels(dict[str, str]):
    """From a label in the file to its symbol, which is empty for epsilon.

    `zero` says whether, with no table, the label 0 is a symbol; None if the file must show it.
    """

    def __init__(
        self,
        seen: Collection[str],
        table: Mapping[str, int] | None,
        epsilon: Collection[str],
        zero: bool | None,
    ) -> None:
        self.table, self.epsilon, self.zero = table, epsilon, zero
        if zero is None and any(is_epsilon(label) or label in ESCAPES for label in seen):
            self.zero = True
        # A file printed without its table has numbers, but names may be numbers too.
        named = all(_unescaped(label) in (table or ()) or is_epsilon(label) for label in seen)
        self.by_number = {} if named else {str(n): name for name, n in (table or {}).items()}
        if not self.by_number.keys() >= {*seen} and any(map(str.isdecimal, table or ())):
            self.by_number = {}

    def __missing__(self, label: str) -> str:
        name = self.by_number.get(label, _unescaped(label))
        name = "" if label in self.epsilon or self._is_silent(name) else name
        if _FLAG.fullmatch(name):
            raise FslmError(
                f"{name} is a flag diacritic, which rules out some paths; compile it away first "
                "(foma: eliminate flags; HFST: hfst-eliminate-flags)"
            )
        if name in _ANY_OTHER:
            warn(f"{name} stands for any other symbol, but is read as one symbol of that name")
        if name and self.table is not None and name not in self.table:
            raise FslmError(f"the symbol {label!r} is outside the symbol table")
        if name and self.table is not None and not self.table[name]:
            raise FslmError(
                f"the symbol table gives {name!r} the number 0, which marks epsilon; if it is "
                f"one, give --epsilon {name}, and else number the symbols from 1"
            )
        if name == "0" and self.table is None and self.zero is None:
            raise FslmError(
                "the label 0 is a symbol to foma and HFST, but epsilon to OpenFst; give a symbol "
                "table (--symbols), or say which it is: --format foma, or --format openfst"
            )
        self[label] = name
        return name

    def _is_silent(self, name: str) -> bool:
        if is_epsilon(name) or name in self.epsilon:
            return True
        if self.table is None:
            return name == "0" and self.zero is False
        return self.table.get(name) == 0 and ("eps" in name.lower() or self.zero is False)

    def alphabet(self) -> list[str] | None:
        """That of the table, used or not."""
        if self.table is None:
            return None
        silent = {self.by_number.get(label, label) for label, name in self.items() if not name}
        names = sorted(filter(self.table.get, self.table), key=self.table.__getitem__)
        names = [name for name in names if name not in silent and not self._is_silent(name)]
        used = set(self.values())
        if unused := [name for name in names if name not in used]:
            warn(
                f"no arc has {some(unused)} of its symbol table; they stay in the alphabet, "
                "unless they are taken out of the table or named by --epsilon"
            )
        return names
