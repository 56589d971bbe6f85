"""This module stores snapshots, which hold all that is needed to resume a network's training.

There are two kinds. A snapshot of a training in progress lets an interrupted job go on. A snapshot
of a training's final state lets a training with more epochs start from there. Both are only a
cache, so they are safe to delete.

A checkpoint is the file of a finished model, and its key is the hash that names it. A backend is
the code that carries out a training, such as the C kernels or torch.
"""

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

FOLDER = "snapshots"  # the store's folder for trainings in progress
ENDS_FOLDER = "ends"  # the store's folder for final states
# Each final state counts as at least this many bytes, so that the limit on the cache's size also
# limits its number of files.
_MIN_BYTES = 65_536
# Trimming lists the whole cache, so it waits until a twentieth of the limit has been added.
_TRIMS_PER_FULL_CACHE = 20


def _digest(*parts: str) -> str:
    """Return a short hash that also covers fslm's version, so no other release reads a snapshot."""
    return hashlib.sha256(" ".join([fslm.__version__, *parts]).encode()).hexdigest()[:16]


def in_progress_folder(results: Path) -> Path:
    """Return the folder that holds the snapshots of trainings in progress."""
    return results / "store" / FOLDER


class Snapshot(NamedTuple):
    """A file that holds a training's state as named arrays."""

    path: Path

    @classmethod
    def in_progress(cls, results: Path, keys: Sequence[str], how: str) -> "Snapshot":
        """Return the snapshot of the networks that train together to make the checkpoints `keys`.

        `how` names the backend, the device and the version of torch. A training resumes only from a
        snapshot that was made with the same ones.
        """
        return cls(in_progress_folder(results) / f"{keys[0]}-{_digest(how, *keys)}.safetensors")

    def read(self) -> dict[str, np.ndarray] | None:
        """Return the saved arrays, or None if the file is missing or damaged."""
        try:
            content = self.path.read_bytes()
            seal.check_seal(content)
        except (OSError, FslmError):
            return None
        return safetensors.numpy.load(content)

    def write(self, state: Mapping[str, np.ndarray]) -> None:
        arrays = {name: np.asarray(array, order="C") for name, array in state.items()}
        header = {"format_version": str(seal.FORMAT_VERSION), "seal": seal.BLANK}
        write_atomically(self.path, seal.add_seal(safetensors.numpy.save(arrays, header)))


class FinalState(NamedTuple):
    """The description of a training's final state. Its fields, joined by "-", name the file."""

    key: str  # the key of the training's checkpoint
    epochs: int  # the training's setting
    steps: int  # the steps that it took, which are fewer than its epochs hold if it stopped early
    backend: str
    device: str
    torch: str  # the version of torch


class FinalStateCache:
    """The cache of the final states of trainings, limited to `megabytes` in all.

    The cache has a folder for each continuation chain, which is a set of trainings that differ
    only in where they stop. Each argument `chain` is the hash that names such a set.
    """

    def __init__(self, results: Path, megabytes: float = 0) -> None:
        self.folder = results / "store" / ENDS_FOLDER
        self.max_bytes = 1e6 * megabytes
        self._bytes_since_trim = 0

    def _folder_of(self, chain: str) -> Path:
        return self.folder / f"{chain}-{_digest()}"

    def of(self, chain: str) -> list[FinalState]:
        """Return the final states that are stored for a chain."""
        found = []
        # A file is named KEY-EPOCHS-STEPS-BACKEND-DEVICE-TORCH. A leading dot marks a write in
        # progress.
        for path in self._folder_of(chain).glob("[!.]*-*-*-*-*-*"):
            key, epochs, steps, *environment = path.stem.split("-", 5)
            if epochs.isdecimal() and steps.isdecimal():
                found.append(FinalState(key, int(epochs), int(steps), *environment))
        return found

    def chains(self) -> set[str]:
        """Return the chains that have a folder in the cache."""
        return {path.name.split("-")[0] for path in self.folder.glob("*")}

    def snapshot(self, chain: str, end: FinalState) -> Snapshot:
        """Return the file for this final state, whether or not it exists."""
        name = "-".join(map(str, end))
        return Snapshot(self._folder_of(chain) / f"{name}.safetensors")

    def add(self, chain: str, end: FinalState, state: Mapping[str, np.ndarray]) -> None:
        """Store a final state, unless it is larger than the whole cache may be."""
        size = sum(array.nbytes for array in state.values())
        if size <= self.max_bytes:
            self.snapshot(chain, end).write(state)
            self._bytes_since_trim += max(size, _MIN_BYTES)

    def files(self) -> Iterator[Path]:
        """Return the paths of all the final states, leaving out writes in progress."""
        return self.folder.glob("*/[!.]*")

    def trim(self, now: bool) -> None:
        """Delete the oldest final states until the cache is within its limit.

        Unless `now` is true, nothing happens until enough has been added to be worth a listing.
        """
        if not now and self._bytes_since_trim <= self.max_bytes / _TRIMS_PER_FULL_CACHE:
            return
        self._bytes_since_trim = 0
        found = []
        for path in self.files():
            with suppress(OSError):  # Another job may have just deleted the file.
                found.append((os.stat(path), path))
        total = 0
        newest_first = sorted(found, key=lambda pair: -pair[0].st_mtime_ns)
        for status, path in newest_first:
            total += max(status.st_size, _MIN_BYTES)
            if total > self.max_bytes:
                with suppress(OSError):
                    path.unlink()
                    path.parent.rmdir()  # This succeeds only if the folder is now empty.
