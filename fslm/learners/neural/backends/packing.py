"""Batches laid out with no padding between strings, for many models at once.

Each model's batch is packed into rows of equal width, several strings to a row. Only the
ends of rows are empty.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from fslm.learners.neural import masks

EMPTY = -100  # cross_entropy's default ignore_index


def first_fit(lengths: np.ndarray, width: int | np.ndarray) -> np.ndarray:
    """Where each string starts, as row × width + column, for `lengths` [batches, strings].

    The longest goes first, each into the first row with room. Each batch may have its own width.
    """
    batches = np.arange(len(lengths))
    filled, starts = np.zeros_like(lengths), np.zeros_like(lengths)
    for string in np.argsort(-lengths, axis=1, kind="stable").T:
        length = lengths[batches, string]
        row = (filled + length[:, None] <= np.reshape(width, (-1, 1))).argmax(axis=1)
        starts[batches, string] = row * width + filled[batches, row]
        filled[batches, row] += length
    return starts


class Packed(NamedTuple):
    """Each is [models, rows, width]."""

    inputs: Tensor
    targets: Tensor
    position: Tensor  # 0 where a string starts, and in every empty place
    keys: Tensor


def lay_out(tokens: Tensor, plan: Tensor, step_keys: Tensor, rows: int, width: int) -> Packed:
    """Build the rows on the device, with shapes that do not depend on the data.

    `tokens` is [2, N], inputs and targets. `plan` is [models, 3, strings]: each string's
    start in the rows, its length, and its offset in `tokens`.
    """
    starts, lengths, offsets = plan.long().unbind(1)
    starts, order = starts.masked_fill(lengths == 0, rows * width).sort(dim=1)
    places = torch.arange(rows * width, device=plan.device).repeat(len(plan), 1)
    nearest = (torch.searchsorted(starts, places, right=True) - 1).clamp(min=0)
    string, position = order.gather(1, nearest), places - starts.gather(1, nearest)
    real = (position >= 0) & (position < lengths.gather(1, string))
    position = position * real
    inputs, targets = tokens[:, (offsets.gather(1, string) + position) * real].long() * real
    keys = masks.token_keys(step_keys[:, None], string, position)
    fields = (inputs, targets.masked_fill(~real, EMPTY), position, keys)
    return Packed(*(field.view(-1, rows, width) for field in fields))
