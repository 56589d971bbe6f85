"""This module holds an interpolated n-gram model, tuned on held-out strings.

Each context's counts are smoothed toward the distribution of the next shorter context:

    p(x | context) = (count(context, x) + strength × p(x | shorter)) / (count(context) + strength)

The empty context is smoothed toward the uniform distribution. A *level* holds the contexts of one
length, and has its own strength. An *event* is a context with the token that followed it.

A *token* is a symbol or the end of the string (EOS), and `vocabulary` is the number of different
tokens. A context that reaches back past the string's start is filled with the token BOS. BOS and
EOS both have the number `len(alphabet)`. A context's *number* is its index within its level.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import islice
from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field

from fslm.core.language_model import TOKENS_WITHOUT_TABLE, Follower
from fslm.core.strings import Strings, concatenated_ranges, offsets_of
from fslm.languages.datasets import split_off_validation
from fslm.learners.base import LearnedModel, Learner
from fslm.learners.counting import costs

_STRENGTHS = 2.0 ** np.arange(-3, 17)  # the strengths that validation tries
# The lowest order wins among those whose validation log-likelihood is within this of the best.
_TIE_NATS = 1
# Up to this many symbols, a whole row of probabilities for each token is cheap, and scoring and
# sampling use it. Past it they look up only the counts that they need, so their time does not grow
# with the vocabulary. The two ways round differently, so moving this would change stored scores.
_FEW_SYMBOLS = 128


class _Level(NamedTuple):
    """The counts for contexts of one length.

    A pair is coded as one integer, number × vocabulary + token, so that binary search can find it.
    A context is the pair of a context of the level below and one token further back.
    """

    contexts: np.ndarray  # sorted: the shorter context's number × vocabulary + one older token
    events: np.ndarray  # sorted: this context's number × vocabulary + the next token
    counts: np.ndarray  # one for each event


def _older_tokens(strings: Strings) -> Iterator[np.ndarray]:
    """Yield, for each level, the token that it adds to every token's context.

    Level 0 adds nothing, so it gets zeros. Level k adds the token k places back, or BOS where that
    lies before the start.
    """
    yield np.zeros(len(strings.targets), np.int64)
    positions = strings.positions
    back = 0
    while True:
        yield np.where(positions >= back, np.roll(strings.inputs, back), len(strings.alphabet))
        back += 1


def _count(strings: Strings) -> Iterator[_Level]:
    """Yield the counts for contexts of length 0, 1, 2 and so on, without end."""
    vocabulary = len(strings.alphabet) + 1
    context = np.zeros(len(strings.targets), np.int64)
    for older in _older_tokens(strings):
        contexts, context = np.unique(context * vocabulary + older, return_inverse=True)
        events, counts = np.unique(context * vocabulary + strings.targets, return_counts=True)
        yield _Level(contexts, events, counts)


def _find(sorted_codes: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return the index of each code in `sorted_codes`, or -1 if it is missing."""
    places = np.minimum(np.searchsorted(sorted_codes, codes), len(sorted_codes) - 1)
    return np.where(sorted_codes[places] == codes, places, -1)


def _totals(level: _Level, vocabulary: int) -> np.ndarray:
    """Return each context's total count, and a last 0 that the unseen context -1 will index."""
    return np.bincount(level.events // vocabulary, level.counts, len(level.contexts) + 1)


class NGramModel(LearnedModel):
    """A fitted n-gram model, which keeps its counts and smooths them when it is asked."""

    packed = True  # The counts are large arrays of integers, so the checkpoint compresses them.

    def __init__(
        self, learner: Learner, alphabet: Sequence[str], levels: list[_Level], strengths: np.ndarray
    ) -> None:
        super().__init__(learner, alphabet)
        self.levels, self.strengths = levels, strengths

    def _next_log_probs(self, strings: Strings) -> np.ndarray:
        return self._table(len(strings.targets), _older_tokens(strings))

    @cached_property
    def _counts_before(self) -> list[np.ndarray]:
        """The cumulative counts of each level's events, starting from 0."""
        return [offsets_of(level.counts) for level in self.levels]

    def _contexts(self, count: int, histories: Iterable[np.ndarray]) -> np.ndarray:
        """Return, for each level, the number of each token's context, or -1 if it is unseen.

        `histories` has one array [count] for each level, as `_older_tokens` yields them. The result
        is [levels, count].
        """
        vocabulary = len(self.alphabet) + 1
        contexts = [np.zeros(count, np.int64)]
        for level, older in zip(self.levels, histories, strict=False):
            contexts.append(_find(level.contexts, contexts[-1] * vocabulary + older))
        return np.array(contexts[1:])

    def _probability(self, contexts: np.ndarray, first: np.ndarray, end: np.ndarray) -> np.ndarray:
        """Return the probability that the next token is at least `first` and below `end`."""
        vocabulary = len(self.alphabet) + 1
        probability = (end - first) / vocabulary
        levels = zip(self.levels, self._counts_before, self.strengths, contexts, strict=True)
        for level, counts_before, strength, context in levels:
            start = context * vocabulary
            # The events are sorted, so the count of a range of tokens is a difference of cumulative
            # counts. The first two bounds enclose the range, and the last two the whole context.
            bounds = np.stack([start + first, start + end, start, start + vocabulary])
            sums = counts_before[np.searchsorted(level.events, bounds)]
            count = sums[1] - sums[0]
            total = sums[3] - sums[2]
            probability = (count + strength * probability) / (total + strength)
        return probability

    def _tokens_per_scoring_batch(self) -> int:
        return max(super()._tokens_per_scoring_batch(), TOKENS_WITHOUT_TABLE)

    def _target_log_probs(self, strings: Strings) -> np.ndarray:
        if len(self.alphabet) <= _FEW_SYMBOLS:
            return super()._target_log_probs(strings)
        contexts = self._contexts(len(strings.targets), _older_tokens(strings))
        return np.log(self._probability(contexts, strings.targets, strings.targets + 1))

    def _draw(self, count: int, seed: int, longest: int) -> Strings:
        """Draw the same strings as the base class would, without a table over a large alphabet."""
        if len(self.alphabet) <= _FEW_SYMBOLS:
            return super()._draw(count, seed, longest)
        follow = partial(self._follow_with, self._contexts)
        return self._draw_with(follow, self._quantiles, count, seed, longest)

    def _quantiles(self, contexts: np.ndarray, draws: np.ndarray) -> np.ndarray:
        """Return, by bisection, the first token whose cumulative probability exceeds each draw."""
        zeros = np.zeros(len(draws), np.int64)
        low, high = zeros, zeros + len(self.alphabet) + 1
        while (high - low > 1).any():
            middle = (low + high) // 2
            passed = self._probability(contexts, zeros, middle) <= draws
            low, high = np.where(passed, middle, low), np.where(passed, high, middle)
        return low

    def _follow(self, count: int) -> Follower:
        return self._follow_with(self._table, count)

    def _follow_with(self, predict: Callable[..., np.ndarray], count: int) -> Follower:
        """Extend `count` strings token by token, and yield what `predict` makes of the contexts.

        Sampling drives this generator. After each yield, it sends back a mask `going` of the
        strings that go on, and the new `tokens` of those strings alone.
        """
        # `latest` [levels, strings] holds each string's last tokens, the newest first.
        latest = np.full((len(self.levels), count), len(self.alphabet))
        while True:
            nothing = np.zeros(latest.shape[1], np.int64)  # what level 0 adds to a context
            going, tokens = yield predict(len(nothing), [nothing, *latest])
            latest = np.vstack([tokens, latest[:-1, going]])

    def _table(self, count: int, histories: Iterable[np.ndarray]) -> np.ndarray:
        """Return the next-token log-probabilities [count, vocabulary] after these histories."""
        vocabulary = len(self.alphabet) + 1
        contexts = self._contexts(count, histories)
        table = np.full((count, vocabulary), 1 / vocabulary)
        for level, strength, context in zip(self.levels, self.strengths, contexts, strict=True):
            # The events are sorted, so those of one context are a slice.
            bounds = np.stack([context, context + 1]) * vocabulary
            first, end = np.searchsorted(level.events, bounds)
            rows = np.repeat(np.arange(len(table)), end - first)
            events = concatenated_ranges(first, end - first)
            # This is the module's formula. Each row's sum comes to count(context) + strength.
            table *= strength
            table[rows, level.events[events] % vocabulary] += level.counts[events]
            table /= table.sum(axis=1, keepdims=True)
        return np.log(table)

    def weights(self) -> dict[str, np.ndarray]:
        arrays = {
            f"{length}.{name}": array
            for length, level in enumerate(self.levels)
            for name, array in level._asdict().items()
        }
        return {**arrays, "strengths": self.strengths}


class NGram(Learner):
    """An interpolated n-gram model: a baseline that shows what local context alone can give.

    Each order is smoothed toward the order below. The order and the strengths of the smoothing
    are chosen on the validation strings.
    """

    kind: Literal["ngram"] = "ngram"
    """The name that selects this learner."""
    order: int | None = Field(None, ge=1, le=32)
    """The n of the n-gram, so a context has n − 1 symbols. With null, validation chooses it."""
    max_order: int = Field(12, ge=1, le=32)
    """The highest order that validation tries when `order` is null."""
    validation_fraction: float = Field(0.1, gt=0, le=0.5)
    """The fraction of the training strings to validate on, if no validation strings are given."""

    def _fit(self, strings: Strings, seed: int, validation: Strings | None) -> LearnedModel:
        held = int(np.ceil(self.validation_fraction * len(strings)))
        if validation is not None:
            strengths = self._choose_strengths(strings, validation)
        elif held < len(strings):
            strengths = self._choose_strengths(*split_off_validation(strings, held, seed))
        else:
            # There are too few strings to hold any out.
            strengths = [1.0] * (self.order or 1)
        levels = list(islice(_count(strings), len(strengths)))
        model = NGramModel(self, strings.alphabet, levels, np.array(strengths))
        model.facts["order"] = len(levels)
        return model

    def _choose_strengths(self, train: Strings, held_out: Strings) -> list[float]:
        """Return each level's best strength, up to the order that scores `held_out` best.

        The strengths are chosen greedily, from the shortest context to the longest.
        """
        vocabulary = len(train.alphabet) + 1
        context = np.zeros(len(held_out.targets), np.int64)
        probability = np.full(len(context), 1 / vocabulary)
        strengths, scores = [], []
        levels = zip(_count(train), _older_tokens(held_out), strict=False)
        for level, older in islice(levels, self.order or self.max_order):
            context = _find(level.contexts, context * vocabulary + older)
            event = _find(level.events, context * vocabulary + held_out.targets)
            count = np.where(event >= 0, level.counts[event], 0)
            total = _totals(level, vocabulary)[context]
            tried = [np.log((count + s * probability) / (total + s)).sum() for s in _STRENGTHS]
            strength = float(_STRENGTHS[np.argmax(tried)])
            probability = (count + strength * probability) / (total + strength)
            strengths.append(strength)
            scores.append(max(tried))
        if self.order is not None:
            return strengths
        near_best = np.array(scores) > max(scores) - _TIE_NATS
        return strengths[: int(np.argmax(near_best)) + 1]

    def restore(self, alphabet: Sequence[str], weights: Mapping[str, np.ndarray]) -> LearnedModel:
        levels = [
            _Level(*(weights[f"{length}.{name}"] for name in _Level._fields))
            for length in range(len(weights["strengths"]))
        ]
        return NGramModel(self, alphabet, levels, weights["strengths"])

    def seconds(self, strings: int, tokens: float) -> float:
        return costs.SECONDS_PER_TOKEN * tokens * (self.order or self.max_order)
