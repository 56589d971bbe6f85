"""This module makes each of a job's files that does not exist yet.

A job is one process that Snakemake starts, as part of a run (one invocation of Snakemake). Each of
its tasks makes one stored file, which is named by a hash called its key. The task's stage, such as
`dataset` or `train`, holds the code that makes the file. The worker reports what happens as events,
which are lines in the run's folder.
"""

import errno
import logging
import os
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fslm.core.errors import FslmError, clip_message, is_out_of_memory, memory_message
from fslm.engine.runs.folder import Run
from fslm.engine.runs.timings import timing_group
from fslm.engine.scheduling import gpus
from fslm.study.inputs import Inputs
from fslm.study.stages import STAGES, input_files, open_store, read_inputs
from fslm.study.tasks import Task
from fslm.study.top_level import Execution

# These errors of the disk would fail every later task too, so they end the job.
_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EIO)
_log = logging.getLogger("fslm")


class Worker:
    """The object that does a job's tasks, stores their files, and records how each task ended.

    A pool is a list of tasks that several jobs on this machine share; these are the pooled jobs.
    Such a job trains only the networks that it is the first to claim. If it trains on the CPU, it
    also scores them.
    """

    def __init__(self, run: Run, job: str, tasks: list[Task]) -> None:
        self.run = run
        self.job = job
        self.tasks = tasks
        self.store = open_store(Path(run.facts["results"]))
        self.execution = Execution.parse(run.facts["execution"])
        self.short_of_memory = False
        self._pooled = run.job(job).pooled
        self._said: set[str] = set()
        # In a pool, this maps each network's key to the tasks that score that network.
        self._scoring_tasks = defaultdict(list)
        if self._pooled:
            for task in tasks:
                if not task.trains_network:
                    self._scoring_tasks[task.inputs["model"]].append(task)

    def claims(self, key: str) -> bool:
        """Try to claim a network, and return whether this job is the one to train and score it."""
        return not self._pooled or self.run.claim(key, self.job)

    def is_due(self, task: Task) -> bool:
        """Return whether a task's file is missing and all its inputs exist.

        This is checked at the last moment, since an earlier try of the job, or another study, may
        have made the file.
        """
        if self.store.path(task.stage, task.key).exists():
            _log.info("%s: exists already", task.label)
            return False
        if not all(self.store.path(*file).exists() for file in input_files(task).values()):
            _log.info("%s: skipped, since a file that it needs is not there", task.label)
            return False
        return True

    def inputs(self, task: Task) -> Inputs:
        """Read a task's input files from the store."""
        return read_inputs(self.store, task)

    @contextmanager
    def attempt(self, task: Task) -> Iterator[None]:
        """Mark a task as started. If the block raises, record the task as failed and go on.

        Only an error of the disk ends the job.
        """
        self.run.note(self.job, "started", task.key)
        try:
            yield
        except Exception as error:
            expected = isinstance(error, FslmError | OSError)
            if is_out_of_memory(error):
                message = memory_message(error)
            elif expected:
                message = clip_message(str(error))
            else:
                message = clip_message(f"{type(error).__name__}: {error}")
            # An exception in a plug-in arrives as the `__cause__` of an FslmError that names the
            # plug-in. Its author needs the traceback too.
            self.fail(task, message, with_traceback=not expected or bool(error.__cause__))
            # The supervisor reads this flag, so that a cluster job can be tried with more memory.
            self.short_of_memory |= is_out_of_memory(error.__cause__ or error)
            if getattr(error, "errno", 0) in _DISK_ERRORS:
                raise FslmError(f"{task.label}: {message}") from None

    def fail(self, task: Task, message: str, with_traceback: bool = False) -> None:
        """Record a task's failure in the job's log and in the run's events."""
        _log.error("%s: FAILED: %s", task.label, message, exc_info=with_traceback)
        with suppress(OSError):
            self.run.note(self.job, "failed", task.key, message=message)

    def finish(self, task: Task, content: bytes, seconds: float, device: str = "cpu") -> None:
        """Store a task's file, and record that the task is done and how long it took."""
        self.store.write(task.stage, task.key, content)
        self.run.note(
            self.job,
            "done",
            task.key,
            seconds=seconds,
            guessed_seconds=task.seconds,
            group=timing_group(task, device),
        )
        _log.info("%s: %s (%.1f s)", task.label, self.store.path(task.stage, task.key), seconds)

    def say(self, message: str) -> None:
        """Show a message on the run's terminal, unless this worker has already shown it."""
        if message not in self._said:
            self._said.add(message)
            _log.info("%s", message)
            self.run.note(self.job, "note", message=message)

    def make(self, task: Task) -> None:
        """Make and store a task's file if it is due. Networks are trained by `NetworkQueue`."""
        if self.is_due(task):
            with self.attempt(task):
                began = time.monotonic()
                content = STAGES[task.stage].make(self.inputs(task))
                self.finish(task, content, time.monotonic() - began)

    def score_network(self, network: str) -> None:
        """Score the network with this key, if this is a pooled job and has not done so yet."""
        for task in self._scoring_tasks.pop(network, []):
            self.make(task)

    def _restrict_gpus(self) -> None:
        """Let torch see only this job's GPU, or none, since AdamW opens any GPU that it can see.

        The job's `gpu` is a GPU's name, or None for no GPU, or ANY_GPU for whichever GPU the job
        was given. In the last case the environment is left as it is.
        """
        gpu = self.run.job(self.job).gpu
        if gpu:
            os.environ[gpus.GPU_VARIABLE] = gpu
        elif gpu is None:
            # A user's Snakemake profile may obtain a GPU by an option that fslm does not recognise.
            # The job then keeps that GPU although none was planned.
            granted = self.run.facts["on_cluster"] and gpus.GPU_VARIABLE in os.environ
            if not (granted and self.execution.may_use_gpu):
                os.environ[gpus.GPU_VARIABLE] = ""

    def work(self) -> None:
        """Do all the job's tasks."""
        self._restrict_gpus()
        for task in self.tasks:
            if not (task.trains_network or self._pooled):
                self.make(task)
        networks = [task for task in self.tasks if task.trains_network]
        if any(not self.store.path(task.stage, task.key).exists() for task in networks):
            # This import loads torch, so it waits until there is a network to train.
            from fslm.engine.jobs.networks import NetworkQueue

            NetworkQueue(self, networks).work()
        # A pooled job without a GPU also scores the pool's networks that were stored already, by an
        # earlier try of the job or by another study. It claims no other network, since the job that
        # is to train one would then pass it over.
        if self.run.job(self.job).gpu is None:
            for network, tasks in list(self._scoring_tasks.items()):
                is_stored = self.store.path(*input_files(tasks[0])["model"]).exists()
                if is_stored and self.claims(network):
                    self.score_network(network)
