"""What every learner and every learned model provides."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from fslm.core.errors import FslmError
from fslm.core.language_model import LanguageModel
from fslm.core.settings import Settings
from fslm.core.strings import Strings
from fslm.languages.automata.probabilistic import Automaton


class LearnedModel(LanguageModel):
    """A language model that its learner can rebuild from plain arrays."""

    def __init__(self, learner: "Learner", alphabet: Sequence[str]) -> None:
        self.learner = learner
        self.alphabet = tuple(alphabet)
        # Nats per token after each training step; empty if the learner takes no steps.
        self.loss_curve = np.zeros(0, np.float32)
        # What training found out (a chosen rank, the backend). JSON values, and no timings:
        # the same training must give the same bytes.
        self.facts: dict[str, Any] = {}

    def sample(self, count: int, seed: int = 0, max_length: int | None = None) -> Strings:
        """By default a study's model is cut where its training strings were."""
        return super().sample(count, seed, max_length or self.facts.get("max_length"))

    @abstractmethod
    def weights(self) -> dict[str, np.ndarray]:
        """All that `Learner.restore` needs, beside the settings and the alphabet."""


class Learner(Settings):
    """Settings, and a way to fit a language model to strings.

    A learner's file imports torch and scipy only inside its methods: planning loads it.
    """

    kind: str

    # Whether a cluster job for this learner should ask for a GPU.
    uses_gpu: ClassVar[bool] = False

    def fit(self, strings: Strings, seed: int = 0) -> LearnedModel:
        """Learn from `strings`. The same seed gives the same model."""
        check_trainable(strings)
        return self._fit(strings, seed)

    @abstractmethod
    def _fit(self, strings: Strings, seed: int) -> LearnedModel: ...

    @abstractmethod
    def restore(self, alphabet: Sequence[str], weights: Mapping[str, np.ndarray]) -> LearnedModel:
        """Rebuild a model from what its `weights()` gave."""

    @abstractmethod
    def seconds(self, strings: int, tokens: float) -> float:
        """A rough cost on one core, for a training set of this size. It sizes chunks."""

    def fit_knowing(self, automaton: Automaton, strings: Strings, seed: int) -> LearnedModel:
        """Learn in a study, where a yardstick may look at the automaton. Others must not."""
        return self.fit(strings, seed)

    @property
    def output_size(self) -> int | None:
        """D, if the model's logits are certain to lie in a space of that many dimensions."""
        return None

    def for_length(self, max_length: int) -> "Learner":
        """These settings, completed and checked for strings of up to `max_length` tokens."""
        return self


def check_trainable(strings: Strings) -> None:
    if not len(strings.targets):
        raise FslmError("there are no strings to learn from")
