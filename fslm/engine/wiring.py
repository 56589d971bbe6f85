"""What the Snakefile's rules ask for: paths, resources and inputs."""

import os
import shlex
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fslm.core.errors import FslmError
from fslm.engine import chunks
from fslm.engine.runs import Job, Run
from fslm.engine.snakemake import Snakemake
from fslm.engine.stopping import OWNER_VARIABLE
from fslm.store.keys import KEY_PATTERN, relative_path
from fslm.study.experiments import NAMES

RUN_VARIABLE = "FSLM_RUN"


@contextmanager
def one_message() -> Iterator[None]:
    """Snakemake would wrap an exception in a traceback."""
    try:
        yield
    except (FslmError, OSError) as error:
        print(f"fslm: {error}", file=sys.stderr)
        sys.exit(1)


class Wiring:
    """Paths and resources. This much serves a cluster job, which plans nothing."""

    def __init__(
        self, snakemake: Snakemake, run: Run, facts: Mapping[str, Any], jobs: dict[str, Job]
    ) -> None:
        self.run, self.jobs = run, jobs
        self.results = Path(facts["results"])
        self.folder = self.results / facts["name"]
        self.experiment_names = NAMES
        self._max_minutes = facts["execution"]["max_minutes"]
        self._training_environment = facts["training_environment"]
        own, bundled = (folder / "envs" for folder in snakemake.snakefile_folders)
        self._environments = own if own.is_dir() else bundled
        python = "python" if snakemake.uses_conda else sys.executable
        launcher = Path(__file__).with_name("job_script.py")
        self.worker = shlex.join([python, "-P", str(launcher), str(run.folder)])
        os.environ |= {RUN_VARIABLE: str(run.folder), OWNER_VARIABLE: str(os.getpid())}

    def store_file(self, stage: str) -> str:
        return str(self.results / relative_path(stage, f"{{job,{KEY_PATTERN}}}"))

    def receipt(self, group: str) -> str:
        return str(self.run.receipt(f"{{job,{group}-[0-9]+}}"))

    def log(self, job: str = "{job}") -> str:
        return str(self.run.log(job))

    def environment(self, training: bool = False) -> str:
        name = self._training_environment if training else "cpu"
        return str(self._environments.absolute() / f"{name}.yaml")

    def experiment_folder(self, name: str) -> Path:
        return self.results / "experiments" / name

    def job(self, name: str) -> Job:
        return self.jobs[name]

    def minutes(self, wildcards: Any, attempt: int) -> int:
        job = self.job(wildcards.get("job", "report"))
        return chunks.minutes_to_ask(job.seconds, attempt, self._max_minutes)

    def megabytes(self, wildcards: Any, attempt: int) -> int:
        return chunks.megabytes_to_ask(self.job(wildcards.get("job", "report")), attempt, False)

    def training_megabytes(self, wildcards: Any, attempt: int) -> int:
        return chunks.megabytes_to_ask(self.job(wildcards.job), attempt, True)

    def inputs(self, wildcards: Any) -> list[str]:
        return []

    def report_inputs(self, wildcards: Any) -> list[str]:
        return []

    def experiment_inputs(self, wildcards: Any) -> list[str]:
        return []

    def begin(self) -> None: ...

    def end(self, succeeded: bool) -> None: ...
