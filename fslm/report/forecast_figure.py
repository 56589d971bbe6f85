"""The plot of a forecast."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from fslm.report.style import COLOURS, literal, save_picture, styled

if TYPE_CHECKING:
    from fslm.sequences.forecast import Forecast

_CLOSE_UP = 120


def plot_forecast(result: "Forecast", column: str, horizon: int, path: Path) -> None:
    steps = result.first + np.arange(len(result.observed))
    with styled():
        figure = Figure(figsize=(7, 4.4))
        whole, close = figure.subplots(2)
        for axes, shown, width in [
            (whole, slice(None), 0.5),
            (close, slice(-_CLOSE_UP, None), 1.1),
        ]:
            axes.plot(
                steps[shown], result.observed[shown], color="0.55", lw=width, label="observed"
            )
            for name, colour, line in [("spectral", COLOURS[0], "-"), ("ar", COLOURS[1], ":")]:
                if axes is close or name == "spectral":
                    label = f"{name} (RMSE {result.rmse[name]:.4g})"
                    predicted = result.predictions[name][shown]
                    axes.plot(steps[shown], predicted, line, color=colour, lw=width, label=label)
            axes.set_ylabel(literal(column))
            axes.margins(x=0)
        persistence = f"persistence has RMSE {result.rmse['persistence']:.4g}"
        whole.set_title(f"The test part, at horizon {horizon}; {persistence}", loc="left")
        close.set_title(f"Its last {min(_CLOSE_UP, len(steps))} values", loc="left")
        close.set_xlabel("step")
        figure.legend(*close.get_legend_handles_labels(), loc="outside lower center", ncols=3)
        save_picture(figure, path)
