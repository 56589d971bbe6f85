"""The LSTM learner. The defaults are the paper's."""

from collections.abc import Collection, Mapping
from functools import partial
from typing import TYPE_CHECKING, ClassVar, Literal, Self

from pydantic import Field, model_validator

from fslm.core import limits
from fslm.core.strings import Strings
from fslm.learners.neural.kernels.calls import Kernel
from fslm.learners.neural.settings import Backend, Loss, NeuralLearner, Shapes

if TYPE_CHECKING:
    from torch import nn

    from fslm.learners.neural.architectures.lstm.stacked import StackedLSTM


class LSTM(NeuralLearner):
    kind: Literal["lstm"] = "lstm"
    layers: int = Field(2, ge=1, le=64)
    width: int = Field(64, ge=1, le=8192)
    embedding_size: int = Field(64, ge=1, le=8192)
    dropout: float = Field(0.0, ge=0, lt=1)

    fast_paths: ClassVar[Mapping[Backend, Collection[str]]] = dict.fromkeys(
        ("compiled", "torch", "stacked"), ("layers", "width", "embedding_size", "dropout")
    )

    @property
    def parameters(self) -> int:
        return 4 * self.width * (self.embedding_size + (2 * self.layers - 1) * self.width)

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        limits.check("the number of parameters", self.parameters, limits.PARAMETERS)
        return self

    def parameter_shapes(self, vocabulary: int) -> Shapes:
        shapes: Shapes = {"embedding.weight": (vocabulary, self.embedding_size)}
        for depth in range(self.layers):
            gates, inputs = 4 * self.width, self.width if depth else self.embedding_size
            own = {"weight_ih": (gates, inputs), "weight_hh": (gates, self.width)}
            own_biases = {"bias_ih": (gates,), "bias_hh": (gates,)}
            shapes |= {f"layers.{depth}.{n}_l0": shape for n, shape in (own | own_biases).items()}
        return shapes | self._head_shapes(self.width, vocabulary)

    def launches(self, longest: int) -> int:
        return 30 * self.layers * longest

    @property
    def state_size(self) -> int:
        return self.width

    def network(self, vocabulary: int) -> "nn.Module":
        from fslm.learners.neural.architectures.lstm.network import LSTMNetwork

        return LSTMNetwork(self, vocabulary)

    def kernel(self) -> Kernel:
        sizes = {"width": self.width, "embedding_size": self.embedding_size}
        return Kernel("lstm", {"layers": self.layers, **sizes}, self.dropout, in_vectors=sizes)

    def stacked(self) -> "StackedLSTM":
        from fslm.learners.neural.architectures.lstm.stacked import StackedLSTM

        return StackedLSTM(self)

    def unpadded_loss(self, network: "nn.Module", strings: Strings) -> Loss:
        from fslm.learners.neural.architectures.lstm.unpadded import shrinking_loss

        return partial(shrinking_loss, network)

    def seconds(self, strings: int, tokens: float) -> float:
        return self._training_seconds(self.parameters, strings, tokens)
