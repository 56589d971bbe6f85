"""This module reports the KL of one prediction by its position in the string, counted from 1.

Every model with a KL has it in *bins* of positions whose widths double: 1, 2, 3–4, 5–8, and so on.
The report then draws the mean over all languages. With `evaluation.positions`, a model also has it
at each single position. The report then writes positions.csv, and draws a panel for each language.

`shown` and `table` have a row for each model on the report's page. Their column `series` groups the
models that are drawn alike, and a series' `look` is its colour and marker.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from fslm.report import panels
from fslm.report.panels import Picture, Section, by_series
from fslm.report.results import LANGUAGE, Results
from fslm.report.tables import Table, text

_MOST_PANELS = 16
_LEAST_DRAWN = 1e-5  # nats per token; a perfect model has no place on a logarithmic axis
_LEAST_STRINGS = 30  # A position that fewer strings reach is too noisy to draw.
_MARKERS_PER_LINE = 8
_LAST_BINS = 8  # the number of bins in the page's table


def _padded(lists: pd.Series) -> pd.DataFrame:
    """Return lists of different lengths as the rows of a table, padded with NaN."""
    return pd.DataFrame([dict(enumerate(values)) for values in lists])


def _position_labels(bins: int) -> list[str]:
    """Return the names of `bins` bins of positions, whose widths double: 1, 2, 3–4, 5–8, etc."""
    labels = []
    for index in range(bins):
        first, last = 2 ** (index - 1) + 1, 2**index
        if index < 2:
            labels.append(f"{last}")
        elif index == bins - 1:
            # The strings may end well inside the last bin.
            labels.append(f"{first}+")
        else:
            labels.append(f"{first}–{last}")
    return labels


def _pooled_figure(table: pd.DataFrame) -> Figure:
    """Draw the mean KL of one prediction against its position in the string."""
    figure, [axes] = panels.grid(1, columns=1, width=5.2, height=3.3)
    lines = []
    for _, models, look in by_series(table):
        kl = _padded(models["kl_by_position"])  # [model, bin]
        tokens = _padded(models["tokens_by_position"])  # [model, bin]
        # Each model's mean KL in a bin is weighted by the number of tokens that it had there.
        mean_kl = (kl * tokens).sum() / tokens.sum()
        axes.plot(mean_kl, markersize=4, **look)
        lines.append(mean_kl)
    bins = max(map(len, lines))
    axes.set_xticks(range(bins), _position_labels(bins), rotation=45 if bins > 8 else 0)
    axes.set(xlabel="position in the string", ylabel="KL (nats per token)")
    panels.log_scale(axes, "y", pd.concat(lines))
    panels.legend(figure, table)
    return figure


def _by_position(table: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each model and single position, with the model's index."""
    frames = []
    for model, curve in table["position_curve"].dropna().items():
        positions = np.arange(len(curve["kl"])) + 1
        frames.append(pd.DataFrame({"position": positions, **curve}, [model] * len(positions)))
    columns = ["position", "kl", "kl_se", "strings"]
    return pd.concat(frames)[columns].astype({"kl_se": float})


def _mean_curve(models: pd.DataFrame) -> pd.Series:
    """Return the mean KL of these models of one language, by position.

    If they have only bins, each bin stands at its middle.
    """
    if models["position_curve"].notna().any():
        rows = _by_position(models)
    else:
        bins = models[["kl_by_position", "tokens_by_position"]].set_axis(["kl", "strings"], axis=1)
        rows = bins.explode(["kl", "strings"]).astype(float)
        last = 2.0 ** rows.groupby(level=0).cumcount()
        first = last // 2 + 1
        rows["position"] = ((first + last) / 2).to_numpy()
        # A bin counts tokens, of which each string has up to one at each of the bin's positions.
        rows["strings"] /= (last - first + 1).to_numpy()
    sums = rows.assign(kl=rows["kl"] * rows["strings"]).groupby("position")[["kl", "strings"]].sum()
    # If no position has enough strings, those that have the most are still drawn.
    enough = min(_LEAST_STRINGS * len(models), sums["strings"].max())
    sums = sums[sums["strings"] >= enough]
    return (sums["kl"] / sums["strings"]).clip(lower=_LEAST_DRAWN)


def _figure_by_language(table: pd.DataFrame) -> Figure:
    """Draw the mean KL of one prediction against its position, with a panel for each language."""
    languages = list(table.groupby(LANGUAGE, sort=False))
    languages = panels.evenly_spaced(languages, _MOST_PANELS)
    panels_per_row = 2 if len(languages) <= 4 else 3
    figure, all_axes = panels.grid(len(languages), panels_per_row, width=4.4, height=3.1)
    looks = panels.looks_by_series(table)
    for axes, ((name, _path), own) in zip(all_axes, languages, strict=True):
        curves = []
        for series, models in own.groupby("series", sort=False):
            curve = _mean_curve(models)
            spacing = max(1, len(curve) // _MARKERS_PER_LINE)
            axes.plot(curve, markersize=4, markevery=spacing, linewidth=1.1, **looks[str(series)])
            curves.append(curve)
        axes.set(title=panels.panel_title(name, letters=46))
        axes.set(xlabel="position in the string", ylabel="KL (nats per token)")
        panels.log_scale(axes, "y", pd.concat(curves))
    panels.legend(figure, table)
    return figure


def positions_picture(table: pd.DataFrame) -> Picture:
    """Return the figure of KL by position, for models that all have a KL."""
    if table["position_curve"].notna().any():
        caption = (
            "The mean KL of one prediction, over seeds. A falling line is a learner that gains on "
            "the true distribution as it reads. Where the truth itself learns from the string, a "
            "line can start near 0, since there is nothing to infer yet. A position is drawn if "
            f"{_LEAST_STRINGS} strings reach it, and a KL below {text(_LEAST_DRAWN)} is drawn at "
            "that value. A language that is not in positions.csv has a mark for each bin of "
            f"positions, whose widths double. At most {_MOST_PANELS} panels are drawn."
        )
        return Picture("positions", "KL by position", caption, _figure_by_language(table))
    caption = (
        "The mean KL of one prediction, over all languages. A rising line suggests that the "
        "learner loses track of the state. Late positions come only from languages with long "
        "strings, so compare learners more than positions."
    )
    return Picture("positions", "KL by position", caption, _pooled_figure(table))


def sections(whole: Results, shown: pd.DataFrame) -> Iterator[Section]:
    """Yield the section that holds positions.csv, if some model has a KL at single positions.

    `whole` holds all the study's results, and `shown` has a row for each model on the page.
    """
    shown = shown[shown["position_curve"].notna()]
    if shown.empty:
        return
    all_rows = _by_position(whole.table)
    rows = shown[LANGUAGE].assign(label=whole.labels()).join(all_rows, how="inner")
    rows["bin"] = np.ceil(np.log2(rows["position"])).astype(int)
    rows["kl"] *= rows["strings"]
    sums = rows.groupby([*LANGUAGE, "label", "bin"], sort=False)[["kl", "strings"]].sum()
    models = sums.index.droplevel("bin").unique()
    means = (sums["kl"] / sums["strings"]).unstack("bin").reindex(models)
    labels = _position_labels(len(means.columns))
    numbers = {labels[index]: means[index] for index in range(len(labels))[-_LAST_BINS:]}
    names = {"Language": models.to_frame()["automaton"], "Learner": models.to_frame()["label"]}
    table = Table.of(whole.with_model_names(all_rows), names, numbers)
    caption = "The mean KL per token at these positions. The CSV file has each single position."
    yield Section("Why the KL is what it is", tables={"positions": (table, caption)})
