"""The one interface that automata and every learned model share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence

import numpy as np

from fslm.core import limits
from fslm.core.strings import Strings, offsets_of

_TABLE_ENTRIES = 8_000_000
_SAMPLE_LENGTH = 1_000


def tokens_per_group(alphabet: Sequence[str]) -> int:
    """How many tokens to score at once, so that the table of log-probabilities stays small."""
    return max(1, _TABLE_ENTRIES // (len(alphabet) + 1))


class LanguageModel(ABC):
    """A distribution over strings, given by its next-symbol distributions."""

    alphabet: tuple[str, ...]

    @abstractmethod
    def next_log_probs(self, strings: Strings) -> np.ndarray:
        """One row for each of `strings.targets`: the distribution that predicts that token.

        The columns are the alphabet, then EOS. `strings` has this model's alphabet.
        """

    def log_probs(self, strings: Strings | Iterable[Sequence[str]]) -> np.ndarray:
        """The natural-log probability of each string; of its prefix, if it was cut."""
        if not isinstance(strings, Strings):
            strings = Strings.of(strings)
        strings = strings.over(self.alphabet)
        totals = np.zeros(len(strings))
        for indices in strings.groups(tokens_per_group(self.alphabet)):
            group = strings.take(indices)
            totals[indices] = group.sum_per_string(self._target_log_probs(group))
        return totals

    def _target_log_probs(self, strings: Strings) -> np.ndarray:
        return self.next_log_probs(strings)[np.arange(len(strings.targets)), strings.targets]

    def sample(self, count: int, seed: int = 0, max_length: int | None = None) -> Strings:
        """Draw strings, cut at `max_length` tokens (default 1,000: a model may never stop)."""
        limits.check("the number of strings", count, limits.STRINGS)
        generator = np.random.default_rng(seed)
        alive, prefixes = np.arange(count), np.zeros((count, 0), np.int32)
        steps: list[tuple[np.ndarray, np.ndarray]] = []
        while len(alive) and len(steps) < (max_length or _SAMPLE_LENGTH):
            cumulative = np.exp(self._after(prefixes)).cumsum(axis=1)
            draws = generator.random(len(alive)) * cumulative[:, -1]
            tokens = (cumulative <= draws[:, None]).sum(axis=1)
            going = tokens < len(self.alphabet)
            alive, prefixes = alive[going], np.column_stack([prefixes, tokens])[going]
            steps.append((alive, tokens[going]))
        return strings_from_steps(self.alphabet, count, steps, cut=alive)

    def _after(self, prefixes: np.ndarray) -> np.ndarray:
        """The next-symbol log-probabilities after each row of `prefixes`."""
        count, length = prefixes.shape
        offsets = np.arange(count + 1) * length
        strings = Strings(self.alphabet, prefixes.ravel(), offsets, np.zeros(count, bool))
        return np.concatenate(
            [
                self.next_log_probs(strings.take(group))[length :: length + 1].copy()
                for group in strings.groups(tokens_per_group(self.alphabet))
            ]
        )


def strings_from_steps(
    alphabet: tuple[str, ...],
    count: int,
    steps: Sequence[tuple[np.ndarray, np.ndarray]],
    cut: np.ndarray,
) -> Strings:
    """Gather strings drawn side by side. A step holds those still going, and their symbols."""
    lengths = np.zeros(count, np.int64)
    for owners, _ in steps:
        lengths[owners] += 1
    offsets = offsets_of(lengths)
    symbols = np.empty(offsets[-1], np.int32)
    for position, (owners, drawn) in enumerate(steps):
        symbols[offsets[owners] + position] = drawn
    return Strings(alphabet, symbols, offsets, np.isin(np.arange(count), cut))
