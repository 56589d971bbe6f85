"""The states of trainings, in progress or at their end. A cache: in no key, and safe to delete."""

import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors.numpy

import fslm
from fslm.core.atomic import write_atomically
from fslm.core.errors import FslmError
from fslm.formats import seal

FOLDER, ENDS_FOLDER = "snapshots", "ends"
# A file counts as at least this, which bounds their number too.
_LEAST_BYTES = 65_536


def _digest(*parts: str) -> str:
    return hashlib.sha256(" ".join([fslm.__version__, *parts]).encode()).hexdigest()[:16]


class Snapshot(NamedTuple):
    path: Path

    @classmethod
    def in_progress(cls, results: Path, keys: Sequence[str], how: str) -> "Snapshot":
        """`keys` are the checkpoints trained together, and `how` the backend and device."""
        return cls(results / "store" / FOLDER / f"{keys[0]}-{_digest(how, *keys)}.safetensors")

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


class End(NamedTuple):
    """Where a training ended. It is the name of its file."""

    key: str  # its checkpoint's
    epochs: int
    backend: str
    device: str
    torch: str


class Ends:
    """A folder for each line: the trainings that differ in `epochs` alone."""

    def __init__(self, results: Path, megabytes: float = 0) -> None:
        self.folder, self.most_bytes = results / "store" / ENDS_FOLDER, 1e6 * megabytes
        self._untrimmed = 0

    def _folder_of(self, line: str) -> Path:
        return self.folder / f"{line}-{_digest()}"

    def of(self, line: str) -> list[End]:
        names = (path.stem.split("-", 4) for path in self._folder_of(line).glob("[!.]*-*-*-*-*"))
        return [End(key, int(epochs), *how) for key, epochs, *how in names if epochs.isdecimal()]

    def lines(self) -> set[str]:
        return {path.name.split("-")[0] for path in self.folder.glob("*")}

    def snapshot(self, line: str, end: End) -> Snapshot:
        return Snapshot(self._folder_of(line) / f"{'-'.join(map(str, end))}.safetensors")

    def add(self, line: str, end: End, state: Mapping[str, np.ndarray]) -> None:
        if (size := sum(array.nbytes for array in state.values())) <= self.most_bytes:
            self.snapshot(line, end).write(state)
            self._untrimmed += max(size, _LEAST_BYTES)

    def files(self) -> Iterator[Path]:
        return self.folder.glob("*/[!.]*")

    def trim(self, now: bool) -> None:
        """Remove the oldest, down to the bound. Unless `now`, only once it is worth a listing."""
        if not now and self._untrimmed <= self.most_bytes / 20:
            return
        found, total, self._untrimmed = [], 0, 0
        for path in self.files():
            with suppress(OSError):  # another job trims too
                found.append((os.stat(path), path))
        for facts, path in sorted(found, key=lambda pair: -pair[0].st_mtime_ns):
            if (total := total + max(facts.st_size, _LEAST_BYTES)) > self.most_bytes:
                with suppress(OSError):
                    path.unlink()
                    path.parent.rmdir()
