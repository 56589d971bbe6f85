"""Forecasts of a series by a linear 2-RNN on inputs (1, x), beside two baselines."""

from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from fslm.core import limits
from fslm.core.errors import FslmError
from fslm.core.settings import Settings
from fslm.sequences.estimator import from_tensors
from fslm.sequences.inputs import real_array
from fslm.sequences.recovery import Measurements, recover
from fslm.sequences.refinement import Examples, refine, squared_error, states_of
from fslm.sequences.weighted import WeightedAutomaton

_STATES = (1, 2, 3, 4, 6)
_RIDGES = (1e-6, 1e-4, 1e-3, 1e-2, 1e-1)  # per example
_LONGEST_BASIS = 3
_FEWEST_WINDOWS, _MOST_WINDOWS = 30, 20_000
_WINDOWS_PER_WEIGHT = 15
_BLOCKS, _STEPS = 40, 200
# Inputs well under one make the ridge bear hardest on products of many of them.
_INPUT_SCALE = 0.5
# A larger model must lower the validation error by this many average windows' worth.
_MARGIN_WINDOWS = 4


class ForecastSettings(Settings):
    window: int = Field(6, ge=1, le=limits.FORECAST_WINDOW)
    horizon: int = Field(1, ge=1)
    test_fraction: float = Field(0.2, gt=0, lt=1)


class Forecast(NamedTuple):
    first: int  # the index of the first test value
    observed: np.ndarray
    predictions: dict[str, np.ndarray]  # spectral, persistence and ar
    chosen: dict[str, Any]

    @property
    def rmse(self) -> dict[str, float]:
        return {
            name: float(np.sqrt(np.mean((predicted - self.observed) ** 2)))
            for name, predicted in self.predictions.items()
        }


class _Coding:
    """How windows become inputs, and outputs forecasts: by levels, or by changes.

    The model multiplies its inputs together, so one wild value could make a forecast far wilder.
    Inputs are therefore held to a little beyond the training range.
    """

    def __init__(self, train: np.ndarray, changes: bool) -> None:
        self.changes = changes
        values = np.diff(train) if changes else train
        low, high = np.quantile(values, [0.005, 0.995])
        if low == high:
            low, high = values.min(), values.max()
        self.low, self.high = low - (high - low) / 2, high + (high - low) / 2
        values = values.clip(self.low, self.high)
        self.centre, self.spread = values.mean(), values.std() or 1.0

    def encode(self, windows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The inputs [windows, length, 2], and the forecast that an output of zero stands for."""
        if self.changes:
            values, base = np.diff(windows), windows[:, -1]
        else:
            # A window that has drifted out of the range is moved back, as a whole.
            level = np.median(windows, axis=1)
            margin = (self.high - self.low) / 4
            drift = level - level.clip(self.low + margin, self.high - margin)
            values, base = windows - drift[:, None], self.centre + drift
        scaled = (values.clip(self.low, self.high) - self.centre) * _INPUT_SCALE / self.spread
        return np.stack([np.ones_like(scaled), scaled], axis=-1), base

    def examples(self, windows: np.ndarray, targets: np.ndarray, horizon: int) -> Examples:
        inputs, base = self.encode(windows)
        reach = max(
            self.high - self.centre, self.centre - self.low, abs(self.centre) * self.changes
        )
        reach *= 2 * horizon if self.changes else 1
        return Examples(inputs, (targets - base).clip(-reach, reach)[:, None] / self.spread)

    def predict(self, automaton: WeightedAutomaton, windows: np.ndarray) -> np.ndarray:
        inputs, base = self.encode(windows)
        return base + self.spread * states_of(automaton, inputs)[-1] @ automaton.final[:, 0]


class _Model(NamedTuple):
    error: float
    margin: float
    coding: _Coding
    automaton: WeightedAutomaton
    chosen: dict[str, Any]


def forecast_series(series: Any, settings: ForecastSettings) -> Forecast:
    """Predict each test value from the window that ends `horizon` steps before it."""
    values = real_array(series, "the series")
    window, horizon = settings.window, settings.horizon
    first = len(values) - max(1, round(len(values) * settings.test_fraction))
    needed = window + horizon + 2 + max(_FEWEST_WINDOWS, 3 * window)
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
    for model in _models(train, window, horizon):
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
    return values[targets[:, None] - horizon + np.arange(1 - length, 1)]


def _autoregression(train: np.ndarray, windows: np.ndarray, horizon: int) -> np.ndarray:
    """Least squares with an intercept, straight to the horizon."""
    targets = np.arange(windows.shape[1] + horizon - 1, len(train))
    past = _windows(train, targets, windows.shape[1], horizon)
    centre, mean = past.mean(axis=0), train[targets].mean()
    return mean + (windows - centre) @ np.linalg.lstsq(past - centre, train[targets] - mean)[0]


def _models(train: np.ndarray, window: int, horizon: int) -> Iterator[_Model]:
    """The candidates, simplest first. Every fifth stretch of the training part judges them."""
    basis = min(_LONGEST_BASIS, max(1, window // 2))
    targets = np.arange(max(window, 2 * basis + 2) + horizon - 1, len(train))[-_MOST_WINDOWS:]
    judging = np.arange(len(targets)) * _BLOCKS // len(targets) % 5 == 4
    fitting, held_out = targets[~judging], targets[judging]

    def examples(coding: _Coding, places: np.ndarray, length: int) -> Examples:
        return coding.examples(_windows(train, places, length, horizon), train[places], horizon)

    codings = [_Coding(train, changes) for changes in (False, True) if window > changes]
    # The Hankel matrix has 2^basis rows, and n states have some 2n² weights to learn.
    affordable = max(2, int((len(fitting) / (2 * _WINDOWS_PER_WEIGHT)) ** 0.5))
    for states, coding in product([n for n in _STATES if n <= min(affordable, 2**basis)], codings):
        lengths = (basis, 2 * basis, 2 * basis + 1)
        data = [Measurements(*examples(coding, fitting, n + coding.changes)) for n in lengths]
        starts = {}
        for ridge in _RIDGES:
            short, even, odd = (
                recover("least_squares", d, states, ridge * len(fitting)) for d in data
            )
            try:
                starts[ridge] = from_tensors(short, even, odd, states)
            except FslmError:  # the Hankel matrix has a lower rank
                continue
        if not starts:
            continue
        validation = [examples(coding, held_out, window)]
        ridge = min(starts, key=lambda ridge: squared_error(starts[ridge], validation))
        automaton = refine(starts[ridge], [examples(coding, fitting, window)], validation, _STEPS)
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
            yield _Model(error, _MARGIN_WINDOWS / len(held_out), coding, automaton, chosen)
