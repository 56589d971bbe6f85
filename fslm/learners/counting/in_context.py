"""This module holds the n-gram baseline that counts within the string that it is reading.

A *token* is a symbol or EOS, the end of the string, and its *context* is the few symbols before it.
A string cannot show how often strings end, so the probability of EOS is the one number that comes
from the training strings. A separator is treated in the same way, as the end of a word.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from fslm.core.errors import FslmError, short_repr
from fslm.core.language_model import Follower
from fslm.core.strings import Strings
from fslm.languages.mixtures.counts import contexts_of, earlier_counts
from fslm.learners.base import LearnedModel, Learner
from fslm.learners.counting import costs

_END_PSEUDOCOUNT = 0.5
_SMOOTHING_RANGE = (1e-6, 1e6)
_REMEMBERED_SYMBOLS = 8_000_000  # the most symbols of context that sampling keeps for one batch


class InContextNGramModel(LearnedModel):
    """An n-gram model whose counts start from zero in each string."""

    learner: "InContextNGram"

    def __init__(
        self, learner: "InContextNGram", alphabet: Sequence[str], ends: np.ndarray
    ) -> None:
        super().__init__(learner, alphabet)
        # This is [symbols + 1]. It has the probabilities of EOS and of the separator, and zeros.
        self.ends = ends
        self._separator = learner.separator_in(self.alphabet)
        self._counted = np.flatnonzero(ends == 0)

    def _next_log_probs(self, strings: Strings) -> np.ndarray:
        contexts = contexts_of(strings, self.learner.order - 1, self._separator)
        return self._table(lambda length: earlier_counts(strings, contexts[:length]))

    def _table(self, counts_after: Callable[[int], np.ndarray]) -> np.ndarray:
        """Return next-token log-probabilities, given the counts after contexts of each length."""
        smoothing = self.learner.smoothing
        if isinstance(smoothing, str):
            weights = self._backed_off(counts_after)
        else:
            weights = counts_after(self.learner.order - 1)[:, self._counted] + smoothing
        table = np.tile(self.ends, (len(weights), 1))
        totals = weights.sum(axis=1, keepdims=True)
        table[:, self._counted] = (1 - self.ends.sum()) * weights / totals
        return np.log(table / table.sum(axis=1, keepdims=True))

    def _backed_off(self, counts_after: Callable[[int], np.ndarray]) -> np.ndarray:
        """Return each counted symbol's weight under the back-off of Akyürek et al. (2024).

        A symbol that has followed the context gets count / occurrences, where the occurrences
        include the present one and those that ended a word. The rest goes to the other symbols, in
        proportion to their weights after a context that is one symbol shorter.
        """
        weights = np.ones((1, len(self._counted)))
        for length in range(self.learner.order):
            all_counts = counts_after(length)
            counts = all_counts[:, self._counted]
            # With no context, the rest goes to symbols that the string has never had. The ends of
            # words are then left out, to keep that rest small.
            occurrences = 1 + (all_counts if length else counts).sum(axis=1, keepdims=True)
            seen = counts / occurrences
            unseen = np.where(counts == 0, weights, 0)
            total = unseen.sum(axis=1, keepdims=True)
            rest = 1 - seen.sum(axis=1, keepdims=True)
            weights = seen + rest * np.divide(unseen, total, out=unseen, where=total > 0)
        return weights

    def _strings_per_sampling_batch(self, longest: int) -> int:
        remembered = max(1, _REMEMBERED_SYMBOLS // (longest * self.learner.order))
        return min(remembered, super()._strings_per_sampling_batch(longest))

    def _follow(self, count: int) -> Follower:
        """Yield the next-token table for sampling, with a row for each unfinished string."""
        start = len(self.alphabet)
        # Each n-gram is a symbol and then its context, the nearest first.
        ngrams = np.zeros((count, 0, self.learner.order), np.int32)  # [strings, so far, order]
        context = np.full((count, self.learner.order - 1), start, np.int32)
        while True:
            goes_on, tokens = yield self._table(partial(self._counts_in, ngrams, context))
            newest = np.column_stack([tokens.astype(np.int32), context[goes_on]])
            ngrams = np.concatenate([ngrams[goes_on], newest[:, None]], axis=1)
            context = np.where((tokens == self._separator)[:, None], start, newest[:, :-1])

    def _counts_in(self, ngrams: np.ndarray, context: np.ndarray, length: int) -> np.ndarray:
        """Count the symbols of the n-grams whose contexts agree with `context` to this length."""
        owners, places = np.nonzero(
            (ngrams[..., 1 : length + 1] == context[:, None, :length]).all(2)
        )
        counts = np.zeros((len(ngrams), len(self.alphabet)), np.int32)
        np.add.at(counts, (owners, ngrams[owners, places, 0]), 1)
        return counts

    def weights(self) -> dict[str, np.ndarray]:
        return {"ends": self.ends}


def _parse_smoothing(given: Any) -> float | str:
    if isinstance(given, str) and given.lower().replace("-", "").replace("_", "") == "backoff":
        return "backoff"
    least, most = _SMOOTHING_RANGE
    if not isinstance(given, int | float) or isinstance(given, bool) or not least <= given <= most:
        raise FslmError(
            f"give backoff, or a pseudocount from {least:g} to {most:g}; got {short_repr(given)}"
        )
    return float(given)


class InContextNGram(Learner):
    """A baseline that predicts from the n-grams earlier in the same string, and from no others.

    From the training strings it learns only how often a string ends, and how often the separator
    comes. With the defaults, it is the Bayes predictor of `markov_mixture` with its defaults.
    """

    kind: Literal["in_context_ngram"] = "in_context_ngram"
    """The name that selects this learner."""
    order: int = Field(2, ge=1, le=32)
    """The n of the n-grams: a symbol is predicted from the n − 1 before it. So order 2 matches a
    `markov_mixture` of order 1."""
    smoothing: Annotated[float | Literal["backoff"], BeforeValidator(_parse_smoothing)] = 1.0
    """The pseudocount that is added to each symbol's count. With `backoff`, as in RegBench's
    baselines, the symbols that have not yet followed the context share what the others leave, in
    proportion to their probabilities after a shorter context."""
    separator: str | None = None
    """A symbol after which the context starts anew while the counts are kept, such as RegBench's
    vertical bar. With null, there is none."""

    def separator_in(self, alphabet: Sequence[str]) -> int | None:
        """Return the separator's index, or None if the alphabet does not have it."""
        names = [str(symbol) for symbol in alphabet]
        return names.index(self.separator) if self.separator in names else None

    def _fit(self, strings: Strings, seed: int, validation: Strings | None) -> LearnedModel:
        end = len(strings.alphabet)
        separator = self.separator_in(strings.alphabet)
        kinds = [end] if separator is None else [separator, end]
        # A pseudocount for each of these, and for all other symbols together, keeps each possible.
        counts = np.bincount(strings.targets, minlength=end + 1)
        ends = np.zeros(end + 1)
        total = counts.sum() + _END_PSEUDOCOUNT * (len(kinds) + 1)
        ends[kinds] = (counts[kinds] + _END_PSEUDOCOUNT) / total
        model = InContextNGramModel(self, strings.alphabet, ends)
        if self.separator is not None and separator is None:
            model.facts["lacks_separator"] = True
        return model

    @classmethod
    def cautions(cls, recipe: Mapping[str, Any], facts: Mapping[str, Any]) -> Iterator[str]:
        if facts.get("lacks_separator"):
            yield f"the separator {recipe['separator']!r} is not a symbol, and so had no effect"

    def restore(self, alphabet: Sequence[str], weights: Mapping[str, np.ndarray]) -> LearnedModel:
        return InContextNGramModel(self, alphabet, weights["ends"])

    def seconds(self, strings: int, tokens: float) -> float:
        return costs.FIXED_SECONDS + costs.SECONDS_PER_TOKEN * tokens
