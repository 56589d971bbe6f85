"""Provenance: where a file came from, whether the store is sound, and what nothing uses."""

import csv
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from fslm.errors import FslmError, located
from fslm.formats.atomic import TEMPORARY_SUFFIX
from fslm.formats.config_yaml import read_config
from fslm.formats.seal import NewerFormatError
from fslm.formats.text import read_text
from fslm.store.files import Store, decode_record
from fslm.store.keys import STAGES, canonical, key_of
from fslm.workflow import freshness
from fslm.workflow.config import DEFAULT_CONFIG, STUDY_KEYS, Study, load_study
from fslm.workflow.plan import Plan

# A write takes seconds, so a temporary file this old has lost its writer.
_ABANDONED_SECONDS = 3_600


def _made_by(record: Mapping[str, Any]) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in record["versions"].items())
    return f"backend {record['backend']} on {record['device']}; {versions}"


def lineage(path: Path) -> str:
    """The file, then each file that it was made from, back to the automaton's spec."""
    content = path.read_bytes()
    with located(path):
        record = decode_record(content, path.suffix.lower())
        if not record:
            raise FslmError("it was not made by a study, so it has no lineage")
    store = Store(path.absolute().parent.parent.parent)
    entries = [(record["stage"], path, record["recipe"], f"made by: {_made_by(record)}")]
    for stage in (stage for stage in reversed(STAGES) if stage in record["parents"]):
        parent = record["parents"][stage]
        try:
            stored = store.read(stage, parent["key"]).record
            same = stored["content"] == parent["content"]
            state = f"made by: {_made_by(stored)}" if same else "since made again, differently"
        except FslmError:
            state = "now damaged" if store.path(stage, parent["key"]).exists() else "now absent"
        shown = Store(path.parent.parent.parent) if len(path.parts) > 3 else store
        note = f"{state}\n  sha256: {parent['sha256']}"
        entries.append((stage, shown.path(stage, parent["key"]), parent["recipe"], note))
    return "\n".join(
        f"{'from ' if number else ''}{stage}: {file}\n"
        f"  recipe: {', '.join(f'{name}={value}' for name, value in recipe.items())}\n  {note}"
        for number, (stage, file, recipe, note) in enumerate(entries)
    )


def verify(store: Store) -> tuple[int, list[str]]:
    """How many files there are, and a message for each fault."""
    contents: dict[str, str] = {}
    faults, count = [], 0
    for stage in STAGES:  # parents first
        for key in sorted(store.keys(stage)):
            count += 1
            try:
                record = store.read(stage, key).record
            except (FslmError, OSError) as error:
                faults.append(str(error))
                continue
            contents[key] = record["content"]
            if cause := _mismatch(store, stage, record, contents):
                advice = "delete it and run again to rebuild it"
                faults.append(f"{store.path(stage, key)}: it is mismatched: {cause}; {advice}")
                contents[key] = ""  # and so is all that was made from it
    return count, faults


def _mismatch(
    store: Store, stage: str, record: Mapping[str, Any], contents: Mapping[str, str]
) -> str | None:
    parents = {name: parent["key"] for name, parent in record["parents"].items()}
    if (
        key_of(stage, canonical(record["recipe"]), parents, record["stage_version"])
        != record["key"]
    ):
        return "its recipe does not give its key"
    for name, parent in record["parents"].items():
        if contents.get(parent["key"], parent["content"]) != parent["content"]:
            return f"it was made from another version of {store.path(name, parent['key'])}"
    return None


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
    """The files behind every report, also of a study that was run with --config."""
    for table in results.glob("*/results.csv"):
        with table.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            for row in csv.DictReader(file):
                yield from (Path(row[n] or "").stem for n in row if n and n.endswith("_path"))
    for folder in results.glob("experiments/*"):
        yield from freshness.keys_behind(folder)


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
