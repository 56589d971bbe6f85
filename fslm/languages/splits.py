"""Training and test sets from an automaton."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fslm.core.strings import Strings


class Dataset(NamedTuple):
    train: Strings
    test: Strings


def disjoint_split(sample: Strings, test_strings: int, seed: int) -> Dataset:
    """Move distinct strings, with all their copies, to the test set until it is large enough.

    A string that would take the test set past half the sample stays in training, so the
    test set can fall short.
    """
    numbers: dict[bytes, int] = {}
    identity = np.array(
        [
            numbers.setdefault(sample.targets[start:stop].tobytes(), len(numbers))
            for start, stop in pairwise(sample.token_offsets.tolist())
        ]
    )
    copies = np.bincount(identity)
    moved, size = np.zeros(len(copies), bool), 0
    for string in np.random.default_rng(seed).permutation(len(copies)):
        if size >= test_strings:
            break
        if size + copies[string] <= len(sample) // 2:
            moved[string] = True
            size += copies[string]
    in_test = moved[identity]
    return Dataset(sample.take(np.flatnonzero(~in_test)), sample.take(np.flatnonzero(in_test)))
