"""Whether a folder of results matches the config. Keys decide, never dates."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import fslm
from fslm.core.atomic import write_atomically
from fslm.formats import seal
from fslm.store.keys import canonical
from fslm.study.plan import Plan, Progress

_STAMP = ".made-from.json"


def fingerprint(keys: Iterable[str], settings: object = None) -> str:
    text = " ".join([fslm.__version__, canonical(settings), *keys])
    return hashlib.sha256(text.encode()).hexdigest()


def study_fingerprint(plan: Plan) -> str:
    return fingerprint((cell.evaluation.key for cell in plan.cells), plan.study.resolved())


def _read(folder: Path) -> dict[str, Any]:
    try:
        return json.loads((folder / _STAMP).read_bytes())
    except (OSError, ValueError):
        return {"fingerprint": None, "files": [], "keys": []}


def is_current(folder: Path, wanted: str) -> bool:
    found = _read(folder)
    return found["fingerprint"] == wanted and all((folder / f).exists() for f in found["files"])


def report_is_current(progress: Progress) -> bool:
    plan = progress.plan
    return not progress.missing["evaluate"] and is_current(
        plan.study.folder, study_fingerprint(plan)
    )


def keys_behind(folder: Path) -> list[str]:
    return _read(folder)["keys"]


def expire(folder: Path) -> None:
    """Before a KL file is made again: on another backend its last digits may differ."""
    if (found := _read(folder))["fingerprint"]:
        stamp(folder, None, (folder / name for name in found["files"]))


def clear(folder: Path) -> None:
    """Remove what was last written here, and nothing that a user put beside it."""
    paths = [folder / name for name in _read(folder)["files"]]
    for path in (folder / _STAMP, *paths):
        if path.resolve().is_relative_to(folder.resolve()):
            path.unlink(missing_ok=True)


def stamp(
    folder: Path, made_from: str | None, files: Iterable[Path], keys: Iterable[str] = ()
) -> None:
    """A partial report has no fingerprint, and so is never current."""
    names = sorted(str(path.relative_to(folder)) for path in files)
    values = {"format_version": seal.FORMAT_VERSION, "fingerprint": made_from, "files": names}
    write_atomically(folder / _STAMP, json.dumps({**values, "keys": list(keys)}, indent=1).encode())
