"""AT&T text, as OpenFst reads and prints it: acceptors with -log weights.

An arc is `source target label [weight]`, a final state is `state [weight]`, an omitted
weight is probability one, and the start is the first line's source.
"""

import math
from collections.abc import Iterator

import numpy as np

from fslm.core.errors import FslmError
from fslm.formats.builder import EPSILONS, Builder, refuse_epsilon
from fslm.languages.automata.probabilistic import Automaton

# OpenFst keeps weights as 32-bit floats, and may print six digits of them.
_TOLERANCE = 2e-5


def _lines(text: str) -> Iterator[tuple[int, list[str]]]:
    numbered = enumerate(map(str.split, text.split("\n")), start=1)
    return ((number, fields) for number, fields in numbered if fields)


def parse_symbol_table(text: str) -> dict[str, int]:
    table: dict[str, int] = {}
    numbers = set()
    for line, fields in _lines(text):
        if len(fields) != 2 or not fields[1].isdecimal():
            raise FslmError(f"line {line}: expected a symbol and its number")
        if fields[0] in table or int(fields[1]) in numbers:
            raise FslmError(f"line {line}: this symbol or its number is given twice")
        table[fields[0]] = int(fields[1])
        numbers.add(int(fields[1]))
    if not table:
        raise FslmError("the file is empty")
    return table


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _has_two_labels(text: str) -> bool:
    """fstprint repeats each label unless given --acceptor; four fields can be either form."""
    repeated = numeric = True
    widths = set()
    for _, fields in _lines(text):
        widths.add(len(fields))
        if len(fields) == 4:
            repeated &= fields[2] == fields[3]
            numeric &= _is_number(fields[3])
    return 3 not in widths and (5 in widths or repeated or not numeric)


def _probability(fields: list[str]) -> float:
    if not fields:
        return 1.0
    if not _is_number(fields[0]) or not float(fields[0]) > -700:
        raise FslmError(f"{fields[0]!r} is not a -log weight")
    value = math.exp(-float(fields[0]))
    if value < 1e-307 and float(fields[0]) < math.inf:
        raise FslmError(f"the weight {fields[0]} is too small for a 64-bit probability")
    return value


class _Labels(dict[str, str]):
    """From a label in the file to the symbol's name."""

    def __init__(self, table: dict[str, int] | None) -> None:
        self.table = table
        # A file printed without its table has numbers. They are safe unless names are numbers.
        safe = table and not any(map(str.isdecimal, table))
        self.by_number = {str(n): name for name, n in table.items()} if table and safe else {}

    def __missing__(self, label: str) -> str:
        name = self.by_number.get(label, label)
        if self.table is None:
            refuse_epsilon(name, " (with no symbol table, label 0 is)" if name == "0" else "")
        elif name not in self.table:
            refuse_epsilon(name)
            raise FslmError(f"the symbol {label!r} is outside the symbol table")
        else:
            refuse_epsilon(name, " (its number is 0)" if self.table[name] == 0 else "")
        self[label] = name
        return name


def parse(text: str, table: dict[str, int] | None, normalize: bool) -> Automaton:
    builder, labels, width = Builder(), _Labels(table), 4 if _has_two_labels(text) else 3
    for line, fields in _lines(text):
        if width == 4 and len(fields) >= 4 and fields[2] != fields[3]:
            raise FslmError(
                f"line {line}: it is a transducer, with input {fields[2]!r} and output "
                f"{fields[3]!r}; fslm reads acceptors, with a number as the weight"
            )
    for line, fields in _lines(text):
        try:
            if not builder.initial:
                builder.initial[fields[0]] = 1.0
            if len(fields) <= 2:
                if fields[0] in builder.final:
                    raise FslmError(f"state {fields[0]} is given a final weight twice")
                builder.final[fields[0]] = _probability(fields[1:])
            elif len(fields) <= width + 1:
                builder.arc(fields[0], labels[fields[2]], fields[1], _probability(fields[width:]))
            else:
                raise FslmError(
                    f"expected source, target, label and weight; got {len(fields)} fields"
                )
        except FslmError as error:
            raise FslmError(f"line {line}: {error}") from None
    alphabet = None
    if table is not None:
        numbered = sorted((number, name) for name, number in table.items())
        alphabet = [name for number, name in numbered if number and name.lower() not in EPSILONS]
    return builder.build(normalize, alphabet, tolerance=_TOLERANCE)


def _with_one_start(automaton: Automaton) -> Automaton:
    """The format has one start state, so a new one takes the first step of them all."""
    if np.count_nonzero(automaton.initial) == 1:
        return automaton
    arcs, start = automaton.arcs, automaton.states
    source, weight = np.full(len(arcs.source), start), arcs.weight * automaton.initial[arcs.source]
    first = arcs._replace(source=source, weight=weight)
    return Automaton(
        automaton.alphabet,
        np.eye(1, start + 1, start)[0],
        np.append(automaton.final, automaton.initial @ automaton.final),
        [np.concatenate(pair) for pair in zip(arcs, first, strict=True)],
    )


def render(automaton: Automaton) -> tuple[str, str]:
    """The acceptor, and its symbol table. States become numbers."""
    for name in automaton.alphabet:
        refuse_epsilon(name)
        if name.split() != [name]:
            raise FslmError(f"AT&T text cannot hold the symbol {name!r}, which has white space")
    automaton = _with_one_start(automaton)
    start, names = int(automaton.initial.argmax()), automaton.alphabet

    def weight(value: float) -> str:
        return f"{0 - math.log(value):.17e}"  # never spelt like a label

    arcs = zip(*(column.tolist() for column in automaton.arcs), strict=True)
    lines = [(q, f"{q}\t{r}\t{names[a]}\t{weight(w)}\n") for q, a, r, w in arcs]
    lines += [(q, f"{q}\t{weight(w)}\n") for q, w in enumerate(automaton.final.tolist()) if w]
    lines.sort(key=lambda line: (line[0] != start, line[0]))
    table = "".join(f"{name}\t{number}\n" for number, name in enumerate(["<eps>", *names]))
    return "".join(text for _, text in lines), table
