"""Do one job of a run: make each of its files that does not exist yet."""

import errno
import json
import logging
import os
import platform
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fslm.errors import FslmError
from fslm.store.files import Store, Stored
from fslm.store.keys import STAGES
from fslm.workflow import stages
from fslm.workflow.config import Execution
from fslm.workflow.plan import Task
from fslm.workflow.runs import Run

# These would fail every later task too, or may pass on a retry with more resources.
_MACHINE_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EIO, errno.ENOMEM)
_log = logging.getLogger("fslm")


class Worker:
    def __init__(self, run: Run, job: str) -> None:
        self.run, self.job = run, job
        self.store = Store(Path(run.facts["results"]))
        self.execution = Execution.parse(run.facts["execution"])
        self.failures = 0

    def is_due(self, task: Task) -> bool:
        """Checked at the last moment: an earlier try, or another study, may have made it."""
        if self.store.path(task.stage, task.key).exists():
            _log.info("%s: exists already", task.label)
            return False
        if not all(self.store.path(*parent).exists() for parent in task.parents.items()):
            _log.info("%s: skipped, since a file that it needs was not made", task.label)
            self.failures += 1
            return False
        return True

    def parents(self, task: Task) -> dict[str, Stored]:
        return {stage: self.store.read(stage, key) for stage, key in task.parents.items()}

    @contextmanager
    def attempt(self, task: Task) -> Iterator[None]:
        """Record a task's failure and go on, unless the machine is at fault."""
        self.run.note(self.job, task, "started")
        try:
            yield
        except Exception as error:
            self.failures += 1
            expected = isinstance(error, FslmError | OSError)
            message = str(error) if expected else f"{type(error).__name__}: {error}"
            _log.error("%s: FAILED: %s", task.label, message, exc_info=not expected)
            with suppress(OSError):
                self.run.note(self.job, task, "failed", message=message)
            if isinstance(error, MemoryError) or getattr(error, "errno", 0) in _MACHINE_FAULTS:
                raise FslmError(f"{task.label}: {message}") from None

    def finish(self, task: Task, content: bytes, seconds: float) -> None:
        self.store.write(task.stage, task.key, content)
        self.run.note(self.job, task, "done", seconds)
        _log.info("%s: %s (%.1f s)", task.label, self.store.path(task.stage, task.key), seconds)
        if task.stage in ("train", "experiment"):
            done, total = self.run.count_one(task.stage), self.run.facts["totals"][task.stage]
            plural = STAGES[task.stage].plural
            self.say(f"{plural} {done}/{total}: {task.label} ({seconds:.1f} s)")

    def say(self, message: str) -> None:
        """On the terminal of a local run."""
        sys.stderr.write(f"{message}\n")

    def make(self, task: Task) -> None:
        with self.attempt(task):
            began = time.monotonic()
            content = stages.MAKERS[task.stage](task, self.parents(task))
            self.finish(task, content, time.monotonic() - began)

    def work(self) -> None:
        # What was under way when an earlier try died may have killed it, so it goes last.
        begun = {event.key for event in self.run.events(self.job)} | {*self.run.facts["suspects"]}
        tasks = sorted(self.run.tasks(self.job), key=lambda task: task.key in begun)
        for task in tasks:
            if not task.gpu and self.is_due(task):
                self.make(task)
        if networks := [task for task in tasks if task.gpu]:
            from fslm.workflow.network_jobs import train_networks

            train_networks(self, networks)


def _do(run: Run, job: str) -> int:
    if job == "report" or job.startswith("summary-"):
        from fslm.workflow import reporting

        reporting.do_job(run, job)
        return 0
    worker = Worker(run, job)
    worker.work()
    if "-" not in job:  # a job for one file, named by its key
        return int(worker.failures > 0)
    # A chunk succeeds despite failed tasks, so that the work after its other tasks goes on.
    run.receipt(job).write_text(json.dumps({"failures": worker.failures}))
    return 0


def main(folder: str, job: str) -> int:
    run = Run(Path(folder))
    logging.raiseExceptions = False  # a full disk must not bury its own message
    handler = logging.FileHandler(run.log(job), encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    for logger in (_log, logging.getLogger("py.warnings")):
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
    logging.captureWarnings(True)
    if slurm_job := os.environ.get("SLURM_JOB_ID"):
        granted = os.environ.get("CUDA_VISIBLE_DEVICES", "none")
        _log.info("SLURM job %s on %s; GPUs granted: %s", slurm_job, platform.node(), granted)
    try:
        return _do(run, job)
    except (FslmError, OSError) as error:
        _log.error("%s", error)
        print(f"fslm: {error}", file=sys.stderr)
        return 1
