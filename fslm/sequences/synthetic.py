"""This module runs the two synthetic experiments: learning a random 2-RNN, and learning to add.

A 2-RNN is a second-order RNN. Without an activation, it is a weighted automaton that reads vectors.
Spectral learning fits one from examples of the lengths L, 2L and 2L + 1, where L is the *basis
length*. A *recipe* is the dict of one experiment's settings, and a *replicate* is the number of one
repetition of it, with its own random draws. Each result is a row of a table.
"""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from fslm.core.errors import FslmError
from fslm.sequences.estimator import SpectralRNN, needed_lengths
from fslm.sequences.lstm_baseline import fit_lstm
from fslm.sequences.refinement import Examples
from fslm.sequences.weighted import WeightedAutomaton

Row = dict[str, Any]
Predictor = Callable[[np.ndarray], np.ndarray]

# Each method of the results table is a `recovery` and a `refine` setting of SpectralRNN.
_METHODS = {
    "least_squares": ("least_squares", False),
    "nuclear_norm": ("nuclear_norm", False),
    "iht": ("iht", False),
    "tiht": ("tiht", False),
    "tiht_refined": ("tiht", True),
}
# With too few examples, SpectralRNN needs a ridge penalty above zero. This one is so small that it
# only picks among equally good fits.
_SLIGHT_RIDGE = 1e-9
# Addition needs two states, a running sum and a constant. The lengths are L, 2L and 2L + 1.
_ADDITION_STATES = 2
_ADDITION_LENGTHS = (2, 4, 5)
_WORST = 1e300  # JSON has no infinity, so an error that overflows is stored as this.


def spectral_models(groups: Sequence[Examples], rank: int) -> Iterator[tuple[str, SpectralRNN]]:
    """Yield each method's name and model, fitted on examples of the lengths L, 2L and 2L + 1."""
    sequences = [sequence for group in groups for sequence in group.inputs]
    outputs = np.concatenate([group.outputs for group in groups])
    count, length, dimension = groups[-1].inputs.shape
    ridge = _SLIGHT_RIDGE if count < dimension**length else 0.0
    for method, (recovery, refine) in _METHODS.items():
        # Without noise the Hankel matrix can have a lower rank than was asked for. The fit then
        # fails, and is tried again with one state fewer.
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
    """Return the squared error on `test`, divided by that of always predicting zero."""
    with np.errstate(over="ignore", invalid="ignore"):
        error = np.sum((predict(test.inputs) - test.outputs) ** 2) / np.sum(test.outputs**2)
    return float(error) if error < _WORST else _WORST


def random_2rnn(recipe: Mapping[str, Any], replicate: int) -> Iterator[Row]:
    """Yield each method's test error in learning a random linear 2-RNN from noisy examples."""
    # The target and its test set are drawn first, so they are the same at every size and noise.
    generator = np.random.default_rng([recipe["seed"], replicate])
    states, dimension, basis = recipe["states"], recipe["dimension"], recipe["basis_length"]
    target = WeightedAutomaton(
        generator.normal(size=states),
        generator.normal(0, recipe["weight_sd"], (states, dimension, states)),
        generator.normal(size=(states, recipe["outputs"])),
    )

    def draw(count: int, length: int, noise: float) -> Examples:
        inputs = generator.normal(size=(count, length, dimension))
        outputs = target(inputs)
        return Examples(inputs, outputs + noise * generator.normal(size=outputs.shape))

    test = draw(recipe["test_examples"], recipe["test_length"], 0)
    groups = [draw(recipe["examples"], n, recipe["noise"]) for n in needed_lengths(basis)]
    for rank in recipe["ranks"]:
        for method, model in spectral_models(groups, rank):
            error = relative_mse(model.predict, test)
            yield {"rank": rank, "states": model.states, "method": method, "relative_mse": error}
    lstm = fit_lstm(groups, recipe["lstm_steps"], int(generator.integers(2**32)))
    yield {"rank": None, "method": "lstm", "relative_mse": relative_mse(lstm, test)}


def addition(recipe: Mapping[str, Any], replicate: int) -> Iterator[Row]:
    """Yield each method's error at each test length, in learning Σ(a − b) from inputs (a, b, 1)."""
    generator = np.random.default_rng([recipe["seed"], replicate])

    def draw(count: int, length: int, noise: float) -> Examples:
        a, b = generator.normal(size=(2, count, length))
        outputs = (a - b).sum(axis=1, keepdims=True) + noise * generator.normal(size=(count, 1))
        return Examples(np.stack([a, b, np.ones_like(a)], axis=-1), outputs)

    groups = [draw(recipe["examples"], length, recipe["noise"]) for length in _ADDITION_LENGTHS]
    predictors: dict[str, Predictor] = {
        method: model.predict for method, model in spectral_models(groups, _ADDITION_STATES)
    }
    predictors["lstm"] = fit_lstm(groups, recipe["lstm_steps"], int(generator.integers(2**32)))
    for length in recipe["test_lengths"]:
        test = draw(recipe["test_examples"], length, 0)
        for method, predict in predictors.items():
            yield {"method": method, "length": length, "relative_mse": relative_mse(predict, test)}
