"""Estimates with 95% intervals, from the jackknife over topologies."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from fslm.report import jackknife


class Interval(NamedTuple):
    value: float
    low: float
    high: float

    @classmethod
    def around(cls, value: float, se: np.ndarray, clusters: int) -> "Interval":
        margin = float(jackknife.margin(se, clusters))
        return cls(value, value - margin, value + margin)

    @classmethod
    def of_coefficient(cls, row: pd.Series) -> "Interval":
        """From a row that `regress` gives."""
        return cls.around(*row[["beta", "se_jackknife", "clusters"]])

    def exp(self) -> "Interval":
        return Interval(*np.exp(self))


def ratio(topology: pd.Series, top: pd.Series, bottom: pd.Series | float = 1.0) -> Interval:
    """Of two sums; with no `bottom`, the mean of `top`."""
    sums = pd.DataFrame({"top": top, "bottom": bottom}).groupby(topology).sum()
    tops, bottoms = sums.to_numpy().T
    value, others = tops.sum() / bottoms.sum(), (tops.sum() - tops) / (bottoms.sum() - bottoms)
    return Interval.around(value, jackknife.standard_error(value, others), len(tops))


def typical_factor(topology: pd.Series, top: pd.Series, bottom: pd.Series) -> Interval:
    """The geometric mean of each automaton's own ratio."""
    return ratio(topology, np.log(top / bottom)).exp()


def factor_per_doubling(topology: pd.Series, size: pd.Series, values: pd.Series) -> Interval:
    """The slope of log `values` on log₂ `size`, with an intercept for each topology."""
    doublings = np.log2(size) - np.log2(size).groupby(topology).transform("mean")
    return ratio(topology, doublings * np.log(values), doublings**2).exp()


def jackknifed(models: pd.DataFrame, statistic: Callable[[pd.DataFrame], float]) -> Interval:
    topology, value = models["topology"], statistic(models)
    others = np.array([statistic(models[topology != one]) for one in topology.unique()])
    return Interval.around(value, jackknife.standard_error(np.array(value), others), len(others))


def held_out_r_squared(topology: pd.Series, predictors: pd.DataFrame, values: pd.Series) -> float:
    """Least squares predicts each topology from the others; so does their mean, for comparison."""
    design, response = np.c_[np.ones(len(values)), predictors], values.to_numpy()
    missed = spread = 0.0
    for own in np.equal.outer(topology.unique(), topology.to_numpy()):
        fit = np.linalg.lstsq(design[~own], response[~own])[0]
        missed += np.sum((response[own] - design[own] @ fit) ** 2)
        spread += np.sum((response[own] - response[~own].mean()) ** 2)
    return 1 - missed / spread
