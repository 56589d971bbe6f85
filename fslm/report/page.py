"""Write a study's tables, figures and one offline page."""

import base64
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from matplotlib.figure import Figure

from fslm.core.atomic import write_atomically
from fslm.formats.tables import write_csv
from fslm.report import diagnostic_figures as diagnostic
from fslm.report.panels import NAMES
from fslm.report.paper import coefficients as paper
from fslm.report.paper import figures as paper_figures
from fslm.report.regression import regress
from fslm.report.results import Results
from fslm.report.style import save_figure, styled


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
    yield "floor", diagnostic.floors(table)
    yield "positions", diagnostic.positions(table)
    yield "training", diagnostic.training(table)
    yield "automata", diagnostic.named_automata(table)
    for column in results.axes:
        if table[column].notna().any():
            yield (
                _sweep_name(column),
                diagnostic.sweep(results.along(column), column, results.numeric(column)),
            )


def _sweep_name(column: str) -> str:
    return "sweep_" + re.sub(r"\W", "_", column)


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


def write_report(
    folder: Path,
    title: str,
    results: Results,
    settings: str,
    missing: Sequence[tuple[str, str]] = (),
    parts: Sequence[str] = (),
) -> list[Path]:
    """Gives the files written. `missing` holds each absent model's name and the reason."""
    table = results.table
    regression = regress(table, results.extra_terms)
    comparison, by_states = paper.comparison(table, regression), _by_states(table)
    tables = {"results": results.for_csv(), "regression": regression, "kl_by_states": by_states}
    if not comparison.empty:
        tables["paper_comparison"] = comparison
    written = [folder / f"{name}.csv" for name in tables]
    for path, values in zip(written, tables.values(), strict=True):
        write_csv(path, values)

    pictures = {}
    with styled():
        for name, figure in _figures(results, comparison) if len(table) else ():
            if figure is not None:
                stem = folder / "figures" / name
                save_figure(figure, stem)
                written += [stem.with_suffix(".png"), stem.with_suffix(".pdf")]
                image = base64.b64encode(written[-2].read_bytes()).decode()
                pictures[name] = (image, round(115 * figure.get_figwidth()))

    context = {
        "title": title,
        "table": table,
        "overview": _overview(table),
        "regression": regression,
        "comparison": comparison,
        "by_states": by_states,
        "pictures": pictures,
        "sweeps": {column: _sweep_name(column) for column in results.axes},
        "along": results.along,
        "pooled": [column for column in results.axes if results.numeric(column)],
        "settings": settings,
        "missing": missing,
        "parts": parts,
    }
    write_atomically(folder / "report.html", _page(context).encode())
    return [*written, folder / "report.html"]
