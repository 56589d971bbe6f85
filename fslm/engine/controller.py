"""In the process that the user started: plan the study, and tell Snakemake which jobs to run.

A file that exists never enters Snakemake's graph, so no date or metadata can rerun it.
"""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from fslm.core.errors import FslmError
from fslm.engine import chunks
from fslm.engine.runs import Job, Run
from fslm.engine.snakemake import Snakemake
from fslm.engine.stopping import Terminator
from fslm.engine.wiring import RUN_VARIABLE, Wiring, one_message
from fslm.formats.config_yaml import format_config
from fslm.store.files import Store
from fslm.store.keys import STAGES
from fslm.study.config import Execution, load_study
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
        jobs = {name: Job(*job) for name, job in run.facts["jobs"].items()}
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
        self.progress = Progress(self.plan)
        execution: Execution = study.execution
        # The executor is not known yet, least of all in a dry-run; the profile's requests are.
        on_cluster = snakemake.sets_resources_of("train_chunk")
        may_use_gpu = execution.device != "cpu" and execution.backend != "compiled"
        wants_cuda = execution.device == "cuda" or (may_use_gpu and on_cluster)
        cores = snakemake.cores
        # Asking torch would take seconds. A wrong guess changes only the chunks' sizes.
        has_gpu = may_use_gpu and (wants_cuda or Path("/dev/nvidiactl").exists())
        self._sizing = chunks.Sizing(execution.chunk_size, cores, on_cluster, has_gpu)
        self._may_use_gpu = may_use_gpu or not on_cluster
        self._drawing = snakemake.drawing
        self._report_inputs: list[str] | None = None
        self._trials: dict[str, list[str]] = {}
        self.facts = {
            "name": study.name,
            "results": str(study.results),
            "config": format_config(study.values),
            "on_cluster": on_cluster,
            "trials": self._trials,
            "execution": execution.model_dump(),
            "training_environment": "cuda" if wants_cuda else "cpu",
        }
        report = Job(60 + 0.01 * len(self.plan.cells), 200.0 * len(self.plan.cells), [], [])
        super().__init__(snakemake, Run.new(study.results), self.facts, {"report": report})

    def _path(self, task: Task) -> str:
        return str(Store(self.results).path(task.stage, task.key))

    def _missing(self, tasks: list[Task]) -> list[str]:
        return [self._path(task) for task in tasks if task.key not in self.progress.existing]

    def job(self, name: str) -> Job:
        if name not in self.jobs:
            if name in self.progress.existing and name not in self.plan.tasks:
                return Job(0, 0, [], [])
            self.jobs[name] = chunks.job_of([self._task(name)], [])
        return self.jobs[name]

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
        return [self._path(task) for task in parents] if self._drawing else self._missing(parents)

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
        if self._sizing.chunk_size == 1:
            return self._missing(self.progress.missing_measures())
        self.jobs |= chunks.pack(missing, self._sizing, self._may_use_gpu)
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
        with one_message():
            tasks = [self.plan.tasks[key] for job in self.jobs.values() for key in job.keys]
            self._check_device(tasks)
            due = {task.key: task.stage for task in tasks if task.key not in self.progress.existing}
            self.facts["totals"] = {stage: list(due.values()).count(stage) for stage in STAGES}
            self.run.freeze(self.facts, self.jobs, self.plan.tasks)
        self._terminator = Terminator(self.snakemake.runs_jobs_here)

    def _check_device(self, tasks: list[Task]) -> None:
        execution, here = self.plan.study.execution, self.snakemake.runs_jobs_here
        in_this_environment = here and not self.snakemake.uses_conda
        if (
            execution.device == "cuda"
            and in_this_environment
            and any(task.trains_network for task in tasks)
        ):
            from fslm.learners.neural.dispatch import choose_device

            choose_device(execution.device, execution.backend)

    def end(self, succeeded: bool) -> None:
        from fslm.engine.run_summary import close_run

        self._terminator.close()
        with one_message():
            with suppress(OSError):  # a full disk has its own message
                self.run.end()
            if self._terminator.asked:
                raise FslmError("stopped by SIGTERM; run again to go on")
            for name in self._trials if succeeded else []:
                print(f"Experiment {name}: {self.experiment_folder(name)}")
            close_run(self.plan, self.run, self._report_inputs is not None, succeeded)
