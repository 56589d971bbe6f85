"""This module reports scores against the length of the strings: lengths.csv, its table and figures.

A model is scored on strings from each length range, such as 41 to 128, that the config lists in
`evaluation.lengths`. A token is forced if it is the only one that the language allows next. A
model's forced accuracy is the fraction of strings in which it gets every forced token right.

`ranges` is a table with a row for each model and length range. Its column `label` names the learner
(such as an LSTM) with all the settings that the study varies, `series` names it with only the
learner's own settings, and `data` has the data's settings. A series has one colour in a figure.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fslm.report import panels
from fslm.report.panels import Picture, Question, Section
from fslm.report.results import LANGUAGE, Results, without_blank_tvd
from fslm.report.score import ACCURACY_COLUMNS, TVD_COLUMNS
from fslm.report.tables import Table, text

_MOST_PANELS = 16
_SCORES = ("kl", "kl_se", "kl_per_token", "forced_accuracy", "mean_length")
# The page's table has these scores, under these headings, if some model has them.
_HEADINGS = {
    "kl_per_token": "KL/token",
    "forced_accuracy": "forced",
    "accuracy": "accuracy",
    "chance": "chance",
    "tvd": "TVD",
    "legal_share": "legal",
}
# This maps each score that is a share to its name on an axis, and to the column of its chance.
_SHARES = {
    "forced_accuracy": ("forced accuracy", None),
    "accuracy": ("accuracy", "chance"),
    "token_accuracy": ("token accuracy", "token_chance"),
    "tvd": ("TVD", None),
}


def _by_length_range(table: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each model and length range, with the model's index."""
    # `length_bands` maps each range (low, high) to the model's scores in it. A model that was not
    # scored by length has NaN in place of that dict.
    models = [scores if isinstance(scores, dict) else {} for scores in table["length_bands"]]
    ranges = sorted({length_range for scores in models for length_range in scores})
    absent = {"note": "a corpus cannot be drawn by length"}
    rows = [
        {**scores.get((low, high), absent), "low": low, "high": high}
        for scores in models
        for low, high in ranges
    ]
    columns = ["low", "high", *_SCORES, "training_length", "note", *ACCURACY_COLUMNS, *TVD_COLUMNS]
    data = pd.DataFrame(rows, table.index.repeat(len(ranges)), columns)
    return data.astype(
        dict.fromkeys((*_SCORES, *ACCURACY_COLUMNS, *TVD_COLUMNS), float)
        | {"training_length": "Int64"}
    )


def _draw_series(axes: Axes, rows: pd.DataFrame, look: dict[str, Any], shift: float) -> None:
    """Draw the mean and the extremes of `y` in each length range, with `x` multiplied by `shift`.

    A range in which some seed's KL is infinite has no mean, and gets an ∞ at the panel's top.
    """
    by_range = rows.groupby(["low", "high"])
    points = by_range["y"].agg(["mean", "min", "max"]).assign(x=by_range["x"].mean() * shift)
    finite = points[np.isfinite(points["max"])].sort_values("x")
    axes.plot(finite["x"], finite["mean"], markersize=4, linewidth=1.1, **look)
    axes.vlines(finite["x"], finite["min"], finite["max"], look["color"], linewidth=0.9, alpha=0.6)
    infinite = points[np.isinf(points["max"])]
    if not infinite.empty:
        at_the_top = {**look, "marker": r"$\infty$", "transform": axes.get_xaxis_transform()}
        axes.plot(infinite["x"], [1] * len(infinite), ls="", ms=11, clip_on=False, **at_the_top)


def _figure(ranges: pd.DataFrame, column: str) -> Figure | None:
    """Draw a score against length, with a panel for each language and setting of the data."""
    scored = ranges.dropna(subset=column)
    is_kl = column == "kl_per_token"
    languages = list(scored.groupby([*LANGUAGE, "data"], sort=False))
    if not languages:
        return None
    languages = panels.evenly_spaced(languages, _MOST_PANELS)
    panels_per_row = 2 if len(languages) <= 4 else 3
    figure, all_axes = panels.grid(len(languages), panels_per_row, width=4.0, height=2.9)
    looks = panels.looks_by_series(ranges)
    least_y = panels.LEAST_DRAWN if is_kl else 0.0
    for axes, ((name, _path, data), rows) in zip(all_axes, languages, strict=True):
        rows = rows.assign(x=rows["mean_length"].clip(lower=1), y=rows[column].clip(lower=least_y))
        for series, series_rows in rows.groupby("series", sort=False):
            # Each series is moved sideways by its own factor, between about 0.93 and 1.07, so that
            # the bars of different series do not overlap.
            shift = 1.15 ** ((list(looks).index(series) + 0.5) / len(looks) - 0.5)
            _draw_series(axes, series_rows, looks[series], shift)
        training_length = rows["training_length"].max()
        axes.axvline(training_length, color="0.5", ls="--", lw=0.9, zorder=0)
        settings = data.removeprefix(", ")
        title = "\n".join(panels.panel_title(line, letters=42) for line in (name, settings) if line)
        axes.set(title=title, xlabel="mean length")
        panels.log_scale(axes, "x", pd.Series([*rows["x"], training_length], dtype=float))
        if is_kl:
            axes.set(ylabel="KL (nats per token)")
            panels.log_scale(axes, "y", rows["y"][np.isfinite(rows["y"])])
        else:
            label, chance = _SHARES[column]
            axes.set(ylabel=label, ylim=panels.SHARE_LIMITS)
            if chance:
                line = rows.groupby(["low", "high"])[["x", chance]].mean().sort_values("x")
                axes.plot(line["x"], line[chance], "_:", c=panels.CHANCE_COLOUR, lw=1.1, zorder=1)
    panels.legend(figure, ranges, scored["series"].unique())
    return figure


def _notes(ranges: pd.DataFrame) -> Iterator[str]:
    """Yield each distinct note once, with the languages and learners that it is about.

    A note says why a model's scores in a range are blank, or what to beware of in them.
    """
    for note, rows in ranges.groupby("note", sort=False):
        subject = panels.name_models(rows, ranges)
        opening = "Blank for" if rows[["kl", "accuracy", "tvd"]].isna().all(axis=None) else "For"
        yield f"{opening} {subject}: {note}."


def _means_table(ranges: pd.DataFrame, data: pd.DataFrame) -> Table:
    """Return a table that shows the means of `ranges`, and has `data` as its CSV file."""
    groups = ranges.groupby([*LANGUAGE, "label", "low", "high"], sort=False)
    means = groups[list(_HEADINGS)].mean()
    rows = means.index.droplevel(["low", "high"]).unique()
    headings = {column: name for column, name in _HEADINGS.items() if means[column].notna().any()}
    numbers = {}
    for column, heading in headings.items():
        for (low, high), in_range in means.groupby(["low", "high"]):
            values = in_range[column].droplevel(["low", "high"])
            numbers[f"{low}–{high}: {heading}"] = values.reindex(rows)
    names = rows.to_frame()
    return Table.of(data, {"Language": names["automaton"], "Learner": names["label"]}, numbers)


def sections(whole: Results, shown: pd.DataFrame) -> Iterator[Section]:
    """Yield the section on longer strings, if the study scores by length.

    `whole` holds all the study's results, and `shown` has a row for each model on the report's
    page.
    """
    all_ranges = _by_length_range(whole.table)
    if all_ranges.empty or shown.empty:
        return
    names = whole.series_names(shown)
    ranges = names.join(all_ranges, how="inner").reset_index(drop=True)
    table = _means_table(ranges, whole.with_model_names(without_blank_tvd(all_ranges)))
    marks = (
        "A mark is the mean over seeds and replicates in one length range, and its bar runs from "
        "the best to the worst; marks are shifted a little sideways. The dashed line is the "
        f"longest training string. At most {_MOST_PANELS} panels are drawn"
    )
    kl_caption = (
        f"{marks}, and a KL below {text(panels.LEAST_DRAWN)} is drawn at that value. Where a "
        "string has one hard token, such as an answer at its end, KL per token falls with length "
        "even for a guess."
    )
    forced_caption = (
        "The fraction of strings in which the model's first choice is right wherever the language "
        "allows only one outcome. A string with no such place counts as right."
    )
    with_chance = f"{marks}. The dotted line is the best constant guess."
    accuracy_caption = f"The share of strings with every target right. {with_chance}"
    token_caption = (
        "The share of targets that are right. It counts the early targets of a long string too, so "
        f"it falls only slowly for a model that fails past its training length. {with_chance}"
    )
    table_caption = "The scores in each length range: means over seeds and replicates."
    kl_figure = _figure(ranges, "kl_per_token")
    pictures = [
        Picture(
            "lengths", "KL against length", kl_caption, kl_figure, answers=Question.LONGER_STRINGS
        ),
        Picture(
            "lengths_accuracy",
            "Accuracy against length",
            accuracy_caption,
            _figure(ranges, "accuracy"),
            answers=Question.LONGER_STRINGS,
        ),
        Picture(
            "lengths_tvd",
            "TVD against length",
            "The mean over all the letters of a string. A longer one shows more of its automaton.",
            _figure(ranges, "tvd"),
            answers=Question.LONGER_STRINGS,
        ),
        Picture("forced", "Forced choices", forced_caption, _figure(ranges, "forced_accuracy")),
    ]
    # Where every string has one target, the two accuracies are the same.
    if (ranges["token_accuracy"] - ranges["accuracy"]).abs().max() > 1e-9:
        figure = _figure(ranges, "token_accuracy")
        heading = "Token accuracy against length"
        pictures.insert(2, Picture("lengths_token_accuracy", heading, token_caption, figure))
    # Unlike the page's other figures, these give each value of a setting its own series.
    pictures = [picture._replace(pooled=()) for picture in pictures]
    tables = {"lengths": (table, table_caption)}
    yield Section("Longer strings", pictures, list(_notes(ranges)), tables)
