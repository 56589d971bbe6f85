"""Gather the store's numbers into a study's report, or an experiment's table and figure."""

import json
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from fslm.core.atomic import write_atomically
from fslm.core.errors import FslmError
from fslm.engine.runs import Run, all_runs, latest_events
from fslm.formats.config_yaml import format_config
from fslm.formats.seal import NewerFormatError
from fslm.report.page import write_report
from fslm.report.results import row_of, sweep_column, tabulate
from fslm.store import stamps
from fslm.store.files import Store
from fslm.store.keys import relative_path
from fslm.study.config import Data, Study
from fslm.study.experiments import summarise
from fslm.study.plan import Cell, Plan

_PATH_COLUMNS = {"automaton": "automaton", "dataset": "dataset", "train": "checkpoint"}


class Outcome(NamedTuple):
    missing: int  # models
    damaged: list[str]  # each damaged file's fault
    summary: str


def _sweep_columns(study: Study) -> dict[str, str]:
    """Each swept setting of a learner, and its column."""
    swept = {name for learner in study.learners for name in learner.variants[0].swept}
    columns: dict[str, str] = {}
    for name in sorted(swept, key=lambda name: ("." in name, name)):
        columns[name] = sweep_column(name, [*Data.model_fields, *columns.values()])
    return columns


def _plain(value: object) -> object:
    """What is not a number or a name is labelled by its JSON."""
    is_plain = isinstance(value, int | float | str) and not isinstance(value, bool)
    return value if is_plain else json.dumps(value)


def _identity(cell: Cell, columns: dict[str, str]) -> dict[str, Any]:
    task = cell.evaluation
    return {
        "learner": cell.learner,
        "kind": cell.kind,
        "automaton": cell.spec.name,
        "family": cell.spec.recipe["family"],
        "topology": cell.spec.group,
        "replicate": cell.spec.replicate,
        "hidden_size": cell.hidden_size,
        **cell.data_sweep,
        **{columns[name]: _plain(value) for name, value in cell.learner_sweep.items()},
        **{f"{_PATH_COLUMNS[s]}_path": relative_path(s, key) for s, key in task.parents.items()},
        "kl_path": relative_path(task.stage, task.key),
    }


def _why_missing(plan: Plan, cells: list[Cell], damaged: dict[str, str]) -> list[tuple[str, str]]:
    """Failures first."""
    events = latest_events(all_runs(plan.study.results)) if cells else {}
    reasons = []
    for task in (cell.evaluation for cell in cells):
        found = (events.get(key) for key in (*task.parents.values(), task.key))
        failures = [event.message for event in found if event and event.outcome == "failed"]
        reason = f"failed: {failures[0]}" if failures else "not made yet"
        reasons.append((task.label, damaged.get(task.key, reason)))
    return sorted(reasons, key=lambda reason: reason[1])


def _summary(study: Study, kls: list[tuple[Cell, float]]) -> str:
    """Each learner's mean KL, for each value of what is swept. Seeds are repeats."""
    groups = defaultdict(list)
    for cell, kl in sorted(kls, key=lambda pair: pair[0].learner):
        swept = [*cell.data_sweep.items(), *cell.learner_sweep.items()]
        values = "".join(f", {name}={_plain(value)}" for name, value in swept if name != "seed")
        groups[cell.learner + values].append(kl)
    width = max(map(len, groups), default=0)
    lines = [
        f"  {name:<{width}}  {fmean(values):8.4f}  (models: {len(values):,})"
        for name, values in groups.items()
    ]
    heading = ["Mean KL, in nats per string:"] if lines else []
    return "\n".join([*heading, *lines, f"Report: {study.folder / 'report.html'}"])


def write_study_report(plan: Plan) -> Outcome:
    """Of what is finished."""
    study, store, columns = plan.study, Store(plan.study.results), _sweep_columns(plan.study)
    existing, rows, kls, absent, damaged = store.keys("evaluate"), [], [], [], {}
    for cell in plan.cells:
        key = cell.evaluation.key
        try:
            scores = json.loads(store.read("evaluate", key).content) if key in existing else None
        except NewerFormatError:
            raise
        except FslmError as error:
            scores, damaged[key] = None, str(error)
        if scores:
            rows.append(row_of(_identity(cell, columns), scores))
            kls.append((cell, scores["kl"]))
        else:
            absent.append(cell)
    sweeps, settings = [*study.data[0].swept, *columns.values()], format_config(study.resolved())
    # The splits answer different questions, so each also gets a report of its own.
    splits = sorted({data.swept["split"] for data in study.data}) if "split" in sweeps else []

    stamps.clear(study.folder)
    missing = _why_missing(plan, absent, damaged)
    files = write_report(
        study.folder, study.name, tabulate(rows, sweeps), settings, missing, splits
    )
    for split in splits:
        part = [row for row in rows if row["split"] == split]
        results = tabulate(part, [name for name in sweeps if name != "split"])
        missing = _why_missing(plan, [c for c in absent if c.data_sweep["split"] == split], damaged)
        title = f"{study.name}, {split} split"
        files += write_report(study.folder / split, title, results, settings, missing)
    files.append(study.folder / "config.yaml")
    write_atomically(files[-1], settings.encode())
    stamps.stamp(study.folder, None if absent else stamps.study_fingerprint(plan), files)
    return Outcome(len(absent), list(damaged.values()), _summary(study, kls))


def report_of_run(run: Run) -> None:
    outcome = write_study_report(Plan(Study(run.facts["config"])))
    run.receipt("report").write_text(json.dumps(outcome))


def summarise_experiment(run: Run, name: str) -> None:
    results = Path(run.facts["results"])
    keys, folder = run.facts["trials"][name], results / "experiments" / name
    files = (Store(results).read("experiment", key) for key in keys)
    summarise(name, [row for file in files for row in json.loads(file.content)["rows"]], folder)
    written = [folder / file for file in ("table.csv", "figure.png", "figure.pdf")]
    stamps.stamp(folder, stamps.fingerprint(keys), written, keys)
