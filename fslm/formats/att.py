"""AT&T text, as OpenFst, Kaldi, HFST, foma, pyfoma and k2 write it: acceptors with -log weights.

An arc is `source target label [label] [weight]`, a final state is `state [weight]`, and an
omitted weight is probability one.
"""

import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from functools import partial
from typing import NamedTuple

from fslm.core.errors import FslmError, brief, warn
from fslm.formats.att_labels import Labels
from fslm.formats.builder import Builder, is_epsilon, probability
from fslm.languages.automata.graph import Graph

# OpenFst keeps weights as 32-bit floats, and may print six digits of them.
_TOLERANCE = 2e-5
_STRAY_TAB = re.compile(r"^\S+\t[0-9]+\t$", re.MULTILINE)
_BACK_OFF = re.compile(r"#[0-9]+")


class Dialect(NamedTuple):
    """What is None is judged from the file."""

    starts_at_zero: bool | None = None  # or else at the first line's source
    zero_is_symbol: bool | None = None
    labels: int | None = None  # on an arc's line
    sign: int = -1  # of a weight's logarithm


DIALECTS = {
    "att": Dialect(),
    "acceptor": Dialect(False, labels=1),
    **dict.fromkeys(("openfst", "kaldi"), Dialect(False, False)),
    **dict.fromkeys(("hfst", "foma", "pyfoma"), Dialect(True, True, 2)),
    "k2": Dialect(True, False, sign=1),
}


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _is_table(text: str) -> bool:
    """As a spreadsheet saves it, with short lines filled up."""
    return all(line.count("\t") > 1 for line in text.split("\n") if line.strip())


def _lines(text: str) -> Iterator[tuple[int, list[str]]]:
    """Between tabs, a label may be empty, be a space, or hold one."""
    lines = [(n, line) for n, line in enumerate(text.split("\n"), start=1) if line.strip()]
    padded = _is_table(text) or all(line.endswith("\t") for _, line in lines)
    arcs = (line.split("\t") for _, line in lines if len(line.split()) > 2)
    aligned = all(not cells[2] for cells in arcs if cells[2:])
    for number, line in lines:
        cells = (line.rstrip("\t") if padded else line).split("\t")
        cells = [cell.strip() or cell[:1] for cell in cells]
        while cells[4:] and not cells[-1].strip():
            cells.pop()
        if cells[2:] in ([], [""]) or not all(len(cell.split()) == 1 for cell in cells[:2]):
            yield number, line.split()
        elif cells[2].strip():
            yield number, cells if cells[2:3] == cells[3:4] else line.split()
        elif aligned and not cells[2] and len(line.split()) > 2:
            yield number, line.split()
        else:
            yield number, cells


class _Text:
    """One machine, and what its lines show of their layout."""

    def __init__(self, text: str) -> None:
        self.text, self.skipped = text, set[int]()
        self._find_titles()
        self.widths, self.labels = set[int](), set[str]()
        # Of the lines with four fields.
        self.repeated = self.numeric = self.whole = True
        self.final_weights = False
        for _, fields in self:
            self.widths.add(len(fields))
            self.labels.update(fields[2:3])
            self.final_weights |= len(fields) == 2
            if len(fields) == 4:
                self.repeated &= fields[2] == fields[3]
                self.numeric &= _is_number(fields[3])
                self.whole &= fields[2].isdecimal() and fields[3].isdecimal()

    def __iter__(self) -> Iterator[tuple[int, list[str]]]:
        return (line for line in _lines(self.text) if line[0] not in self.skipped)

    def _find_titles(self) -> None:
        """Among numbered states, a line that names none is a title, or a key in Kaldi's archive."""
        numbered, others = list[int](), []
        for line, fields in self:
            if fields[0] == "--":
                raise _several(line)
            if fields[0].isdecimal() and (len(fields) < 3 or fields[1].isdecimal()):
                numbered += [line] * (not numbered and len(fields) > 2)
            elif len(fields) > 2 and (fields[0].isdecimal() or fields[1].isdecimal()):
                return
            else:
                others.append((line, fields))
        states = [name for _, fields in others for name in {*fields[: 1 + (len(fields) > 2)]}]
        if numbered and len({*states}) == len(states):
            for line in (line for line, _ in others if line > numbered[0]):
                raise _several(line)
            self.skipped = {line for line, _ in others}

    @property
    def label_columns(self) -> int:
        """fstprint repeats each label unless given --acceptor; four fields can be either form."""
        two = 5 in self.widths or self.repeated or not self.numeric
        return 2 if two and 3 not in self.widths else 1

    @property
    def is_ambiguous(self) -> bool:
        return 4 in self.widths and self.whole and not self.widths & {3, 5}

    @property
    def is_like_k2(self) -> bool:
        """It has one final state, which -1 and nothing else leads to."""
        if "-1" not in self.labels:
            return False
        finals = [fields[0] for _, fields in self if len(fields) < 3]
        return all((finals == f[1:2]) == (f[2] == "-1") for _, f in self if len(f) > 2)


def _several(line: int) -> FslmError:
    return FslmError(
        f"line {line}: a second machine begins here; a file holds one, so put each in its own"
    )


def _probability(fields: list[str], sign: int) -> float:
    """With no sign, the weight is not a logarithm."""
    if not fields:
        return 1.0
    if not sign:
        return probability(fields[0])
    if not _is_number(fields[0]) or not sign * float(fields[0]) < 700:
        raise FslmError(f"{brief(fields[0])} is not a -log weight")
    value = math.exp(sign * float(fields[0]))
    if value < 1e-307 and math.isfinite(float(fields[0])):
        raise FslmError(f"the weight {fields[0]} is too small for a 64-bit probability")
    return value


def _one_label(fields: list[str], labels: Labels) -> None:
    """Kaldi writes a back-off as #0 with no output."""
    if len(fields) < 4 or fields[2] == fields[3]:
        return
    read, written = fields[2:4]
    names = (labels.by_number.get(label, label) for label in (read, written))
    if _BACK_OFF.fullmatch(next(names)) and is_epsilon(next(names)):
        labels[read] = ""
    elif labels[read] or not (is_epsilon(written) or not labels[written]):
        raise FslmError(
            f"it is a transducer, with input {read!r} and output {written!r}; fslm reads "
            "acceptors, with a number as the weight. fstproject keeps one side"
        )


def _each_line(text: _Text, read: Callable[[list[str]], None]) -> None:
    for line, fields in text:
        try:
            read(fields)
        except FslmError as error:
            raise FslmError(f"line {line}: {error}") from None


def _filled(text: _Text, labels: Labels, columns: int, sign: int) -> Builder:
    builder, width = Builder(), 2 + columns

    def add(fields: list[str]) -> None:
        builder.initial = builder.initial or {fields[0]: 1.0}
        if len(fields) <= 2:
            if fields[0] in builder.final:
                raise FslmError(f"state {fields[0]} is given a final weight twice")
            builder.final[fields[0]] = _probability(fields[1:], sign)
        elif len(fields) <= width + 1:
            weight = _probability(fields[width:], sign)
            builder.arc(fields[0], labels[fields[2]], fields[1], weight)
        else:
            raise FslmError(f"expected source, target, label and weight; got {len(fields)} fields")

    if columns == 2:  # first, since a later line can make a label epsilon
        _each_line(text, partial(_one_label, labels=labels))
    _each_line(text, add)
    return builder


def _sums_to_one(text: _Text, labels: Labels, columns: int, sign: int) -> bool:
    """If it is read this way."""
    try:
        return _filled(text, labels, columns, sign).build(tolerance=_TOLERANCE).is_stochastic
    except FslmError:
        return False


def parse(
    content: str, table: Mapping[str, int] | None, dialect: Dialect, epsilon: Collection[str] = ()
) -> Graph:
    text = _Text(content)
    epsilon = {*epsilon, *["-1"] * (dialect.sign > 0)}
    labels = Labels(text.labels, table, epsilon, dialect.zero_is_symbol)
    columns = dialect.labels or text.label_columns
    if not dialect.labels and columns == 2 and text.is_ambiguous:
        # If weights that equal their labels sum to one, they are weights.
        columns -= _sums_to_one(text, labels, 1, -1)
    builder = _filled(text, labels, columns, dialect.sign)
    [start] = builder.initial
    if dialect.starts_at_zero:
        builder.initial = {"0": 1.0}
    graph = builder.build(labels.alphabet(), tolerance=_TOLERANCE)
    if dialect == Dialect() and not graph.is_stochastic and text.is_like_k2:
        raise FslmError(
            "it looks like k2's text, whose weights are log-probabilities and whose label -1 "
            "ends a string; give --format k2, or --format openfst if it is not"
        )
    if not dialect.labels and text.is_ambiguous and not graph.is_stochastic:
        if columns == 1:
            warn(
                "its fourth column is read as weights. If it holds output labels, this is a "
                "transducer: keep one side with fstproject. --format acceptor says that it is not"
            )
        elif text.final_weights:
            warn("its fourth column is read as the label again; for weights, --format acceptor")
    if not (graph.is_stochastic or graph.unweighted) and _sums_to_one(text, labels, columns, 0):
        warn("its weights look like probabilities, but are read as -log; write -ln(p)")
    stray = _STRAY_TAB.search(content)
    if stray and not _is_table(content):
        number = content.count("\n", 0, stray.start()) + 1
        warn(f"line {number} ends in a tab, and is read as a final state; an empty label is <eps>")
    if dialect.starts_at_zero is None and start != "0" and "0" in builder.states:
        lost = not graph.reachable[graph.state_names.index("0")]
        if lost or columns == 2:
            warn(
                f"the start is state {start}, on the first line, as OpenFst has it"
                f"{', and state 0 cannot be reached' * lost}. HFST, foma and pyfoma start at 0: "
                "give --format hfst, or --format openfst"
            )
    for name in [name for name in labels.values() if _BACK_OFF.fullmatch(name)][:1]:
        warn(f"{name} is read as a symbol; if it marks a back-off, give --epsilon '{name}'")
    return graph
