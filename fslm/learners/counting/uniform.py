"""This module holds the baseline that learns nothing."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from fslm.core.language_model import Follower
from fslm.core.strings import Strings
from fslm.learners.base import LearnedModel, Learner
from fslm.learners.counting import costs


class UniformModel(LearnedModel):
    """A language model in which every next symbol, and stopping, is equally likely."""

    def _next_log_probs(self, strings: Strings) -> np.ndarray:
        return self._table(len(strings.targets))

    def _target_log_probs(self, strings: Strings) -> np.ndarray:
        return np.full(len(strings.targets), -np.log(len(self.alphabet) + 1))

    def _follow(self, count: int) -> Follower:
        """Yield the next-token table for sampling, with a row for each unfinished string."""
        while True:
            _, tokens = yield self._table(count)
            count = len(tokens)

    def _table(self, rows: int) -> np.ndarray:
        outcomes = len(self.alphabet) + 1
        return np.full((rows, outcomes), -np.log(outcomes))

    def weights(self) -> dict[str, np.ndarray]:
        return {}


class Uniform(Learner):
    """A baseline that learns nothing: every next symbol, and stopping, is equally likely."""

    kind: Literal["uniform"] = "uniform"
    """The name that selects this learner."""

    def _fit(self, strings: Strings, seed: int, validation: Strings | None) -> LearnedModel:
        return UniformModel(self, strings.alphabet)

    def restore(self, alphabet: Sequence[str], weights: Mapping[str, np.ndarray]) -> LearnedModel:
        return UniformModel(self, alphabet)

    def seconds(self, strings: int, tokens: float) -> float:
        return costs.FIXED_SECONDS
