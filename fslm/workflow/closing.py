"""What a run says when it ends."""

import csv
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean

from fslm.errors import FslmError
from fslm.workflow.plan import Plan, Progress
from fslm.workflow.runs import Event, Run, latest_events

_NAMED_FAILURES = 20


def failure_lines(plan: Plan, events: Mapping[str, Event], existing: set[str]) -> list[str]:
    """The failed tasks, grouped by cause."""
    by_cause = defaultdict(list)
    for key, event in events.items():
        if event.outcome == "failed" and key in plan.tasks and key not in existing:
            by_cause[event.message].append((plan.tasks[key].label, event.log))
    lines = []
    for cause, failed in list(by_cause.items())[:_NAMED_FAILURES]:
        lines.append(f"  {cause}")
        lines += [f"    {label} (log: {log})" for label, log in failed[:_NAMED_FAILURES]]
        if len(failed) > _NAMED_FAILURES:
            lines.append(f"    and {len(failed) - _NAMED_FAILURES:,} more")
    if len(by_cause) > _NAMED_FAILURES:
        lines.append(f"  and {len(by_cause) - _NAMED_FAILURES:,} more causes; see the report")
    return lines


def summary(folder: Path) -> str:
    by_learner = defaultdict(list)
    with (folder / "results.csv").open(encoding="utf-8", newline="") as file:
        for row in csv.DictReader(file):
            by_learner[row["series"]].append(float(row["kl"]))
    width = max(map(len, by_learner), default=0)
    lines = [
        f"  {name:<{width}}  {fmean(values):8.4f}  ({len(values):,} models)"
        for name, values in by_learner.items()
    ]
    heading = ["Mean KL, in nats per string:"] if lines else []
    return "\n".join([*heading, *lines, f"Report: {folder / 'report.html'}"])


def close_run(plan: Plan, run: Run, wanted_report: bool, succeeded: bool) -> None:
    progress = Progress(plan)
    failures = failure_lines(plan, latest_events([run]), progress.existing)
    if wanted_report and failures and not succeeded:
        from fslm.workflow.reporting import write_study_report

        write_study_report(plan)  # Snakemake did not get that far
    if wanted_report and (succeeded or failures):
        print(summary(plan.study.folder), flush=True)
    missing = len(progress.missing["evaluate"]) if wanted_report else 0
    if failures or (missing and succeeded):
        count = f"{missing:,} of {progress.planned['evaluate']:,} KL files are missing. "
        raise FslmError("\n".join([f"{count if missing else ''}What failed:", *failures]))
