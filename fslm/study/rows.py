"""This module reads each model's scores and facts from the stored files of its measures.

A `Cell` is one model of the study's plan: a learner on one dataset of one language. A measure is
something computed for a model, and its task names its stored file by a key. `cell.evaluation` is
the task of the headline score, by which models are ranked: the KL, or the perplexity on a corpus.

A fact is a column that is not a score, such as the language's entropy. A setting is swept if the
config lists several values for it. A string is cut if it reached `max_length` before it ended.
"""

import io
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

from fslm.core.errors import FslmError
from fslm.core.strings import format_count
from fslm.formats.seal import NewerFormatError
from fslm.languages.base import LanguageSpec
from fslm.languages.datasets import DataSettings
from fslm.languages.families.named import SingleLanguageFamily
from fslm.learners.diverged import DIVERGED
from fslm.learners.unreached import NOT_REACHED
from fslm.report.dynamics import StepRow
from fslm.report.results import PATH_COLUMNS, Row, sweep_column
from fslm.store import stamps
from fslm.store.files import parents_of
from fslm.study.inputs import language_of
from fslm.study.measures.registry import MEASURES, headline_of, measure_columns, read_measures
from fslm.study.outline import Outline
from fslm.study.plan import Cell
from fslm.study.search import search_of
from fslm.study.sources import FAMILIES
from fslm.study.stages import STAGES, input_files, open_store
from fslm.study.stages.training import TRAINING
from fslm.study.steps import STATUS
from fslm.study.sweeps import flatten_options
from fslm.study.tasks import Task

# A language's stored facts may come from an older release of fslm. They are right to nine digits if
# its strings' expected length is at most this. Otherwise they are computed anew.
_TRUSTED_LENGTH = 1e7
Values = dict[str, Any]


def _sweep_columns(study: Outline) -> dict[str, str]:
    """Return the name of the column for each swept setting of a learner."""
    swept = {name for cell in study.cells for name in cell.learner_sweep}
    columns: dict[str, str] = {}
    taken = [*DataSettings.model_fields, "data_seed", *measure_columns().unlisted]
    # A learner's own settings come first, and so keep their names before a plug-in's options.
    for name in sorted(swept, key=lambda name: ("." in name, name)):
        # The column `parameters` holds a network's actual count. The setting `parameters` is only
        # the count to aim for, so its column gets a prefix.
        reserved = ["parameters"] if name == "parameters" else []
        columns[name] = sweep_column(name, [*taken, *reserved, *columns.values()])
    return columns


def _settings_of(spec: LanguageSpec) -> Values:
    """Return a language's settings, or nothing if its family makes a whole grid of languages."""
    family = FAMILIES[spec.recipe["family"]]
    names = family.model_fields if issubclass(family, SingleLanguageFamily) else ()
    return flatten_options({name: value for name, value in spec.recipe.items() if name in names})


def _language_columns(study: Outline, taken: Sequence[str]) -> dict[str, str]:
    """Return the name of the column for each setting in which one family's languages differ.

    A family is a kind of language, such as `dyck`. `taken` holds column names that are in use.
    """
    specs = {cell.spec.name: cell.spec for cell in study.cells}
    seen = defaultdict(set)  # the values of each setting in each family
    for spec in specs.values():
        for name, value in _settings_of(spec).items():
            seen[name, spec.recipe["family"]].add(json.dumps(value))
    listed, unlisted = measure_columns()
    taken = [*taken, *DataSettings.model_fields, "selected", *listed, *unlisted]
    varied = sorted({name for (name, _), values in seen.items() if len(values) > 1})
    return {name: sweep_column(name, taken, "language") for name in varied}


def _in_columns(settings: Mapping[str, Any], columns: Mapping[str, str]) -> Values:
    """Return the settings that have a column. What is not a number or a name is shown as JSON."""
    return {
        columns[name]: value if type(value) in (int, float, str) else json.dumps(value)
        for name, value in settings.items()
        if name in columns
    }


def _identity(cell: Cell) -> Values:
    """Return the columns that say which model a row is about, and where its files are."""
    keys = dict(input_files(cell.evaluation).values())  # by stage
    paths = {
        column: STAGES[stage].relative_path(keys[stage]) for stage, column in PATH_COLUMNS.items()
    }
    kl = cell.measures.get("kl")
    return {
        "learner": cell.learner,
        "kind": cell.kind,
        "automaton": cell.spec.name,
        "family": cell.spec.recipe["family"],
        "topology": cell.spec.group,
        "replicate": cell.spec.replicate,
        "hidden_size": cell.hidden_size,
        **paths,
        "kl_path": None if kl is None else STAGES[kl.stage].relative_path(kl.key),
    }


class StudyRows:
    """The rows of a study: one for each model that has its headline score.

    `fingerprint` covers the very bytes that were read here, so it shows later whether a report
    that was made from these rows is still up to date.
    """

    def __init__(self, study: Outline) -> None:
        self.columns = _sweep_columns(study)
        self.language_settings = _language_columns(study, [*self.columns.values()])
        self.fingerprint = stamps.Fingerprint(study.settings)
        self.damaged: dict[str, str] = {}  # by key, each damaged file's error message
        self.rows: list[tuple[Cell, Row]] = []
        # For each of `rows`, this has the model's row at each of `evaluation.steps`.
        self.steps: list[list[StepRow]] = []
        self.incomplete: list[tuple[Cell, Task]] = []  # each model's first missing measure
        # By the key of its checkpoint, this has the message of each model that is stored as
        # diverged. Such a model has no row.
        self.diverged: dict[str, str] = {}
        # This maps the key of each input file to the hashes of its contents, as the scores recorded
        # them. More than one hash means that the file differed from one score to another.
        self._versions: dict[str, set[str]] = defaultdict(set)
        self._store = open_store(study.results)
        stages = {kind.stage for kind in MEASURES.values()}
        self._existing = {key for stage in stages for key in self._store.keys(stage)}
        self._facts = cache(self._compute_facts)
        self._test_cut_fraction = cache(self._read_test_cut_fraction)
        for cell in study.cells:
            found = {name: self._values(task) for name, task in cell.measures.items()}
            at_steps = {
                step: {name: self._values(task) for name, task in tasks.items()}
                for step, tasks in cell.steps.items()
            }
            causes = [values[DIVERGED] for values in found.values() if DIVERGED in values]
            if causes:
                self.diverged[cell.model] = causes[0]
                continue
            lacking = [cell.measures[name] for name, values in found.items() if not values]
            for step, files in at_steps.items():
                lacking += [cell.steps[step][name] for name, values in files.items() if not values]
            if cell.evaluation in lacking:
                self.incomplete.append((cell, cell.evaluation))
                continue
            if lacking:
                self.incomplete.append((cell, lacking[0]))
            self.rows.append((cell, self._row(cell, found)))
            self.steps.append([self._step_row(cell, *item) for item in at_steps.items()])
        if self.diverged:
            gaps = self._diverged_without_alternative(study)
            self.incomplete += [(cell, cell.evaluation) for cell in gaps]

    def _diverged_without_alternative(self, study: Outline) -> list[Cell]:
        """Return the diverged models that leave a gap in the report.

        A diverged trial of a random search leaves none, so long as `select` has another to choose.
        """
        select = study.settings.get("select", [])
        diverged = [cell for cell in study.cells if cell.model in self.diverged]
        searches_with_a_model = {
            search_of(cell, select) for cell in study.cells if cell.model not in self.diverged
        }
        return [
            cell
            for cell in diverged
            if cell.search_trial is None or search_of(cell, select) not in searches_with_a_model
        ]

    def _values(self, task: Task) -> Values:
        """Return the contents of a measure's file, or an empty dict if it is missing or damaged."""
        if task.key not in self._existing:
            return {}
        try:
            content, record = self._store.read(task.stage, task.key)
        except NewerFormatError:
            raise
        except FslmError as error:
            self.damaged[task.key] = str(error)
            return {}
        self.fingerprint.add(task.key, content)
        for parent in parents_of(record).values():
            self._versions[parent.key].add(parent.content)
        return json.loads(content)

    def cautions(self) -> list[str]:
        """Return a warning if scores were computed from different contents of one stored file.

        That happens when a file is absent, as after an import of scores alone, and comes out
        differently when it is made again.
        """
        mixed = sum(len(contents) > 1 for contents in self._versions.values())
        if not mixed:
            return []
        return [
            f"Scores here come from different versions of {format_count(mixed, 'stored file')}, "
            "such as "
            "a dataset that another machine made again, so learners may not have had the same "
            "strings. `fslm verify` names the older scores."
        ]

    def _row(self, cell: Cell, found: Mapping[str, Values]) -> Row:
        """Return a model's row. `found` has the contents of each of its measures' files."""
        facts, scores = read_measures(found)
        expected_length = facts.get("expected_length")
        if expected_length is not None and not 0 <= expected_length <= _TRUSTED_LENGTH:
            facts |= self._facts(cell.evaluation.inputs["language"])
        facts["test_cut_fraction"] = 0.0
        if facts["cut_fraction"] > 0:
            facts["test_cut_fraction"] = self._test_cut_fraction(cell.evaluation.inputs["dataset"])
        if self.language_settings:
            facts |= _in_columns(_settings_of(cell.spec), self.language_settings)
        unscored = self.unscored_row(cell)
        return Row({**facts, **unscored.facts}, unscored.swept, scores)

    def _step_row(self, cell: Cell, step: int, found: Mapping[str, Values]) -> StepRow:
        """Return a model's row at a step. `found` has the contents of each of that step's files."""
        path = TRAINING.relative_path(cell.steps[step][STATUS].inputs["step_model"])
        measured = {name: values for name, values in found.items() if name != STATUS}
        headline = measured[headline_of(measured, cell.spec.size)[0]]
        if not (found[STATUS] and headline):
            return StepRow(step, "missing", path, None)
        has_scores = DIVERGED not in headline and NOT_REACHED not in headline
        row = self._row(cell, measured) if has_scores else None
        return StepRow(step, found[STATUS]["status"], path, row)

    def unscored_row(self, cell: Cell) -> Row:
        """Return a row that only says which model it is about."""
        # A table would take None for a missing value, and leave those models out of a sweep.
        data = {name: "null" if value is None else value for name, value in cell.data_sweep.items()}
        swept = {**data, **_in_columns(cell.learner_sweep, self.columns)}
        return Row(_identity(cell), swept)

    def _read_test_cut_fraction(self, key: str) -> float | None:
        """Return the fraction of a dataset's test strings that were cut; None if its file is lost.

        The stored facts give that only for all the strings together, and a test set can differ.
        """
        import h5py  # A study with no cut string does not pay for it.

        try:
            content = self._store.read("dataset", key).content
        except FslmError:
            return None
        with h5py.File(io.BytesIO(content)) as file:
            cut = file["test/cut"][()]
        return float(cut.mean()) if len(cut) else 0.0

    def _compute_facts(self, key: str) -> Values:
        """Compute a language's facts anew, for use where the stored ones may be inexact.

        Correcting the stored facts would change the language's key, and so those of its datasets
        and models.
        """
        try:
            return language_of(self._store.read("automaton", key)).facts()
        except FslmError:
            return dict.fromkeys(("entropy", "entropy_se", "expected_length"))
