import numpy as np
import pytest
from scipy.signal import lfilter
from statsmodels.tsa.ar_model import AutoReg

from fslm import FslmError
from fslm.formats.series import read_series
from fslm.sequences.forecast import ForecastSettings, forecast_series
from tests.support import shared_data


def autoregressive(count=600):
    return 10 + lfilter([1], [1, -0.5, -0.2], np.random.default_rng(0).normal(size=count))


def test_the_baselines_match_independent_ones():
    series = autoregressive()
    result = forecast_series(series, ForecastSettings(window=3))
    fitted = AutoReg(series[:480], 3).fit()
    expected = AutoReg(series, 3).predict(fitted.params, start=480, end=599)
    np.testing.assert_allclose(result.predictions["ar"], expected)
    assert result.rmse["persistence"] == pytest.approx(np.mean(np.diff(series)[-120:] ** 2) ** 0.5)
    assert result.rmse["spectral"] < 1.03 * result.rmse["ar"]


def test_a_forecast_sees_only_its_window_and_the_training_part():
    series, settings = autoregressive(300), ForecastSettings(window=4, horizon=3)
    changed = series.copy()
    changed[250] = 1e6
    before, after = (forecast_series(values, settings) for values in (series, changed))
    for name in before.predictions:
        moved = 240 + np.flatnonzero(before.predictions[name] != after.predictions[name])
        assert moved.tolist() == ([253] if name == "persistence" else [253, 254, 255, 256])


def test_it_learns_what_no_autoregression_can():
    generator, series = np.random.default_rng(0), [0.1, 0.1]
    for _ in range(1500):
        series.append(0.8 * series[-1] * np.tanh(series[-2]) + generator.uniform(-1, 1))
    rmse = forecast_series(series, ForecastSettings(window=2)).rmse
    assert rmse["spectral"] < 0.95 * rmse["ar"]


def test_trends_and_spikes_do_no_harm():
    walk = np.cumsum(np.random.default_rng(0).normal(0.5, 1, 500))
    spiked = autoregressive()
    spiked[[100, 550]] = 500
    for series in (walk, spiked):
        rmse = forecast_series(series, ForecastSettings()).rmse
        assert rmse["spectral"] < 1.05 * min(rmse["persistence"], rmse["ar"])


def test_series_that_teach_nothing_are_refused():
    with pytest.raises(FslmError, match="needs 39"):
        forecast_series(np.arange(20), ForecastSettings())
    with pytest.raises(FslmError, match="every training value is 3"):
        forecast_series(np.full(100, 3), ForecastSettings())


def test_wind_one_hour_ahead():
    series = read_series(shared_data("wind") / "723170TYA.CSV", "wspd (m/s)")
    rmse = forecast_series(series, ForecastSettings()).rmse
    assert len(series) == 8760
    assert rmse["spectral"] < min(rmse["persistence"], 1.01 * rmse["ar"])
