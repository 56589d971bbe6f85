"""The LSTM learner. The defaults are the paper's."""

from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, model_validator

from fslm.core import limits
from fslm.learners.neural.settings import NeuralLearner

if TYPE_CHECKING:
    from torch import nn


class LSTM(NeuralLearner):
    kind: Literal["lstm"] = "lstm"
    layers: int = Field(2, ge=1, le=64)
    width: int = Field(64, ge=1, le=8192)
    embedding_size: int = Field(64, ge=1, le=8192)
    dropout: float = Field(0.0, ge=0, lt=1)

    @property
    def parameters(self) -> int:
        return 4 * self.width * (self.embedding_size + (2 * self.layers - 1) * self.width)

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        limits.check("the number of parameters", self.parameters, limits.PARAMETERS)
        return self

    def network(self, vocabulary: int) -> "nn.Module":
        from fslm.learners.neural.architectures.lstm.network import LSTMNetwork

        return LSTMNetwork(self, vocabulary)

    def seconds(self, strings: int, tokens: float) -> float:
        return self._training_seconds(self.parameters, strings, tokens)
