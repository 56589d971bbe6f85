"""torch's GRU as one operation for each layer, with the same gradient.

On a CPU, torch records some thirty operations for each step of time, whatever the batch's size.
That bookkeeping outweighs the padding, and would make every further group a loss.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable
from torch.overrides import TorchFunctionMode


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(saved: Any, inputs: Tensor, first: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        """`inputs` is [time, batch, 3 × width]: their part of the reset, update and new gates."""
        width, across = first.shape[1], weight.T.contiguous()
        gates, new = inputs.clone(), inputs[..., 2 * width :].clone()
        gates[..., 2 * width :] = 0  # the state's part of the new gate is kept apart, to be reset
        gates += bias
        states, state = torch.empty_like(new), first
        steps = (gates, gates[..., : 2 * width], *gates.split(width, 2), new, states)
        for all_three, both, reset, update, recalled, fresh, out in zip(*steps, strict=True):
            all_three.addmm_(state, across)
            both.sigmoid_()
            state = torch.lerp(fresh.addcmul_(reset, recalled).tanh_(), state, update, out=out)
        saved.save_for_backward(gates, new, torch.cat([first[None], states[:-1]]), weight)
        return states

    @staticmethod
    @once_differentiable
    def backward(saved: Any, outer: Tensor) -> tuple[Tensor, ...]:
        gates, new, before, weight = saved.saved_tensors
        reset, update, recalled = gates.chunk(3, 2)
        by_new = (1 - update) * (1 - new * new)
        by_recalled = by_new * reset
        by_reset = by_recalled * recalled * (1 - reset)
        by_gate = torch.stack([by_reset, (before - new) * update * (1 - update), by_recalled], 2)
        totals = torch.cat([torch.zeros_like(outer[:1]), outer])  # each state's, and the first's
        steps = (totals[:-1], totals[1:], totals[1:, :, None], by_gate, by_gate.flatten(2), update)
        for earlier, total, each, by, flat, kept in reversed(list(zip(*steps, strict=True))):
            by.mul_(each)
            earlier.addcmul_(total, kept).addmm_(flat, weight)
        of_inputs = torch.cat([by_gate[:, :, :2].flatten(2), by_new * totals[1:]], 2)
        flat = by_gate.flatten(2).flatten(0, 1)
        return of_inputs, totals[0], flat.T @ before.flatten(0, 1), flat.sum(0)


def _gru(
    values: Tensor, firsts: Tensor, weights: Sequence[Tensor], dropout: float
) -> tuple[Tensor, Tensor]:
    lasts = []
    for layer, first in enumerate(firsts):
        of_input, of_state, input_bias, state_bias = weights[4 * layer : 4 * layer + 4]
        values = nn.functional.dropout(values, dropout, training=layer > 0)
        inputs = nn.functional.linear(values, of_input, input_bias)
        values = _Recurrence.apply(inputs, first, of_state, state_bias)
        lasts.append(values[-1])
    return values, torch.stack(lasts)


class _Fusing(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        # With a packed sequence, the third argument is the first state.
        if func is torch.gru and not kwargs and not isinstance(args[2], Tensor):
            values, firsts, weights, biased, _, dropout, training, both_ways, batch_first = args
            if biased and not both_ways and values.is_cpu and not torch.is_autocast_enabled("cpu"):
                values = values.transpose(0, int(batch_first))
                states, lasts = _gru(values, firsts, weights, dropout * training)
                return states.transpose(0, int(batch_first)), lasts
        return func(*args, **(kwargs or {}))


def fused(network: nn.Module) -> AbstractContextManager[object]:
    has_one = any(isinstance(module, nn.GRU) for module in network.modules())
    return _Fusing() if has_one else nullcontext()
