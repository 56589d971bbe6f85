"""Content addresses: what each stage stores, and the keys that name its files."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

KEY_PATTERN = "[0-9a-f]{32}"


class Stage(NamedTuple):
    folder: str
    suffix: str
    plural: str
    # Raise it when the result changes for every kind. tests/test_golden.py watches.
    version: int


STAGES = {
    "automaton": Stage("automata", ".h5", "automata", 1),
    "dataset": Stage("datasets", ".h5", "datasets", 1),
    "truth": Stage("truths", ".h5", "truth tables", 1),
    "train": Stage("checkpoints", ".safetensors", "checkpoints", 1),
    "evaluate": Stage("kl", ".json", "KL files", 1),
    "measure": Stage("measures", ".json", "other measures", 1),
    "experiment": Stage("experiments", ".json", "experiment trials", 1),
}

canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


def key_of(stage: str, recipe: str, parents: Mapping[str, str], version: int | None = None) -> str:
    """`recipe` is canonical JSON, and `parents` maps stages to keys."""
    version = STAGES[stage].version if version is None else version
    text = f"{stage}\n{version}\n{recipe}\n{' '.join(sorted(parents.values()))}"
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def seed_of(*parts: object) -> int:
    """A seed that depends on these values alone, never on a place in the grid."""
    return int.from_bytes(hashlib.sha256(canonical(parts).encode()).digest()[:8])


def digest_of(arrays: Mapping[str, Any]) -> str:
    """A hash of arrays and tuples of names, whatever file or library version holds them."""
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        if isinstance(array, np.ndarray):
            digest.update(canonical([name, array.dtype.str, array.shape]).encode())
            digest.update(array.tobytes())
        else:
            digest.update(canonical([name, array]).encode())
    return digest.hexdigest()


def relative_path(stage: str, key: str) -> str:
    """From the results folder."""
    return f"store/{STAGES[stage].folder}/{key}{STAGES[stage].suffix}"
