"""This module checks whether a SLURM cluster would accept a study's jobs, for `fslm doctor`.

It asks with `sbatch --test-only`, which submits nothing.

The study's plan lists its tasks, each of which makes one stored file. They are packed into jobs
just as in a real run. A job named `train-3` runs under the Snakemake rule `train_chunk`, and
likewise for the other kinds of job.
"""

import logging
import shlex
import subprocess
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from types import SimpleNamespace
from typing import Any

from fslm.core.errors import FslmError, clip_message
from fslm.engine.cluster import slurm
from fslm.engine.runs.timings import Timings
from fslm.engine.scheduling.chunks import Packer
from fslm.engine.scheduling.gpus import ANY_GPU
from fslm.engine.scheduling.resources import (
    CLUSTER_TRIES,
    ExecutionSite,
    minutes_to_ask,
    report_job,
)
from fslm.engine.workflow.arguments import Arguments
from fslm.engine.workflow.doctor import Finding
from fslm.study.plan import Plan


class _JobResources(dict[str, Any]):
    """A job's resources, which Snakemake's SLURM plug-in reads both as keys and as attributes."""

    __getattr__ = dict.__getitem__


def _sbatch_options(arguments: Arguments, rule: str, request: Mapping[str, int]) -> list[str]:
    """Return the options that the SLURM plug-in would give sbatch for a job of this rule.

    `request` holds the resources that the rule itself asks for. As in Snakemake, they override the
    default resources, and are overridden by --set-resources.
    """
    from snakemake.resources import Resources
    from snakemake_executor_plugin_slurm import get_submit_command, set_gres_string
    from snakemake_interface_executor_plugins.registry import ExecutorPluginRegistry

    resources = (arguments.parsed.default_resources or Resources()).copy()
    resources.update(Resources.from_mapping(request))
    resources.update(arguments.parsed.set_resources.get(rule, {}))
    # A resource may be an expression in the job's properties, so it is evaluated for a mock job.
    empty_input = SimpleNamespace(size_mb=0)
    context = {
        "input": empty_input,
        "attempt": 1,
        "threads": 1,
        "rulename": rule,
        "async_run": None,
    }
    values = _JobResources()
    for name, resource in resources.items():
        if not name.startswith("disk"):
            values[name] = resource.evaluate({}, **context).value
    job = SimpleNamespace(resources=values, threads=1)
    details = {"run_uuid": "fslm-doctor", "slurm_logfile": "/dev/null", "workdir": ""}
    for name, flag in (("account", "-A"), ("partition", "-p")):
        value = values.get(f"slurm_{name}")
        details[name] = shlex.join([flag, str(value)]) if value else ""
    settings = ExecutorPluginRegistry().get_plugin("slurm").get_settings(arguments.parsed)
    command = get_submit_command(job, {**details, "comment_str": rule}, settings)
    # The first word is `sbatch` itself.
    return shlex.split(command + set_gres_string(job))[1:]


def _account_error(account: str) -> str | None:
    """Return the SLURM plug-in's complaint about an account, or None if it has none.

    The plug-in submits nothing for an account that it cannot find, even if sbatch would accept it.
    """
    from snakemake_executor_plugin_slurm.accounts import validate_account
    from snakemake_interface_common.exceptions import WorkflowError

    try:
        for name in account.replace(",", " ").split():
            validate_account(name, logging.getLogger("fslm"))
    except (WorkflowError, OSError) as error:
        return str(error)
    return None


def check_cluster(plan: Plan, arguments: Arguments) -> Iterator[Finding]:
    """Yield, for each rule, whether the cluster would accept the request of its largest job.

    The request has the time of the last try and the memory of the first, since most jobs need no
    second try, and a partition that has the first try's memory is usable.
    The jobs are planned as if no file of the study were stored yet.
    """
    execution = plan.study.execution
    if arguments.executor != "slurm":
        yield Finding(
            "Cluster", f"the executor is {arguments.executor}, and only slurm can be asked"
        )
        return
    gpu_requested = execution.may_use_gpu and arguments.asks_for_gpu("train_chunk")
    if execution.device == "cuda" and not gpu_requested:
        text = (
            "execution.device is cuda, but the profile asks for no GPU; set gpu: 1 for train_chunk"
        )
        yield Finding("Cluster", text, fatal=True)
    timings = Timings.of_earlier_runs(plan.study.results)
    gpus = [ANY_GPU] if gpu_requested else []
    packer = Packer(ExecutionSite(execution, on_cluster=True, gpus=gpus, timings=timings))
    packer.add_chunks(list(plan.tasks.values()))
    # The rule `report` has one job, whose size depends on the number of models (`cells`).
    by_rule = defaultdict(list, report=[report_job(len(plan.cells))])
    for name, job in packer.jobs.items():
        kind = name.split("-")[0]
        by_rule[f"{kind}_chunk"].append(job)
    accounts: set[str] = set()
    try:
        for rule, jobs in by_rule.items():
            seconds = max(job.seconds for job in jobs)
            # The time limit grows with each try, so the last try's is the one to check.
            minutes = minutes_to_ask(seconds, CLUSTER_TRIES, execution.max_minutes)
            request = {"runtime": minutes, "mem_mb": max(job.megabytes for job in jobs)}
            options = _sbatch_options(arguments, rule, request)
            yield _ask_sbatch(f"{rule} ×{len(jobs)}", options)
            accounts.update(value for flag, value in pairwise(options) if flag == "-A")
        for account in sorted(accounts):
            complaint = _account_error(account)
            if complaint:
                text = f"{clip_message(complaint, 200)}; {slurm.advice(complaint)}"
                yield Finding("Account", text, fatal=True)
    except (ImportError, AttributeError, TypeError) as error:
        # The functions that build the plug-in's command are not public, and may have changed.
        text = "this version of Snakemake's SLURM plug-in cannot be asked what it would submit"
        yield Finding("Cluster", clip_message(f"not checked: {text} ({error})", 300))


def _ask_sbatch(subject: str, options: Sequence[str]) -> Finding:
    """Return whether sbatch would accept a job with these options, and if not, why not."""
    command = ["sbatch", "--test-only", *options, "--wrap=true"]
    try:
        result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise FslmError(
            f"sbatch does not answer here ({error}); run this on a login node"
        ) from None
    # The options up to the comment only name the job and its log, so they are not shown.
    asked = " ".join(options[options.index("--comment") + 2 :])
    if result.returncode == 0:
        return Finding(subject, f"accepted: {asked}")
    refusal = clip_message(
        result.stderr.strip().replace("sbatch: ", "").replace("error: ", ""), 200
    )
    text = f"refused: {refusal}"
    advice = slurm.advice(refusal)
    if advice:
        text += f"; {advice}"
    return Finding(subject, f"{text} (asked: {asked})", fatal=True)
