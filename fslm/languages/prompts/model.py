"""This module defines `PromptModel`, the base class of the languages of a prompt and its answer.

A string is drawn in two steps. First comes its *size*, a number that decides its length, such as
the n of aⁿbⁿcⁿ. Then all strings of that size are equally likely. A larger size has longer strings,
so strings of one length are equally likely too.

A string's *tokens* are its symbols and then EOS, its end. A *table* has a row of log-probabilities
for each token, with a column for each symbol and a last one for EOS.
"""

from abc import abstractmethod

import numpy as np

from fslm.core import limits
from fslm.core.arguments import Count, check_arguments
from fslm.core.language_model import check_sample_size
from fslm.core.strings import Strings, offsets_of
from fslm.languages.answers import Answer
from fslm.languages.length_sampling import LengthSampler
from fslm.languages.named_model import NamedModel
from fslm.languages.prompts.sizes import SizeDistribution


class PromptModel(NamedModel):
    """A language whose strings are a prompt, and then an answer that is a function of it.

    Attributes
    ----------
    alphabet : tuple of str
        The names of the symbols.
    entropy : float
        The entropy, in nats per string.
    expected_length : float
        The expected number of symbols in a string.
    """

    answer: Answer
    entropy: float
    _sizes: SizeDistribution

    @abstractmethod
    def _lengths_of(self, sizes: np.ndarray) -> np.ndarray:
        """Return the number of symbols in a string of each size. It is at least the size."""

    @abstractmethod
    def _symbols_of(self, sizes: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """Draw a string of each size, and return their symbols, one string after another."""

    @abstractmethod
    def _table(self, strings: Strings) -> np.ndarray:
        """Return the table of these strings. Rows after an impossible token may hold anything."""

    def _empty_table(self, strings: Strings) -> np.ndarray:
        """Return a table in which everything is impossible."""
        return np.full((len(strings.targets), len(self.alphabet) + 1), -np.inf)

    def _next_log_probs(self, strings: Strings) -> np.ndarray:
        table = self._table(strings)
        # No distribution follows a prefix that cannot occur.
        is_impossible = table[np.arange(len(table)), strings.targets] == -np.inf
        first_impossible = for_each_token(strings, first_place(strings, is_impossible))
        table[strings.positions > first_impossible] = -np.inf
        return table

    @check_arguments
    def sample(self, count: Count, seed: Count = 0, max_length: Count | None = None) -> Strings:
        """Draw strings; with `max_length`, cut them at that many tokens."""
        limits.check("the number of strings", count, limits.STRINGS)
        generator = np.random.default_rng(seed)
        sizes = self._sizes.draw(count, generator)
        if max_length is not None:
            # All larger sizes are cut inside their prompts, where they cannot be told apart.
            sizes = np.minimum(sizes, max(max_length, self._sizes.least))
        lengths = self._lengths_of(sizes)
        check_sample_size(lengths.sum(), lengths.max(initial=0))
        symbols = self._symbols_of(sizes, generator)
        strings = Strings(self.alphabet, symbols, offsets_of(lengths), np.zeros(count, bool))
        return strings if max_length is None else strings.cut_at(max_length)

    def _length_sampler(self, longest: int) -> LengthSampler:
        return _SizeSampler(self, longest)


class _SizeSampler(LengthSampler):
    """A sampler by length, which only has to look up the one size that has each length."""

    def __init__(self, model: PromptModel, longest: int) -> None:
        self.model = model
        self.alphabet = model.alphabet
        self.sizes = np.arange(model._sizes.least, int(min(longest, model._sizes.most)) + 1)
        self.lengths = model._lengths_of(self.sizes)
        self.possible = np.isin(np.arange(longest + 1), self.lengths)

    def _fill(
        self, symbols: np.ndarray, offsets: np.ndarray, generator: np.random.Generator
    ) -> None:
        sizes = self.sizes[np.searchsorted(self.lengths, np.diff(offsets))]
        symbols[:] = self.model._symbols_of(sizes, generator)


def for_each_token(strings: Strings, per_string: np.ndarray) -> np.ndarray:
    """Return each string's value once for each of its tokens."""
    return np.repeat(per_string, strings.token_counts, axis=0)


def first_place(strings: Strings, holds: np.ndarray) -> np.ndarray:
    """Return the position of each string's first token at which `holds` is true.

    For a string that has none, this is its number of tokens.
    """
    places = np.append(np.flatnonzero(holds), len(holds))
    starts = strings.token_offsets[:-1]
    return np.minimum(places[np.searchsorted(places, starts)] - starts, strings.token_counts)
