"""The stored files that nothing uses."""

import csv
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from fslm.core.atomic import TEMPORARY_SUFFIX
from fslm.core.errors import FslmError
from fslm.core.text import read_text
from fslm.formats.config_yaml import read_config
from fslm.formats.seal import NewerFormatError
from fslm.store import stamps
from fslm.store.files import Store, decode_record
from fslm.store.keys import STAGES
from fslm.study.config import DEFAULT_CONFIG, STUDY_KEYS, Study, load_study
from fslm.study.plan import Plan

# A write takes seconds, so a temporary file this old has lost its writer.
_ABANDONED_SECONDS = 3_600


def _is_study(path: Path) -> bool:
    """Automata and conda environments are YAML too."""
    starts = {line.split(":")[0] for line in read_text(path).splitlines()}
    if starts & {"arcs", "initial", "final", "dependencies"}:
        return False
    if path.parent.name == "studies" or starts & {"automata", "learners"}:
        return True
    try:
        return read_config(path).keys() <= STUDY_KEYS
    except FslmError:
        return False


def folder_studies(given: Sequence[Path], overrides: Mapping[str, Any]) -> list[Study]:
    """The study asked for, then those here and in studies/. One that is broken is a fault."""
    paths = [*Path().glob("*"), *Path("studies").rglob("*")]
    found = [p for p in sorted(paths) if p.suffix.lower() in (".yaml", ".yml") and p.is_file()]
    others = (path for path in found if path == DEFAULT_CONFIG or _is_study(path))
    return [load_study(given, overrides), *(load_study([path]) for path in others)]


def _reported_keys(results: Path) -> Iterator[str]:
    """The files behind every report, also of a study that was run with --config.

    A study's table names its files; an experiment's does not, so its stamp does.
    """
    for table in results.glob("*/results.csv"):
        with table.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            for row in csv.DictReader(file):
                yield from (Path(row[n] or "").stem for n in row if n and n.endswith("_path"))
    for folder in results.glob("experiments/*"):
        yield from stamps.keys_behind(folder)


def unused(store: Store, studies: Sequence[Study]) -> list[Path]:
    used = set(_reported_keys(store.results))
    for study in studies:
        plan = Plan(study)
        plan.add_experiments()
        used |= plan.tasks.keys()
    paths = []
    for stage in STAGES:
        paths += [store.path(stage, key) for key in sorted(store.keys(stage) - used)]
        paths += [
            path
            for path in store.folder(stage).glob(f".*{TEMPORARY_SUFFIX}")
            if time.time() - path.stat().st_mtime > _ABANDONED_SECONDS
        ]
    return [path for path in paths if not _is_newer(path)]


def _is_newer(path: Path) -> bool:
    """A later fslm's files belong to studies that this one cannot plan."""
    try:
        decode_record(path.read_bytes(), path.suffix)
    except FslmError as error:
        return isinstance(error, NewerFormatError)
    return False
