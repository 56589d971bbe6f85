"""Make each of a job's files that does not exist yet."""

import errno
import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fslm.core.errors import FslmError, clipped, is_out_of_memory, memory_message
from fslm.engine.runs import Run
from fslm.store.files import Store
from fslm.store.keys import STAGES
from fslm.study import stages
from fslm.study.config import Execution
from fslm.study.inputs import Inputs
from fslm.study.tasks import Task

# These would fail every later task too.
_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EIO)
_log = logging.getLogger("fslm")


class Worker:
    def __init__(self, run: Run, job: str, tasks: list[Task]) -> None:
        self.run, self.job, self.tasks = run, job, tasks
        self.store = Store(Path(run.facts["results"]))
        self.execution = Execution.parse(run.facts["execution"])
        self.short_of_memory = False

    def is_due(self, task: Task) -> bool:
        """Checked at the last moment: an earlier try, or another study, may have made it."""
        if self.store.path(task.stage, task.key).exists():
            _log.info("%s: exists already", task.label)
            return False
        if not all(self.store.path(*parent).exists() for parent in task.parents.items()):
            _log.info("%s: skipped, since a file that it needs was not made", task.label)
            return False
        return True

    def inputs(self, task: Task) -> Inputs:
        parents = task.parents.items()
        return Inputs(task, {stage: self.store.read(stage, key) for stage, key in parents})

    @contextmanager
    def attempt(self, task: Task) -> Iterator[None]:
        """Record a task's failure and go on, unless the disk is at fault."""
        self.run.note(self.job, task, "started")
        try:
            yield
        except Exception as error:
            expected = isinstance(error, FslmError | OSError)
            message = str(error) if expected else f"{type(error).__name__}: {error}"
            message = memory_message(error) if is_out_of_memory(error) else clipped(message)
            # A plug-in's own error is the cause of the one that blames it.
            self.fail(task, message, with_traceback=not expected or bool(error.__cause__))
            self.short_of_memory |= is_out_of_memory(error.__cause__ or error)
            if getattr(error, "errno", 0) in _DISK_FAULTS:
                raise FslmError(f"{task.label}: {message}") from None

    def fail(self, task: Task, message: str, with_traceback: bool = False) -> None:
        _log.error("%s: FAILED: %s", task.label, message, exc_info=with_traceback)
        with suppress(OSError):
            self.run.note(self.job, task, "failed", message=message)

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
            content = stages.MAKERS[task.stage](self.inputs(task))
            self.finish(task, content, time.monotonic() - began)

    def work(self) -> None:
        for task in self.tasks:
            if not task.trains_network and self.is_due(task):
                self.make(task)
        if networks := [task for task in self.tasks if task.trains_network]:
            from fslm.engine.network_queue import train_networks

            train_networks(self, networks)
