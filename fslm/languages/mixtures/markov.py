"""This module defines `MarkovMixture`, in which each string comes from an unknown Markov chain.

A chain has a *row*, which is a distribution over the next symbol, for each *context*, which is the
last `order` symbols. A context near the start of a string is shorter, and has a row of its own. A
string stops with the same probability everywhere, so its length says nothing about its chain.

A *token* is a symbol or EOS, the end of the string.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fslm.core import limits
from fslm.core.arguments import Count, check_arguments
from fslm.core.language_model import check_sample_size
from fslm.core.strings import Strings, offsets_of
from fslm.languages.length_sampling import LengthSampler
from fslm.languages.mixtures.counts import contexts_of, earlier_counts
from fslm.languages.named_model import NamedModel

# Strings are taken in batches, so that an array with a row for each has at most this many entries.
_SAMPLING_ENTRIES = 16_000_000
_SCORING_ENTRIES = 250_000  # This many fit in a processor's cache.
# A chain's smallest probability, times this, is still far above the smallest float.
_LEAST_BLOCK_LIKELIHOOD = 1e-150


def count_contexts(symbols: int, order: int) -> int:
    """Return the number of a chain's rows."""
    return sum(symbols**length for length in range(order + 1))


class MarkovMixture(NamedModel):
    """A mixture of Markov chains. Its next-symbol distribution is the Bayes-optimal prediction.

    `chains` holds the rows of finitely many equally likely chains, as [chains, contexts, symbols],
    and none of its entries is zero. With None, each string has a new chain, whose rows are drawn
    from a symmetric Dirichlet distribution.
    """

    def __init__(self, settings: Mapping[str, Any], chains: np.ndarray | None) -> None:
        self.settings = dict(settings)
        self.chains = chains
        symbols = settings["symbols"]
        self.alphabet = tuple(map(str, range(symbols)))
        self.order: int = settings["order"]
        self.concentration: float = settings["concentration"]
        self.expected_length = settings["mean_length"]
        self._stop = 1 / (1 + self.expected_length)
        # Contexts are numbered by length and then as numerals, so 0 is the start. One that already
        # has `order` symbols drops its oldest when it gains another.
        first_full = count_contexts(symbols, self.order - 1)
        context, symbol = np.indices((count_contexts(symbols, self.order), symbols))
        longer = context * symbols + 1 + symbol
        shifted = first_full + ((context - first_full) * symbols + symbol) % symbols**self.order
        self._successors = np.where(context < first_full, longer, shifted)  # [contexts, symbols]

    def _next_log_probs(self, strings: Strings) -> np.ndarray:
        if self.chains is None:
            # The posterior mean of a Dirichlet row is proportional to these pseudocounts.
            weights = earlier_counts(strings, contexts_of(strings, self.order)) + self.concentration
        else:
            weights = self._weights_by_posterior(strings, self.chains)
        table = np.empty((len(weights), len(self.alphabet) + 1))
        totals = weights @ np.ones(len(self.alphabet))
        table[:, :-1] = weights * (self.expected_length * self._stop / totals)[:, None]
        table[:, -1] = self._stop
        return np.log(table, out=table)

    def _weights_by_posterior(self, strings: Strings, chains: np.ndarray) -> np.ndarray:
        """Return the chains' rows, summed by the likelihood of each prefix: [tokens, symbols].

        Likelihoods are kept as logarithms, since a chain that is far behind may yet catch up. But
        taking their exponentials is slow, so it is done once for each *block* of positions. Within
        a block, probabilities are multiplied, and it is too short for their product to underflow.
        """
        count, _, symbols = chains.shape
        rows = np.ascontiguousarray(chains.transpose(1, 2, 0))  # [contexts, symbols, chains]
        # The cap of a half matters only with one symbol, whose probability has the logarithm 0.
        least_probability = min(0.5, chains.min())
        block = max(1, int(np.log(_LEAST_BLOCK_LIKELIHOOD) / np.log(least_probability)))
        weights = np.empty((len(strings.targets), symbols))
        batch_size = max(1, _SCORING_ENTRIES // (count * symbols))
        for first in range(0, len(strings), batch_size):
            indices = np.arange(first, min(first + batch_size, len(strings)))
            batch, places = strings.take(indices), strings.tokens_of(indices)
            contexts = np.zeros(len(batch), np.int64)
            # These are [strings, chains]. A prefix's likelihood is `before_block * in_block`.
            log_before_block = np.zeros((len(batch), count))
            before_block = np.ones((len(batch), count))
            in_block = np.ones((len(batch), count))
            for position, (_, tokens) in enumerate(batch.steps()):
                # The longest strings come first, so those that have ended are the last.
                left = len(tokens)
                contexts, in_block = contexts[:left], in_block[:left]
                if position > 0 and position % block == 0:
                    log_before_block = log_before_block[:left] + np.log(in_block)
                    log_before_block -= log_before_block.max(axis=1, keepdims=True)
                    before_block = np.exp(log_before_block)
                    in_block.fill(1)
                likelihoods = before_block[:left] * in_block
                weights[places[tokens]] = np.einsum("bsc,bc->bs", rows[contexts], likelihoods)
                # Nothing follows EOS, so any symbol may stand in for it.
                read = np.minimum(batch.targets[tokens], symbols - 1)
                in_block *= rows[contexts, read]
                contexts = self._successors[contexts, read]
        return weights

    @check_arguments
    def sample(self, count: Count, seed: Count = 0, max_length: Count | None = None) -> Strings:
        """Draw strings; with `max_length`, cut them at that many tokens."""
        limits.check("the number of strings", count, limits.STRINGS)
        generator = np.random.default_rng(seed)
        lengths = generator.geometric(self._stop, count) - 1
        cut = np.zeros(count, bool)
        if max_length is not None:
            cut = lengths >= max_length
            lengths = np.minimum(lengths, max_length)
        check_sample_size(lengths.sum(), lengths.max(initial=0))
        symbols = self._draw_symbols(lengths, generator)
        return Strings(self.alphabet, symbols, offsets_of(lengths), cut)

    def _draw_symbols(self, lengths: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        """Draw a string of each length, and return their symbols, one string after another."""
        offsets = offsets_of(lengths)
        symbols = np.empty(offsets[-1], np.int32)
        longest_first = np.argsort(-lengths, kind="stable")
        batch_size = max(1, _SAMPLING_ENTRIES // self._successors.size)
        for first in range(0, len(lengths), batch_size):
            batch = longest_first[first : first + batch_size]
            # `rows[source]` holds the weights from which a string draws. A new chain is never
            # drawn itself: counts that grow as the string does (Pólya's urn) give the same strings.
            if self.chains is None:
                rows = np.full((len(batch), *self._successors.shape), self.concentration)
                sources = np.arange(len(batch))
            else:
                rows = self.chains
                sources = generator.integers(len(rows), size=len(batch))
            contexts = np.zeros(len(batch), np.int64)
            starts = offsets[batch]
            # `strings_left[t]` is the number of strings that have more than t symbols.
            strings_left = np.searchsorted(-lengths[batch], -np.arange(lengths[batch[0]]))
            for position, count in enumerate(strings_left.tolist()):
                sources, contexts = sources[:count], contexts[:count]
                cumulative = rows[sources, contexts].cumsum(axis=1)
                points = generator.random(count) * cumulative[:, -1]
                drawn = (cumulative > points[:, None]).argmax(axis=1)
                symbols[starts[:count] + position] = drawn
                if self.chains is None:
                    rows[sources, contexts, drawn] += 1
                contexts = self._successors[contexts, drawn]
        return symbols

    def _length_sampler(self, longest: int) -> LengthSampler:
        return _AnyLengthSampler(self, longest)


class _AnyLengthSampler(LengthSampler):
    """A sampler by length, which need not look ahead, since a string may stop anywhere."""

    def __init__(self, model: MarkovMixture, longest: int) -> None:
        self.model = model
        self.alphabet = model.alphabet
        self.possible = np.ones(longest + 1, bool)

    def _fill(
        self, symbols: np.ndarray, offsets: np.ndarray, generator: np.random.Generator
    ) -> None:
        symbols[:] = self.model._draw_symbols(np.diff(offsets), generator)
