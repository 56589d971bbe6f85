"""Figures that explain a KL: yardsticks, training, named languages and swept settings."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from fslm.report import panels
from fslm.report.panels import KL_LABEL, axis_name, by_series
from fslm.report.style import literal

_MOST_CURVES = 60
_MOST_NAMED = 40


def yardsticks(table: pd.DataFrame) -> Figure:
    count = table["series"].nunique()
    figure, pair = panels.grid(2, 2, 3.9, 1.1 + 0.36 * count)
    jitter = np.random.default_rng(0)
    sides = (("kl", KL_LABEL), ("kl_per_token", "KL (nats per token)"))
    for axes, (column, name) in zip(pair, sides, strict=True):
        for place, (_, models, look) in enumerate(by_series(table)):
            heights = place + jitter.uniform(-0.22, 0.22, len(models))
            panels.dots(axes, models[column], heights, look, len(table))
            axes.vlines(models[column].mean(), place - 0.35, place + 0.35, color="black")
        labels = [label for label, _, _ in by_series(table)] if axes is pair[0] else [""] * count
        axes.set_yticks(range(count), labels)
        axes.set(xlabel=name, ylim=(count - 0.5, -0.5))
        panels.log_scale(axes, "x", table[column])
    return figure


def training(table: pd.DataFrame) -> Figure | None:
    trained = [
        (label, models[models["training_steps"] > 0], look)
        for label, models, look in by_series(table)
        if (models["training_steps"] > 0).any()
    ]
    if not trained:
        return None
    figure, every = panels.grid(len(trained), 3, 3.1, 2.6)
    for axes, (label, models, look) in zip(every, trained, strict=True):
        for model in models.iloc[:: -(-len(models) // _MOST_CURVES)].itertuples():
            points = len(model.loss_curve)
            steps = (np.arange(points) + 0.5) * model.training_steps / points
            mark = "." if points == 1 else ""
            axes.plot(steps, model.loss_curve, marker=mark, color=look["color"], lw=0.8, alpha=0.5)
        axes.set(title=label, xlabel="step", ylabel="training loss (nats per token)")
    return figure


def sweep(table: pd.DataFrame, column: str, numeric: bool) -> Figure:
    """Series that do not sweep the setting are level lines, for comparison."""
    figure, [axes] = panels.grid(1, 1, 5.2, 3.4)
    given = table[column].dropna()
    values = sorted(given.unique() if numeric else given.map(str).unique())
    for _, models, look in by_series(table):
        swept = models.dropna(subset=[column])
        if swept.empty:
            axes.axhline(models["kl"].mean(), color=look["color"], linestyle="--", linewidth=1)
            continue
        x = swept[column].astype(float) if numeric else swept[column].map(str).map(values.index)
        panels.dots(axes, x, swept["kl"], look, 10 * len(table))
        axes.plot(swept["kl"].groupby(x).mean(), markersize=5, **look)
    if numeric and column != "seed":
        panels.log_scale(axes, "x", pd.Series(values, dtype=float))
    if not numeric:
        axes.set_xticks(range(len(values)), [literal(value) for value in values])
    elif len(values) <= 10:
        axes.set_xticks(values, [f"{value:g}" for value in values])
    axes.set(xlabel=axis_name(column), ylabel=KL_LABEL)
    panels.log_scale(axes, "y", table["kl"])
    panels.legend(figure, table)
    return figure


def named_automata(table: pd.DataFrame) -> Figure | None:
    names = list(table.loc[table["family"] == "file", "automaton"].unique())[:_MOST_NAMED]
    if not names:
        return None
    count = table["series"].nunique()
    figure, [axes] = panels.grid(1, 1, 5.6, 1.4 + len(names) * (0.2 + 0.1 * count))
    for number, (_, models, look) in enumerate(by_series(table)):
        models = models[models["automaton"].isin(names)]
        heights = models["automaton"].map(names.index) + 0.7 * ((number + 0.5) / count - 0.5)
        axes.errorbar(models["kl"], heights, xerr=models["kl_se"], ls="", ms=4, lw=1, **look)
    axes.set_yticks(range(len(names)), [literal(name[:40]) for name in names])
    axes.set(xlabel=KL_LABEL, ylim=(len(names) - 0.5, -0.5))
    panels.log_scale(axes, "x", table.loc[table["automaton"].isin(names), "kl"])
    panels.legend(figure, table)
    return figure
