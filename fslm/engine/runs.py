"""A run's folder: its frozen plan, and each job's log, events and receipt.

A cluster job reads the Snakefile again after the store, and perhaps the config, has changed.
It takes its work from here, so it sees what the run began with.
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
from fslm.engine.stopping import is_running
from fslm.formats import seal
from fslm.study.tasks import Task


class Job(NamedTuple):
    seconds: float
    tokens: float  # of its largest task
    after: list[str]  # the jobs that make its tasks' parents
    keys: list[str]


class Event(NamedTuple):
    time: float
    key: str
    outcome: str  # started, done or failed
    seconds: float
    guessed_seconds: float
    message: str
    log: str


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @classmethod
    def new(cls, results: Path) -> "Run":
        """Under a name that no earlier run used, so that no old receipt can claim new work."""
        return cls(results / "runs" / f"{time.strftime('%Y%m%d-%H%M%S')}-{uuid.uuid4().hex[:6]}")

    def freeze(
        self, facts: Mapping[str, Any], jobs: Mapping[str, Job], tasks: Mapping[str, Task]
    ) -> None:
        lines = (
            f"{name} {json.dumps(tasks[key])}\n" for name, job in jobs.items() for key in job.keys
        )
        write_atomically(self.folder / "tasks.txt", "".join(lines).encode())
        write_atomically(self.folder / "keys.txt", "\n".join(tasks).encode())
        sizes = {name: job._replace(after=[], keys=[]) for name, job in jobs.items()}
        whole = {"format_version": seal.FORMAT_VERSION, **facts, "jobs": sizes}
        whole["owner"] = [platform.node(), os.getpid()]
        write_atomically(self.folder / "run.json", json.dumps(whole).encode())

    @cached_property
    def facts(self) -> dict[str, Any]:
        facts = json.loads((self.folder / "run.json").read_bytes())
        seal.check_version(facts["format_version"])
        return facts

    def has_ended(self) -> bool:
        """One that was killed has not: its jobs may go on, and so may the user."""
        return (self.folder / "ended").exists() or not (self.folder / "keys.txt").exists()

    def planned_keys(self) -> list[str]:
        """Of its whole plan, whether it makes them or finds them made."""
        return (self.folder / "keys.txt").read_text().split()

    def end(self) -> None:
        """This also ends the killed runs of the same study, which it has taken over from."""
        for run in unended_runs(self.folder.parent.parent):
            machine, process = run.facts["owner"]
            killed = machine == platform.node() and not is_running(process)
            if run.folder == self.folder or (killed and run.facts["name"] == self.facts["name"]):
                (run.folder / "ended").touch()

    def tasks(self, job: str) -> list[Task]:
        with (self.folder / "tasks.txt").open() as lines:
            mine = (line[len(job) :] for line in lines if line.startswith(f"{job} "))
            return [Task(*json.loads(line)) for line in mine]

    def log(self, job: str) -> Path:
        return self.folder / f"{job}.log"

    def receipt(self, job: str) -> Path:
        return self.folder / f"{job}.done"

    def note(
        self, job: str, task: Task, outcome: str, seconds: float = 0, message: str = ""
    ) -> None:
        log = self.log(job).name
        event = Event(time.time(), task.key, outcome, seconds, task.seconds, message, log)
        with (self.folder / f"{job}.events").open("a") as file:
            file.write(f"\n{json.dumps(event)}")

    def count_one(self, counter: str) -> int:
        """Add one to a count that all the run's jobs share: the size of a file."""
        with (self.folder / f"{counter}.count").open("ab", buffering=0) as file:
            file.write(b".")
            return os.fstat(file.fileno()).st_size

    def events(self, job: str = "*") -> Iterator[Event]:
        for path in self.folder.glob(f"{job}.events"):
            for line in path.read_text().splitlines():
                try:
                    event = Event(*json.loads(line))
                except ValueError:
                    continue  # blank, or cut short by a kill or a full disk
                yield event._replace(log=str(self.folder / event.log))


def all_runs(results: Path) -> list[Run]:
    return [Run(path.parent) for path in sorted(results.glob("runs/*/run.json"))]


def unended_runs(results: Path) -> list[Run]:
    return [run for run in all_runs(results) if not run.has_ended()]


def latest_events(runs: Iterable[Run]) -> dict[str, Event]:
    return {event.key: event for event in sorted(e for run in runs for e in run.events())}


def failures(results: Path) -> dict[str, str]:
    """By key, why each task failed when it was last tried."""
    events = latest_events(all_runs(results)).items()
    return {key: event.message for key, event in events if event.outcome == "failed"}
