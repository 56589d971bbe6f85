"""Collect an automaton from the names and numbers of a text file."""

import math
import re
from array import array
from collections.abc import Iterable, Sequence
from fractions import Fraction

import numpy as np

from fslm.core import limits
from fslm.core.errors import FslmError
from fslm.core.strings import natural
from fslm.languages.automata.graph import Graph

EPSILONS = frozenset({"", "<eps>", "<epsilon>", "@0@", "@_epsilon_symbol_@", "ε", "ϵ"})


def is_epsilon(symbol: str) -> bool:
    return symbol.lower() in EPSILONS


def check_writable(alphabet: Iterable[str]) -> None:
    for symbol in filter(is_epsilon, alphabet):
        raise FslmError(f"the symbol {symbol!r} would be read back as epsilon; write .h5")


def probability(text: object) -> float:
    """A decimal number, or a fraction such as 1/3."""
    try:
        assert isinstance(text, str)
        value = float(Fraction(text.replace(" ", "")) if "/" in text else text)
    except (AssertionError, ValueError, ZeroDivisionError, OverflowError):
        value = math.nan
    if not 0 <= value < math.inf:
        raise FslmError(f"{text!r} is not a probability")
    if value == 0 and re.match(r"[^eE/]*[1-9]", str(text)):
        raise FslmError(f"{text} is too small for a 64-bit probability")
    return value


class Builder:
    """Names are numbered in sorted order, so the order of a file's lines changes nothing."""

    def __init__(self) -> None:
        self.states: dict[str, int] = {}
        self.symbols: dict[str, int] = {}
        self.initial: dict[str, float] = {}
        self.final: dict[str, float] = {}
        self._ends, self._weights = array("q"), array("d")

    def arc(self, source: str, symbol: str, target: str, weight: float) -> None:
        states = self.states
        start, end = states.setdefault(source, len(states)), states.setdefault(target, len(states))
        self._ends.extend((start, self.symbols.setdefault(symbol, len(self.symbols)), end))
        self._weights.append(weight)
        limits.check("the number of arcs", len(self._weights), limits.ARCS)

    def build(
        self,
        alphabet: Sequence[str] | None = None,
        states: Sequence[str] | None = None,
        tolerance: float = 1e-6,
    ) -> Graph:
        if alphabet is None:
            alphabet = sorted(self.symbols, key=natural)
        alphabet = [*alphabet, *sorted({*filter(is_epsilon, self.symbols)}.difference(alphabet))]
        if states is None:
            states = sorted({*self.states, *self.initial, *self.final}, key=natural)
        state = _renumbering([*self.states, *self.initial, *self.final], states, "state", "states")
        symbol = _renumbering(self.symbols, alphabet, "symbol", "the alphabet")
        source, label, target = np.array(self._ends).reshape(-1, 3).T
        return Graph.checked(
            alphabet,
            np.array([self.initial.get(name, 0.0) for name in states]),
            np.array([self.final.get(name, 0.0) for name in states]),
            (state[source], symbol[label], state[target], np.array(self._weights)),
            states,
            tolerance=tolerance,
        ).silenced(filter(is_epsilon, alphabet))


def _renumbering(seen: Iterable[str], wanted: Sequence[str], what: str, where: str) -> np.ndarray:
    number = {name: index for index, name in enumerate(wanted)}
    try:
        return np.array([number[name] for name in seen], np.int64)
    except KeyError as error:
        raise FslmError(f"the {what} {error.args[0]!r} is outside {where}") from None
