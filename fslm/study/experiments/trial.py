"""One piece of an experiment."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from fslm.core.errors import FslmError

if TYPE_CHECKING:
    import pandas as pd

Row = dict[str, Any]


class Trial(NamedTuple):
    label: str
    recipe: dict[str, Any]  # all that decides the result; an input file enters by its hash
    files: dict[str, str]  # for each role, where that file is now
    seconds: float


def sha256_of(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise FslmError(f"{path}: {error.strerror}") from None


def trial_on_files(
    label: str, recipe: Mapping[str, Any], files: Mapping[str, Path], seconds: float
) -> Trial:
    hashes = {role: sha256_of(path) for role, path in files.items()}
    places = {role: str(path.absolute()) for role, path in files.items()}
    return Trial(label, {**recipe, "sha256": hashes}, places, seconds)


def over_replicates(rows: "pd.DataFrame", keys: list[str]) -> "pd.DataFrame":
    groups = rows.groupby(keys, dropna=False)["relative_mse"]
    table = groups.agg(replicates="size", relative_mse="median", lowest="min", highest="max")
    return table.reset_index()
