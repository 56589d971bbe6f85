"""This module draws strings again until enough of them can be labelled, or gives up."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from fslm.core.strings import Strings
from fslm.languages.length_sampling import NoStringsError

_Batch = TypeVar("_Batch", bound=Strings)
# Sampling gives up only after so many tries that it should have found this many strings.
_EXPECTED_BEFORE_GIVING_UP = 10
_MOST_AT_ONCE = 50_000  # This bounds the memory of the strings that are drawn again.
_MOST_GROWTH = 4  # A batch has at most this many times as many strings as all the earlier ones.


def next_batch_size(wanted: int, found: int, tried: int, most: float) -> int:
    """Return how many strings to draw next, given how many of those tried so far were usable."""
    expected_tries = (wanted - found) * (tried + 1) / (found + 1)
    return int(min(expected_tries, _MOST_GROWTH * tried, most)) + 1


def collect_usable(
    usable_among: Callable[[int], _Batch], count: int, rarest: int, problem: str, found: str
) -> list[_Batch]:
    """Return batches with `count` strings in all.

    `usable_among(n)` draws n strings, and returns those that can be used. If that is fewer than one
    in `rarest`, the error says "`problem`: only 3 of 2,000 `found`".
    """
    batches = []
    usable = tried = 0
    size = count
    while usable < count:
        batch = usable_among(size)
        batches.append(batch.take(np.arange(min(len(batch), count - usable))))
        usable += len(batch)
        tried += size
        if tried >= _EXPECTED_BEFORE_GIVING_UP * rarest and usable * rarest < tried:
            raise NoStringsError(f"{problem}: only {usable:,} of {tried:,} {found}")
        size = next_batch_size(count, usable, tried, _MOST_AT_ONCE)
    return batches  # type: ignore[return-value]
