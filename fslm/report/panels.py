"""This module holds what a report's figures share: panels, legends, axes and heat maps.

It also defines `Picture` and `Section`, with which other modules add to the report's page.

A series is a set of models that a figure draws alike. It is usually one learner, such as an LSTM,
with one value of each setting that the study varies. A `table` has a row for each model, and its
column `series` names that model's series. A series' look is its colour and marker, as keyword
arguments for matplotlib. Sizes are in inches, and those here and in the figures were chosen by eye.
"""

import math
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from fslm.core.errors import format_names
from fslm.report.score import KL, Headline
from fslm.report.style import COLOURS, MARKERS, escape_label
from fslm.report.tables import Table

# A reader sees these names in place of the columns' own.
NAMES = {
    "intercept": "intercept",
    "states": "states |Q|",
    "symbols": "symbols |Σ|",
    "transitions": "transitions |Q||Σ|",
    "rank": "rank R",
    "hidden_size": "output size D",
    "mean_length": "mean length",
    "min_states_symbols": "min(|Q|, |Σ|)",
    "test_entropy": "test entropy Ĥ",
    "train_size": "training strings",
}
KL_LABEL = KL.label
LEAST_DRAWN = 1e-6  # a perfect score has no place on a logarithmic axis
SHARE_LIMITS = (-0.04, 1.04)  # of an axis that shows a share, such as an accuracy
CHANCE_COLOUR = "0.45"
LETTER_WIDTH = 0.065  # inches
_LEGEND_MARKER_WIDTH = 0.6  # inches
_LEGEND_SLACK = 1.1  # a factor on an entry's width, since digits are wider than the mean letter
_LEGEND_ROW_HEIGHT = 0.19  # inches
_MANY_DECADES = 1e5  # the ratio of an axis's ends above which only some decades get a label
# If the ends of a logarithmic axis are within this factor, its 2s and 5s get labels too.
_FEW_DECADES = 200
_LEAST_LOG_RATIO = 4  # values that span a smaller factor keep a linear axis
_TITLE_LETTERS = 30  # in a line of a panel's title
_MOST_VECTOR_DOTS = 2_000
_DARK_CELL = 0.62  # the point on a colour scale after which white text is easier to read


_Item = TypeVar("_Item")


class Question(IntEnum):
    """A question that a figure can answer.

    The report's page opens with the figure whose question has the highest number.
    """

    NONE = 0
    HARD_LANGUAGES = 1  # what makes a random automaton hard
    SWEPT_SETTING = 2  # how the score depends on a setting
    SHIFTED_SETS = 3  # how models do on strings unlike their training strings
    LONGER_STRINGS = 4  # whether models generalise to longer strings


class Picture(NamedTuple):
    """A figure of a section, with the text that the page shows under it."""

    name: str  # the NAME in figures/NAME.pdf
    heading: str
    caption: str
    figure: Figure | None  # None if the study has no data for it
    # These are the settings whose values are mixed within one series, which a note on the figure
    # lists. None means the same settings as in the page's other figures.
    pooled: Sequence[str] | None = None
    answers: Question = Question.NONE


class Section(NamedTuple):
    """A part of the page that is added by a measure, such as a probe, or by a kind of language.

    Consecutive sections can share a heading.
    """

    heading: str
    pictures: Sequence[Picture] = ()
    words: Sequence[str] = ()  # paragraphs before the pictures
    tables: Mapping[str, tuple[Table, str]] = {}  # by the NAME in NAME.csv, each with its caption
    file_only_tables: Mapping[str, Table] = {}  # tables that the page does not show
    template: str = ""  # a Jinja template to include, which sees this as `section`
    context: Mapping[str, Any] = {}  # values for that template
    # The section analyses the effect of these columns, so the page need not warn that they vary.
    accounts_for: Sequence[str] = ()


def loss_unit(table: pd.DataFrame) -> str:
    """Return what the losses of these models are averaged over."""
    has_labels = "label_objective" in table and table["label_objective"].notna().any()
    return "target" if has_labels else "token"


def axis_name(column: str) -> str:
    """Return the label of an axis that shows this column."""
    return NAMES.get(column, escape_label(column))


def panel_title(name: object, letters: int = _TITLE_LETTERS) -> str:
    """Return a name as the title of a panel, in lines of so many `letters` that fit above it.

    The name is not simply cut, since the names of a sweep often differ only at their ends.
    """
    return escape_label(textwrap.fill(str(name), letters, max_lines=4, break_on_hyphens=False))


def grid(count: int, columns: int, width: float, height: float) -> tuple[Figure, list[Axes]]:
    """Return a figure with `count` panels of this size, in rows of at most `columns`."""
    rows = math.ceil(count / columns)
    # This evens out the rows: four panels with at most three columns make two rows of two.
    columns = math.ceil(count / rows)
    figure = Figure(figsize=(columns * width, rows * height))
    return figure, [figure.add_subplot(rows, columns, number + 1) for number in range(count)]


def by_series(table: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame, dict[str, Any]]]:
    """Yield each series' label, rows and look. The same table always gives the same looks."""
    for number, (name, rows) in enumerate(table.groupby("series", sort=False)):
        look = {"color": COLOURS[number % len(COLOURS)], "marker": MARKERS[number % len(MARKERS)]}
        yield escape_label(name), rows, look


def looks_by_series(table: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """Return each series' look, by its value in the column `series`."""
    return {rows["series"].iloc[0]: look for _, rows, look in by_series(table)}


def legend(figure: Figure, table: pd.DataFrame, shown: Sequence[str] | None = None) -> None:
    """Put a legend under the figure, for all the table's series or only for those in `shown`."""
    entries = [
        (label, Line2D([], [], markersize=4, **look))
        for label, rows, look in by_series(table)
        if shown is None or rows["series"].iloc[0] in shown
    ]
    labels, handles = zip(*entries, strict=True)
    widths = [_LEGEND_MARKER_WIDTH + LETTER_WIDTH * len(label) for label in labels]
    # The figure is widened if even one entry would not fit.
    room = max(figure.get_figwidth(), _LEGEND_SLACK * max(widths))
    figure.set_figwidth(room)
    fits_one_row = sum(widths) < room
    columns = len(labels) if fits_one_row else max(1, int(room / max(widths)))
    # The figure grows for each further row of the legend, so that the panels keep their size.
    further_rows = math.ceil(len(labels) / columns) - 1
    figure.set_figheight(figure.get_figheight() + _LEGEND_ROW_HEIGHT * further_rows)
    figure.legend(handles, labels, loc="outside lower center", ncols=columns)


def log_scale(axes: Axes, which: str, values: pd.Series) -> None:
    """Make the "x" or "y" axis logarithmic, if `values` are positive and span a wide range."""
    values = values.dropna()
    if values.empty or values.min() <= 0 or values.max() < _LEAST_LOG_RATIO * values.min():
        return
    axes.set(**{f"{which}scale": "log"})
    plain_log_ticks(axes.xaxis if which == "x" else axes.yaxis, values.min(), values.max())


def score_axis(axes: Axes, which: str, table: pd.DataFrame, score: Headline) -> None:
    """Give the "x" or "y" axis the label and the scale of the score that ranks the learners."""
    axes.set(**{f"{which}label": score.label})
    if score.chance:
        axes.set(**{f"{which}lim": SHARE_LIMITS})
    if score.scale == "log":
        log_scale(axes, which, table[score.column])


def plain_log_ticks(axis: Axis, low: Any, high: Any) -> None:
    """Label a logarithmic axis with plain numbers, adding 2s and 5s if it spans few decades."""
    if high > _MANY_DECADES * low:
        # A label for every power of ten would overlap its neighbours.
        axis.set_major_locator(LogLocator(numticks=5))
    else:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < _FEW_DECADES * low else (1,)))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_locator(NullLocator())


def dots(axes: Axes, x: Any, y: Any, look: dict[str, Any], total: int) -> None:
    """Draw one series' dots. They are fainter and smaller if all series' `total` is large."""
    alpha = float(np.clip(12 / math.sqrt(total), 0.08, 0.7))
    size = 14 if total < 300 else 7
    # Thousands of dots would make a PDF large and slow, so they become a bitmap.
    rasterized = total > _MOST_VECTOR_DOTS
    axes.scatter(x, y, s=size, alpha=alpha, linewidths=0, rasterized=rasterized, **look)


def _short_number(value: float) -> str:
    """Return a number in about five characters, to fit a cell of a heat map."""
    if value >= 10:
        return f"{value:.0f}"
    if 0.995 <= value < 1:
        return "0.99"  # An accuracy of 1 would claim that the model made no mistake.
    if value >= 0.01:
        return f"{value:.2g}"
    if value >= 0.001:
        return f"{value:.3f}"
    if value == 0:
        return "0"
    return f"{value:.0e}".replace("e-0", "e-")


def heatmap_scale(tables: list[pd.DataFrame]) -> Normalize:
    """Return one logarithmic colour scale that covers the positive values of all the tables."""
    values = np.concatenate([table.to_numpy().ravel() for table in tables])
    values = values[(values > 0) & np.isfinite(values)]
    if len(values) == 0:
        return Normalize(0, 1)
    # The factor keeps the two ends apart when all the values are equal.
    return LogNorm(values.min(), values.max() * 1.001)


def heatmap(
    axes: Axes, means: pd.DataFrame, norm: Normalize, colours: str, origin: Any, show_numbers: bool
) -> None:
    """Draw a table as coloured cells. `colours` and `origin` are imshow's `cmap` and `origin`."""
    axes.imshow(means, origin=origin, norm=norm, cmap=colours, aspect="auto")
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    if not show_numbers:
        return
    for (row, column), value in np.ndenumerate(means.to_numpy()):
        if np.isnan(value):
            continue
        is_dark = 0 < value < np.inf and norm(value) > _DARK_CELL
        ink = "white" if is_dark else "black"
        label = _short_number(value)
        axes.text(column, row, label, ha="center", va="center", fontsize=6.5, color=ink)


def evenly_spaced(items: list[_Item], most: int) -> list[_Item]:
    """Return every n-th item, with the least n that leaves at most `most` of them."""
    return items[:: math.ceil(len(items) / most)]


def name_models(rows: pd.DataFrame, all_rows: pd.DataFrame) -> str:
    """Name these rows' languages for a note, and their learners unless that is all of them."""
    languages = format_names(rows["automaton"].unique().tolist())
    learners = rows["label"].unique().tolist()
    if len(learners) == all_rows["label"].nunique():
        return languages
    return f"{format_names(learners)} on {languages}"
