"""What the gradient-trained learners share: their settings, and the way into training."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np
from pydantic import Field

from fslm.core import limits
from fslm.core.strings import Strings
from fslm.learners.base import LearnedModel, Learner

if TYPE_CHECKING:
    from torch import nn

Backend = Literal["auto", "compiled", "torch", "stacked", "reference"]
Device = Literal["auto", "cpu", "cuda"]


class NeuralLearner(Learner):
    """A torch module that maps tokens [batch, time] to logits [batch, time, vocabulary].

    The vocabulary is the alphabet and one more index: BOS as an input, EOS as an output.
    """

    # The output size D. In a study the default is the D drawn for the automaton.
    hidden_size: int = Field(64, ge=1, le=limits.HIDDEN_SIZE)
    epochs: int = Field(2, ge=1, le=100_000)
    batch_size: int = Field(32, ge=1, le=65_536)
    learning_rate: float = Field(1e-3, gt=0, le=1e30)
    beta1: float = Field(0.9, ge=0, lt=1)
    beta2: float = Field(0.999, ge=0, lt=1)
    epsilon: float = Field(1e-8, ge=1e-30, le=1)
    # Decoupled, as in AdamW. At zero the optimiser is plain Adam.
    weight_decay: float = Field(0.0, ge=0, le=1e6)
    seed: int = Field(0, ge=0)

    neutral: ClassVar[Mapping[str, object]] = {"seed": 0}
    uses_gpu: ClassVar[bool] = True

    @abstractmethod
    def network(self, vocabulary: int) -> "nn.Module":
        """A new network, initialised from torch's global generator."""

    def start(self, strings: Strings, seed: int) -> "nn.Module":
        """The network that training begins from."""
        return self.network(len(strings.alphabet) + 1)

    def _training_seconds(self, parameters: int, strings: int, tokens: float) -> float:
        # Six operations a parameter and token at 50 GFLOP/s; a step costs some 30 tokens more.
        return self.epochs * parameters * (tokens + 30 * strings / self.batch_size) * 6 / 50e9

    def _fit(self, strings: Strings, seed: int) -> LearnedModel:
        from fslm.learners.neural.dispatch import train
        from fslm.learners.neural.loop import Training

        return train(Training(self, strings, seed))

    @property
    def output_size(self) -> int | None:
        return self.hidden_size

    def for_length(self, max_length: int) -> "NeuralLearner":
        return self

    def restore(self, alphabet: Sequence[str], weights: Mapping[str, np.ndarray]) -> LearnedModel:
        from fslm.learners.neural.model import NeuralModel

        return NeuralModel.restored(self, alphabet, weights)
