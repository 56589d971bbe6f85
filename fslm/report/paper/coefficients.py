"""The paper's published coefficients (Borenstein et al., 2024, Tables 2 and 3), beside ours."""

import pandas as pd

from fslm.languages.families.random_dpfsa import RandomDPFSA
from fslm.report import jackknife
from fslm.report.regression import TERMS

# By learner kind: the coefficients, then their standard errors, for the intercept and TERMS.
_PUBLISHED = {
    "lstm": (
        (7.67, 4.84, 3.48, 1.34, 6.29, 0.18, -0.36, -1.98, 4.65),
        (0.08, 0.19, 0.21, 0.21, 0.10, 0.08, 0.17, 0.32, 0.22),
    ),
    "transformer": (
        (30.1, 0.43, -2.43, 7.80, 12.5, -10.86, 31.2, -1.89, -14.5),
        (0.27, 0.60, 0.60, 0.69, 0.33, 0.27, 0.54, 1.05, 0.71),
    ),
}
_CELL = ("states", "symbols", "rank")


def published(kind: str) -> pd.DataFrame:
    """The paper's `beta` and `se`, by term."""
    beta, se = _PUBLISHED[kind]
    return pd.DataFrame({"beta": beta, "se": se}, index=["intercept", *TERMS])


def comparison(table: pd.DataFrame, regression: pd.DataFrame) -> pd.DataFrame:
    """Our `kl_test` coefficients against the paper's, with 95% intervals.

    Only for a series on exactly the paper's grid: z-scores depend on the grid.
    """
    grid = {tuple(s.recipe[name] for name in _CELL) for s in RandomDPFSA(replicates=1).specs(0)}
    parts = []
    for (series, kind), models in table.groupby(["series", "kind"], sort=False):
        cells = set(models[list(_CELL)].itertuples(index=False, name=None))
        if kind not in _PUBLISHED or cells != grid or (models["family"] != "random_dpfsa").any():
            continue
        ours = regression[(regression["learner"] == series) & (regression["response"] == "kl_test")]
        ours = ours.set_index("term").loc[["intercept", *TERMS]].reset_index()
        beta, se = published(kind).to_numpy().T
        margin = jackknife.margin(ours["se_jackknife"], ours["clusters"])
        intervals = {
            "low": ours["beta"] - margin,
            "high": ours["beta"] + margin,
            "paper_beta": beta,
            "paper_low": beta - 1.96 * se,
            "paper_high": beta + 1.96 * se,
        }
        parts.append(ours[["learner", "term", "beta"]].assign(**intervals))
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()
