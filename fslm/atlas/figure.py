"""Draw the atlas: a row for each language, and a column for each learner."""

import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle

from fslm.atlas.layout import LANGUAGE_GROUPS, LEARNER_GROUPS, language_label
from fslm.atlas.searches import THRESHOLD
from fslm.report.style import escape_label

# The threshold lies at the middle of the scale, at 0.5. The colour jumps there, so every cell that
# passes is blue, and every other is orange.
_SCALE = LogNorm(THRESHOLD / 10, THRESHOLD * 10, clip=True)
_COLOURS = LinearSegmentedColormap.from_list(
    "error", [(0, "#08589e"), (0.499, "#b5d8ee"), (0.501, "#fbdfc5"), (1, "#d55e00")]
)
# A cell is dark enough for white text if its error is below this.
_DARK_BELOW = 0.028
_CROSS: dict[str, Any] = {"marker": "X", "color": "black", "mec": "white", "ms": 9, "ls": ""}
_NOT_LEARNED: dict[str, Any] = {"hatch": "////", "edgecolor": "white", "linewidth": 0}
_GREY = "0.35"
_GROUP_GAP = 0.2  # the space between two groups of rows or columns, in cells
_CELL_GAP = 0.03  # the margin on each side of a cell, in cells
_COLUMN_INCHES = 0.62
_MARGIN_INCHES = 4.2  # the width of the rows' labels and the colour bar together
_HEIGHT_INCHES = 9.2
_LEGEND_INCHES = 11  # the width of the legend when its marks stand in one row
_NOTE_CHARACTERS_PER_INCH = 12
_TITLE_LETTERS_PER_COLUMN = 7
_GROUP_TITLE_POINTS = 215  # how far left of the grid the title of a group of rows begins

_NOTES = (
    "Colour: the error at 129–512 symbols of the trial that did best at 41–128, after training on "
    "strings of up to 40. The error is the share of strings with a wrong answer or, in a language "
    "with no answer, the KL divided by a bigram's.",
    "Every cell comes from small networks and a short search. An orange cell shows that this "
    "search failed, and not that the architecture must.",
)


def _positions(groups: Iterable[Iterable[str]]) -> dict[str, float]:
    """Return where each row or column begins, with a gap after each group."""
    positions: dict[str, float] = {}
    for earlier_groups, group in enumerate(groups):
        for name in group:
            positions[name] = len(positions) + earlier_groups * _GROUP_GAP
    return positions


def _draw_cell(axes: Axes, x: float, y: float, cell: pd.Series) -> None:
    """Draw one cell, whose upper left corner is at (x, y)."""
    corner = (x + _CELL_GAP, y + _CELL_GAP)
    side = 1 - 2 * _CELL_GAP
    # A logarithmic scale has no colour for an error of zero or of infinity.
    colour = _COLOURS(_SCALE(np.clip(cell["error"], _SCALE.vmin, _SCALE.vmax)))
    style = {"linewidth": 0} if cell["learns"] else _NOT_LEARNED
    axes.add_patch(Rectangle(corner, side, side, facecolor=colour, **style))
    ink = "white" if cell["error"] < _DARK_BELOW else "black"
    # A learner that is fitted once has no share of trials to show.
    if cell["passing"] > 0 and cell["trials"] > 1:
        share = f"{cell['passing']}/{cell['trials']}"
        axes.text(x + 0.5, y + 0.53, share, color=ink, fontsize=10, ha="center", va="center")
    if cell.get("prediction") == "cannot":
        axes.plot(x + 0.85, y + 0.28, **_CROSS)


def _label_rows(axes: Axes, rows: Mapping[str, float]) -> None:
    axes.set_yticks([y + 0.5 for y in rows.values()], map(language_label, rows), fontsize=11)
    for title, (first, *_) in LANGUAGE_GROUPS.items():
        axes.annotate(
            title,
            (0, rows[first] + 0.5),
            xytext=(-_GROUP_TITLE_POINTS, 0),
            textcoords="offset points",
            color=_GREY,
            fontsize=11,
            weight="bold",
            va="center",
        )


def _label_columns(
    axes: Axes, columns: Mapping[str, float], groups: Mapping[str, Mapping[str, str]]
) -> None:
    labels = [escape_label(label) for group in groups.values() for label in group.values()]
    slanted: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks([x + 0.5 for x in columns.values()], labels, fontsize=11, **slanted)
    for title, group in groups.items():
        middle = np.mean([columns[name] for name in group]) + 0.5
        # A title is broken into lines that are no wider than its columns.
        lines = textwrap.fill(title, _TITLE_LETTERS_PER_COLUMN * len(group), break_long_words=False)
        axes.text(middle, -0.15, lines, color=_GREY, fontsize=10, weight="bold", ha="center")


def _add_keys(figure: Figure, axes: Axes, notes: Sequence[str]) -> None:
    """Add the colour bar, the legend of marks, and the notes below them."""
    bar = figure.colorbar(ScalarMappable(_SCALE, _COLOURS), ax=axes, shrink=0.6, pad=0.015)
    low, high = THRESHOLD / 10, THRESHOLD * 10
    ticks = {low: f"≤ {low:g}", THRESHOLD: f"{THRESHOLD:g}: passes\nif lower", high: f"≥ {high:g}"}
    bar.set_ticks(list(ticks), labels=list(ticks.values()), fontsize=11)
    bar.ax.minorticks_off()
    bar.ax.set_title("Error", fontsize=11, loc="left", pad=12)
    marks = {
        "trials that pass at 129–512, if any": Line2D(
            [], [], marker="$3/16$", markersize=24, color="black", mew=0, linestyle=""
        ),
        "no trial passes even at 0–40": Patch(facecolor=_COLOURS(1.0), **_NOT_LEARNED),
        "theory predicts failure at some length": Line2D([], [], **_CROSS),
    }
    per_row = len(marks) if figure.get_figwidth() >= _LEGEND_INCHES else 1
    figure.legend(marks.values(), marks, loc="outside upper center", ncols=per_row, fontsize=11)
    width = round(_NOTE_CHARACTERS_PER_INCH * figure.get_figwidth())
    text = "\n".join(textwrap.fill(escape_label(note), width) for note in (*notes, *_NOTES))
    figure.supxlabel(text, x=0.005, ha="left", fontsize=10, color=_GREY)


def draw_atlas(
    cells: pd.DataFrame,
    added: Mapping[str, Mapping[str, str]] | None = None,
    notes: Sequence[str] = (),
) -> Figure:
    """Return the figure of `cells`, a table like that of `cells.cells_of`.

    `added` holds groups of columns in the form of `LEARNER_GROUPS`. They come first, in a frame.
    `notes` are printed below the grid.
    """
    added = added or {}
    learners = set(cells.index.get_level_values("learner"))
    groups = {}
    for title, group in {**added, **LEARNER_GROUPS}.items():
        if learners.intersection(group):
            groups[title] = {name: label for name, label in group.items() if name in learners}
    rows = _positions(LANGUAGE_GROUPS.values())
    columns = _positions(groups.values())
    width = max(columns.values()) + 1
    height = max(rows.values()) + 1

    figure = Figure(figsize=(_MARGIN_INCHES + _COLUMN_INCHES * width, _HEIGHT_INCHES))
    axes = figure.subplots()
    for learner, x in columns.items():
        for language, y in rows.items():
            _draw_cell(axes, x, y, cells.loc[learner, language])
    for group in added.values():
        left = min(columns[name] for name in group)
        frame = Rectangle((left, 0), len(group), height, fill=False, linewidth=2, clip_on=False)
        axes.add_patch(frame)
    axes.set(xlim=(0, width), ylim=(height, 0))
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    _label_rows(axes, rows)
    _label_columns(axes, columns, groups)
    _add_keys(figure, axes, notes)
    return figure
