"""The state of trainings in progress. It is a cache: in no key, and safe to delete."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import safetensors.numpy

import fslm
from fslm.core.atomic import write_atomically
from fslm.core.errors import FslmError
from fslm.formats import seal

FOLDER = "snapshots"


class Snapshot:
    def __init__(self, results: Path, keys: Sequence[str], how: str) -> None:
        """`keys` are the checkpoints trained together, and `how` the backend and device."""
        digest = hashlib.sha256(" ".join([fslm.__version__, how, *keys]).encode()).hexdigest()
        self.path = results / "store" / FOLDER / f"{keys[0]}-{digest[:16]}.safetensors"

    def read(self) -> dict[str, np.ndarray] | None:
        try:
            seal.check_seal(content := self.path.read_bytes())
        except (OSError, FslmError):
            return None
        return safetensors.numpy.load(content)

    def write(self, state: Mapping[str, np.ndarray]) -> None:
        arrays = {name: np.asarray(array, order="C") for name, array in state.items()}
        header = {"format_version": str(seal.FORMAT_VERSION), "seal": seal.BLANK}
        write_atomically(self.path, seal.sealed(safetensors.numpy.save(arrays, header)))
