"""Grammars in NLTK's text format: `S -> S S [0.3] | 'a' [0.7]`."""

import re
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from fslm.core import limits
from fslm.core.errors import FslmError, UncomputableError, brief, located, some, suggestion, warn
from fslm.core.strings import natural
from fslm.formats.builder import is_epsilon, probability
from fslm.languages.automata.weighting import NORMALIZE, PUSH, Normalize
from fslm.languages.grammars import rules as analysis
from fslm.languages.grammars.grammar import Grammar
from fslm.languages.grammars.rules import Rule

_TOKEN = re.compile(
    r"""\s*(?:(?P<arrow>->|→)|(?P<bar>\|)|\[(?P<weight>[^][]*)\]|(?P<terminal>'[^']*'|"[^"]*")"""
    r"""|(?P<name>%?[\w/](?:(?!->)[\w/^<>-])*)|(?P<comment>\#.*)|(?P<more>\\)\s*$|(?P<other>\S+))"""
)
_TOLERANCE = 1e-6
_Token = tuple[int, str, str]  # its line, its kind and its text


def _statements(text: str) -> Iterator[list[_Token]]:
    """A line goes on after a backslash or a bar, and before a bar."""
    tokens: list[_Token] = []
    for line, words in enumerate(text.split("\n"), start=1):
        found = [
            (line, str(m.lastgroup), m[str(m.lastgroup)]) for m in _TOKEN.finditer(words.rstrip())
        ]
        found = [token for token in found if token[1] != "comment"]
        opens = len(found) > 1 and found[1][1] == "arrow"
        goes_on = tokens and (tokens[-1][1] == "more" or (tokens[-1][1] == "bar" and not opens))
        if found and tokens and not goes_on and found[0][1] != "bar":
            yield tokens
            tokens = []
        tokens += found
    yield from [tokens] if tokens else []


class _Reader:
    def __init__(self, text: str) -> None:
        self.start: str | None = None
        self.lines: dict[str, int] = {}  # of each nonterminal's first rule
        self.used: dict[str, int] = {}
        # A terminal is kept with a quote before it.
        self.weights: dict[tuple[str, tuple[str, ...]], float] = defaultdict(float)
        self.unweighted: list[int] = []
        self.weighted = False
        for tokens in _statements(text):
            self._read([token for token in tokens if token[1] != "more"])
            limits.check("the number of rules", len(self.weights), limits.RULES)
        if not self.lines:
            raise FslmError("the file holds no rule")

    def _read(self, tokens: list[_Token]) -> None:
        if not tokens:
            return
        (line, kind, left), kinds = tokens[0], [token[1] for token in tokens[:2]]
        if left.lower() == "%start" and kinds == ["name", "name"] and len(tokens) == 2:
            self.start = tokens[1][2]
            self.used.setdefault(self.start, line)
            return
        if kinds != ["name", "arrow"]:
            raise FslmError(f"line {line}: expected a rule, such as S -> S S [0.3] | 'a' [0.7]")
        self.lines.setdefault(left, line)
        right: list[str] = []
        weight = None
        for line, kind, text in [*tokens[2:], (tokens[-1][0], "bar", "")]:
            if kind == "bar":
                self.weights[left, tuple(right)] += 1 if weight is None else weight
                self.unweighted += [line] * (weight is None)
                right, weight = [], None
            elif weight is not None:
                raise FslmError(f"line {line}: expected | after a weight, got {brief(text)}")
            elif kind == "weight":
                with located(f"line {line}"):
                    weight, self.weighted = probability(text), True
            elif kind == "name":
                right.append(text)
                self.used.setdefault(text, line)
            elif kind == "terminal":
                right += [f"'{text[1:-1]}"] * (len(text) > 2)
            else:
                raise FslmError(
                    f"line {line}: {brief(text)} is no nonterminal, terminal or weight; a terminal "
                    "stands between straight quotes, and a weight in square brackets"
                )


class Written(NamedTuple):
    """A grammar as its file gives it."""

    alphabet: list[str]
    lines: dict[str, int]  # of each nonterminal, the start first
    rules: list[Rule]
    unweighted: list[int]  # lines


def written(text: str) -> Written:
    reader = _Reader(text)
    for name, line in reader.used.items():
        if name not in reader.lines:
            near = suggestion(name, reader.lines)
            raise FslmError(
                f"line {line}: the nonterminal {name} has no rule; a terminal needs quotes, and "
                f"the empty string is nothing at all{f'; {near}' * near.endswith('?')}"
            )
    if reader.weighted and reader.unweighted:
        raise FslmError(f"line {reader.unweighted[0]}: a rule has no weight, such as [0.5]")
    start = reader.start or next(iter(reader.lines))
    lines = {name: reader.lines[name] for name in (start, *sorted(reader.lines))}
    analysis.check_size(len(lines))
    parts = {part for _, right in reader.weights for part in right}
    alphabet = sorted((part[1:] for part in parts if part[0] == "'"), key=natural)
    number = {name: place for place, name in enumerate(lines)}
    number |= {f"'{name}": ~place for place, name in enumerate(alphabet)}
    rules = [
        Rule(number[left], tuple(number[part] for part in right), weight)
        for (left, right), weight in reader.weights.items()
        if weight
    ]
    return Written(alphabet, lines, sorted(rules), reader.unweighted)


def grammar_from(given: Written, normalize: Normalize) -> Grammar:
    alphabet, lines, rules, unweighted = given
    for name in filter(is_epsilon, alphabet):
        warn(f"{name!r} is read as a symbol; the empty string is nothing at all, as in S -> [0.5]")
    names, kept = list(lines), analysis.reachable(rules)
    if unused := [name for number, name in enumerate(names) if number not in kept]:
        warn(f"the start, {names[0]}, never leads to {some(unused)}; %start NAME names another")
    rules, names = analysis.renumbered(rules, kept), [names[number] for number in sorted(kept)]
    # Those that fail only through another come before it, so the last is nearest the cause.
    finishing = analysis.finishing(rules)
    endless = [name for number, name in enumerate(names) if number not in finishing]
    for name in sorted(endless, key=lines.__getitem__)[-1:]:
        raise FslmError(
            f"line {lines[name]}: {name} has no end: no derivation of it ever finishes"
            + ", so the language is empty" * (names[0] in endless)
        )
    sums = np.bincount([rule.left for rule in rules], [rule.weight for rule in rules])
    if normalize == "push":
        rules = _pushed(rules, len(names))
    elif (wrong := np.flatnonzero(abs(sums - 1) > _TOLERANCE)).size:
        name = min((names[number] for number in wrong), key=lines.__getitem__)
        if not normalize:
            cause = (
                "have no weights" if unweighted else f"sum to {sums[names.index(name)]:.10g}, not 1"
            )
            raise FslmError(
                f"line {lines[name]}: the rules of {name} {cause}; {NORMALIZE} rescales each "
                f"nonterminal's alone, and {PUSH} keeps the ratios between strings"
            )
        if not unweighted and (abs(sums[1:] - 1) > 1e-3).any() | _recurs(rules, sums):
            warn(
                "normalizing each nonterminal alone can change the ratios between strings; "
                f"{PUSH} keeps them"
            )
    sums = np.bincount([rule.left for rule in rules], [rule.weight for rule in rules])
    sums[abs(sums - 1) <= 1e-12] = 1  # so that a round trip changes no bit
    rules = [rule._replace(weight=float(rule.weight / sums[rule.left])) for rule in rules]
    try:
        return Grammar(alphabet, names, rules)
    except analysis.EndlessError as error:
        raise FslmError(f"line {lines[error.nonterminal]}: {error}") from None


def _recurs(rules: list[Rule], sums: np.ndarray) -> bool:
    """The start's sum divides every derivation once, unless the start is used again."""
    return abs(sums[0] - 1) > 1e-3 and any(0 in rule.right for rule in rules)


def _pushed(rules: list[Rule], count: int) -> list[Rule]:
    try:
        beneath = analysis.totals(*analysis.binarised(rules, count), terminal=1)
    except UncomputableError:
        raise FslmError(
            "its strings' weights sum to infinity, or too nearly so, and cannot be pushed; "
            f"{NORMALIZE} rescales each nonterminal's rules"
        ) from None
    if not beneath.all():
        raise FslmError("its strings' weights are too small for 64 bits")
    return [
        Rule(left, right, weight * beneath[[p for p in right if p >= 0]].prod() / beneath[left])
        for left, right, weight in rules
    ]


def render(grammar: Grammar) -> str:
    for name in grammar.alphabet:
        if not name or "\n" in name or {*"'\""} <= {*name}:
            raise FslmError(f"a grammar's file cannot hold the symbol {name!r}")

    def spelt(part: int) -> str:
        if part >= 0:
            return grammar.nonterminals[part]
        quote = '"' if "'" in grammar.alphabet[~part] else "'"
        return f"{quote}{grammar.alphabet[~part]}{quote}"

    # NLTK takes no exponent in a weight.
    return "".join(
        " ".join([spelt(left), "->", *map(spelt, right), f"[{Decimal(repr(weight)):f}]\n"])
        for left, right, weight in grammar.rules
    )
