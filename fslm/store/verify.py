"""Provenance: where a file came from, and whether the store is sound."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fslm.core.errors import FslmError, located
from fslm.store.files import Store, decode_record
from fslm.store.keys import STAGES, canonical, key_of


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
