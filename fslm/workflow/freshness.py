"""Whether a folder of results matches the config. Keys decide, never dates."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

import fslm
from fslm.formats import seal
from fslm.formats.atomic import write_atomically
from fslm.store.keys import canonical
from fslm.workflow.plan import Plan

_STAMP = ".made-from.json"


def fingerprint(keys: Iterable[str], settings: object = None) -> str:
    text = " ".join([fslm.__version__, canonical(settings), *keys])
    return hashlib.sha256(text.encode()).hexdigest()


def study_fingerprint(plan: Plan) -> str:
    return fingerprint((cell.evaluation.key for cell in plan.cells), plan.study.resolved())


def _read(folder: Path) -> tuple[str | None, list[str]]:
    try:
        stamp = json.loads((folder / _STAMP).read_bytes())
        return stamp["fingerprint"], stamp["files"]
    except (OSError, ValueError, KeyError, TypeError):
        return None, []


def is_current(folder: Path, wanted: str) -> bool:
    found, files = _read(folder)
    return found == wanted and all((folder / name).exists() for name in files)


def clear(folder: Path) -> None:
    """Remove what was last written here, and nothing that a user put beside it."""
    paths = [folder / name for name in _read(folder)[1]]
    for path in (folder / _STAMP, *paths):
        if path.resolve().is_relative_to(folder.resolve()):
            path.unlink(missing_ok=True)


def stamp(folder: Path, made_from: str | None, files: Iterable[Path]) -> None:
    """A partial report has no fingerprint, and so is never current."""
    names = sorted(str(path.relative_to(folder)) for path in files)
    values = {"format_version": seal.FORMAT_VERSION, "fingerprint": made_from, "files": names}
    write_atomically(folder / _STAMP, json.dumps(values, indent=1).encode())
