"""This module interprets the labels of AT&T text: symbol tables, escapes and epsilon.

A *label* is what the file writes on an arc, and it stands for a symbol or for epsilon. A *symbol
table* is a second file, with lines such as `<eps> 0` and `a 1`. Given that table, an arc that reads
the symbol a may have either the label `a` or the label `1`.
"""

import re
from collections.abc import Collection, Mapping

from fslm.core.errors import FslmError, format_names, warn
from fslm.formats.builder import is_epsilon
from fslm.formats.string_lines import is_count

# HFST and foma give these labels special meanings.
ESCAPES = {"@_SPACE_@": " ", "@_TAB_@": "\t", "@_COLON_@": ":"}
_FLAG_DIACRITIC = re.compile(r"@[PNDRCUE]\..+@")
_ANY_OTHER = ("@_IDENTITY_SYMBOL_@", "@_UNKNOWN_SYMBOL_@")


def _unescape(label: str) -> str:
    return re.sub("|".join(ESCAPES), lambda found: ESCAPES[found[0]], label)


def parse_symbol_table(text: str) -> dict[str, int]:
    """Return each symbol's number, from a table that has one symbol and number on each line."""
    table: dict[str, int] = {}
    numbers = set()
    for line, content in enumerate(text.split("\n"), start=1):
        fields = content.split()
        if "\t" in content.rstrip() and len(fields) != 2:
            # The symbol is white space or holds some, so only the last tab separates the fields.
            fields = content.rstrip().rsplit("\t", 1)
        if not fields:
            continue
        if len(fields) != 2 or not is_count(fields[1]):
            raise FslmError(f"line {line}: expected a symbol and its number")
        name = _unescape(fields[0])
        number = int(fields[1])
        if name in table or number in numbers:
            raise FslmError(f"line {line}: this symbol or its number is given twice")
        table[name] = number
        numbers.add(number)
    if not table:
        raise FslmError("the file is empty")
    return table


def _names_by_number(seen: Collection[str], table: Mapping[str, int]) -> dict[str, str]:
    """Return a mapping such as {"1": "a"} if the labels are the table's numbers, and else {}.

    `seen` holds the file's labels. A file that was printed without its table has numbers as labels.
    But the table's symbols may themselves look like numbers, so a label such as 1 is not proof.
    """
    if all(_unescape(label) in table or is_epsilon(label) for label in seen):
        return {}
    by_number = {str(number): name for name, number in table.items()}
    has_numeric_names = any(name.isdecimal() for name in table)
    # If symbols look like numbers, labels are taken for numbers only if every one of them is
    # listed.
    if has_numeric_names and not all(label in by_number for label in seen):
        return {}
    return by_number


class Labels(dict[str, str]):
    """A mapping from each label in the file to its symbol, which is "" for epsilon.

    A label is interpreted and checked when it is first looked up. `seen` holds the file's labels,
    `table` is its symbol table, and `epsilon` lists more labels that mean epsilon. `zero_is_symbol`
    says whether the label 0 is a symbol or epsilon, and is None if the file must show that.
    """

    def __init__(
        self,
        seen: Collection[str],
        table: Mapping[str, int] | None,
        epsilon: Collection[str],
        zero_is_symbol: bool | None,
    ) -> None:
        self.table = table
        self.epsilon = epsilon
        self.zero_is_symbol = zero_is_symbol
        # A file that spells epsilon out, or that has HFST's escapes, does not use 0 for epsilon.
        if zero_is_symbol is None and any(is_epsilon(label) or label in ESCAPES for label in seen):
            self.zero_is_symbol = True
        self.by_number = _names_by_number(seen, table) if table else {}

    def __missing__(self, label: str) -> str:
        """Interpret a label that is looked up for the first time, and remember its symbol."""
        name = self.by_number.get(label, _unescape(label))
        if label in self.epsilon or self._means_epsilon(name):
            name = ""
        if _FLAG_DIACRITIC.fullmatch(name):
            raise FslmError(
                f"{name} is a flag diacritic, which rules out some paths; compile it away first "
                "(foma: eliminate flags; HFST: hfst-eliminate-flags)"
            )
        if name in _ANY_OTHER:
            warn(f"{name} stands for any other symbol, but is read as one symbol of that name")
        if name and self.table is not None and name not in self.table:
            raise FslmError(f"the symbol {label!r} is outside the symbol table")
        if name and self.table is not None and self.table[name] == 0:
            raise FslmError(
                f"the symbol table gives {name!r} the number 0, which marks epsilon; if it is "
                f"one, give --epsilon {name}, and else number the symbols from 1"
            )
        if name == "0" and self.table is None and self.zero_is_symbol is None:
            raise FslmError(
                "the label 0 is a symbol to foma and HFST, but epsilon to OpenFst; give a symbol "
                "table (--symbols), or say which it is: --format foma, or --format openfst"
            )
        self[label] = name
        return name

    def _means_epsilon(self, name: str) -> bool:
        """Return whether this name means epsilon, by its spelling or because its number is 0."""
        if is_epsilon(name) or name in self.epsilon:
            return True
        zero_is_epsilon = self.zero_is_symbol is False
        if self.table is None:
            return name == "0" and zero_is_epsilon
        # The table's entry 0 is epsilon if its name suggests that, or if the dialect says so.
        return self.table.get(name) == 0 and ("eps" in name.lower() or zero_is_epsilon)

    def alphabet(self) -> list[str] | None:
        """Return the table's symbols in order, even those that no arc has; None with no table."""
        table = self.table
        if table is None:
            return None
        # These are the table's names for the labels that were read as epsilon.
        epsilons = {self.by_number.get(label, label) for label, name in self.items() if not name}
        names = sorted((name for name in table if table[name] != 0), key=lambda name: table[name])
        names = [name for name in names if name not in epsilons and not self._means_epsilon(name)]
        used = set(self.values())
        unused = [name for name in names if name not in used]
        if unused:
            warn(
                f"no arc has {format_names(unused)} of its symbol table; they stay in the "
                "alphabet, unless they are taken out of the table or named by --epsilon"
            )
        return names
