"""A study's tables, figures and one offline page."""

import base64
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from matplotlib.figure import Figure

from fslm.formats.tables import csv_bytes
from fslm.report import diagnostic_figures as diagnostic
from fslm.report.panels import NAMES, Picture
from fslm.report.paper import coefficients as paper
from fslm.report.paper import figures as paper_figures
from fslm.report.regression import regress
from fslm.report.results import Results
from fslm.report.style import figure_files, styled


def _figures(results: Results, comparison: pd.DataFrame) -> Iterator[tuple[str, Figure | None]]:
    """None where the study lacks what the figure needs."""
    table = results.table
    yield "figure3", paper_figures.heatmaps(table, "states", "symbols")
    yield "figure4", paper_figures.heatmaps(table, "states", "rank")
    yield "figure5", paper_figures.heatmaps(table, "hidden_size", "rank")
    yield "figure6", paper_figures.lengths(table)
    yield "figure7", paper_figures.loss_by_complexity(table)
    yield "figure8", paper_figures.kl_by_length(table)
    yield "coefficients", paper_figures.forest(comparison)
    yield "yardsticks", diagnostic.yardsticks(table)
    yield "training", diagnostic.training(table)
    yield "automata", diagnostic.named_automata(table)
    for column in results.axes:
        if table[column].notna().any():
            yield (
                _sweep_name(column),
                diagnostic.sweep(results.along(column), column, results.numeric(column)),
            )


def _sweep_name(column: str) -> str:
    return "sweep_" + re.sub(r"\W", "_", column)[:50]  # a file's name has at most 255 bytes


def _overview(table: pd.DataFrame) -> pd.DataFrame:
    floor = table["capacity_floor"].where(table["floor_applies"])
    beneath = table["kl"] + 3 * table["kl_se"] < floor
    return (
        table.assign(floor=floor, beneath=beneath)
        .groupby("series", sort=False)
        .agg(
            models=("kl", "size"),
            kl=("kl", "mean"),
            se=("kl", "sem"),
            median=("kl", "median"),
            per_token=("kl_per_token", "mean"),
            kl_test=("kl_test", "mean"),
            floor=("floor", "mean"),
            beneath=("beneath", "sum"),
        )
    )


def _by_states(table: pd.DataFrame) -> pd.DataFrame:
    means = table.groupby(["series", "states"], sort=False)[["kl", "kl_test"]].mean().reset_index()
    return means.rename(columns={"series": "learner"})


def _number(value: Any) -> str:
    if pd.isna(value):
        return "–"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def _p_value(value: Any) -> str:
    return "–" if pd.isna(value) else "<0.001" if value < 0.001 else f"{value:.3f}"


def _page(context: Mapping[str, Any]) -> str:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined
    )
    environment.filters.update(number=_number, p=_p_value, term=lambda term: NAMES.get(term, term))
    return environment.get_template("page.html").render(context)


def report_files(
    title: str,
    results: Results,
    measured: Callable[[pd.DataFrame], Iterable[Picture]],
    settings: str,
    missing: Sequence[tuple[str, str]] = (),
    parts: Sequence[str] = (),
) -> dict[str, bytes]:
    """By name, the page last. `missing` holds each absent model's name and the reason."""
    table = results.table
    regression = regress(table, results.extra_terms)
    comparison, by_states = paper.comparison(table, regression), _by_states(table)
    tables = {"results": results.for_csv(), "regression": regression, "kl_by_states": by_states}
    if not comparison.empty:
        tables["paper_comparison"] = comparison
    files = {f"{name}.csv": csv_bytes(values) for name, values in tables.items()}

    pictures = {}
    with styled():
        added = list(measured(table)) if len(table) else []
        own = _figures(results, comparison) if len(table) else ()
        for name, figure in chain(own, ((picture.name, picture.figure) for picture in added)):
            if figure is not None:
                files |= figure_files(figure, f"figures/{name}")
                image = base64.b64encode(files[f"figures/{name}.png"]).decode()
                pictures[name] = (image, round(115 * figure.get_figwidth()))

    context = {
        "title": title,
        "table": table,
        "overview": _overview(table),
        "regression": regression,
        "comparison": comparison,
        "by_states": by_states,
        "pictures": pictures,
        "measured": added,
        "sweeps": {column: _sweep_name(column) for column in results.axes},
        "along": results.along,
        "pooled": [column for column in results.axes if results.numeric(column)],
        "settings": settings,
        "missing": missing,
        "parts": parts,
    }
    return {**files, "report.html": _page(context).encode()}
