"""What this machine will do with a study, and whether a cluster would take its jobs."""

import os
import platform
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from fslm.core.errors import FslmError, clipped
from fslm.engine import chunks, slurm
from fslm.engine.gpus import VARIABLE, visible_gpus
from fslm.engine.snakemake import Arguments, account_fault
from fslm.engine.timings import Timings
from fslm.learners.neural.kernels import library
from fslm.store.keys import STAGES
from fslm.study.config import Study
from fslm.study.plan import Plan


class Finding(NamedTuple):
    subject: str
    text: str
    fatal: bool = False


def machine(study: Study, on_cluster: bool) -> Iterator[Finding]:
    """On a login node, the lack of a GPU is no fault."""
    execution, builds = study.execution, library.runnable()
    libc = " ".join(platform.libc_ver())
    yield Finding("Machine", f"{os.cpu_count()} cores, Python {platform.python_version()}, {libc}")
    if builds:
        yield Finding("Kernels", builds[-1].name)
    else:
        text = "not built, so a core trains several times slower; install again with a C compiler"
        yield Finding("Kernels", text, fatal=execution.backend == "compiled")
    yield from _writable(study)
    try:
        import torch
    except (ImportError, OSError) as error:
        yield Finding("torch", clipped(f"cannot be imported: {error}", 200), fatal=True)
        return
    built = f"CUDA {torch.version.cuda}" if torch.version.cuda else "the CPU only"
    yield Finding("torch", f"{torch.__version__}, for {built}")
    usable = 0
    yield _in_a_fresh_process(None)[0]
    for finding, works in map(_in_a_fresh_process, visible_gpus()):
        usable += works
        yield finding
    if not usable and not on_cluster:
        fatal = execution.device == "cuda"
        outcome = (
            "execution.device is cuda; set it to auto or cpu"
            if fatal
            else "networks train on the cores"
        )
        yield Finding("GPUs", f"none is usable: {outcome}", fatal)


def _writable(study: Study) -> Iterator[Finding]:
    folder = next(path for path in (study.results, *study.results.parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        yield Finding("Results", f"{folder}: {error.strerror}", fatal=True)


def _in_a_fresh_process(gpu: str | None) -> tuple[Finding, bool]:
    """As a job would, and so that a GPU that crashes is only a finding."""
    device, subject = ("cpu", "One core") if gpu is None else ("cuda", f"GPU {gpu[:12]}")
    script = f"from fslm.learners.neural.speeds import main; main({device!r})"
    threads = {f"{name}_NUM_THREADS": "1" for name in ("OMP", "OPENBLAS", "MKL")}
    environment = {**os.environ, **threads, VARIABLE: gpu or ""}
    result = subprocess.run(
        [sys.executable, "-P", "-c", script], capture_output=True, text=True, env=environment
    )
    if result.returncode == 0:
        return Finding(subject, result.stdout.strip()), True
    cause = (result.stderr.strip().splitlines() or [f"it died with status {result.returncode}"])[-1]
    return Finding(subject, clipped(f"not usable: {cause}", 400), fatal=gpu is None), False


def cluster(plan: Plan, arguments: Arguments) -> Iterator[Finding]:
    """The largest request of each kind of job, as if nothing were made yet."""
    execution = plan.study.execution
    if arguments.executor != "slurm":
        yield Finding(
            "Cluster", f"the executor is {arguments.executor}, and only slurm can be asked"
        )
        return
    asks = execution.may_use_gpu and arguments.asks_for_gpu("train_chunk")
    if execution.device == "cuda" and not asks:
        text = (
            "execution.device is cuda, but the profile asks for no GPU; set gpu: 1 for train_chunk"
        )
        yield Finding("Cluster", text, fatal=True)
    timings = Timings.of_earlier_runs(plan.study.results)
    site = chunks.Site(execution, on_cluster=True, gpus=[""] * asks, timings=timings)
    tasks = {
        stage: [task for task in plan.tasks.values() if task.stage == stage] for stage in STAGES
    }
    by_rule = defaultdict(list, report=[chunks.report_job(len(plan.cells))])
    for name, job in chunks.pack(tasks, site).items():
        by_rule[f"{name.split('-')[0]}_chunk"].append(job)
    accounts = set[str]()
    for rule, jobs in by_rule.items():
        minutes = max(
            chunks.minutes_to_ask(j.seconds, chunks.CLUSTER_TRIES, execution.max_minutes)
            for j in jobs
        )
        megabytes = max(chunks.megabytes_to_ask(job, 1, rule == "train_chunk") for job in jobs)
        options = arguments.sbatch_options(rule, {"runtime": minutes, "mem_mb": megabytes})
        yield _ask_sbatch(f"{rule} ×{len(jobs)}", options)
        accounts.update(value for flag, value in pairwise(options) if flag == "-A")
    for fault in filter(None, map(account_fault, sorted(accounts))):
        yield Finding("Account", f"{clipped(fault, 200)}; {slurm.advice(fault)}", fatal=True)


def _ask_sbatch(subject: str, options: Sequence[str]) -> Finding:
    command = ["sbatch", "--test-only", *options, "--wrap=true"]
    try:
        result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise FslmError(
            f"sbatch does not answer here ({error}); run this on a login node"
        ) from None
    asked = " ".join(options[options.index("--comment") + 2 :])
    if result.returncode == 0:
        return Finding(subject, f"accepted: {asked}")
    refusal = clipped(result.stderr.strip().replace("sbatch: ", "").replace("error: ", ""), 200)
    return Finding(
        subject,
        "; ".join(filter(None, [f"refused: {refusal}", slurm.advice(refusal)]))
        + f" (asked: {asked})",
        True,
    )
