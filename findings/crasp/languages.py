"""Draw the random regular languages of studies/crasp.yaml, and classify them.

`python -m findings.crasp.languages` prints them as entries of a config. Regular expressions are
drawn from a small grammar, and each class takes the first ones that belong to it. No network has a
part in the draw.
"""

import random
from collections.abc import Iterator
from itertools import combinations, permutations
from typing import NamedTuple

import numpy as np

import fslm
from fslm.languages.automata import crasp
from fslm.languages.automata.theory import minimal_complete_dfa

R_TRIVIAL, OTHER_CRASP, OUTSIDE = CLASSES = ("R-trivial", "other C-RASP", "outside C-RASP")
PER_CLASS = 8
_SYMBOLS = "abc"
_DEPTH = 4  # the most operators that may be nested
_STATES = range(3, 7)  # of the minimal automaton, not counting a state that rejects everything
_LONGEST_PATTERN = 16  # characters, so that a reader can picture the language


class _Expression(NamedTuple):
    """A regular expression, with the form of its outermost operator."""

    form: str
    text: str

    def bracketed_if(self, *forms: str) -> str:
        return f"({self.text})" if self.form in forms else self.text


def _draw_expression(generator: random.Random, depth: int) -> _Expression:
    """Return a symbol, a concatenation, a union or a repeat, with the odds 2 : 4 : 1 : 3."""
    [form] = generator.choices(("symbol", "concatenation", "union", "repeat"), (2, 4, 1, 3))
    if depth == 0 or form == "symbol":
        return _Expression("symbol", generator.choice(_SYMBOLS))
    first = _draw_expression(generator, depth - 1)
    if form == "repeat":
        if first.form == "repeat":
            return first
        return _Expression(form, first.bracketed_if("concatenation", "union") + "*")
    second = _draw_expression(generator, depth - 1)
    if form == "union":
        return first if first == second else _Expression(form, f"{first.text}|{second.text}")
    return _Expression(form, first.bracketed_if("union") + second.bracketed_if("union"))


def canonical_form(automaton: fslm.Automaton) -> str:
    """Return a text that two minimal automata share if they differ only in their symbols' names."""
    source, symbol, target, _ = automaton.arcs
    successor = {(q, a): int(r) for q, a, r in zip(source, symbol, target, strict=True)}
    forms = []
    for order in permutations(range(len(automaton.alphabet))):
        # The states are numbered in the order in which a breadth-first search meets them.
        found = [int(np.argmax(automaton.initial))]
        rows = []
        for state in found:
            targets = [successor.get((state, letter)) for letter in order]
            found += [new for new in dict.fromkeys(targets) if new is not None and new not in found]
            numbers = [None if one is None else found.index(one) for one in targets]
            rows.append((bool(automaton.final[state] > 0), numbers))
        forms.append(str(rows))
    return min(forms)


def class_of(automaton: fslm.Automaton) -> str:
    """Return the one of `CLASSES` to which the automaton's language belongs."""
    table = minimal_complete_dfa(automaton)
    assert table is not None
    if crasp.is_r_trivial(table):
        return R_TRIVIAL
    return OTHER_CRASP if crasp.is_crasp(table) else OUTSIDE


def deciding_suffix(automaton: fslm.Automaton) -> int | None:
    """Return how many last symbols of a prefix always tell its state; None if no number does.

    Only prefixes of the language's own strings count, since a network is shown no others.
    """
    dead = automaton.states
    # These are the pairs of states that can follow one and the same suffix of the current length.
    confusable = set(map(frozenset, combinations(range(dead), 2)))
    # The set can only shrink, and once it does not, it stays the same for ever.
    for length in range(len(confusable) + 1):
        if not confusable:
            return length
        targets = (automaton.successors[list(pair)].T for pair in confusable)
        pairs = {frozenset(pair) for by_symbol in targets for pair in by_symbol}
        confusable = {pair for pair in pairs if len(pair) == 2 and dead not in pair}
    return None


def count_strings(automaton: fslm.Automaton, low: int, high: int) -> float:
    """Return how many strings of `low` to `high` symbols a deterministic automaton accepts."""
    source, _, target, _ = automaton.arcs
    prefixes = (automaton.initial > 0).astype(float)  # how many of this length reach each state
    total = 0.0
    for length in range(high + 1):
        if length >= low:
            total += prefixes[automaton.final > 0].sum()
        prefixes = np.bincount(target, prefixes[source], minlength=automaton.states)
    return total


def _distinct_languages(seed: int) -> Iterator[tuple[str, fslm.Automaton]]:
    """Yield endless patterns with their automata. Each language is small, infinite and new."""
    generator = random.Random(seed)
    seen = set()
    while True:
        pattern = _draw_expression(generator, _DEPTH).text
        if "*" not in pattern or len(pattern) > _LONGEST_PATTERN:
            continue
        automaton = fslm.language("regex", pattern=pattern)
        assert isinstance(automaton, fslm.Automaton)
        if automaton.states in _STATES and canonical_form(automaton) not in seen:
            seen.add(canonical_form(automaton))
            yield pattern, automaton


def draw_patterns(seed: int = 0) -> dict[str, list[str]]:
    """Return `PER_CLASS` regular expressions for each of `CLASSES`."""
    patterns: dict[str, list[str]] = {name: [] for name in CLASSES}
    languages = _distinct_languages(seed)
    while any(len(own) < PER_CLASS for own in patterns.values()):
        pattern, automaton = next(languages)
        own = patterns[class_of(automaton)]
        if len(own) < PER_CLASS:
            own.append(pattern)
    return patterns


if __name__ == "__main__":
    for name, own in draw_patterns().items():
        print(f"  # {name}")
        for pattern in own:
            print(f'  - {{family: regex, pattern: "{pattern}", name: "{pattern}"}}')
