"""This module draws RegBench (Akyürek et al., 2024), with the sizes of its authors' code.

Each string has a random deterministic automaton of its own, its *source*. The string is several
*words*, joined by `|`. A word is a walk from the automaton's start, on which each of a state's arcs
is equally likely. A symbol is *legal* if the current state has an arc for it.

A *token* is a symbol or EOS, the end of the string. A string's *layout* is the places of its
separators and of its end, which do not depend on its automaton.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from fslm.core.arguments import Count, check_arguments
from fslm.core.errors import FslmError
from fslm.core.strings import Strings
from fslm.languages.automata.probabilistic import Automaton
from fslm.languages.length_sampling import LengthSampler, length_sampler, sample_by_length
from fslm.languages.named_model import NamedModel

# Each of these is drawn uniformly from its range.
STATES = range(4, 13)
SYMBOLS_USED = range(4, 19)  # by one automaton
ARCS = range(1, 4)  # from one state
WORDS = range(10, 20)
WORD_LENGTHS = range(1, 50)

LETTERS = tuple("abcdefghijklmnopqr")
SEPARATOR = "|"
# Each word of the longest string is followed by a separator or by EOS.
MOST_TOKENS = WORDS[-1] * (WORD_LENGTHS[-1] + 1)
_STRINGS_PER_BATCH = 10_000  # This bounds the memory that their automata take.


class SourcedStrings(NamedTuple):
    """Strings, with what each one's own automaton allows at each of its tokens."""

    strings: Strings
    # This is [tokens, len(LETTERS)]. A row is all false where a separator or EOS comes next.
    legal: np.ndarray


class _Automata(NamedTuple):
    """A batch of automata that start in state 0. Only a state's first `degree` arcs exist."""

    degree: np.ndarray  # [automata, states]
    symbol: np.ndarray  # [automata, states, arcs]
    target: np.ndarray  # [automata, states, arcs]


def _distinct(allowed: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """Draw, without replacement, an allowed index of the last axis for each possible arc."""
    ranks = np.where(allowed, generator.random(allowed.shape), np.inf)
    return ranks.argsort(axis=-1)[..., : ARCS[-1]]


def draw_automata(count: int, generator: np.random.Generator) -> _Automata:
    """Draw automata whose arcs from one state have distinct symbols and targets, and never loop."""
    shape = (count, STATES[-1])
    states = np.arange(STATES[-1])
    exists = states < generator.choice(STATES, (count, 1))
    is_used = np.arange(len(LETTERS)) < generator.choice(SYMBOLS_USED, (count, 1))
    is_used = generator.permuted(is_used, axis=1)
    symbol = _distinct(np.broadcast_to(is_used[:, None], (*shape, len(LETTERS))), generator)
    target = _distinct(exists[:, None, :] & (states[:, None] != states), generator)
    return _Automata(generator.choice(ARCS, shape), symbol, target)


def _stop_chance(count: int, counts: range) -> float:
    """Return the probability that a uniform draw from `counts` is `count`, given it is no less."""
    return 1 / (counts.stop - count) if count in counts else 0.0


class RegBench(NamedModel):
    """RegBench's strings. They can be drawn, but their probabilities cannot be computed."""

    def __init__(self) -> None:
        self.settings = {"family": "regbench"}
        self.alphabet = (*LETTERS, SEPARATOR)
        self.expected_length = float(np.mean(WORDS) * (np.mean(WORD_LENGTHS) + 1) - 1)

    def _next_log_probs(self, strings: Strings) -> np.ndarray:
        raise FslmError(
            "regbench gives no probabilities, and so no KL: they would be sums over all automata. "
            "A study scores models on it by tvd"
        )

    @cached_property
    def _layouts(self) -> Automaton:
        """The distribution of layouts, in which `x` stands for any letter."""
        arcs, final = [], {}
        # A state is the number of the current word, and how many letters that word has so far.
        for word in range(1, WORDS.stop):
            for letters in range(WORD_LENGTHS.stop):
                word_ends = _stop_chance(letters, WORD_LENGTHS)
                string_ends = word_ends * _stop_chance(word, WORDS)
                state = f"{word} {letters}"
                final[state] = string_ends
                if word_ends < 1:
                    arcs.append((state, "x", f"{word} {letters + 1}", 1 - word_ends))
                if string_ends < word_ends:
                    arcs.append((state, SEPARATOR, f"{word + 1} 0", word_ends - string_ends))
        return Automaton.of({"1 0": 1}, arcs, final)

    def _with_letters(self, layouts: Strings, generator: np.random.Generator) -> SourcedStrings:
        """Draw an automaton for each layout, and then the words that fill it."""
        is_letter = layouts.targets == layouts.alphabet.index("x")
        tokens = np.full(len(is_letter), self.alphabet.index(SEPARATOR), np.int32)
        legal = np.zeros((len(tokens), len(LETTERS)), bool)
        for first in range(0, len(layouts), _STRINGS_PER_BATCH):
            indices = np.arange(first, min(first + _STRINGS_PER_BATCH, len(layouts)))
            batch_tokens = layouts.tokens_of(indices)
            automata = draw_automata(len(indices), generator)
            states = np.zeros(len(indices), np.int64)
            for owners, in_batch in layouts.take(indices).steps():
                places = batch_tokens[in_batch]
                in_word = is_letter[places]
                states[owners[~in_word]] = 0
                owners, places = owners[in_word], places[in_word]
                degree, symbol, target = (array[owners, states[owners]] for array in automata)
                row, arc = np.nonzero(np.arange(ARCS[-1]) < degree[:, None])
                legal[places[row], symbol[row, arc]] = True
                taken = np.arange(len(owners)), generator.integers(degree)
                tokens[places] = symbol[taken]
                states[owners] = target[taken]
        symbols = tokens[layouts.targets != len(layouts.alphabet)]
        return SourcedStrings(Strings(self.alphabet, symbols, layouts.offsets, layouts.cut), legal)

    def sample_with_sources(
        self, count: int, seed: int, lengths: tuple[int, int] | None = None
    ) -> SourcedStrings:
        """Draw whole strings, of their own lengths or else of uniform ones in a range."""
        if lengths is None:
            layouts = self._layouts.sample(count, seed)
        else:
            layouts = sample_by_length(self._layouts, count, *lengths, seed=seed)
        # The 1 keeps these random numbers apart from those that drew the layouts.
        return self._with_letters(layouts, np.random.default_rng([seed, 1]))

    @check_arguments
    def sample(self, count: Count, seed: Count = 0, max_length: Count | None = None) -> Strings:
        """Draw strings; with `max_length`, cut them at that many tokens."""
        strings = self.sample_with_sources(count, seed).strings
        return strings if max_length is None else strings.cut_at(max_length)

    def _check_length(self, longest: int) -> None:
        self._layouts._check_length(longest)

    def _length_sampler(self, longest: int) -> LengthSampler:
        return _LayoutSampler(self, longest)


class _LayoutSampler(LengthSampler):
    """A sampler by length, which draws a layout of each length and then its letters."""

    def __init__(self, model: RegBench, longest: int) -> None:
        self.model = model
        self.alphabet = model.alphabet
        self.layouts = length_sampler(model._layouts, longest)
        self.possible = self.layouts.possible

    def _fill(
        self, symbols: np.ndarray, offsets: np.ndarray, generator: np.random.Generator
    ) -> None:
        layouts = self.layouts.draw(np.diff(offsets), generator)
        symbols[:] = self.model._with_letters(layouts, generator).strings.symbols
