"""What is done, what failed, and how long the rest will take."""

import json
from collections import defaultdict

from fslm.workflow import freshness
from fslm.workflow.closing import failure_lines
from fslm.workflow.plan import Plan, Progress, Task
from fslm.workflow.runs import Event, all_runs, latest_events


def _group(task: Task) -> tuple[str, str]:
    return task.stage, json.loads(task.recipe)["kind"] if task.stage == "train" else ""


def seconds_left(progress: Progress, events: dict[str, Event]) -> float | None:
    """Each guess, corrected by how the guesses for like tasks have fared. None before any model."""
    took: dict[tuple[str, str], float] = defaultdict(float)
    guessed: dict[tuple[str, str], float] = defaultdict(float)
    for key, event in events.items():
        if event.outcome == "done" and key in progress.plan.tasks:
            group = _group(progress.plan.tasks[key])
            took[group] += event.seconds
            guessed[group] += event.guessed_seconds
    if not any(stage == "train" for stage, _ in took):
        return None
    factors = {group: took[group] / guessed[group] for group in took}
    return sum(task.seconds * factors.get(_group(task), 1) for task in progress.tasks())


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:.1f} hours"


def describe(plan: Plan, cores: int) -> str:
    progress, events = Progress(plan), latest_events(all_runs(plan.study.results))
    lines = [progress.table(freshness.report_is_current(progress))]
    if failures := failure_lines(plan, events, progress.existing):
        lines += ["What failed:", *failures]
    if progress.missing["evaluate"]:
        seconds = seconds_left(progress, events)
        if seconds is None:
            lines.append("Time left: unknown until a model has been trained.")
        else:
            lines.append(
                f"Time left: about {_duration(seconds / cores)} with {cores} jobs at once "
                f"({_duration(seconds)} of work)."
            )
    return "\n".join(lines)
