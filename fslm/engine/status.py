"""What is done and what it cost, what failed, and how long the rest will take."""

from collections import defaultdict

from fslm.engine.run_summary import failure_lines
from fslm.engine.runs import Event, all_runs, latest_events
from fslm.study.plan import Plan
from fslm.study.progress import Progress
from fslm.study.tasks import Task

_Timed = dict[tuple[str, str], list[Event]]


def _group(task: Task, plan: Plan) -> tuple[str, str]:
    """Tasks of one stage and one kind of learner cost alike."""
    training = plan.tasks[task.parents["train"]] if "train" in task.parents else task
    return task.stage, training.values["kind"] if training.stage == "train" else ""


def _timed(plan: Plan, events: dict[str, Event]) -> _Timed:
    groups = defaultdict(list)
    for key, event in events.items():
        if event.outcome == "done" and key in plan.tasks:
            groups[_group(plan.tasks[key], plan)].append(event)
    return groups


def _seconds_left(progress: Progress, timed: _Timed) -> float | None:
    """Each guess, corrected by how the guesses for like tasks have fared. None before any model."""
    if not any(stage == "train" for stage, _ in timed):
        return None
    factors = {
        group: sum(event.seconds for event in done) / sum(event.guessed_seconds for event in done)
        for group, done in timed.items()
    }
    tasks = progress.tasks()
    return sum(task.seconds * factors.get(_group(task, progress.plan), 1) for task in tasks)


def _time_spent(progress: Progress, timed: _Timed) -> list[str]:
    if not timed:
        return []
    seconds: dict[str, float] = defaultdict(float)
    for (_, kind), done in timed.items():
        seconds[kind or "automata and datasets"] += sum(event.seconds for event in done)
    count, present = sum(map(len, timed.values())), sum(progress.present.values())
    rest = f"; {present - count:,} more have no log" if count < present else ""
    return [
        f"Time spent: {_duration(sum(seconds.values()))} of work on {count:,} files{rest}.",
        *(f"  {name:<22}{_duration(seconds[name]):>12}" for name in sorted(seconds)),
    ]


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} seconds"
    return f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:.1f} hours"


def describe(plan: Plan, cores: int) -> str:
    progress, events = Progress(plan), latest_events(all_runs(plan.study.results))
    timed = _timed(plan, events)
    lines = [progress.table(progress.report_is_current()), *_time_spent(progress, timed)]
    if failures := failure_lines(plan, events, progress.existing):
        lines += ["What failed:", *failures]
    if progress.missing_measures():
        seconds = _seconds_left(progress, timed)
        if seconds is None:
            lines.append("Time left: unknown until a model has been trained.")
        else:
            lines.append(
                f"Time left: about {_duration(seconds / cores)} with {cores} jobs at once "
                f"({_duration(seconds)} of work)."
            )
    return "\n".join(lines)
