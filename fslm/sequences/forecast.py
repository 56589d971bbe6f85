"""This module forecasts a series with a linear 2-RNN, beside two baselines.

A linear 2-RNN (second-order RNN) is a weighted automaton that reads vectors. It reads a *window* of
recent values, each value x as the vector (1, x), so it can use their sums and their products. From
them it predicts the value that lies *horizon* steps after the window. It is fitted by spectral
learning, on prefixes and suffixes whose length is called the *basis*, and then refined by L-BFGS.

The baselines are persistence, which repeats the last value, and linear autoregression on the same
window. The constants were chosen by trial, on a series of wind speeds.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from fslm.core import limits
from fslm.core.errors import FslmError
from fslm.core.settings import Settings
from fslm.sequences.estimator import from_tensors, needed_lengths
from fslm.sequences.inputs import real_array
from fslm.sequences.recovery import Measurements, recover
from fslm.sequences.refinement import Examples, refine, squared_error, states_of
from fslm.sequences.weighted import WeightedAutomaton

# Validation chooses among these numbers of states and these weights of the ridge penalty. A weight
# is multiplied by the number of examples.
_STATES = (1, 2, 3, 4, 6)
_RIDGES = (1e-6, 1e-4, 1e-3, 1e-2, 1e-1)
_LONGEST_BASIS = 3
_REFINEMENT_STEPS = 200

# Training needs at least this many windows in all, and this many for each value in a window. It
# uses at most the last `_MOST_WINDOWS`.
_FEWEST_WINDOWS = 30
_FEWEST_WINDOWS_PER_LAG = 3
_MOST_WINDOWS = 20_000
# More than two states are tried only if there are this many windows for each of their weights.
_WINDOWS_PER_WEIGHT = 15

# The training windows form this many consecutive blocks, and every fifth block is held out.
_BLOCKS = 40
_HELD_OUT_EVERY = 5
# A larger model is preferred only if it lowers the total validation error by as much as this many
# average windows contribute to it.
_MARGIN_WINDOWS = 4

# The usual range of the training values lies between these quantiles.
_USUAL_QUANTILES = (0.005, 0.995)
# Inputs are scaled to this standard deviation. A product of many inputs is then small and needs a
# large weight, so the ridge penalty holds back such products the most.
_INPUT_SCALE = 0.5


class ForecastSettings(Settings):
    """What to forecast from, how far ahead, and on how much of the series to test."""

    window: int = Field(6, ge=1, le=limits.FORECAST_WINDOW)
    """The number of consecutive values that a forecast is made from."""
    horizon: int = Field(1, ge=1)
    """How many steps after the window's last value the forecast value lies."""
    test_fraction: float = Field(0.2, gt=0, lt=1)
    """The fraction of the series, at its end, to test on. Nothing is fitted on that part."""


class Forecast(NamedTuple):
    """The test values of a series, and each method's predictions of them."""

    first: int  # the index of the first test value
    observed: np.ndarray
    predictions: dict[str, np.ndarray]  # under "spectral", "persistence" and "ar" (autoregression)
    chosen: dict[str, Any]  # the settings that validation chose

    @property
    def rmse(self) -> dict[str, float]:
        """Each method's root mean squared error on the test values."""
        return {
            name: float(np.sqrt(np.mean((predicted - self.observed) ** 2)))
            for name, predicted in self.predictions.items()
        }


class _Coding:
    """The map from windows to the model's inputs, and from its outputs to forecasts.

    The model sees either the values themselves (levels) or their differences (changes). It
    multiplies its inputs together, so one wild value could make a forecast far wilder. Inputs are
    therefore clipped to the usual training range, widened by half of it on each side.
    """

    def __init__(self, train: np.ndarray, changes: bool) -> None:
        self.changes = changes
        values = np.diff(train) if changes else train
        low, high = np.quantile(values, _USUAL_QUANTILES)
        if low == high:
            low, high = values.min(), values.max()
        self.low, self.high = low - (high - low) / 2, high + (high - low) / 2
        values = values.clip(self.low, self.high)
        self.centre = values.mean()
        self.spread = values.std()
        if self.spread == 0:
            self.spread = 1.0

    def encode(self, windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the inputs [windows, length, 2], and the forecast that an output of zero means."""
        if self.changes:
            values = np.diff(windows)
            base = windows[:, -1]
        else:
            # A window whose median has drifted out of the usual range is moved back as a whole.
            # That range is the middle half of the widened one.
            level = np.median(windows, axis=1)
            margin = (self.high - self.low) / 4
            drift = level - level.clip(self.low + margin, self.high - margin)
            values = windows - drift[:, None]
            base = self.centre + drift
        scaled = (values.clip(self.low, self.high) - self.centre) * _INPUT_SCALE / self.spread
        return np.stack([np.ones_like(scaled), scaled], axis=-1), base

    def examples(self, windows: np.ndarray, targets: np.ndarray, horizon: int) -> Examples:
        """Return training examples. Outputs are clipped too, so that outliers cannot dominate."""
        inputs, base = self.encode(windows)
        reach = max(self.high - self.centre, self.centre - self.low)
        if self.changes:
            # The output is then a sum of `horizon` changes, each with its mean and its deviation.
            reach = max(reach, abs(self.centre)) * (2 * horizon)
        return Examples(inputs, (targets - base).clip(-reach, reach)[:, None] / self.spread)

    def predict(self, automaton: WeightedAutomaton, windows: np.ndarray) -> np.ndarray:
        inputs, base = self.encode(windows)
        return base + self.spread * states_of(automaton, inputs)[-1] @ automaton.final[:, 0]


class _Candidate(NamedTuple):
    """A candidate forecaster."""

    error: float  # the mean squared error on the held-out windows
    margin: float  # the relative gain that it needs over a simpler candidate
    coding: _Coding
    automaton: WeightedAutomaton
    chosen: dict[str, Any]


def forecast_series(series: Any, settings: ForecastSettings) -> Forecast:
    """Predict each test value from the window that ends `horizon` steps before it."""
    values = real_array(series, "the series")
    window, horizon = settings.window, settings.horizon
    first = len(values) - max(1, round(len(values) * settings.test_fraction))
    needed = window + horizon + 2 + max(_FEWEST_WINDOWS, _FEWEST_WINDOWS_PER_LAG * window)
    if first < needed:
        raise FslmError(
            f"{len(values)} values leave {max(first, 0)} for training, and a window of {window} at "
            f"horizon {horizon} needs {needed}; use a longer series, a shorter window or a smaller "
            "test fraction"
        )
    train = values[:first]
    if train.min() == train.max():
        raise FslmError(f"every training value is {train[0]:g}, so there is nothing to learn")
    best = None
    for model in _candidates(train, window, horizon):
        if best is None or model.error < best.error / (1 + model.margin):
            best = model
    if best is None:
        raise FslmError("the training values vary too seldom to learn from")
    windows = _windows(values, np.arange(first, len(values)), window, horizon)
    predictions = {
        "spectral": best.coding.predict(best.automaton, windows),
        "persistence": windows[:, -1],
        "ar": _autoregression(train, windows, horizon),
    }
    return Forecast(first, values[first:], predictions, best.chosen)


def _windows(values: np.ndarray, targets: np.ndarray, length: int, horizon: int) -> np.ndarray:
    """Return, for each index in `targets`, the `length` values that end `horizon` steps before."""
    return values[targets[:, None] - horizon + np.arange(1 - length, 1)]


def _autoregression(train: np.ndarray, windows: np.ndarray, horizon: int) -> np.ndarray:
    """Return the forecasts of a linear regression, with an intercept, straight to the horizon."""
    targets = np.arange(windows.shape[1] + horizon - 1, len(train))
    past = _windows(train, targets, windows.shape[1], horizon)
    centre = past.mean(axis=0)
    mean = train[targets].mean()
    coefficients = np.linalg.lstsq(past - centre, train[targets] - mean)[0]
    return mean + (windows - centre) @ coefficients


def _candidates(train: np.ndarray, window: int, horizon: int) -> Iterator[_Candidate]:
    """Yield the candidate forecasters, the simplest first, each scored on held-out blocks."""
    basis = min(_LONGEST_BASIS, max(1, window // 2))
    # These are the indices of the values to predict. Each needs enough values before it for a
    # window, and for the longest example of spectral learning, which is 2 × basis + 1 changes.
    targets = np.arange(max(window, 2 * basis + 2) + horizon - 1, len(train))[-_MOST_WINDOWS:]
    block = np.arange(len(targets)) * _BLOCKS // len(targets)
    is_held_out = block % _HELD_OUT_EVERY == _HELD_OUT_EVERY - 1
    fitting, held_out = targets[~is_held_out], targets[is_held_out]

    def examples(coding: _Coding, places: np.ndarray, length: int) -> Examples:
        return coding.examples(_windows(train, places, length, horizon), train[places], horizon)

    codings = [_Coding(train, changes=False)]
    if window > 1:
        codings.append(_Coding(train, changes=True))
    # The Hankel matrix has 2^basis rows, and n states have some 2n² weights to learn.
    affordable = max(2, int((len(fitting) / (2 * _WINDOWS_PER_WEIGHT)) ** 0.5))
    sizes = [states for states in _STATES if states <= min(affordable, 2**basis)]
    for states, coding in product(sizes, codings):
        lengths = list(needed_lengths(basis))
        if coding.changes:
            # It takes n + 1 values to make n changes.
            lengths = [length + 1 for length in lengths]
        data = [Measurements(*examples(coding, fitting, length)) for length in lengths]
        starts = {}
        for ridge in _RIDGES:
            # These are the Hankel tensors of the three lengths.
            short, even, odd = (
                recover("least_squares", d, states, ridge * len(fitting)) for d in data
            )
            try:
                starts[ridge] = from_tensors(short, even, odd, states)
            except FslmError:  # The Hankel matrix has a rank below `states`.
                continue
        if not starts:
            continue
        validation = [examples(coding, held_out, window)]
        ridge = min(starts, key=lambda ridge: squared_error(starts[ridge], validation))
        training = [examples(coding, fitting, window)]
        automaton = refine(starts[ridge], training, validation, _REFINEMENT_STEPS)
        predicted = coding.predict(automaton, _windows(train, held_out, window, horizon))
        error = float(np.mean((predicted - train[held_out]) ** 2))
        chosen = {
            "inputs": "changes" if coding.changes else "levels",
            "states": states,
            "basis_length": basis,
            "ridge": ridge,
            "refined": automaton is not starts[ridge],
        }
        if np.isfinite(error):
            yield _Candidate(error, _MARGIN_WINDOWS / len(held_out), coding, automaton, chosen)
