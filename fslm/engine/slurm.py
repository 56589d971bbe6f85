"""Notice the SLURM jobs that would be waited for forever, and say why a job ended."""

import re
import subprocess
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from fslm.core.errors import clipped

VANISHED, NEVER_STARTS = "is no longer listed by squeue", "can never start"
_ENDED = ("PREEMPTED", "NODE_FAIL", "SPECIAL_EXIT", "REVOKED")
_HOPELESS = (
    r"Partition(TimeLimit|Config|NodeLimit)|BadConstraints|Invalid(Account|QOS)"
    r"|Max\w+PerJob|requeued.held"
)
# A job that SLURM is about to requeue, or has only just been given, looks the same for a moment.
_SIGHTINGS = 2
_ADVICE = {
    r"time ?limit|WallDuration": "lower execution.max_minutes to the partition's limit",
    r"likewise 'sshare'": (
        "Snakemake cannot check accounts here; take slurm_account out of the profile, "
        "and export SBATCH_ACCOUNT if jobs need one"
    ),
    r"MinGRES": "that partition or QOS is for jobs with a GPU; give the others a CPU partition",
    r"account|qos": "set slurm_account in the profile; `sacctmgr show associations` lists them",
    r"gres|--gpus|generic resource": "in the profile, try gres: \"'gpu:1'\" in place of gpu: 1",
    r"partition": "set slurm_partition in the profile; `sinfo -s` lists them",
    r"memory|node configuration": "choose a partition with that memory and, for training, GPUs",
}


def _slurm(*command: str) -> str | None:
    try:
        return subprocess.run(
            command, capture_output=True, text=True, check=True, timeout=60
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return None


class Watcher:
    def __init__(self) -> None:
        self.sightings = Counter[str]()

    def over(self, outputs: Mapping[str, Sequence[str]], options: Sequence[str]) -> dict[str, str]:
        """Of the jobs that are waited for, by id, those that are over: why, or "" if all is well.

        `options` make squeue list them.
        """
        self.sightings = Counter({job: n for job, n in self.sightings.items() if job in outputs})
        listing = (
            _slurm("squeue", "--format=%i|%T|%r", "--states=all", "--noheader", *options)
            if outputs
            else ""
        )
        rows = ([*line.strip().split("|"), "", ""] for line in (listing or "").splitlines())
        states, over = {row[0]: row[1:3] for row in rows}, {}
        for job, paths in outputs.items():
            state, reason = states.get(job, ("", ""))
            if not state and all(Path(path).exists() for path in paths):
                fault = ""  # it finished, and SLURM has forgotten it
            elif not state and listing is not None:
                fault = f"SLURM job {job} {VANISHED}"
            elif state in _ENDED:
                fault = f"SLURM job {job} ended as {state}"
            elif state == "PENDING" and re.search(_HOPELESS, reason):
                fault = f"SLURM job {job} {NEVER_STARTS}: {reason}"
            else:
                del self.sightings[job]
                continue
            self.sightings[job] += 1
            if self.sightings[job] >= _SIGHTINGS:
                over[job] = fault
                if fault and state:
                    _slurm("scancel", *options[2:], job)
        return over


def advice(refusal: str) -> str:
    found = (text for words, text in _ADVICE.items() if re.search(words, refusal, re.IGNORECASE))
    return next(found, "")


def cause_of(message: str) -> str:
    """From the executor's words. It leaves out what differs between jobs that failed alike."""
    cause = re.split(r"\s*(sbatch call:|Detailed failure reason|Failed nodes will)", message)[0]
    cause = re.sub(r"SLURM[- ]job '?[\d_]+'?", "the SLURM job", cause).rstrip(". ")
    refused = "sbatch failed" in cause or "submission failed" in cause or NEVER_STARTS in cause
    return clipped(f"{cause}; {advice(cause)}" if refused and advice(cause) else cause, 500)


def was_taken_away(cause: str) -> bool:
    """Through no fault of the job's."""
    return any(word in cause for word in (VANISHED, *_ENDED))
