"""What the two synthetic experiments share: the learners compared, and their error."""

import warnings
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pandas as pd

from fslm.core.errors import FslmError
from fslm.sequences.estimator import SpectralRNN
from fslm.sequences.refinement import Examples

Predictor = Callable[[np.ndarray], np.ndarray]

_METHODS = {
    "least_squares": ("least_squares", False),
    "nuclear_norm": ("nuclear_norm", False),
    "iht": ("iht", False),
    "tiht": ("tiht", False),
    "tiht_refined": ("tiht", True),
}
# With too few examples SpectralRNN insists on a ridge. This one only picks among equal fits.
_SLIGHT_RIDGE = 1e-9
_WORST = 1e300  # JSON has no infinity


def spectral_models(groups: Sequence[Examples], rank: int) -> Iterator[tuple[str, SpectralRNN]]:
    """From examples of the lengths L, 2L and 2L + 1."""
    sequences = [sequence for group in groups for sequence in group.inputs]
    outputs = np.concatenate([group.outputs for group in groups])
    count, length, dimension = groups[-1].inputs.shape
    ridge = _SLIGHT_RIDGE if count < dimension**length else 0.0
    for method, (recovery, refine) in _METHODS.items():
        # Without noise the Hankel matrix can have a lower rank than was asked for.
        for states in range(rank, 0, -1):
            model = SpectralRNN(states, length // 2, recovery, ridge, refine)
            try:
                with warnings.catch_warnings(action="ignore", category=UserWarning):
                    model.fit(sequences, outputs)
                break
            except FslmError:
                if states == 1:
                    raise
        yield method, model


def relative_mse(predict: Predictor, test: Examples) -> float:
    with np.errstate(over="ignore", invalid="ignore"):
        error = np.sum((predict(test.inputs) - test.outputs) ** 2) / np.sum(test.outputs**2)
    return float(error) if error < _WORST else _WORST


def over_replicates(rows: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    groups = rows.groupby(keys, dropna=False)["relative_mse"]
    table = groups.agg(replicates="size", relative_mse="median", lowest="min", highest="max")
    return table.reset_index()
