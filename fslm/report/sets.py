"""This module reports the scores on named test sets: sets.csv, its table and its figures.

The config's `evaluation.sets` names the sets. A token is forced if it is the only one that the
language allows next, and forced accuracy is the fraction of strings with every forced token right.

`rows` is a table with a row for each model and set. Its column `label` names the learner with all
the settings that the study varies, `series` names it with only the learner's own settings, and
`data` has the data's settings. A series has one colour in a figure.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fslm.core.errors import clip_message
from fslm.report import panels
from fslm.report.panels import Picture, Question, Section
from fslm.report.results import LANGUAGE, Results, without_blank_tvd
from fslm.report.score import ACCURACY_COLUMNS, TVD_COLUMNS
from fslm.report.style import escape_label
from fslm.report.tables import Table, in_sentence, text

_MOST_PANELS = 16
_SCORES = ("kl", "kl_se", "kl_per_token", "forced_accuracy", "mean_length", *ACCURACY_COLUMNS)
_LONGEST_TICK = 28  # characters of a set's name on an axis
_SERIES_SPREAD = 0.6  # the share of a set's row over which its series are spread


class _ShownScore(NamedTuple):
    """A score that the page shows, if some model has it."""

    column: str
    name: str  # its name in a heading
    label: str  # its name on an axis
    figure: str  # the NAME in figures/NAME.pdf
    meaning: str
    is_share: bool = True  # whether it lies between 0 and 1
    chance: str = ""  # the column of what a constant guess scores


_SHOWN_SCORES = (
    _ShownScore(
        "kl_per_token",
        "KL per token",
        "KL (nats per token)",
        "sets",
        "Each prefix is scored against the next-symbol distribution of the set's language. A KL "
        f"below {text(panels.LEAST_DRAWN)} is drawn at that value.",
        is_share=False,
    ),
    _ShownScore(
        "forced_accuracy",
        "Forced accuracy",
        "forced accuracy",
        "sets_forced",
        "The fraction of strings in which the model's first choice is right wherever the set's "
        "language allows only one outcome.",
    ),
    _ShownScore(
        "accuracy",
        "Accuracy",
        "accuracy",
        "sets_accuracy",
        "The share of strings with every target right. A grey line marks the best constant guess.",
        chance="chance",
    ),
    _ShownScore(
        "tvd",
        "TVD",
        "TVD",
        "sets_tvd",
        "The total variation distance from each string's own automaton. Lower is better.",
    ),
)


def _by_set(table: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each model and set, with the model's index."""
    # `named_sets` maps each set's name to the model's scores on it. A model that was scored on no
    # set has NaN in place of that dict.
    models = [sets if isinstance(sets, dict) else {} for sets in table["named_sets"]]
    names = list(
        dict.fromkeys(name for sets in sorted(models, key=len, reverse=True) for name in sets)
    )
    absent = {"note": "a set cannot be drawn from a corpus"}
    rows = [{**sets.get(name, absent), "set": name} for sets in models for name in names]
    data = pd.DataFrame(
        rows, table.index.repeat(len(names)), ["set", *_SCORES, "note", *TVD_COLUMNS]
    )
    return data.astype(dict.fromkeys((*_SCORES, *TVD_COLUMNS), float))


def _draw_series(axes: Axes, rows: pd.DataFrame, look: dict[str, Any]) -> None:
    """Draw the mean and the extremes of `x` at each height `y`, and an ∞ where it is infinite."""
    points = rows.groupby("y")["x"].agg(["mean", "min", "max"])
    finite = points[np.isfinite(points["max"])]
    axes.plot(finite["mean"], finite.index, linestyle="", markersize=4.5, **look)
    axes.hlines(finite.index, finite["min"], finite["max"], look["color"], linewidth=0.9, alpha=0.6)
    infinite = points.index[np.isinf(points["max"])]
    if len(infinite):
        at_the_edge = {**look, "marker": r"$\infty$", "transform": axes.get_yaxis_transform()}
        axes.plot([1] * len(infinite), infinite, ls="", ms=11, clip_on=False, **at_the_edge)


def _figure(rows: pd.DataFrame, score: _ShownScore) -> Figure:
    """Draw a score on each set, with a panel for each language and setting of the data."""
    scored = rows.dropna(subset=score.column)
    groups = list(scored.groupby([*LANGUAGE, "data"], sort=False))
    groups = panels.evenly_spaced(groups, _MOST_PANELS)
    names = rows["set"].unique().tolist()
    ticks = [escape_label(clip_message(name, _LONGEST_TICK)) for name in names]
    looks = panels.looks_by_series(rows)
    height = 1.1 + len(names) * min(0.25 + 0.05 * len(looks), 0.7)
    figure, all_axes = panels.grid(len(groups), 2, width=4.6, height=height)
    for axes, ((name, _path, data), own) in zip(all_axes, groups, strict=True):
        own = own.assign(
            x=own[score.column].clip(lower=0 if score.is_share else panels.LEAST_DRAWN)
        )
        for series, series_rows in own.groupby("series", sort=False):
            # Each series has its own height within a set's row, so that equal scores stay visible.
            shift = _SERIES_SPREAD * ((list(looks).index(series) + 0.5) / len(looks) - 0.5)
            heights = series_rows["set"].map(names.index).astype(float) + shift
            _draw_series(axes, series_rows.assign(y=heights), looks[series])
        if score.chance:
            chance = own.groupby(own["set"].map(names.index).astype(float))[score.chance].mean()
            ends = chance.index - 0.45, chance.index + 0.45
            axes.vlines(chance, *ends, panels.CHANCE_COLOUR, linewidth=0.9, zorder=1)
        for row in range(1, len(names)):
            axes.axhline(row - 0.5, color="0.88", linewidth=0.7, zorder=0)
        settings = data.removeprefix(", ")
        title = "\n".join(panels.panel_title(line, letters=50) for line in (name, settings) if line)
        axes.set(title=title, xlabel=score.label, ylim=(len(names) - 0.5, -0.5))
        axes.set_yticks(range(len(names)), ticks)
        across = axes.get_yaxis_transform()
        for row in np.flatnonzero(~np.isin(names, own["set"])).tolist():
            axes.text(0.5, row, "no score", transform=across, ha="center", va="center", color="0.5")
        if score.is_share:
            axes.set(xlim=panels.SHARE_LIMITS)
        else:
            finite = own["x"][np.isfinite(own["x"])]
            panels.log_scale(axes, "x", finite)
            if axes.get_xscale() == "linear" and not finite.empty:
                axes.set(xlim=(0, 1.08 * finite.max()))
    panels.legend(figure, rows, scored["series"].unique())
    return figure


def _notes(rows: pd.DataFrame) -> Iterator[str]:
    """Yield each set's notes, which say why scores are blank or what to beware of in them."""
    for (name, note), own in rows.groupby(["set", "note"], sort=False):
        subject = panels.name_models(own, rows)
        if own["mean_length"].isna().all():
            yield f"The set {in_sentence(name)} is blank for {subject}: {note}."
        else:
            yield f"On the set {in_sentence(name)}, for {subject}: {note}."


def _means_table(rows: pd.DataFrame, scores: list[_ShownScore], data: pd.DataFrame) -> Table:
    """Return a table that shows the means of `rows`, and has `data` as its CSV file."""
    columns = [*(score.column for score in scores), "chance", "mean_length"]
    means = rows.groupby([*LANGUAGE, "set", "label"], sort=False)[columns].mean().reset_index()
    # The learners of one language and set stand together, since those are what a reader compares.
    means = means.iloc[
        np.argsort(means.groupby([*LANGUAGE, "set"], sort=False).ngroup(), kind="stable")
    ]
    names = {"Language": means["automaton"], "Set": means["set"], "Learner": means["label"]}
    numbers = {score.name: means[score.column] for score in scores}
    if means["chance"].notna().any():
        numbers["Chance"] = means["chance"]
    return Table.of(data, names, numbers | {"Mean length": means["mean_length"]})


def sections(whole: Results, shown: pd.DataFrame) -> Iterator[Section]:
    """Yield the section on test sets, if the study has any.

    `whole` holds all the study's results, and `shown` has a row for each model on the page.
    """
    all_rows = _by_set(whole.table)
    if all_rows.empty or shown.empty:
        return
    names = whole.series_names(shown)
    rows = names.join(all_rows, how="inner").reset_index(drop=True)
    scores = [score for score in _SHOWN_SCORES if rows[score.column].notna().any()]
    marks = (
        "A mark is the mean over seeds and replicates, and its bar runs from the best to the "
        f"worst. At most {_MOST_PANELS} panels are drawn."
    )
    pictures = [
        Picture(
            score.figure,
            f"{score.name} on each test set",
            f"{score.meaning} {marks}",
            _figure(rows, score),
            pooled=(),
            answers=Question.SHIFTED_SETS if score is scores[0] else Question.NONE,
        )
        for score in scores
    ]
    table = _means_table(rows, scores, whole.with_model_names(without_blank_tvd(all_rows)))
    tables = {"sets": (table, "Each score is the mean over seeds and replicates.")}
    yield Section("Test sets", pictures, list(_notes(rows)), tables)
