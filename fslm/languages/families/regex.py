"""The strings that a regular expression matches, whole. Characters are the symbols."""

import re
import warnings
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from fslm.core import limits
from fslm.core.errors import FslmError, brief, located, some, warn
from fslm.languages.automata.graph import EPSILON, Graph
from fslm.languages.automata.probabilistic import Arcs, Automaton
from fslm.languages.families.named import Named

_MOST_CHARACTERS = 5_000
_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]])*\]|\{,(?=[0-9]*\})|.", re.DOTALL)
_NEEDLESS = re.compile(r"\\[^][\w\\|().?*+{}]")  # an escape


def _parsed(pattern: str) -> Any:
    """Python's reading decides what is valid, and the parser is given what it reads alike."""
    from greenery import parse
    from greenery.parse import NoMatch

    tokens = _TOKEN.findall(pattern)
    tokens = tokens[tokens[:1] == ["^"] : len(tokens) - (tokens[-1:] == ["$"])]
    tokens = ["{0," if token == "{," else token for token in tokens]
    plain = (token[1] if _NEEDLESS.fullmatch(token) else token for token in tokens)
    try:
        with warnings.catch_warnings(action="ignore"):
            re.compile(pattern)
        if not {*tokens}.isdisjoint("^$"):
            raise NoMatch
        return parse("".join(plain))
    except (re.error, OverflowError) as error:
        raise FslmError(f"{brief(pattern)}: {error}") from None
    except NoMatch:
        raise FslmError(
            f"{brief(pattern)} uses more than characters, classes, groups, | and repeats; "
            "look-around, back-references, flags and inner anchors are not read. Write a "
            "character's code as \\x61, and ] in a class as \\]"
        ) from None


def _classes(pattern: Any) -> Iterator[Any]:
    for part in (repeat.multiplicand for branch in pattern.concs for repeat in branch.mults):
        yield from _classes(part) if hasattr(part, "concs") else [part]


def _named(pattern: Any) -> list[str]:
    """What a class names, whether to take it or to leave it."""
    classes = {~part if part.negated else part for part in _classes(pattern)}
    count = sum(part.num_chars() for part in classes)
    limits.check("the number of characters that it names", count, _MOST_CHARACTERS)
    return sorted({character for part in classes for character in part.get_chars()})


class _Paths:
    """Thompson's construction: each part leads from a state to a new one."""

    def __init__(self, alphabet: list[str]) -> None:
        self.alphabet, self.states, self.arcs = alphabet, 1, list[tuple[int, int, int]]()

    def joined(self, sources: list[int], symbols: tuple[int, ...] = (EPSILON,)) -> int:
        self.arcs += [(source, symbol, self.states) for source in sources for symbol in symbols]
        self.states += 1
        limits.check(
            "with its repeats spelt out, its size", self.states, 4 * limits.EXPLORED_STATES
        )
        limits.check("its number of arcs", len(self.arcs), limits.EXPLORED_ARCS)
        return self.states - 1

    def part(self, part: Any, start: int) -> int:
        if not hasattr(part, "concs"):
            symbols = (n for n, character in enumerate(self.alphabet) if part.accepts(character))
            return self.joined([start], tuple(symbols))
        ends = []
        for branch in sorted(part.concs, key=str):
            ends.append(start)
            for repeat in branch.mults:
                ends[-1] = self.repeated(repeat, ends[-1])
        return self.joined(ends)

    def repeated(self, repeat: Any, state: int) -> int:
        least, most = repeat.multiplier.min.v, repeat.multiplier.max.v
        for _ in range(least):
            state = self.part(repeat.multiplicand, state)
        if most is None:
            loop = self.joined([state])
            self.arcs.append((self.part(repeat.multiplicand, loop), EPSILON, loop))
            return self.joined([loop])
        ends = [state]
        for _ in range(most - least):
            ends.append(self.part(repeat.multiplicand, ends[-1]))
        return self.joined(ends) if ends[1:] else state


def graph_of(pattern: str, alphabet: str | None) -> Graph:
    try:
        parsed = _parsed(pattern)
        paths = _Paths(sorted({*alphabet}) if alphabet else _named(parsed))
        end = paths.part(parsed, 0)
    except RecursionError:
        raise FslmError("its groups are nested too deeply") from None
    for part in (part for part in _classes(parsed) if not any(map(part.accepts, paths.alphabet))):
        raise FslmError(
            f"{part} matches no character of the alphabet; give it, as in alphabet: abc"
        )
    if not alphabet and any(part.negated for part in _classes(parsed)):
        warn(
            f". and [^…] range over the characters that it names, {some(paths.alphabet)}, "
            "unless alphabet gives more"
        )
    arcs = Arcs._make([*np.array(paths.arcs).T, np.ones(len(paths.arcs))])
    initial, final = (np.eye(1, paths.states, state)[0] for state in (0, end))
    return Graph(tuple(paths.alphabet), (), initial, final, arcs).determinised()


class Regex(Named):
    """The strings that a pattern matches; characters are the symbols."""

    family: str = "regex"
    pattern: str = Field(min_length=1, max_length=10_000)
    alphabet: str | None = Field(None, min_length=1, max_length=_MOST_CHARACTERS)

    headline: ClassVar[str] = "pattern"

    def make(self) -> Automaton:
        with located("pattern"):
            graph = graph_of(self.pattern, self.alphabet)
        return self.weighted(graph)
