"""Draw the figure of docs/crasp."""

import numpy as np
from matplotlib.figure import Figure

from findings.crasp.languages import CLASSES
from findings.crasp.published import NETWORKS, Published
from fslm.atlas.searches import THRESHOLD
from fslm.report.style import COLOURS, MARKERS

_RANGES = ("1–40\ntraining", "41–80\nvalidation", "81–160\ntest", "161–512")
_COLOURS = (COLOURS[5], COLOURS[0], COLOURS[1])  # two blues for C-RASP, and orange outside it
_SPREAD = 0.3  # Each language is shifted sideways by up to this, so that equal scores all show.


def accuracy_by_length(published: Published) -> Figure:
    """Plot the chosen models' accuracy in each length range, with a panel for each network."""
    figure = Figure(figsize=(9, 6))
    panels = figure.subplots(2, 2, sharex=True, sharey=True)
    classes = published.languages["class"]
    shifts = np.linspace(-_SPREAD, _SPREAD, len(classes))
    positions = np.arange(len(_RANGES))
    for axes, (network, title) in zip(panels.flat, NETWORKS.items(), strict=True):
        lines = {}
        for (pattern, own_class), shift in zip(classes.items(), shifts, strict=True):
            accuracy = 100 * (1 - published.searches[network, pattern].chosen)
            style = CLASSES.index(own_class)
            look = {"color": _COLOURS[style], "marker": MARKERS[style], "ms": 3.5, "lw": 0.6}
            [lines[own_class]] = axes.plot(positions + shift, accuracy.to_numpy(), **look)
        passing = axes.axhline(100 * (1 - THRESHOLD), color="0.4", ls=":", lw=1)
        axes.set_title(title)
        axes.set_xticks(positions, _RANGES)
    figure.supxlabel("symbols in a string", fontsize="medium")
    figure.supylabel("strings with every state right (%)", fontsize="medium")
    keys = {**lines, "a model passes above this line": passing}
    figure.legend(keys.values(), keys, loc="outside upper center", ncols=len(keys))
    return figure
