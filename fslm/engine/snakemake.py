"""All that fslm takes from inside Snakemake, which promises none of it.

Check each line here before widening the range of versions in pyproject.toml.
"""

import sys
from pathlib import Path
from typing import Any

_DRAWING_FLAGS = ("--rulegraph", "--filegraph", "--report")


class Snakemake:
    def __init__(self, workflow: Any) -> None:
        """`workflow` is the global of that name in a Snakefile."""
        self._workflow = workflow

    @property
    def is_main_process(self) -> bool:
        """False in a cluster job, which reads the Snakefile again."""
        return self._workflow.is_main_process

    @property
    def config_files(self) -> list[Path]:
        return list(self._workflow.overwrite_configfiles)

    @property
    def config_assignments(self) -> list[str]:
        """The texts after --config, before Snakemake has read any value as a number."""
        return list(self._workflow.config_settings.config_args or [])

    @property
    def cores(self) -> int:
        return self._workflow.resource_settings.cores or 1

    def sets_resources_of(self, rule: str) -> bool:
        return rule in self._workflow.resource_settings.overwrite_resources

    @property
    def runs_jobs_here(self) -> bool:
        return self._workflow.local_exec

    @property
    def uses_conda(self) -> bool:
        methods = self._workflow.deployment_settings.deployment_method
        return any(method.name == "CONDA" for method in methods)

    @property
    def snakefile_folders(self) -> tuple[Path, Path]:
        """That of the user's Snakefile, and that of the one being read."""
        return Path(self._workflow.basedir), Path(str(self._workflow.current_basedir))

    @property
    def drawing(self) -> str | None:
        """The flag that asks for a picture of the workflow, and not for its files."""
        flags = (argument.split("=")[0] for argument in sys.argv)
        return next((flag for flag in flags if flag in _DRAWING_FLAGS), None)

    def force(self, output: Path) -> None:
        """As --force does. Snakemake takes an old output as current, whatever it lacks."""
        self._workflow.dag.forcefiles.add(str(output))
