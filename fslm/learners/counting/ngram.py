"""An interpolated n-gram model, with its order and smoothing chosen on held-out strings.

Each context's counts are smoothed toward the next shorter context's distribution:
p = (count + strength × shorter) / (total + strength).
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field

from fslm.core.language_model import Follower
from fslm.core.strings import Strings, spans
from fslm.learners.base import LearnedModel, Learner

_STRENGTHS = 2.0 ** np.arange(-3, 17)


class _Level(NamedTuple):
    """The counts for contexts of one length."""

    contexts: np.ndarray  # sorted: the shorter context's number × vocabulary + one older token
    events: np.ndarray  # sorted: this context's number × vocabulary + the next token
    counts: np.ndarray


def _older_tokens(strings: Strings) -> Iterator[np.ndarray]:
    """What each level adds to a token's context: nothing, then 1, 2, … back; BOS past the start."""
    yield np.zeros(len(strings.targets), np.int64)
    positions, back = strings.positions, 0
    while True:
        yield np.where(positions >= back, np.roll(strings.inputs, back), len(strings.alphabet))
        back += 1


def _count(strings: Strings) -> Iterator[_Level]:
    vocabulary, context = len(strings.alphabet) + 1, np.zeros(len(strings.targets), np.int64)
    for older in _older_tokens(strings):
        contexts, context = np.unique(context * vocabulary + older, return_inverse=True)
        events, counts = np.unique(context * vocabulary + strings.targets, return_counts=True)
        yield _Level(contexts, events, counts)


def _find(sorted_codes: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """The place of each code, or -1."""
    places = np.minimum(np.searchsorted(sorted_codes, codes), len(sorted_codes) - 1)
    return np.where(sorted_codes[places] == codes, places, -1)


def _totals(level: _Level, vocabulary: int) -> np.ndarray:
    """Per context, and a last 0 for one never seen."""
    return np.bincount(level.events // vocabulary, level.counts, len(level.contexts) + 1)


class NGramModel(LearnedModel):
    packed = True

    def __init__(
        self, learner: Learner, alphabet: Sequence[str], levels: list[_Level], strengths: np.ndarray
    ) -> None:
        super().__init__(learner, alphabet)
        self.levels, self.strengths = levels, strengths

    def _next_log_probs(self, strings: Strings) -> np.ndarray:
        return self._table(len(strings.targets), _older_tokens(strings))

    def _follow(self, count: int) -> Follower:
        latest = np.full((len(self.levels), count), len(self.alphabet))  # the newest first
        while True:
            nothing = np.zeros(latest.shape[1], np.int64)
            going, tokens = yield self._table(len(nothing), [nothing, *latest])
            latest = np.vstack([tokens, latest[:-1, going]])

    def _table(self, count: int, histories: Iterable[np.ndarray]) -> np.ndarray:
        vocabulary, context = len(self.alphabet) + 1, np.zeros(count, np.int64)
        table = np.full((count, vocabulary), 1 / vocabulary)
        for level, strength, older in zip(self.levels, self.strengths, histories, strict=False):
            context = _find(level.contexts, context * vocabulary + older)
            first, end = np.searchsorted(
                level.events, np.stack([context, context + 1]) * vocabulary
            )
            rows, events = np.repeat(np.arange(len(table)), end - first), spans(first, end - first)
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
    kind: Literal["ngram"] = "ngram"
    # Left out, it is chosen by validation, up to max_order.
    order: int | None = Field(None, ge=1, le=32)
    max_order: int = Field(12, ge=1, le=32)
    validation_fraction: float = Field(0.1, gt=0, le=0.5)

    def _fit(self, strings: Strings, seed: int, validation: Strings | None) -> LearnedModel:
        shuffled = np.random.default_rng(seed).permutation(len(strings))
        held = int(np.ceil(self.validation_fraction * len(strings)))
        if validation is not None:
            strengths = self._validate(strings, validation)
        elif held < len(strings):
            strengths = self._validate(strings.take(shuffled[held:]), strings.take(shuffled[:held]))
        else:
            strengths = [1.0] * (self.order or 1)
        levels = list(islice(_count(strings), len(strengths)))
        model = NGramModel(self, strings.alphabet, levels, np.array(strengths))
        model.facts["order"] = len(levels)
        return model

    def _validate(self, train: Strings, held: Strings) -> list[float]:
        """Each level's best strength in turn, up to the order that scores `held` best."""
        vocabulary, context = len(train.alphabet) + 1, np.zeros(len(held.targets), np.int64)
        chance = np.full(len(context), 1 / vocabulary)
        strengths, scores = [], []
        levels = zip(_count(train), _older_tokens(held), strict=False)
        for level, older in islice(levels, self.order or self.max_order):
            context = _find(level.contexts, context * vocabulary + older)
            event = _find(level.events, context * vocabulary + held.targets)
            count, total = level.counts[event] * (event >= 0), _totals(level, vocabulary)[context]
            tried = [np.log((count + s * chance) / (total + s)).sum() for s in _STRENGTHS]
            strength = float(_STRENGTHS[np.argmax(tried)])
            chance = (count + strength * chance) / (total + strength)
            strengths.append(strength)
            scores.append(max(tried))
        # Of orders within one nat of the best, the lowest.
        return strengths[: self.order or int(np.argmax(np.array(scores) > max(scores) - 1)) + 1]

    def restore(self, alphabet: Sequence[str], weights: Mapping[str, np.ndarray]) -> LearnedModel:
        levels = [
            _Level(*(weights[f"{length}.{name}"] for name in _Level._fields))
            for length in range(len(weights["strengths"]))
        ]
        return NGramModel(self, alphabet, levels, weights["strengths"])

    def seconds(self, strings: int, tokens: float) -> float:
        return 2e-7 * tokens * (self.order or self.max_order)
