"""The reference networks again, with a leading axis of independent models, on packed rows.

`weights` maps the reference network's parameter names to [models, …] tensors. No operation
mixes models, so one model's NaN stays its own.
"""

import math
from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn import functional

from fslm.learners.neural.architectures.lstm.settings import LSTM
from fslm.learners.neural.architectures.transformer.settings import Transformer
from fslm.learners.neural.backends import masks
from fslm.learners.neural.backends.packing import EMPTY, Packed

Weights = Mapping[str, Tensor]


def _affine(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    flat = x.flatten(1, -2)
    y = flat @ weight.mT if bias is None else torch.baddbmm(bias[:, None], flat, weight.mT)
    return y.view(*x.shape[:-1], -1)


def _linear(x: Tensor, weights: Weights, name: str) -> Tensor:
    return _affine(x, weights[f"{name}.weight"], weights.get(f"{name}.bias"))


def _look_up(table: Tensor, indices: Tensor) -> Tensor:
    # As a product, since the gradient of indexing adds in no fixed order on a GPU.
    choices = torch.arange(table.shape[1], device=table.device)
    return _affine((indices[..., None] == choices).to(table.dtype), table.mT, None)


def _norm(x: Tensor, weights: Weights, name: str) -> Tensor:
    gain, bias = (weights[f"{name}.{part}"][:, None, None] for part in ("weight", "bias"))
    return torch.addcmul(bias, functional.layer_norm(x, x.shape[-1:]), gain)


def _lstm(settings: LSTM, weights: Weights, batch: Packed) -> Tensor:
    x = _look_up(weights["embedding.weight"], batch.inputs)  # [models, rows, time, embedding]
    carried = (batch.position > 0)[..., None].to(x.dtype).unbind(2)
    for depth in range(settings.layers):
        w_ih, w_hh, b_ih, b_hh = (
            weights[f"layers.{depth}.{name}_l0"]
            for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
        )
        x = masks.dropout(x, batch.keys, depth - 1, settings.dropout) if depth else x
        hidden = cell = x.new_zeros(*x.shape[:2], settings.width)
        outputs = []
        for drive, carry in zip(_affine(x, w_ih, b_ih + b_hh).unbind(2), carried, strict=True):
            enter, forget, fresh, leave = torch.baddbmm(drive, hidden * carry, w_hh.mT).chunk(4, -1)
            cell = torch.addcmul(enter.sigmoid() * fresh.tanh(), forget.sigmoid(), cell * carry)
            hidden = leave.sigmoid() * cell.tanh()
            outputs.append(hidden)
        x = torch.stack(outputs, dim=2)
    return x


def _transformer(settings: Transformer, weights: Weights, batch: Packed) -> Tensor:
    rate, heads = settings.dropout, settings.heads
    models, rows, time = batch.inputs.shape
    places = torch.arange(time, device=batch.inputs.device)
    behind = places[:, None] - places  # how far each key lies behind each query
    position = batch.position[:, :, None, :, None]
    barred = (behind < 0) | (behind > position)  # [models, rows, 1, query, key]
    head_numbers = torch.arange(heads, device=places.device)[:, None, None]

    x = _look_up(weights["embedding.weight"], batch.inputs)
    x = x + _look_up(weights["position.weight"][:, :time], batch.position)
    x = masks.dropout(x, batch.keys, 0, rate)
    for depth in range(settings.layers):
        block, site = f"blocks.{depth}", 1 + depth * (heads + 2)
        normed = _norm(x, weights, f"{block}.attention_norm")
        mixed = _linear(normed, weights, f"{block}.query_key_value")
        query, key, value = mixed.view(models, rows, time, 3, heads, -1).permute(3, 0, 1, 4, 2, 5)
        scores = (query / math.sqrt(query.shape[-1])) @ key.mT
        shares = scores.masked_fill(barred, -math.inf).softmax(-1)
        if rate:
            keys, units = batch.keys[:, :, None, :, None], batch.position[:, :, None, None, :]
            shares = shares * masks.mask(keys, site + head_numbers, units, rate)
        attended = (shares @ value).transpose(2, 3).flatten(3)
        update = _linear(attended, weights, f"{block}.attention_output")
        x = x + masks.dropout(update, batch.keys, site + heads, rate)
        wide = _linear(_norm(x, weights, f"{block}.feed_forward_norm"), weights, f"{block}.expand")
        update = _linear(functional.gelu(wide, approximate="tanh"), weights, f"{block}.contract")
        x = x + masks.dropout(update, batch.keys, site + heads + 1, rate)
    return _norm(x, weights, "norm")


def losses(settings: LSTM | Transformer, weights: Weights, batch: Packed, unused: Tensor) -> Tensor:
    """Each model's mean loss. `unused` [models, vocabulary] marks outputs that it lacks."""
    if isinstance(settings, LSTM):
        x = _lstm(settings, weights, batch)
    else:
        x = _transformer(settings, weights, batch)
    logits = _linear(_linear(x, weights, "head.projection"), weights, "head.output")
    logits = logits.masked_fill(unused[:, None, None], -math.inf).flatten(0, 2)
    per_token = functional.cross_entropy(logits, batch.targets.flatten(), reduction="none")
    tokens = (batch.targets != EMPTY).sum((1, 2)).clamp(min=1)
    return per_token.view(len(tokens), -1).sum(1) / tokens


def floats_per_place(settings: LSTM | Transformer, vocabulary: int, time: int) -> int:
    """A generous count of what autograd keeps for one place of a row."""
    if isinstance(settings, LSTM):
        layers = 24 * settings.width * settings.layers + 2 * settings.embedding_size
    else:
        attention = settings.heads * time
        block = 16 * settings.width + 3 * settings.feed_forward + 3 * attention
        layers = settings.layers * block + 6 * attention + 2 * time
    return layers + 6 * vocabulary + 2 * settings.hidden_size
