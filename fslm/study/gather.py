"""Gather the store's numbers into a study's report, or an experiment's table and figure."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from fslm.core.errors import FslmError, clipped
from fslm.formats.config_yaml import format_config
from fslm.formats.seal import NewerFormatError
from fslm.languages.datasets import Data
from fslm.report.page import Report, report_of
from fslm.report.panels import Picture
from fslm.report.results import Results, Row, sweep_column, tabulate
from fslm.store import stamps
from fslm.store.files import Store
from fslm.store.keys import relative_path
from fslm.study.experiments import summarise
from fslm.study.inputs import language_of
from fslm.study.measures.registry import MEASURES
from fslm.study.outline import Outline
from fslm.study.plan import Cell
from fslm.study.selecting import is_selected
from fslm.study.tasks import Task

_PATH_COLUMNS = {"automaton": "automaton", "dataset": "dataset", "train": "checkpoint"}
# Up to this expected length, the facts that any release stored are right to nine digits.
_TRUSTED_LENGTH = 1e7
Values = dict[str, Any]


class Outcome(NamedTuple):
    missing: int  # models
    damaged: list[str]  # each damaged file's fault
    summary: str


def _measured_columns() -> tuple[list[str], list[str]]:
    kinds = MEASURES.values()
    return [c for kind in kinds for c in kind.columns], [c for kind in kinds for c in kind.unlisted]


def _sweep_columns(study: Outline) -> dict[str, str]:
    """Each swept setting of a learner, and its column."""
    swept = {name for cell in study.cells for name in cell.learner_sweep}
    columns: dict[str, str] = {}
    taken = [*Data.model_fields, "data_seed", *_measured_columns()[1]]
    for name in sorted(swept, key=lambda name: ("." in name, name)):
        columns[name] = sweep_column(name, [*taken, *columns.values()])
    return columns


def _plain(value: object) -> object:
    """What is not a number or a name is labelled by its JSON."""
    is_plain = isinstance(value, int | float | str) and not isinstance(value, bool)
    return value if is_plain else json.dumps(value)


def _identity(cell: Cell) -> dict[str, Any]:
    task = cell.evaluation
    return {
        "learner": cell.learner,
        "kind": cell.kind,
        "automaton": cell.spec.name,
        "family": cell.spec.recipe["family"],
        "topology": cell.spec.group,
        "replicate": cell.spec.replicate,
        "hidden_size": cell.hidden_size,
        **{f"{_PATH_COLUMNS[s]}_path": relative_path(s, key) for s, key in task.parents.items()},
        "kl_path": relative_path(task.stage, task.key),
    }


class _Reading:
    """The measures' files. The stamp is of the very bytes that were read here."""

    def __init__(self, study: Outline) -> None:
        self.store, self.columns = Store(study.results), _sweep_columns(study)
        self.existing = set().union(*(self.store.keys(kind.stage) for kind in MEASURES.values()))
        self.fingerprint = stamps.Fingerprint(study.settings)
        self.damaged: dict[str, str] = {}
        self.rows: list[tuple[Cell, Row]] = []
        self.incomplete: list[tuple[Cell, Task]] = []
        self._facts = cache(self._facts_anew)
        for cell in study.cells:
            found = {name: self._values(task) for name, task in cell.measures.items()}
            lacking = (cell.measures[name] for name, values in found.items() if not values)
            self.incomplete += [(cell, task) for task in islice(lacking, 1)]
            if found["kl"]:
                self.rows.append((cell, self._row(cell, found)))

    def _values(self, task: Task) -> Values:
        if task.key not in self.existing:
            return {}
        try:
            content = self.store.read(task.stage, task.key).content
        except NewerFormatError:
            raise
        except FslmError as error:
            self.damaged[task.key] = str(error)
            return {}
        self.fingerprint.add(task.key, content)
        return json.loads(content)

    def _row(self, cell: Cell, found: Mapping[str, Values]) -> Row:
        row = {
            c: v for name, values in found.items() for c, v in MEASURES[name].row(values).items()
        }
        if not 0 <= (row.get("expected_length") or 0) <= _TRUSTED_LENGTH:
            row |= self._facts(cell.evaluation.parents["automaton"])
        own = {self.columns[name]: _plain(value) for name, value in cell.learner_sweep.items()}
        return Row({**row, **_identity(cell)}, {**cell.data_sweep, **own})

    def _facts_anew(self, key: str) -> Values:
        """Mending the stored facts would move the language's key, and so its data and models."""
        try:
            return language_of(self.store.read("automaton", key)).facts()
        except FslmError:
            return dict.fromkeys(("entropy", "entropy_se", "expected_length"))


def results_of(rows: Sequence[Row], sweeps: Sequence[str], chosen: Sequence[str] = ()) -> Results:
    results = tabulate(rows, sweeps, chosen, *_measured_columns())
    for measure in MEASURES.values():
        measure.complete(results.table)
    return results


def _pictures(table: pd.DataFrame) -> Iterator[Picture]:
    return (picture for measure in MEASURES.values() for picture in measure.pictures(table))


def _summary(study: Outline, report: Report, chosen: Sequence[str]) -> str:
    """Each learner's mean KL, for each value of what is swept and not selected."""
    means = report.overview.sort_values(
        "learner", key=lambda n: n.str.split(", ").str[0], kind="stable"
    )
    width = min(max(map(len, means["learner"]), default=0), 200)
    lines = [
        f"  {clipped(name, 200):<{width}}  {kl:8.4f}  (models: {models:,})"
        for name, kl, models in means[["learner", "kl", "models"]].to_numpy()
    ]
    choice = f", with {', '.join(chosen)} chosen on validation strings" * bool(chosen)
    heading = [f"Mean KL, in nats per string{choice}:"] if lines else []
    cautions = (f"Note: {caution}" for caution in report.cautions)
    return "\n".join([*heading, *lines, *cautions, f"Report: {study.folder / 'report.html'}"])


def write_study_report(study: Outline, failures: Callable[[], Mapping[str, str]] = dict) -> Outcome:
    """Of what is finished. `failures` gives, by key, why files could not be made."""
    reading = _Reading(study)
    sweeps, settings = (
        [*study.cells[0].data_sweep, *reading.columns.values()],
        format_config(study.settings),
    )
    select = study.settings.get("select", [])
    chosen = [column for name, column in reading.columns.items() if is_selected(name, select)]
    failed = failures() if reading.incomplete else {}

    def why_missing(task: Task) -> str:
        causes = [failed[key] for key in (*task.parents.values(), task.key) if key in failed]
        return reading.damaged.get(task.key, f"failed: {causes[0]}" if causes else "not made yet")

    def report_on(split: str | None, title: str, parts: Sequence[str] = ()) -> Report:
        rows = [row for cell, row in reading.rows if split in (None, cell.data_sweep.get("split"))]
        tasks = (
            t for cell, t in reading.incomplete if split in (None, cell.data_sweep.get("split"))
        )
        missing = sorted(((t.label, why_missing(t)) for t in tasks), key=lambda pair: pair[1])
        results = results_of(
            rows, [name for name in sweeps if not split or name != "split"], chosen
        )
        return report_of(title, results, _pictures, settings, missing, parts)

    # The splits answer different questions, so each also gets a report of its own.
    splits = sorted({cell.data_sweep["split"] for cell in study.cells}) if "split" in sweeps else []
    files = {"config.yaml": settings.encode()}
    for split in splits:
        part = report_on(split, f"{study.name}, {split} split").files
        files |= {f"{split}/{name}": content for name, content in part.items()}
    whole = report_on(None, study.name, splits)
    files |= whole.files
    tasks = (task for cell, _ in reading.rows for task in cell.measures.values())
    keys = (key for task in tasks for key in (task.key, *task.parents.values()))
    stamps.publish(study.folder, files, None if reading.incomplete else reading.fingerprint, keys)
    return Outcome(
        len(reading.incomplete), list(reading.damaged.values()), _summary(study, whole, chosen)
    )


def write_experiment(results: Path, name: str, keys: Sequence[str]) -> None:
    rows, fingerprint = [], stamps.Fingerprint(None)
    for key in keys:
        content = Store(results).read("experiment", key).content
        fingerprint.add(key, content)
        rows += json.loads(content)["rows"]
    stamps.publish(results / "experiments" / name, summarise(name, rows), fingerprint, keys)
