"""Training through the C kernels: forward, backward and optimiser, on real tokens only."""

import ctypes
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import nn

from fslm.core.errors import FslmError
from fslm.learners.neural import masks
from fslm.learners.neural.kernels.library import Batch, Library, Shape
from fslm.learners.neural.loop import SingleStepper
from fslm.learners.neural.schedule import Step
from fslm.learners.neural.training import Training

if TYPE_CHECKING:
    from fslm.learners.neural.settings import Kernel

_MULTIPLE = 16  # the widest vector, in floats


def why_not_covered(kernel: "Kernel") -> str | None:
    """What the kernels lack for these sizes; None if they cover them."""
    for name, size in kernel.in_vectors.items():
        if size % _MULTIPLE:
            return f"the kernels need {name} to be a multiple of {_MULTIPLE}"
    return None


def _aligned_zeros(count: int) -> np.ndarray:
    spare = np.zeros(count + _MULTIPLE, np.float32)
    return spare[-spare.ctypes.data % 64 // 4 :][:count]


def _shape(training: Training, kernel: "Kernel") -> Shape:
    if reason := why_not_covered(kernel):
        raise FslmError(reason)
    shape = Shape(
        vocabulary=training.vocabulary,
        hidden_size=training.learner.hidden_size,
        longest=int(training.strings.token_counts.max()),
        threshold=masks.threshold(kernel.dropout),
        keep_scale=1 / (1 - kernel.dropout),
        **kernel.shape,
    )
    if 0 < shape.context < shape.longest:
        raise FslmError(f"a string of {shape.longest} tokens exceeds the context")
    return shape


class CompiledStepper(SingleStepper):
    """C trusts its arguments, so every index and size is checked here."""

    def __init__(self, training: Training, network: nn.Module, library: Library) -> None:
        kernel = training.learner.kernel()
        self.library, self.learner, self.shape = library, training.learner, _shape(training, kernel)
        self.network = library.network(kernel.name)
        strings = training.strings
        # Private copies: what was checked cannot change afterwards.
        self.inputs, self.targets = (
            strings.inputs.astype(np.int32),
            strings.targets.astype(np.int32),
        )
        self.offsets = strings.token_offsets.astype(np.int64)
        for tokens in (self.inputs, self.targets):
            if tokens.min() < 0 or tokens.max() >= training.vocabulary:
                raise FslmError("a symbol is outside the network's vocabulary")
        counts = np.diff(self.offsets)
        spans_fit = self.offsets[0] == 0 and self.offsets[-1] == len(self.inputs) == len(
            self.targets
        )
        if not (spans_fit and counts.min() >= 0 and counts.max() == self.shape.longest):
            raise FslmError("the strings' offsets do not match their tokens")

        parameters = list(network.parameters())
        arena_size, count = library.measure(self.network, self.shape)
        if count != sum(parameter.numel() for parameter in parameters):
            raise FslmError("the network's shapes do not match its settings")
        whole_vectors = -(-count // _MULTIPLE) * _MULTIPLE
        # One block, large enough for numpy to ask for huge pages.
        block = _aligned_zeros(4 * whole_vectors + arena_size)
        parts = np.split(block, whole_vectors * np.arange(1, 5))
        self.weights, self.gradient, self.mean, self.square, self.arena = parts
        # The network's parameters become views of the flat array that C updates.
        flat = torch.from_numpy(self.weights[:count])
        flat.copy_(nn.utils.parameters_to_vector(parameters).detach())
        nn.utils.vector_to_parameters(flat, parameters)

    def backward(self, batch: np.ndarray, key: int) -> float:
        """Add the batch's gradient to `self.gradient`, and give its loss."""
        batch = np.ascontiguousarray(batch, np.int64)
        if batch.ndim != 1 or not len(batch) or batch.min() < 0:
            raise FslmError("a batch must be a list of string indices")
        if batch.max() >= len(self.offsets) - 1:
            raise FslmError("a batch names a string that does not exist")
        arrays = (self.inputs, self.targets, self.offsets, batch)
        described = Batch(*(array.ctypes.data for array in arrays), len(batch), key)
        return self.library.gradient(
            self.network,
            ctypes.byref(self.shape),
            ctypes.byref(described),
            self.weights.ctypes.data,
            self.gradient.ctypes.data,
            self.arena.ctypes.data,
        )

    def step(self, step: Step) -> float:
        loss, settings = self.backward(step.batch, step.key), self.learner
        self.library.adam(
            len(self.weights),
            *(array.ctypes.data for array in (self.weights, self.gradient, self.mean, self.square)),
            step.rate,
            settings.beta1,
            settings.beta2,
            settings.epsilon,
            settings.weight_decay,
            step.number,
        )
        return loss
