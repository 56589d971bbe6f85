"""Dropout masks from a hash, the same in torch as in the kernels (kernels/vector.h).

A mask depends only on the model's seed, the step, the string's place in its batch, the
position, the site and the unit. So neither the layout of a batch nor the other models in
a stack can change it. Sites count dropout calls in the reference network's order, and
each attention head counts as one.
"""

import logging
from collections.abc import Callable
from functools import cache
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from fslm.learners.neural.kernels.calls import dropout_threshold

_Keys = TypeVar("_Keys", Tensor, np.ndarray)
_ODD = 0x61C88647
# `_kept` as one CUDA kernel; in torch it is a dozen, each over a whole activation.
KEPT_SOURCE = """template <typename T> T kept(T key, T unit, T threshold) {
    unsigned x = (unsigned)key + (unsigned)unit * 0x61C88647u;
    x = (x ^ (x >> 16)) * 0x21F0AAADu;
    x = (x ^ (x >> 15)) * 0x735A2D97u;
    return (T)((x >> 8) >= (unsigned)threshold);
}"""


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


def _kept(keys: Tensor, units: Tensor, threshold: int) -> Tensor:
    return (derive(keys, units) >> 8) & 0xFFFFFF >= threshold


@cache
def _fused_kept() -> Callable[[Tensor, Tensor, int], Tensor]:
    """Trusted only once it has matched the plain one, since torch's jiterator is not stable API."""
    try:
        from torch.cuda.jiterator import _create_jit_fn

        kernel = _create_jit_fn(KEPT_SOURCE)

        def fused(keys: Tensor, units: Tensor, threshold: int) -> Tensor:
            return kernel(
                keys, units, torch.full((1,), threshold, dtype=keys.dtype, device=keys.device)
            )

        units = torch.arange(64, dtype=torch.int32, device="cuda")
        probe = (_mix(units)[:, None], units, dropout_threshold(0.5))
        if not torch.equal(fused(*probe).bool(), _kept(*probe)):
            raise RuntimeError("its masks differ")
    except Exception as error:
        logging.getLogger("fslm").warning("going on without the fused dropout kernel: %s", error)
        return _kept
    return fused


def mask(keys: Tensor, sites: Tensor | int, units: Tensor, rate: float) -> Tensor:
    """0 or 1 / (1 - rate), for token keys, sites and units that broadcast together."""
    site_keys = derive(
        keys, sites.int() if isinstance(sites, Tensor) else torch.full_like(keys, sites)
    )
    kept = _fused_kept() if keys.is_cuda else _kept
    return kept(site_keys, units.int(), dropout_threshold(rate)) * (1 / (1 - rate))


def dropout(x: Tensor, keys: Tensor, site: int, rate: float) -> Tensor:
    """`x` is [..., units], and `keys` [...]."""
    if rate == 0:
        return x
    return x * mask(keys[..., None], site, torch.arange(x.shape[-1], device=x.device), rate)
