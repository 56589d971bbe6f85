"""In the process that the user started: plan the study, and tell Snakemake which jobs to run."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

from fslm.core.atomic import write_atomically
from fslm.core.errors import FslmError
from fslm.engine import chunks, slurm
from fslm.engine.gpus import visible_gpus
from fslm.engine.monitor import Monitor, OutputFilter
from fslm.engine.retries import Retries
from fslm.engine.runs import Job, Run
from fslm.engine.snakemake import Snakemake
from fslm.engine.stopping import Terminator
from fslm.engine.timings import Timings
from fslm.engine.wiring import RUN_VARIABLE, Wiring, one_message
from fslm.store.files import Store
from fslm.study.config import load_study
from fslm.study.continuing import lines
from fslm.study.outline import Outline
from fslm.study.overrides import assignments
from fslm.study.plan import Plan
from fslm.study.progress import Progress
from fslm.study.tasks import Task


def wire(workflow: Any) -> Wiring:
    """The one call that the Snakefile makes."""
    snakemake = Snakemake(workflow)
    with one_message():
        if snakemake.is_main_process:
            with _no_garbage_collection():
                return Controller(snakemake)
        run = Run(Path(os.environ[RUN_VARIABLE]))
        jobs = {name: run.job(name) for name in run.facts["jobs"]}
        return Wiring(snakemake, run, run.facts, jobs)


@contextmanager
def _no_garbage_collection() -> Iterator[None]:
    """A plan is a great many objects that all stay; searching them is a third of its time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _shown(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


class Controller(Wiring):
    def __init__(self, snakemake: Snakemake) -> None:
        paths = [_shown(path) for path in snakemake.config_files]
        study = load_study(paths, assignments(snakemake.config_assignments))
        self.snakemake, self.plan = snakemake, Plan(study)
        self.progress, execution = Progress(self.plan), study.execution
        self.plan.tasks |= self.progress.continuing  # at their true cost
        self._output = OutputFilter(snakemake.is_dry_run)
        snakemake.filter_output(
            lambda record, kind: snakemake.is_verbose or self._output(record, kind)
        )
        self._drawing = snakemake.drawing
        self._report_inputs: list[str] | None = None
        self._trials: dict[str, list[str]] = {}
        asks = (
            execution.may_use_gpu and snakemake.on_cluster and snakemake.asks_for_gpu("train_chunk")
        )
        self._needs_cuda = asks or execution.device == "cuda"
        self.facts = {
            "name": study.name,
            "results": str(study.results),
            "trials": self._trials,
            "execution": execution.model_dump(),
            "training_environment": "cuda" if self._needs_cuda else "cpu",
        }
        report = chunks.report_job(len(self.plan.cells))
        super().__init__(snakemake, Run.new(study.results), self.facts, {"report": report})
        self._retries = Retries(self.run)

    @cached_property
    def site(self) -> chunks.Site:
        execution, on_cluster = self.plan.study.execution, self.snakemake.on_cluster
        trains = any(
            task.trains_network and task.key not in self.progress.existing
            for task in self.plan.tasks.values()
        )
        gpus = visible_gpus() if execution.may_use_gpu and trains and not on_cluster else []
        timings = Timings.of_earlier_runs(self.results)
        return chunks.Site(
            execution, on_cluster, self.snakemake.cores, gpus or [""] * self._needs_cuda, timings
        )

    def _path(self, task: Task) -> str:
        return str(Store(self.results).path(task.stage, task.key))

    def _missing(self, tasks: list[Task]) -> list[str]:
        return [self._path(task) for task in tasks if task.key not in self.progress.existing]

    def job(self, name: str) -> Job:
        if name not in self.jobs:
            if name in self.progress.existing and name not in self.plan.tasks:
                return Job(0, 0, [], [])
            self.jobs[name] = chunks.job_for_one(self._task(name), self.site, len(self.jobs))
        return self.jobs[name]

    def minutes(self, wildcards: Any, attempt: int) -> int:
        return super().minutes(
            wildcards, attempt + self._retries.timeouts[wildcards.get("job", "")]
        )

    def _task(self, key: str) -> Task:
        if key not in self.plan.tasks:
            self.plan.add_experiments()
        if key not in self.plan.tasks:
            with one_message():
                raise FslmError(
                    f"no file of study {self.plan.study.name} has the key {key}; "
                    "give its study's config with --configfile"
                )
        return self.plan.tasks[key]

    def inputs(self, wildcards: Any) -> list[str]:
        name = wildcards.job
        if "-" in name:
            return [str(self.run.receipt(earlier)) for earlier in self.jobs[name].after]
        self.job(name)
        if name in self.progress.existing and not self._drawing:
            return []
        parents = [self.plan.tasks[key] for key in self._task(name).parents.values()]
        if self._drawing:
            return [self._path(task) for task in parents]
        return self._missing([*parents, *self._shorter.get(name, ())])

    @cached_property
    def _shorter(self) -> dict[str, list[Task]]:
        """With a job for each file, a network waits for the one that it continues."""
        networks = (task for task in self.progress.missing["train"] if task.trains_network)
        each = lines(networks) if self.plan.study.execution.chunk_size == 1 else []
        return {longer.key: [shorter] for line in each for shorter, longer in pairwise(line)}

    def report_inputs(self, wildcards: Any) -> list[str]:
        if self._drawing:
            # One model's lineage shows the pipeline, whatever is left to do.
            for cell in self.plan.cells:
                if self.progress.existing.issuperset(cell.evaluation.parents.values()):
                    return [self._path(cell.evaluation)]
            return (
                [] if self._drawing == "--report" else [self._path(self.plan.cells[0].evaluation)]
            )
        if self._report_inputs is None:
            self._report_inputs = self._plan_report()
        return self._report_inputs

    def _plan_report(self) -> list[str]:
        missing = self.progress.missing
        current = self.progress.report_is_current()
        print(self.progress.table(current), flush=True)
        if current:
            return []
        self.snakemake.force(self.folder / "report.html")
        if self.plan.study.execution.chunk_size == 1:
            return self._missing(self.progress.missing_measures())
        self.jobs |= chunks.pack(missing, self.site)
        last = (name for name in self.jobs if name.startswith("evaluate-"))
        return [str(self.run.receipt(name)) for name in last]

    def experiment_inputs(self, wildcards: Any) -> list[str]:
        with one_message():
            tasks = self.plan.add_experiment(wildcards.name)
        self._trials[wildcards.name] = [task.key for task in tasks]
        if not self.progress.is_current(self.experiment_folder(wildcards.name), None, tasks):
            self.snakemake.force(self.experiment_folder(wildcards.name) / "table.csv")
        return self._missing(tasks)

    def begin(self) -> None:
        """Called when jobs are about to run, and so never in a dry-run."""
        snakemake, keys = (
            self.snakemake,
            set[str]().union(*(job.keys for job in self.jobs.values())),
        )
        due = [self.plan.tasks[key] for key in keys - self.progress.existing]
        with one_message():
            self._check_device(due)
            if self._report_inputs is not None:
                write_atomically(self.run.outline, Outline.of(self.plan).encoded())
            self.run.freeze(
                {**self.facts, "on_cluster": snakemake.on_cluster}, self.jobs, self.plan.tasks
            )
        at_once = min(
            snakemake.jobs_at_once,
            max(1, sum(name.startswith("train") for name in self.jobs) or len(self.jobs)),
        )
        self._monitor = Monitor(
            self.run, due, self.site.timings, at_once, redraw=not snakemake.is_verbose
        )
        self._terminator = Terminator(not snakemake.on_cluster, self._fall_silent)
        self._output.running = True
        snakemake.on_job_error(self._job_failed)
        snakemake.watch_slurm(slurm.Watcher())

    def _fall_silent(self) -> None:
        self._output.stopping = True

    def _job_failed(self, rule: str, log: str, message: str) -> bool:
        """Gives whether it may be tried again without that counting as a retry."""
        job = Path(log).stem
        if Path(log) != self.run.log(job) or self._output.stopping:  # a rule of the user's own
            return False
        self._output.told.add(rule)
        cause = slurm.cause_of(message) or "its job ended with an error"
        again = self._retries.is_free(job, cause)
        with suppress(OSError):
            self.run.note(job, "lost", message=f"{rule}: {cause}")
        self._monitor.say(f"{rule}: {cause}" + ("; it goes on in a new job" if again else ""))
        return again

    def _check_device(self, tasks: list[Task]) -> None:
        here = not self.snakemake.on_cluster and not self.snakemake.uses_conda
        if (
            self.plan.study.execution.device == "cuda"
            and here
            and any(task.trains_network for task in tasks)
        ):
            from fslm.learners.neural.devices import why_no_gpu

            if cause := why_no_gpu():
                raise FslmError(f"execution.device is cuda, but {cause}; set it to auto or cpu")

    def end(self, succeeded: bool) -> None:
        from fslm.engine.run_summary import close_run

        self._terminator.close()
        self._monitor.close()
        self.snakemake.cancel_timers()
        with one_message():
            with suppress(OSError):  # a full disk has its own message
                self.run.end()
            if self._terminator.asked:
                raise FslmError("stopped; run again to go on")
            for name in self._trials if succeeded else []:
                print(f"Experiment {name}: {self.experiment_folder(name)}")
            close_run(self.plan, self.run, self._report_inputs is not None, succeeded)
