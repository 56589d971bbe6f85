"""Whether the store is sound."""

from collections.abc import Mapping
from typing import Any

from fslm.core.errors import FslmError
from fslm.store.files import Store
from fslm.store.keys import STAGES, canonical, key_of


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
