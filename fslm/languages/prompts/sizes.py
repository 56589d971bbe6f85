"""This module gives the distributions of a prompt's size.

A prompt's *size* is the number that decides its string's length, such as the n of aⁿbⁿcⁿ, or the
length of the w in `w # w`. A prompt *grows* by one at a time, until it *stops*.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from fslm.languages.mean_length import check_mean_length
from fslm.languages.sums import log

_BISECTIONS = 100  # This many halvings reach a float's precision from any interval used here.
_LARGEST_LOG_RATIO = 50.0  # With this, all but e⁻⁵⁰ of the probability is on the largest size.


def solve_increasing(is_too_large: Callable[[float], bool], low: float, high: float) -> float:
    """Return the number between `low` and `high` above which `is_too_large` holds."""
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        if is_too_large(middle):
            high = middle
        else:
            low = middle
    return high


class SizeDistribution(ABC):
    """A distribution over the whole numbers from `least` to `most`."""

    least: int
    most: float
    mean: float
    entropy: float  # in nats

    @abstractmethod
    def log_grow_and_stop(self, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the log-probabilities that prompts which have reached `sizes` grow, and stop."""

    @abstractmethod
    def draw(self, count: int, generator: np.random.Generator) -> np.ndarray:
        """Draw `count` independent sizes."""


class GeometricSizes(SizeDistribution):
    """Sizes without a bound. From `least` on, a prompt grows with the probability `ratio`."""

    most = math.inf

    def __init__(self, least: int, ratio: float) -> None:
        self.least = least
        self.ratio = ratio
        growth = ratio / (1 - ratio)  # the expected size beyond the least
        self.mean = least + growth
        self.entropy = -growth * math.log(ratio) - math.log1p(-ratio)

    @classmethod
    def with_mean_length(
        cls, mean_length: float, least: int, per_size: int, fixed: int
    ) -> "GeometricSizes":
        """Return sizes with this mean length, if size n has `per_size` × n + `fixed` symbols."""
        shortest = per_size * least + fixed
        check_mean_length(mean_length, shortest)
        growth = (mean_length - shortest) / per_size
        return cls(least, growth / (growth + 1))

    def log_grow_and_stop(self, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        must_grow = sizes < self.least
        grow = np.where(must_grow, 0.0, math.log(self.ratio))
        stop = np.where(must_grow, -np.inf, math.log1p(-self.ratio))
        return grow, stop

    def draw(self, count: int, generator: np.random.Generator) -> np.ndarray:
        return self.least - 1 + generator.geometric(1 - self.ratio, count)


class BoundedSizes(SizeDistribution):
    """Sizes from `least` to `most`, in which each is exp(`log_ratio`) times as likely as the last.

    `probabilities[n]` is the probability of the size n, and starts at n = 0.
    """

    def __init__(self, least: int, most: int, log_ratio: float = 0.0) -> None:
        self.least = least
        self.most = most
        sizes = np.arange(most + 1)
        log_weights = np.where(sizes >= least, log_ratio * sizes, -np.inf)
        # This is the log of the total weight of each size and all larger ones.
        log_tails = np.logaddexp.accumulate(log_weights[::-1])[::-1]
        self._log_grow = np.append(np.diff(log_tails), -np.inf)
        self._log_stop = log_weights - log_tails
        self.probabilities = np.exp(log_weights - log_tails[0])
        self.mean = float(self.probabilities @ sizes)
        possible = self.probabilities[self.probabilities > 0]
        self.entropy = float(-possible @ log(possible))

    @classmethod
    def with_mean(cls, mean: float, least: int, most: int) -> "BoundedSizes":
        """Return the sizes from `least` to `most` that have this mean."""
        log_ratio = solve_increasing(
            lambda guess: cls(least, most, guess).mean > mean,
            -_LARGEST_LOG_RATIO,
            _LARGEST_LOG_RATIO,
        )
        return cls(least, most, log_ratio)

    def log_grow_and_stop(self, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        # Only a string outside the language gets past the largest size, and its rows are unused.
        sizes = np.minimum(sizes, len(self.probabilities) - 1)
        return self._log_grow[sizes], self._log_stop[sizes]

    def draw(self, count: int, generator: np.random.Generator) -> np.ndarray:
        return generator.choice(len(self.probabilities), count, p=self.probabilities)
