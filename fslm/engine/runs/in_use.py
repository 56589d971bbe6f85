"""This module finds the keys that studies, reports and unfinished runs use, for `fslm gc`.

A key is the hash that names a stored file. A study is all that one config describes, and its plan
lists the keys of all its files. A run is one invocation of Snakemake.
"""

import csv
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from fslm.core.errors import FslmError, short_repr, suggest_name, without_warnings
from fslm.core.text import read_text
from fslm.engine.runs.folder import unended_runs
from fslm.formats.config_yaml import read_config
from fslm.formats.hmm import is_hmm
from fslm.formats.yaml_events import has_key
from fslm.store import stamps
from fslm.store.gc import descendants
from fslm.study.config import DEFAULT_CONFIG, Study, load_study
from fslm.study.plan import Plan
from fslm.study.stages import STAGES
from fslm.study.top_level import STUDY_KEYS

# The last key marks a conda environment, and the others mark a file that holds one language.
_KEYS_OF_OTHER_FILES = ("arcs", "initial", "final", "family", "dependencies")


def looks_like_a_study(path: Path) -> bool:
    """Return whether a YAML file is a study's config, and not a language or an environment."""
    text = read_text(path)
    if is_hmm(text) or any(has_key(text, key) for key in _KEYS_OF_OTHER_FILES):
        return False
    # These keys are sought line by line, so that a study whose YAML is broken still counts.
    top_level_keys = {line.split(":")[0] for line in text.splitlines()}
    if path.parent.name == "studies" or top_level_keys & {"automata", "languages", "learners"}:
        return True
    try:
        return read_config(path).keys() <= STUDY_KEYS
    except FslmError:
        return False


def folder_studies(given: Sequence[Path], overrides: Mapping[str, Any]) -> list[Study]:
    """Return the study that was asked for, then every study in this folder and in `studies/`.

    A broken config raises an error, because skipping it would make that study's files look unused.
    """
    paths = [*Path().glob("*"), *Path("studies").rglob("*")]
    studies = [load_study(given, overrides)]
    for path in sorted(paths):
        is_yaml = path.suffix.lower() in (".yaml", ".yml") and path.is_file()
        if is_yaml and (path == DEFAULT_CONFIG or looks_like_a_study(path)):
            with without_warnings():  # Advice on how to run a study is of no use here.
                studies.append(load_study([path], for_stored_files=True))
    return studies


def _reported_keys(results: Path) -> Iterator[str]:
    """Yield the keys of the stored files that any report in the results folder depends on.

    This covers a study that was run with --config, which no config file describes.
    """
    # Each report's folder has a stamp, a hidden file that lists the keys that the report used.
    for folder in (*results.glob("*"), *results.glob("experiments/*")):
        yield from stamps.source_keys(folder)
    # The first release did not list the keys in a report's stamp, so its tables are read too.
    for table in results.glob("*/results.csv"):
        with table.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            for row in csv.DictReader(file):
                for column, value in row.items():
                    # Such a column holds the paths of stored files, and a file's stem is its key.
                    if column and column.endswith("_path"):
                        yield Path(value or "").stem


def keys_in_use(results: Path, studies: Sequence[Study]) -> set[str]:
    """Return the keys that an unfinished run, a report or one of these studies needs."""
    # Runs are read before reports, since a run that ends in between has written its report by then.
    used = {key for run in unended_runs(results) for key in run.planned_keys()}
    used.update(_reported_keys(results))
    for study in studies:
        with without_warnings():
            plan = Plan(study)
        plan.add_experiments()
        used |= plan.tasks.keys()
    return used


def keys_from_stage(study: Study, stage: str) -> set[str]:
    """Return the keys of the study's files of one stage, and of those that it makes from them.

    They need not be stored, since an unfinished training has a snapshot but no checkpoint.
    """
    if stage not in STAGES:
        raise FslmError(
            f"--stage: unknown stage {short_repr(stage)}; {suggest_name(stage, STAGES)}"
        )
    plan = Plan(study)
    plan.add_experiments()
    children = defaultdict(list)
    for key, task in plan.tasks.items():
        for parent in task.inputs.values():
            children[parent].append(key)
    return descendants(children, [key for key, task in plan.tasks.items() if task.stage == stage])
