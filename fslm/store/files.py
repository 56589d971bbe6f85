"""The store's files: written once and whole, and checked whenever they are read."""

import hashlib
import json
import os
import platform
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import fslm
from fslm.core.atomic import write_atomically
from fslm.core.errors import FslmError
from fslm.formats import seal
from fslm.store.keys import STAGES, key_of, relative_path


class Stored(NamedTuple):
    content: bytes
    record: dict[str, Any]  # its provenance

    def as_parent(self) -> dict[str, Any]:
        """What a child records of this file. The recipe outlives the file's deletion."""
        kept = {name: self.record[name] for name in ("key", "recipe", "content")}
        return {**kept, "sha256": hashlib.sha256(self.content).hexdigest()}


@cache
def _version(library: str) -> str:
    """As installed, whether or not this process imported it: bytes must not depend on the job."""
    from importlib import metadata

    return metadata.version(library)


def new_record(
    stage: str,
    recipe: str,
    parents: Mapping[str, Stored],
    content: str,
    facts: Mapping[str, Any],
    libraries: tuple[str, ...],
) -> dict[str, Any]:
    """`content` is a digest of the numbers alone, so it survives a rebuild by newer libraries."""
    versions = {name: _version(name) for name in libraries}
    return {
        "stage": stage,
        "stage_version": STAGES[stage].version,
        "key": key_of(stage, recipe, {name: p.record["key"] for name, p in parents.items()}),
        "recipe": json.loads(recipe),
        "parents": {name: parent.as_parent() for name, parent in parents.items()},
        "content": content,
        "versions": {"fslm": fslm.__version__, "python": platform.python_version(), **versions},
        "backend": facts.get("backend", "numpy"),
        "device": facts.get("device", "cpu"),
        "facts": dict(facts),
    }


def encode_json(values: Mapping[str, Any], record: Mapping[str, Any]) -> bytes:
    whole = {"format_version": seal.FORMAT_VERSION, "seal": seal.BLANK, **values}
    return seal.sealed(
        json.dumps({**whole, "provenance": record}, allow_nan=False).encode() + b"\n"
    )


def _json_record(content: bytes) -> dict[str, Any]:
    try:
        values = json.loads(content)
        seal.check_version(values["format_version"])
        return values.get("provenance", {})
    except FslmError:
        raise
    except (ValueError, KeyError, TypeError):
        raise FslmError("it is damaged or truncated: it is not JSON of fslm's layout") from None


def decode_record(content: bytes, suffix: str) -> dict[str, Any]:
    """A file's provenance, once its version and its seal have passed."""
    # Imported here, since a report reads JSON alone and planning reads nothing.
    if suffix == ".h5":
        from fslm.formats import hdf5

        hdf5.check_version(content)
        seal.check_seal(content)
        return hdf5.decode_record(content)
    if suffix == ".safetensors":
        from fslm.formats import checkpoint

        record = checkpoint.decode_fields(content).get("provenance", {})
    else:
        record = _json_record(content)
    seal.check_seal(content)
    return record


class Store:
    def __init__(self, results: Path) -> None:
        self.results = results

    def folder(self, stage: str) -> Path:
        return self.results / "store" / STAGES[stage].folder

    def path(self, stage: str, key: str) -> Path:
        return self.results / relative_path(stage, key)

    def keys(self, stage: str) -> set[str]:
        """One listing, and no call for each file."""
        suffix = STAGES[stage].suffix
        names = os.listdir(self.folder(stage)) if self.folder(stage).is_dir() else []
        return {name[: -len(suffix)] for name in names if name.endswith(suffix) and name[0] != "."}

    def write(self, stage: str, key: str, content: bytes) -> None:
        write_atomically(self.path(stage, key), content, replace=False)

    def read(self, stage: str, key: str) -> Stored:
        path = self.path(stage, key)
        try:
            content = path.read_bytes()
            record = decode_record(content, path.suffix)
            if record.get("key") != key:
                raise FslmError(f"it is mismatched: it holds {record.get('key', 'no key')}")
        except FileNotFoundError:
            raise FslmError(f"{path}: it is missing") from None
        except seal.NewerFormatError as error:
            raise seal.NewerFormatError(f"{path}: {error}") from None
        except FslmError as error:
            raise FslmError(f"{path}: {error}; delete it and run again to rebuild it") from None
        return Stored(content, record)
