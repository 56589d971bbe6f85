"""All that fslm takes from inside Snakemake and its SLURM plug-in, which promise none of it.

Check each line here before widening the range of versions in pyproject.toml.
"""

import inspect
import logging
import shlex
import signal
import sys
import threading
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import redirect_stderr
from functools import partial
from io import StringIO
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from fslm.core.errors import FslmError, clipped
from fslm.engine.slurm import Watcher

_DRAWING_FLAGS = ("--rulegraph", "--filegraph", "--report")


class _Values(dict[str, Any]):
    """A job's resources, which the plug-in reads both as keys and as attributes."""

    __getattr__ = dict.__getitem__


class Arguments:
    """Snakemake's command line, together with its profiles."""

    def __init__(self, parser: Any, parsed: Any) -> None:
        self._parsed = parsed
        self._merge_resources(parser._default_config_files)

    @classmethod
    def of_this_process(cls) -> "Arguments | None":
        """None if a program calls Snakemake's API."""
        frame = inspect.currentframe()
        while frame and frame.f_code.co_name != "args_to_api":
            frame = frame.f_back
        return cls(frame.f_locals["parser"], frame.f_locals["args"]) if frame else None

    @classmethod
    def parse(cls, arguments: Sequence[str]) -> "Arguments":
        from snakemake.cli import parse_args

        with redirect_stderr(said := StringIO()):
            try:
                return cls(*parse_args(arguments))
            except (Exception, SystemExit) as error:
                cause = (
                    (said.getvalue().strip().splitlines() or [""])[-1]
                    if isinstance(error, SystemExit)
                    else error
                )
                raise FslmError(clipped(f"{arguments[-1]}: {cause}", 400)) from None

    def _merge_resources(self, profiles: Sequence[Path]) -> None:
        """Snakemake lets one resource on the command line replace all of a profile's."""
        from snakemake.cli import parse_set_resources
        from snakemake.profiles import ProfileConfigFileParser
        from snakemake.resources import Resources

        usual, given = Resources.default("full"), self._parsed.default_resources
        self.defaults, self.by_rule = given and usual.copy(), dict[str, Any]()
        layers = []
        for path in profiles:
            with open(path) as file:
                profile = ProfileConfigFileParser().parse(file)
            layers.append(parse_set_resources(profile.get("set-resources")))
            if given:
                self.defaults.update(
                    Resources.parse(profile.get("default-resources", []), allow_expressions=True)
                )
        for name, value in (given or {}).items():
            if name not in usual or value.raw != usual[name].raw:
                self.defaults.update(Resources({name: value}))
        for rule, own in (
            item for layer in (*layers, self._parsed.set_resources) for item in layer.items()
        ):
            self.by_rule.setdefault(rule, Resources()).update(own)

    @property
    def executor(self) -> str:
        return self._parsed.executor or "local"

    @property
    def on_cluster(self) -> bool:
        from snakemake_interface_executor_plugins.registry import ExecutorPluginRegistry

        return not ExecutorPluginRegistry().get_plugin(self.executor).common_settings.local_exec

    def asks_for_gpu(self, rule: str) -> bool:
        resources = {**(self.defaults or {}), **self.by_rule.get(rule, {})}
        texts = {name: str(resource.raw) for name, resource in resources.items()}
        counted = (
            text != "0"
            for name, text in texts.items()
            if name in ("gpu", "gpus", "nvidia_gpu", "gpu_model")
        )
        return any(counted) or any("gpu" in texts.get(name, "") for name in ("gres", "slurm_extra"))

    def sbatch_options(self, rule: str, own: Mapping[str, int]) -> list[str]:
        """What the SLURM plug-in would pass for a job of this rule, which asks for `own`."""
        from snakemake.resources import Resources
        from snakemake_executor_plugin_slurm import get_submit_command, set_gres_string
        from snakemake_interface_executor_plugins.registry import ExecutorPluginRegistry

        resources = (self.defaults or Resources()).copy()
        resources.update(Resources.from_mapping(own))
        resources.update(self.by_rule.get(rule, {}))
        context = {
            "input": SimpleNamespace(size_mb=0),
            "attempt": 1,
            "threads": 1,
            "rulename": rule,
            "async_run": None,
        }
        values = {
            name: r.evaluate({}, **context).value
            for name, r in resources.items()
            if not name.startswith("disk")
        }
        job = SimpleNamespace(resources=_Values(values), threads=1)
        flags = {"account": "-A", "partition": "-p"}
        places = {
            n: shlex.join([flag, str(at)]) if (at := values.get(f"slurm_{n}")) else ""
            for n, flag in flags.items()
        }
        fixed = {
            "run_uuid": "fslm-doctor",
            "slurm_logfile": "/dev/null",
            "comment_str": rule,
            "workdir": "",
        }
        settings = ExecutorPluginRegistry().get_plugin("slurm").get_settings(self._parsed)
        return shlex.split(
            get_submit_command(job, {**fixed, **places}, settings) + set_gres_string(job)
        )[1:]


def account_fault(account: str) -> str | None:
    """The SLURM plug-in submits nothing for an account that it cannot find."""
    from snakemake_executor_plugin_slurm.accounts import validate_account
    from snakemake_interface_common.exceptions import WorkflowError

    try:
        for name in account.replace(",", " ").split():
            validate_account(name, logging.getLogger("fslm"))
    except (WorkflowError, OSError) as error:
        return str(error)
    return None


class Snakemake:
    def __init__(self, workflow: Any) -> None:
        """`workflow` is the global of that name in a Snakefile."""
        self._workflow = workflow
        self._arguments = Arguments.of_this_process() if self.is_main_process else None
        if self._arguments:
            settings = workflow.resource_settings
            settings.overwrite_resources, settings.default_resources = (
                self._arguments.by_rule,
                self._arguments.defaults,
            )
            for cached in ("_parsed_overwrite_resources", "_parsed_default_resources"):
                vars(settings).pop(cached, None)
            if self.is_dry_run:  # or `fslm run -n | head` ends in a traceback
                signal.signal(signal.SIGPIPE, signal.SIG_DFL)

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

    @property
    def jobs_at_once(self) -> int:
        return (self._workflow.resource_settings.nodes or 1) if self.on_cluster else self.cores

    @property
    def on_cluster(self) -> bool:
        """In a dry-run the workflow's own executor is a stand-in, so the arguments say."""
        return self._arguments.on_cluster if self._arguments else not self._workflow.local_exec

    def asks_for_gpu(self, rule: str) -> bool:
        return bool(self._arguments and self._arguments.asks_for_gpu(rule))

    @property
    def is_verbose(self) -> bool:
        return self._workflow.output_settings.verbose

    @property
    def is_dry_run(self) -> bool:
        return self._workflow.output_settings.dryrun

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

    def cancel_timers(self) -> None:
        """Its scheduler leaves timers behind, which would hold up the exit for a second."""
        for thread in threading.enumerate():
            if isinstance(thread, threading.Timer) and "JobScheduler" in repr(thread.function):
                thread.cancel()

    def filter_output(self, shown: Callable[[logging.LogRecord, str], bool]) -> None:
        """`shown` is given each message for the terminal, and its kind. The log gets them all."""
        from snakemake.logging import get_event, logger

        for handler in logger.handlers:
            for own in (own for own in handler.filters if hasattr(own, "quiet")):
                # As in the first release's profile, where it also hid every job's error.
                if {str(quiet) for quiet in own.quiet} == {"rules", "host"}:
                    own.quiet = set()
            if handler.name == "DefaultStreamHandler":
                handler.addFilter(
                    lambda record: shown(record, str(getattr(get_event(record), "value", "")))
                )

    def on_job_error(self, handle: Callable[[str, str, str], bool]) -> None:
        """`handle` gets the rule, the job's log and the cause, and may grant one more attempt."""
        executor = self._workflow.scheduler._executor
        report = executor.report_job_error

        def report_job_error(submitted: Any, msg: str | None = None, **details: Any) -> None:
            job = submitted.job
            if not job.is_group() and job.log and handle(job.name, str(job.log[0]), msg or ""):
                job._attempt -= (
                    1  # the setter would forget the resources that are still to be freed
                )
            report(submitted, msg, **details)

        executor.report_job_error = report_job_error

    def watch_slurm(self, watch: Watcher) -> None:
        """Its plug-in takes a job that was pre-empted, or is no longer listed, as running.

        And it forgets every job when a query fails, or when the run is stopped during one.
        """
        executor = self._workflow.scheduler._executor
        if not hasattr(executor, "run_uuid") or not hasattr(executor, "_submitted_job_clusters"):
            return
        check, cancel = executor.check_active_jobs, executor.cancel_jobs
        soon = self._workflow.executor_settings.init_seconds_before_status_checks
        waiting: dict[str, Any] = {}  # by id, those last asked about that have not ended

        def ended(report: Callable[..., None], job: Any, *words: Any, **details: Any) -> None:
            waiting.pop(job.external_jobid, None)
            report(job, *words, **details)

        async def check_active_jobs(active: list[Any]) -> AsyncIterator[Any]:
            waiting.update({job.external_jobid: job for job in active})
            async for _ in check(active):
                pass
            clusters = ",".join(executor._submitted_job_clusters)
            options = ["--name", executor.run_uuid, *(["--clusters", clusters] if clusters else [])]
            over = watch.over(
                {n: list(map(str, job.job.output)) for n, job in waiting.items()}, options
            )
            if watch.sightings:  # its pauses otherwise grow to three minutes
                executor.next_seconds_between_status_checks = soon
            for number, job in waiting.copy().items():
                if number not in over:
                    yield job
                elif over[number]:
                    executor.report_job_error(job, over[number])
                else:
                    executor.report_job_success(job)

        def cancel_jobs(active: list[Any]) -> None:
            cancel([*({job.external_jobid: job for job in active} | waiting).values()])

        executor.check_active_jobs, executor.cancel_jobs = check_active_jobs, cancel_jobs
        executor.report_job_success = partial(ended, executor.report_job_success)
        executor.report_job_error = partial(ended, executor.report_job_error)
        # The thread that asks is a daemon, and may sleep for minutes before it sees the end.
        executor.wait_thread.join = partial(executor.wait_thread.join, 1)
