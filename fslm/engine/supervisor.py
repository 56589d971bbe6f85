"""One job of a run: its log, its receipt, and going on after a task kills its process."""

import json
import logging
import os
import platform
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from fslm.core.errors import FslmError, is_out_of_memory, memory_message
from fslm.engine.runs import Run
from fslm.engine.stopping import INTERRUPTED, exit_with, owner_is_running
from fslm.engine.worker import Worker
from fslm.store.files import Store
from fslm.study.tasks import Task

# How a worker process ends. Anything else is a crash.
_FINISHED, _SHORT_OF_MEMORY, _FAULT = 70, 71, 72
# One more than `retries` in profiles/slurm.
_CLUSTER_TRIES = 3
_log = logging.getLogger("fslm")


def run_and_exit(work: Callable[[], int], fault: int = 1) -> NoReturn:
    status = fault
    try:
        status = work()
    except (FslmError, OSError) as error:
        _log.error("%s", error)
        print(f"fslm: {error}", file=sys.stderr)
    except KeyboardInterrupt:
        status = INTERRUPTED
    except Exception as error:
        if is_out_of_memory(error):
            _log.error("%s", memory_message(error))
            print(f"fslm: {memory_message(error)}", file=sys.stderr)
        else:
            _log.exception("a fault in fslm itself")
            sys.excepthook(*sys.exc_info())
    finally:
        try:
            sys.stdout.flush()
        finally:
            # All is written. Unloading torch takes a second, in which Snakemake, if
            # interrupted, would delete the finished output.
            os._exit(status)


def _in_a_child(worker: Worker) -> int:
    parent = os.getpid()

    def work() -> int:
        exit_with(parent)
        # Ctrl-C just ends it, so that a KeyboardInterrupt can only be a plug-in's own.
        if callable(signal.getsignal(signal.SIGINT)):
            signal.signal(signal.SIGINT, signal.SIG_DFL)
        worker.work()
        return _SHORT_OF_MEMORY if worker.short_of_memory else _FINISHED

    child = os.fork()
    if child == 0:
        run_and_exit(work, _FAULT)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def _work_through(run: Run, job: str, waiting: list[Task]) -> int:
    """Gives _SHORT_OF_MEMORY also if a task killed its process, since that is the usual cause."""
    outcome = _FINISHED
    while True:
        began = time.time()
        status = _in_a_child(worker := Worker(run, job, waiting))
        outcomes = {event.key: event.outcome for event in run.events(job) if event.time >= began}
        culprits = [task for task in waiting if outcomes.get(task.key) == "started"]
        if not culprits:
            return max(outcome, status) if status in (_FINISHED, _SHORT_OF_MEMORY) else _FAULT
        if not owner_is_running() or (status == _FAULT and not culprits[0].code):
            return _FAULT
        how = f"signal {signal.Signals(-status).name}" if status < 0 else f"status {status}"
        hint = ", as when memory runs out" if status == -signal.SIGKILL else ""
        for task in culprits:
            place = f"{task.code}: " if task.code else ""
            worker.fail(task, f"{place}its process died with {how}{hint}")
        waiting, outcome = [task for task in waiting if task.key not in outcomes], _SHORT_OF_MEMORY


def _make_files(run: Run, job: str) -> int:
    tasks, outcomes = run.tasks(job), set()
    # Each plug-in has a process to itself: what it changes there reaches no other learner.
    for code in dict.fromkeys(task.code for task in tasks):
        outcomes.add(_work_through(run, job, [task for task in tasks if task.code == code]))
        if _FAULT in outcomes:
            return 1
    store = Store(Path(run.facts["results"]))
    missing = sum(not store.path(task.stage, task.key).exists() for task in tasks)
    if "-" not in job:  # a job for one file, named by its key
        return int(missing > 0)
    more_may_help = _SHORT_OF_MEMORY in outcomes and "SLURM_JOB_ID" in os.environ
    if more_may_help and run.facts["on_cluster"] and run.count_one(job) < _CLUSTER_TRIES:
        return 1
    # A chunk succeeds despite failed tasks, so that the work after its other tasks goes on.
    run.receipt(job).write_text(json.dumps({"missing": missing}))
    return 0


def _open_log(run: Run, job: str) -> None:
    logging.raiseExceptions = False  # a full disk must not bury its own message
    handler = logging.FileHandler(run.log(job), encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s"))
    for logger in (_log, logging.getLogger("py.warnings")):
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
    logging.captureWarnings(True)
    # Such as the loss of CUDA graphs. A task's failure is named when the run closes.
    terminal = logging.StreamHandler()
    terminal.addFilter(lambda record: record.levelno == logging.WARNING)
    _log.addHandler(terminal)
    if slurm_job := os.environ.get("SLURM_JOB_ID"):
        granted = os.environ.get("CUDA_VISIBLE_DEVICES", "none")
        _log.info("SLURM job %s on %s; GPUs granted: %s", slurm_job, platform.node(), granted)


def do_job(run: Run, job: str) -> int:
    _open_log(run, job)
    if job != "report" and not job.startswith("summary-"):
        return _make_files(run, job)
    exit_with(os.getppid())
    from fslm.engine import report_jobs

    if job == "report":
        report_jobs.report_of_run(run)
    else:
        report_jobs.summary_of_run(run, job.removeprefix("summary-"))
    return 0
