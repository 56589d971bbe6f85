"""network.py again, for a stack of models."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn import functional

from fslm.learners.neural import masks
from fslm.learners.neural.backends.packing import Packed
from fslm.learners.neural.backends.stacked_layers import (
    StackedNetwork,
    Weights,
    linear,
    look_up,
    norm,
)

if TYPE_CHECKING:
    from fslm.learners.neural.architectures.transformer.settings import Transformer


@dataclass
class StackedTransformer(StackedNetwork):
    settings: "Transformer"

    def states(self, weights: Weights, batch: Packed) -> Tensor:
        settings = self.settings
        rate, heads = settings.dropout, settings.heads
        models, rows, time = batch.inputs.shape
        places = torch.arange(time, device=batch.inputs.device)
        behind = places[:, None] - places  # how far each key lies behind each query
        position = batch.position[:, :, None, :, None]
        barred = (behind < 0) | (behind > position)  # [models, rows, 1, query, key]
        head_numbers = torch.arange(heads, device=places.device)[:, None, None]

        x = look_up(weights["embedding.weight"], batch.inputs)
        x = x + look_up(weights["position.weight"][:, :time], batch.position)
        x = masks.dropout(x, batch.keys, 0, rate)
        for depth in range(settings.layers):
            block, site = f"blocks.{depth}", 1 + depth * (heads + 2)
            normed = norm(x, weights, f"{block}.attention_norm")
            mixed = linear(normed, weights, f"{block}.query_key_value")
            query, key, value = mixed.view(models, rows, time, 3, heads, -1).permute(
                3, 0, 1, 4, 2, 5
            )
            scores = (query / math.sqrt(query.shape[-1])) @ key.mT
            shares = scores.masked_fill(barred, -math.inf).softmax(-1)
            if rate:
                keys, units = batch.keys[:, :, None, :, None], batch.position[:, :, None, None, :]
                shares = shares * masks.mask(keys, site + head_numbers, units, rate)
            attended = (shares @ value).transpose(2, 3).flatten(3)
            update = linear(attended, weights, f"{block}.attention_output")
            x = x + masks.dropout(update, batch.keys, site + heads, rate)
            wide = linear(
                norm(x, weights, f"{block}.feed_forward_norm"), weights, f"{block}.expand"
            )
            update = linear(functional.gelu(wide, approximate="tanh"), weights, f"{block}.contract")
            x = x + masks.dropout(update, batch.keys, site + heads + 1, rate)
        return norm(x, weights, "norm")

    def floats_per_place(self, time: int) -> int:
        settings = self.settings
        attention = settings.heads * time
        block = 16 * settings.width + 3 * settings.feed_forward + 3 * attention
        return settings.layers * block + 6 * attention + 2 * time
