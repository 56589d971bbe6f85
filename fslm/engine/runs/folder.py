"""This module manages a run's folder, `results/runs/RUN/`, through which its jobs communicate.

A run is one invocation of Snakemake, and a job is a process that it starts. A task makes one stored
file, and is identified by that file's key (a hash). An event is a line that says what happened to a
task or a job, such as "started" or "failed".

The folder holds the frozen plan, which is the list of jobs and tasks as it was when the run began.
Jobs take their work from there, because a cluster job reads the Snakefile again after the store,
and perhaps the config, has changed. The folder also holds each job's log, its events, and its
receipt, the small file that tells Snakemake that the job is done.
"""

import json
import os
import platform
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from fslm.core.atomic import write_atomically
from fslm.engine.processes import is_running
from fslm.engine.runs.events import Event, Reader, append
from fslm.formats import seal
from fslm.study.tasks import Task

# This environment variable tells a job where its run's folder is.
RUN_VARIABLE = "FSLM_RUN"


class Job(NamedTuple):
    """The plan of one job: its tasks, what it waits for, and what it needs."""

    seconds: float  # the estimated time of its work
    megabytes: int  # the memory to request at its first attempt
    after: list[str]  # the names of the jobs that it waits for
    keys: list[str]  # the keys of its tasks
    # Several jobs on one machine may share one list of tasks, a pool, and claim its tasks one by
    # one. This is the name of the job's pool, if it has one.
    pool: str | None = None
    gpu: str | None = None  # its GPU on this machine; "" for any that it is given; None for no GPU

    @property
    def pooled(self) -> bool:
        return self.pool is not None


class Run:
    """The folder of one run."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @classmethod
    def new(cls, results: Path) -> "Run":
        """Return a run with an unused name, so that no old receipt can pass for new work."""
        name = f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:6]}"
        return cls(results / "runs" / name)

    def freeze(
        self, facts: Mapping[str, Any], jobs: Mapping[str, Job], tasks: Mapping[str, Task]
    ) -> None:
        """Write the plan into the run's folder, for the jobs to read.

        `tasks.txt` gets a line "JOB TASK" for each task of each job, where TASK is JSON. `keys.txt`
        gets the keys of the whole plan. `run.json` gets the run's settings (`facts`) and each job's
        resources.
        """
        keys_by_job = {}
        for name, job in jobs.items():
            # A pool's tasks are written only once, with its name in place of a job's.
            keys_by_job[job.pool or name] = job.keys
        lines = []
        for name, keys in keys_by_job.items():
            lines += [f"{name} {json.dumps(tasks[key])}\n" for key in keys]
        write_atomically(self.folder / "tasks.txt", "".join(lines).encode())
        write_atomically(self.folder / "keys.txt", "\n".join(tasks).encode())
        resources_by_job = {name: job._replace(after=[], keys=[]) for name, job in jobs.items()}
        whole = {"format_version": seal.FORMAT_VERSION, **facts, "jobs": resources_by_job}
        # The owner is the Snakemake process. `end` uses it to tell whether a run was killed.
        whole["owner"] = [platform.node(), os.getpid()]
        write_atomically(self.folder / "run.json", json.dumps(whole).encode())

    @cached_property
    def facts(self) -> dict[str, Any]:
        """Return the contents of `run.json`: the run's settings, its jobs, and its process."""
        facts = json.loads((self.folder / "run.json").read_bytes())
        seal.check_version(facts["format_version"])
        return facts

    @property
    def is_frozen(self) -> bool:
        """Return whether the plan has been written to the run's folder."""
        return (self.folder / "run.json").exists()

    def has_ended(self) -> bool:
        """Return whether the run is over, so that `fslm gc` need not spare its files.

        A run that was killed has not ended, since its jobs may still be running and the user may
        resume it.
        """
        # A run without `keys.txt` does not say which files it needs, so none can be spared for it.
        return (self.folder / "ended").exists() or not (self.folder / "keys.txt").exists()

    def planned_keys(self) -> list[str]:
        """Return the keys of the run's whole plan, including the files that it found stored."""
        return (self.folder / "keys.txt").read_text().split()

    def end(self) -> None:
        """Mark this run as ended, and also the killed runs of the same study that it resumed."""
        for run in unended_runs(self.folder.parent.parent):
            machine, process = run.facts["owner"]
            killed = machine == platform.node() and not is_running(process)
            resumed_by_this_run = killed and run.facts["name"] == self.facts["name"]
            if run.folder == self.folder or resumed_by_this_run:
                (run.folder / "ended").touch()

    def job(self, name: str) -> Job:
        """Return a job's resources. Its `after` and `keys` are not stored, and so are empty."""
        return Job(*self.facts["jobs"][name])

    def tasks(self, job: str) -> list[Task]:
        """Return a job's tasks, or all its pool's tasks if the job is pooled."""
        name = self.job(job).pool or job
        with (self.folder / "tasks.txt").open() as lines:
            encoded = (line[len(name) :] for line in lines if line.startswith(f"{name} "))
            return [Task(*json.loads(text)) for text in encoded]

    def log(self, job: str) -> Path:
        return self.folder / f"{job}.log"

    def receipt(self, job: str) -> Path:
        """Return the path of the JSON file that marks a job as done.

        A report's job writes there what `write_report` returned. Any other job writes how many of
        its files are missing.
        """
        return self.folder / f"{job}.done"

    def outline(self, job: str) -> Path:
        """Return the path of the file that describes a job's report. Only report jobs have one."""
        return self.folder / f"{job}.outline.json"

    @property
    def checkpoints(self) -> Path:
        """Return the path of the list of each learner's checkpoints, which users' rules read."""
        return self.folder / "checkpoints.json"

    def note(self, job: str, outcome: str, key: str = "", **details: Any) -> None:
        """Record an event of the task `key` or, if no key is given, of the job itself."""
        event = Event(time.time(), key or job, outcome, log=self.log(job).name, **details)
        # A lost job is reported by the main Snakemake process, which has an event file of its own
        # so that no file has two writers.
        writer = "controller" if outcome == "lost" else job
        append(self.folder / f"{writer}.events", event)

    def increment(self, counter: str) -> int:
        """Add one to a counter that all the run's jobs share, and return its new value.

        The value is the size of a file, to which each call appends one byte.
        """
        with (self.folder / f"{counter}.count").open("ab", buffering=0) as file:
            file.write(b".")
            return os.fstat(file.fileno()).st_size

    def claim(self, key: str, job: str) -> bool:
        """Try to claim a task of the pool for `job`, and return whether that job now holds it.

        The first job to ask gets the task, since only one process can create the claim's file.
        """
        claims = self.folder / "claims"
        claims.mkdir(exist_ok=True)
        try:
            with (claims / key).open("x") as file:
                file.write(job)
        except FileExistsError:
            return (claims / key).read_text() == job
        return True

    def claimed(self) -> set[str]:
        """Return the keys of the pool's tasks that some job has claimed."""
        return {path.name for path in self.folder.glob("claims/*")}

    def events(self, job: str = "*") -> Iterator[Event]:
        """Yield the events so far of one job or, by default, of all jobs."""
        return Reader(self.folder, job).new()


def all_runs(results: Path) -> list[Run]:
    """Return every run of a results folder that has frozen its plan, oldest first."""
    return [Run(path.parent) for path in sorted(results.glob("runs/*/run.json"))]


def unended_runs(results: Path) -> list[Run]:
    return [run for run in all_runs(results) if not run.has_ended()]


def latest_events(runs: Iterable[Run]) -> dict[str, Event]:
    """Return the most recent event of each task in these runs, by the task's key."""
    events = [event for run in runs for event in run.events() if event.is_of_a_task]
    # Events sort by time, so a later one replaces an earlier one.
    return {event.key: event for event in sorted(events)}


def failures(results: Path) -> dict[str, str]:
    """Return the error message of each task whose latest try failed, by the task's key."""
    events = latest_events(all_runs(results)).items()
    return {key: event.message for key, event in events if event.outcome == "failed"}
