"""Dropout masks from a hash, the same in torch as in the kernels (kernels/vector.h).

A mask depends only on the model's seed, the step, the string's place in its batch, the
position, the site and the unit. So neither the layout of a batch nor the other models in
a stack can change it. Sites count dropout calls in the reference network's order, and
each attention head counts as one.
"""

from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

_Keys = TypeVar("_Keys", Tensor, np.ndarray)
_ODD = 0x61C88647


def _mix(x: _Keys) -> _Keys:
    # On int32, where products wrap. The masks turn signed shifts into unsigned ones.
    x = (x ^ ((x >> 16) & 0xFFFF)) * 0x21F0AAAD
    return (x ^ ((x >> 15) & 0x1FFFF)) * 0x735A2D97


def derive(key: _Keys, index: _Keys) -> _Keys:
    return _mix(key + index * _ODD)


def step_keys(seed: int, numbers: np.ndarray) -> np.ndarray:
    """The key of each of these steps."""
    key = _mix(np.array([seed], np.uint32).view(np.int32))
    return derive(key, numbers.astype(np.int32))


def token_keys(step_key: Tensor, string: Tensor, position: Tensor) -> Tensor:
    return derive(derive(step_key, string.int()), position.int())


def threshold(rate: float) -> int:
    return round(rate * 2**24)


def mask(keys: Tensor, sites: Tensor | int, units: Tensor, rate: float) -> Tensor:
    """0 or 1 / (1 - rate), for token keys, sites and units that broadcast together."""
    site_keys = derive(
        keys, sites.int() if isinstance(sites, Tensor) else torch.full_like(keys, sites)
    )
    draws = (derive(site_keys, units.int()) >> 8) & 0xFFFFFF
    return (draws >= threshold(rate)) * (1 / (1 - rate))


def dropout(x: Tensor, keys: Tensor, site: int, rate: float) -> Tensor:
    """`x` is [..., units], and `keys` [...]."""
    if rate == 0:
        return x
    return x * mask(keys[..., None], site, torch.arange(x.shape[-1], device=x.device), rate)
