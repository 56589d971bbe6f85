"""This module plans the study in the Snakemake process that the user started.

The plan lists the study's tasks. Each task makes one stored file, and is identified by that file's
key (a hash). `Progress` knows which of these files exist, and `Packer` assigns the others to jobs.
A chunk is a job that makes many files. It runs under a rule such as `train_chunk`.

A report is about either the study or an experiment. The study has one cell for each model, which
holds the model with the tasks that score it. An experiment is one of the built-in spectral
experiments, which are separate from the study, and its tasks are called trials. An outline lists
one report's cells or trials, and so the files that the report reads.

A `Wiring` is the object that the Snakefile's rules ask for their inputs and resources.
"""

import gc
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from fslm.core.errors import FslmError
from fslm.engine.runs.folder import Job, Run
from fslm.engine.runs.timings import Timings
from fslm.engine.scheduling.chunks import Packer
from fslm.engine.scheduling.gpus import ANY_GPU, visible_gpus
from fslm.engine.scheduling.resources import ExecutionSite, report_job
from fslm.engine.workflow.snakemake import Snakemake
from fslm.engine.workflow.terminal import Terminal
from fslm.engine.workflow.wiring import Wiring, exit_on_error, job_name
from fslm.study.config import load_study
from fslm.study.outline import Outline
from fslm.study.overrides import parse_assignments
from fslm.study.plan import Plan
from fslm.study.progress import Progress
from fslm.study.stages import JOB_KINDS
from fslm.study.stages.training import TRAINING
from fslm.study.tasks import Task


def _shorten_path(path: Path) -> Path:
    """Return a path relative to the current folder if it lies inside it, for shorter messages."""
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


@contextmanager
def no_garbage_collection() -> Iterator[None]:
    """Turn the garbage collector off in the block, and exempt the objects made so far from it.

    A plan consists of very many objects, none of which is garbage. Searching them would take a
    third of the time spent on planning.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


class PlannedWiring(Wiring):
    """An object that answers the rules' questions from a plan of the study, which it makes itself.

    It has two subclasses. `Controller` runs the study, and `Viewer` serves the options that only
    show the workflow, such as --dag. Each decides, in `_plan_report`, which files the report waits
    for.
    """

    def __init__(self, snakemake: Snakemake) -> None:
        paths = [_shorten_path(path) for path in snakemake.config_files]
        study = load_study(paths, parse_assignments(snakemake.config_assignments))
        self.snakemake = snakemake
        self.plan = Plan(study)
        self.progress = Progress(self.plan)
        execution = study.execution
        gpu_rules = (f"{kind.name}_chunk" for kind in JOB_KINDS if kind.may_use_gpu)
        # A GPU is requested if the config allows one, and Snakemake's profile or command line gives
        # one of those rules a resource such as gpu=1.
        gpu_requested = execution.may_use_gpu and any(map(snakemake.asks_for_gpu, gpu_rules))
        # A cluster's GPUs cannot be seen from here, so the request is the only sign that jobs will
        # have one. On this machine, `packer` looks for the GPUs themselves.
        self._needs_cuda = (gpu_requested and snakemake.on_cluster) or execution.device == "cuda"
        # These facts about the run are written to its folder, where its jobs read them.
        self.facts = {
            "name": study.name,
            "results": str(study.results),
            "execution": execution.model_dump(),
            "training_environment": "cuda" if self._needs_cuda else "cpu",
        }
        super().__init__(snakemake, Run.new(study.results), self.facts)
        self.terminal = Terminal(snakemake.output_settings, self.results, self.run.folder)
        # Both dictionaries are indexed by the name of the job that writes the report.
        self.outlines: dict[str, Outline] = {}
        self._report_inputs: dict[str, list[str]] = {}

    @cached_property
    def packer(self) -> Packer:
        """Return the object that assigns this run's tasks to jobs."""
        execution = self.plan.study.execution
        on_cluster = self.snakemake.on_cluster
        absent = (
            task for task in self.plan.tasks.values() if task.key not in self.progress.existing
        )
        trains_here = not on_cluster and any(task.trains_network for task in absent)
        gpus = visible_gpus() if execution.may_use_gpu and trains_here else []
        if not gpus and self._needs_cuda:
            gpus = [ANY_GPU]
        timings = Timings.of_earlier_runs(self.results)
        return Packer(ExecutionSite(execution, on_cluster, self.snakemake.cores, gpus, timings))

    def _checkpoints_by_learner(self) -> dict[str, list[str]]:
        paths = defaultdict(list)
        for cell in self.plan.cells:
            checkpoint_key = cell.model
            paths[cell.learner].append(f"{self.results}/{TRAINING.relative_path(checkpoint_key)}")
        return dict(paths)

    def _task(self, key: str) -> Task | None:
        """Return the task with this key, or None if the key is a stored file of another study.

        Any other unknown key ends the run with an error.
        """
        if key not in self.plan.tasks and key not in self.progress.existing:
            # The key may be that of an experiment's trial. Experiments are not part of the study,
            # so the plan lacks their tasks until they are asked for.
            self.plan.add_experiments()
            if key not in self.plan.tasks:
                with exit_on_error():
                    raise FslmError(
                        f"no file of study {self.plan.study.name} has the key {key}; "
                        "give its study's config with --configfile"
                    )
        return self.plan.tasks.get(key)

    def _job(self, name: str) -> Job:
        """Return the job with this name, planning it first if it is a job for a single file."""
        if name in self.outlines:
            outline = self.outlines[name]
            # An outline has either cells or trials, and the job's cost grows with their number.
            return report_job(len(outline.cells) + len(outline.trials))
        if name not in self.packer.jobs:
            task = self._task(name)  # A job for a single file has that file's key as its name.
            if task is None:
                # The file is stored and belongs to another study, so its job has nothing to do.
                return Job(seconds=0, megabytes=0, after=[], keys=[])
            self.packer.add_single(task)
        return self.packer.jobs[name]

    def report_inputs(self, wildcards: Any) -> list[str]:
        """Return the files that a report waits for, and tell Snakemake if the report is current."""
        job = job_name(wildcards)
        if job not in self.outlines:
            with exit_on_error():
                # The wildcard `name` is an experiment's name. The study's own report has none.
                outline = Outline.of(self.plan, wildcards.get("name"))
            self.outlines[job] = outline
            with no_garbage_collection():
                current = self.progress.is_current(outline)
                self._report_inputs[job] = self._plan_report(outline, current)
            if current:
                # Keep Snakemake from taking the report's files for out of date.
                self.snakemake.trust(outline.folder.glob("*.*"))
            else:
                # Have Snakemake write the report again, even though its old files exist.
                self.snakemake.force(outline.folder.glob("*.*"))
        return self._report_inputs[job]

    def _plan_report(self, outline: Outline, current: bool) -> list[str]:
        """Return the inputs of the job that writes this report. `current` says it is up to date."""
        raise NotImplementedError
