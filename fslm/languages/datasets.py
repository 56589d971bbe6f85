"""Training and test sets of a language."""

from itertools import pairwise
from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from fslm.core import limits
from fslm.core.errors import FslmError
from fslm.core.settings import Settings
from fslm.core.strings import Strings


class Data(Settings):
    strings: int = Field(20_000, ge=2, le=limits.STRINGS)
    test_strings: int = Field(2_000, ge=1)
    max_length: int = Field(128, ge=1, le=100_000)
    split: Literal["independent", "disjoint"] = "independent"

    @model_validator(mode="after")
    def _leave_strings_to_train_on(self) -> Self:
        if self.test_strings >= self.strings:
            raise FslmError(
                f"test_strings ({self.test_strings}) must be less than strings "
                f"({self.strings}), which counts train and test together"
            )
        return self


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
