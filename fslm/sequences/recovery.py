"""Dense Hankel tensors from examples, each of which measures the tensor of its length.

Every method gives the tensor as a matrix [dimension^length, outputs].
"""

from collections.abc import Callable, Sequence
from math import prod

import numpy as np

from fslm.core.errors import FslmError
from fslm.sequences import tensor_train

_CHUNK_ROWS = 4_096
_ITERATIONS = 2_000
_CONVERGED = 1e-10


class Measurements:
    """The equations (x₁ ⊗ … ⊗ x_l) · H = y, reduced by SVD to `values · axes · H = targets`."""

    def __init__(self, inputs: np.ndarray, outputs: np.ndarray) -> None:
        _, length, dimension = inputs.shape
        self.sizes = [dimension] * length + [outputs.shape[1]]
        unknowns = dimension**length
        system = np.zeros((0, unknowns + outputs.shape[1]))
        for start in range(0, len(inputs), _CHUNK_ROWS):
            rows = slice(start, start + _CHUNK_ROWS)
            system = np.vstack([system, np.hstack([_kronecker(inputs[rows]), outputs[rows]])])
            if len(system) > unknowns:
                system = np.asarray(np.linalg.qr(system, mode="r"))[:unknowns]
        left, values, axes = np.linalg.svd(system[:, :unknowns], full_matrices=False)
        kept = values > 1e-14 * values[0]
        self.values, self.axes = values[kept, None], axes[kept]
        self.targets = left[:, kept].T @ system[:, unknowns:]


def _kronecker(inputs: np.ndarray) -> np.ndarray:
    rows = np.ones((len(inputs), 1))
    for step in inputs.swapaxes(0, 1):
        rows = (rows[:, :, None] * step[:, None, :]).reshape(len(inputs), -1)
    return rows


def _matrix_shape(sizes: Sequence[int]) -> tuple[int, int]:
    """The squarest unfolding. Every unfolding has a rank of at most the number of states."""
    cuts = [(prod(sizes[:cut]), prod(sizes[cut:])) for cut in range(1, len(sizes))]
    return max(cuts, key=min)


def free_parameters(method: str, sizes: Sequence[int], rank: int) -> int:
    """How many numbers the method has to find; fewer measurements cannot decide them."""
    if method == "least_squares":
        return prod(sizes)
    in_train = method in ("tiht", "tensor_train")
    return tensor_train.free_parameters(sizes if in_train else _matrix_shape(sizes), rank)


def recover(method: str, data: Measurements, rank: int, ridge: float) -> np.ndarray:
    unknowns = prod(data.sizes[:-1])
    needed = -(-free_parameters(method, data.sizes, rank) // data.sizes[-1])
    if len(data.values) < (1 if ridge else needed):
        raise FslmError(
            f"the examples of length {len(data.sizes) - 1} span only {len(data.values)} of "
            f"{unknowns} directions, and {method} needs {needed}; vary or rescale the inputs, "
            "or set ridge above 0"
        )
    if method == "least_squares":
        return _least_squares(data, ridge)
    if method == "nuclear_norm":
        return _nuclear_norm(data, ridge)
    sizes = data.sizes if method == "tiht" else _matrix_shape(data.sizes)
    return _hard_thresholding(data, ridge, lambda h: tensor_train.truncated(h, sizes, rank))


def _least_squares(data: Measurements, ridge: float) -> np.ndarray:
    return data.axes.T @ (data.targets * data.values / (data.values**2 + ridge))


def _hard_thresholding(
    data: Measurements, ridge: float, project: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Gradient steps with momentum, each followed by a cut to low rank.

    Kronecker products have very uneven sizes, so the measurements are partly whitened first.
    """
    goal, squares = _least_squares(data, ridge), data.values**2
    damping = np.median(squares)
    unmeasured = ridge / (ridge + damping)
    measured = (squares + ridge) / (squares + ridge + damping) - unmeasured
    tensor = ahead = project(goal)
    run = 0
    for _ in range(_ITERATIONS):
        gap = goal - ahead
        moved = project(ahead + unmeasured * gap + data.axes.T @ (measured * (data.axes @ gap)))
        step, tensor = moved - tensor, moved
        if np.linalg.norm(moved - ahead) <= _CONVERGED * np.linalg.norm(moved):
            break
        run = run + 1 if np.vdot(moved - ahead, step) > 0 else 0
        ahead = moved + run / (run + 3) * step
    return tensor


def _nuclear_norm(data: Measurements, ridge: float) -> np.ndarray:
    """Minimise ½ squared error + ridge × nuclear norm, by Douglas–Rachford splitting.

    At ridge 0 this is the least nuclear norm among the best fits.
    """
    shape, point = _matrix_shape(data.sizes), _least_squares(data, 0)
    threshold = 0.05 * float(np.linalg.norm(point))
    if not threshold:
        return point
    gain = data.values / (data.values**2 + ridge / threshold)
    for _ in range(_ITERATIONS):
        fitted = point + data.axes.T @ (gain * (data.targets - data.values * (data.axes @ point)))
        left, values, right = np.linalg.svd((2 * fitted - point).reshape(shape), False)
        shrunk = ((left * np.maximum(values - threshold, 0)) @ right).reshape(point.shape)
        point = point + shrunk - fitted
        if np.linalg.norm(shrunk - fitted) <= _CONVERGED * np.linalg.norm(fitted):
            break
    return fitted
