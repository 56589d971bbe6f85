import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.formula.api import ols

from findings.estimates import (
    factor_per_doubling,
    held_out_r_squared,
    jackknifed,
    ratio,
    typical_factor,
)


def sample(seed=0):
    generator = np.random.default_rng(seed)
    table = pd.DataFrame(
        {"topology": np.arange(60) // 3, "size": 2.0 ** generator.integers(5, size=60)}
    )
    noise = generator.normal(0, 0.3, 60) + generator.normal(size=20)[table.topology]
    return table.assign(kl=1.5 ** np.log2(table["size"]) * np.exp(noise))


def test_a_mean_of_equal_clusters_has_the_t_interval_of_their_means():
    table = sample()
    means = table.groupby("topology").kl.mean()
    expected = stats.ttest_1samp(means, 0).confidence_interval()
    assert ratio(table.topology, table.kl) == pytest.approx((means.mean(), *expected))
    logs = np.log(table.kl / table["size"]).groupby(table.topology).mean()
    expected = np.exp([logs.mean(), *stats.ttest_1samp(logs, 0).confidence_interval()])
    assert typical_factor(table.topology, table.kl, table["size"]) == pytest.approx(expected)


def test_a_ratio_equals_recomputing_without_each_topology():
    table = sample()
    whole, *others = (
        rows.kl.sum() / rows["size"].sum()
        for rows in (table, *(table[table.topology != name] for name in range(20)))
    )
    margin = stats.t.ppf(0.975, 19) * np.sqrt(np.sum((np.array(others) - whole) ** 2) * 19 / 20)
    expected = (whole, whole - margin, whole + margin)
    assert ratio(table.topology, table.kl, table["size"]) == pytest.approx(expected)


def test_the_factor_per_doubling_is_a_fit_with_an_intercept_for_each_topology():
    table = sample()
    fit = ols("np.log(kl) ~ np.log2(size) + C(topology)", table).fit()
    found = factor_per_doubling(table.topology, table["size"], table.kl)
    assert found.value == pytest.approx(np.exp(fit.params["np.log2(size)"]))


def test_the_factors_interval_covers_the_truth_about_19_times_in_20():
    tables = map(sample, range(200))
    found = (factor_per_doubling(t.topology, t["size"], t.kl) for t in tables)
    assert 0.9 < np.mean([low < 1.5 < high for _, low, high in found]) < 0.99


def test_the_jackknife_of_any_statistic_agrees_with_that_of_a_ratio():
    table = sample()
    found = jackknifed(table, lambda rows: rows.kl.sum() / rows["size"].sum())
    assert found == pytest.approx(ratio(table.topology, table.kl, table["size"]))


def test_held_out_r_squared_equals_the_closed_form_for_clusters_of_one():
    table = sample().assign(topology=range(60))
    press = [ols(f"kl ~ {x}", table).fit().get_influence().ess_press for x in ("size", "1")]
    found = held_out_r_squared(table.topology, table[["size"]], table.kl)
    assert found == pytest.approx(1 - press[0] / press[1])


def test_held_out_r_squared_gives_nothing_for_knowing_the_topology():
    table = sample()
    values = table.groupby("topology").kl.transform("mean")
    assert held_out_r_squared(table.topology, pd.get_dummies(table.topology), values) < 0.05
