"""This module lists this machine's GPUs without importing torch.

It does not test them. Each job finds out for itself whether its GPU works.
"""

import os
import re
import subprocess
from pathlib import Path

GPU_VARIABLE = "CUDA_VISIBLE_DEVICES"
# In place of a GPU's id, this stands for whichever GPU the job is given.
ANY_GPU = ""


def visible_gpus() -> list[str]:
    """Return the GPUs that this process may use, each as a value for CUDA_VISIBLE_DEVICES."""
    if GPU_VARIABLE in os.environ:
        # SLURM writes "NoDevFiles" when it grants no GPU. The pattern finds the comma-separated
        # names, and skips a negative number such as -1, which also means no GPU.
        names = os.environ[GPU_VARIABLE].replace("NoDevFiles", "")
        return re.findall(r"(?<![-\w])\w[^,\s]*", names)
    try:
        listing = subprocess.run(
            ["nvidia-smi", "-L"], capture_output=True, text=True, timeout=30
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        # Without nvidia-smi, the GPUs are counted by their device files.
        return [str(number) for number, _ in enumerate(Path("/dev").glob("nvidia[0-9]*"))]
    gpus = []
    # Each card's entry starts with a line such as "GPU 0: NAME (UUID: GPU-1a2b...)".
    for card in re.split(r"(?m)^GPU ", listing)[1:]:
        uuids = re.findall(r"UUID: ([\w/-]+)", card)
        # A card that is partitioned (MIG) is followed by its parts, and only they can be used.
        gpus += uuids[1:] if len(uuids) > 1 else uuids
    return gpus
