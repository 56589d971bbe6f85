"""The GPT-2 learner. The defaults are the paper's."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, ClassVar, Literal, Self

from pydantic import Field, model_validator

from fslm.core import limits
from fslm.core.errors import FslmError
from fslm.learners.neural.kernels.calls import Kernel
from fslm.learners.neural.settings import Backend, NeuralLearner, Shapes

if TYPE_CHECKING:
    from torch import nn

    from fslm.learners.neural.architectures.transformer.stacked import StackedTransformer

_LONGEST_CONTEXT = 4096
_SHAPE = ("layers", "heads", "width", "feed_forward", "context")


class Transformer(NeuralLearner):
    kind: Literal["transformer"] = "transformer"
    epochs: int = Field(3, ge=1, le=100_000)
    weight_decay: float = Field(0.01, ge=0, le=1e6)
    layers: int = Field(6, ge=1, le=64)
    heads: int = Field(4, ge=1, le=256)
    width: int = Field(64, ge=1, le=8192)
    feed_forward: int = Field(256, ge=1, le=32_768)
    # Left out, it grows to fit the longest string.
    context: int = Field(128, ge=1, le=_LONGEST_CONTEXT)
    dropout: float = Field(0.1, ge=0, lt=1)

    fast_paths: ClassVar[Mapping[Backend, Collection[str]]] = dict.fromkeys(
        ("compiled", "torch", "stacked"), (*_SHAPE, "dropout")
    )

    @property
    def parameters(self) -> int:
        return self.layers * self.width * (4 * self.width + 2 * self.feed_forward)

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if self.width % self.heads:
            raise FslmError(f"width {self.width} is not a multiple of heads {self.heads}")
        limits.check("the number of parameters", self.parameters, limits.PARAMETERS)
        return self

    def parameter_shapes(self, vocabulary: int) -> Shapes:
        width, wide = self.width, self.feed_forward
        block: Shapes = {
            "attention_norm": (width,),
            "query_key_value": (3 * width, width),
            "attention_output": (width, width),
            "feed_forward_norm": (width,),
            "expand": (wide, width),
            "contract": (width, wide),
        }
        layers = {f"blocks.{d}.{name}": block[name] for d in range(self.layers) for name in block}
        shapes: Shapes = {
            "embedding.weight": (vocabulary, width),
            "position.weight": (self.context, width),
        }
        for name, shape in {**layers, "norm": (width,)}.items():
            shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
        return shapes | self._head_shapes(width, vocabulary)

    def launches(self, longest: int) -> int:
        return 250 * self.layers

    @property
    def state_size(self) -> int:
        return self.width - 1  # the last norm takes the mean out

    def for_length(self, max_length: int) -> "Transformer":
        if max_length <= self.context:
            return self
        if "context" in self.model_fields_set:
            raise FslmError(
                f"context is {self.context}, but strings have up to {max_length} tokens"
            )
        limits.check("the context that the strings need", max_length, _LONGEST_CONTEXT)
        return self.model_copy(update={"context": max_length})

    def network(self, vocabulary: int) -> "nn.Module":
        from fslm.learners.neural.architectures.transformer.network import TransformerNetwork

        return TransformerNetwork(self, vocabulary)

    def kernel(self) -> Kernel:
        shape = {name: getattr(self, name) for name in _SHAPE}
        sizes = {"width / heads": self.width // self.heads, "feed_forward": self.feed_forward}
        return Kernel("transformer", shape, self.dropout, in_vectors=sizes)

    def stacked(self) -> "StackedTransformer":
        from fslm.learners.neural.architectures.transformer.stacked import StackedTransformer

        return StackedTransformer(self)

    def seconds(self, strings: int, tokens: float) -> float:
        return self._training_seconds(self.parameters, strings, tokens)
