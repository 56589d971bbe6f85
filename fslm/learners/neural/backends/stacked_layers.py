"""Layers with a leading axis of independent models, on packed rows.

`weights` maps the reference network's parameter names to [models, …] tensors. No operation
mixes models, so one model's NaN stays its own.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from fslm.core.strings import Strings
from fslm.learners.neural.backends.packing import EMPTY, Packed, first_fit, lay_out

Weights = Mapping[str, Tensor]


def affine(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    flat = x.flatten(1, -2)
    y = flat @ weight.mT if bias is None else torch.baddbmm(bias[:, None], flat, weight.mT)
    return y.view(*x.shape[:-1], -1)


def linear(x: Tensor, weights: Weights, name: str) -> Tensor:
    return affine(x, weights[f"{name}.weight"], weights.get(f"{name}.bias"))


def look_up(table: Tensor, indices: Tensor) -> Tensor:
    # As a product, since the gradient of indexing adds in no fixed order on a GPU.
    choices = torch.arange(table.shape[1], device=table.device)
    return affine((indices[..., None] == choices).to(table.dtype), table.mT, None)


def norm(x: Tensor, weights: Weights, name: str) -> Tensor:
    gain, bias = (weights[f"{name}.{part}"][:, None, None] for part in ("weight", "bias"))
    return torch.addcmul(bias, functional.layer_norm(x, x.shape[-1:]), gain)


class StackedNetwork(ABC):
    @abstractmethod
    def states(self, weights: Weights, batch: Packed) -> Tensor:
        """[models, rows, time, width]: what the head reads."""

    @abstractmethod
    def floats_per_place(self, time: int) -> int:
        """A generous count of what autograd keeps for one place of a row, before the head."""

    def losses(self, weights: Weights, batch: Packed, unused: Tensor) -> Tensor:
        """Each model's mean loss. `unused` [models, vocabulary] marks outputs that it lacks."""
        x = self.states(weights, batch)
        logits = linear(linear(x, weights, "head.projection"), weights, "head.output")
        logits = logits.masked_fill(unused[:, None, None], -math.inf).flatten(0, 2)
        per_token = functional.cross_entropy(logits, batch.targets.flatten(), reduction="none")
        tokens = (batch.targets != EMPTY).sum((1, 2)).clamp(min=1)
        return per_token.view(len(tokens), -1).sum(1) / tokens

    def loss_alone(self, network: nn.Module, batch: Strings, key: Tensor) -> Tensor:
        """As a stack of one model."""
        counts, width = batch.token_counts, int(batch.token_counts.max())
        [starts] = first_fit(counts[None], width)
        plan = torch.tensor(np.stack([starts, counts, batch.token_offsets[:-1]])[None])
        tokens = torch.tensor(np.stack([batch.inputs, batch.targets]), device=key.device)
        rows = -(-int((starts + counts).max()) // width)
        packed = lay_out(tokens, plan.to(key.device), key, rows, width)
        weights = {name: value[None] for name, value in network.named_parameters()}
        unused = torch.zeros(1, 1, dtype=torch.bool, device=key.device)
        return self.losses(weights, packed, unused)[0]
