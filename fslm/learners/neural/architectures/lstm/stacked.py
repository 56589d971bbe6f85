"""network.py again, for a stack of models."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from fslm.learners.neural import masks
from fslm.learners.neural.backends.packing import Packed
from fslm.learners.neural.backends.stacked_layers import (
    StackedNetwork,
    Weights,
    affine,
    look_up,
)

if TYPE_CHECKING:
    from fslm.learners.neural.architectures.lstm.settings import LSTM


@dataclass
class StackedLSTM(StackedNetwork):
    settings: "LSTM"

    def states(self, weights: Weights, batch: Packed) -> Tensor:
        settings = self.settings
        x = look_up(weights["embedding.weight"], batch.inputs)  # [models, rows, time, embedding]
        carried = (batch.position > 0)[..., None].to(x.dtype).unbind(2)
        for depth in range(settings.layers):
            w_ih, w_hh, b_ih, b_hh = (
                weights[f"layers.{depth}.{name}_l0"]
                for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
            )
            x = masks.dropout(x, batch.keys, depth - 1, settings.dropout) if depth else x
            hidden = cell = x.new_zeros(*x.shape[:2], settings.width)
            outputs = []
            for drive, carry in zip(affine(x, w_ih, b_ih + b_hh).unbind(2), carried, strict=True):
                enter, forget, fresh, leave = torch.baddbmm(drive, hidden * carry, w_hh.mT).chunk(
                    4, -1
                )
                cell = torch.addcmul(enter.sigmoid() * fresh.tanh(), forget.sigmoid(), cell * carry)
                hidden = leave.sigmoid() * cell.tanh()
                outputs.append(hidden)
            x = torch.stack(outputs, dim=2)
        return x

    def floats_per_place(self, time: int) -> int:
        settings = self.settings
        return 24 * settings.width * settings.layers + 2 * settings.embedding_size
