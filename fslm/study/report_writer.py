"""This module writes a study's report, or an experiment's table and figure, from the store.

The store is the folder of all computed files, each named by its key. An outline lists what one
report covers. For a study that is its cells, each of which is one model with the tasks that compute
its measures (its KL, its probes and so on). A model's headline score is the one by which it is
ranked: its KL, or its perplexity on a corpus.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from fslm.core.errors import format_names
from fslm.formats.config_yaml import format_config
from fslm.report import dynamics, scaling, search
from fslm.report.page import Missing, Report, SectionMaker, build_report
from fslm.report.paper import sections as paper
from fslm.report.results import Results, Row, tabulate
from fslm.report.score import KL
from fslm.report.tables import in_sentence
from fslm.report.verdicts import summary
from fslm.store import stamps
from fslm.study.choices import chosen_data_cautions, validation_cautions
from fslm.study.experiments import summarise
from fslm.study.measures.registry import MEASURES, headlines, measure_columns
from fslm.study.outline import Outline
from fslm.study.plan import Cell
from fslm.study.rows import StudyRows
from fslm.study.search import size_cautions
from fslm.study.selection import is_selected
from fslm.study.skipped_measures import skipped_measure_notes
from fslm.study.stages import open_store
from fslm.study.tasks import Task

# Families of languages add these sections to a report. Each picks out its own families' rows.
FAMILY_SECTIONS: list[SectionMaker] = [paper.sections]
# A family is a kind of language. This maps a family to a column that describes its languages. If
# that column varies, the report treats it like a setting for which the config lists several values.
_FAMILY_AXES = {"random_pfsa": "nondeterminism"}
# These tables hold scores that the terminal's summary leaves out.
_OTHER_TESTS = {"lengths.csv": "range of lengths", "sets.csv": "test set"}


class Outcome(NamedTuple):
    """What the caller should tell the user about a report that was just written."""

    missing: int  # the number of models that lack a measure
    damaged: list[str]  # each damaged file's error message
    summary: str  # the text for the terminal


class _Part(NamedTuple):
    """Some of a study's models that answer their own question, and so get their own report too."""

    title: str
    contains: Callable[[Cell], bool]
    fixed: str = ""  # the swept setting in which they all agree


def results_from_rows(
    rows: Sequence[Row],
    sweeps: Sequence[str],
    chosen: Sequence[str] = (),
    language_settings: Sequence[str] = (),
    select_lengths: str | None = None,
) -> Results:
    """Gather the models' rows into `Results`, with the columns of every registered measure.

    The other arguments name columns: `sweeps` those of the settings with several values, `chosen`
    those among them that `select` chooses on validation strings, and `language_settings` those in
    which the languages of one family differ. `select_lengths` is the config's key of that name.
    """
    listed, unlisted = measure_columns()
    results = tabulate(rows, sweeps, chosen, listed, unlisted, language_settings)
    results.headlines = headlines()
    if select_lengths is not None:
        results.select_by_range(select_lengths)
    results.family_axes = _FAMILY_AXES
    for measure in MEASURES.values():
        measure.complete(results.table)
    return results


def _parts(study: Outline) -> dict[str, _Part]:
    """Return the parts of a study, by the folder of each one's report.

    If `data.split` has several values, the models with each value are a part. The main report ranks
    by the first headline score in use, and the models with each other headline score are a part
    too. For example, the models of corpora are a part in a study that otherwise compares KL.
    """
    splits = {cell.data_sweep["split"] for cell in study.cells if "split" in cell.data_sweep}
    used = {cell.headline for cell in study.cells}
    folders = {
        headline: headline.folder if headline.folder else headline.column
        for headline in headlines()
        if headline in used
    }

    def split_part(split: str) -> _Part:
        title = f"{study.name}, {split} split"
        return _Part(title, lambda cell: cell.data_sweep["split"] == split, fixed="split")

    def headline_part(folder: str) -> _Part:
        return _Part(f"{study.name}, {folder}", lambda cell: folders[cell.headline] == folder)

    parts = {split: split_part(split) for split in sorted(splits)}
    for folder in list(folders.values())[1:]:
        parts[folder] = headline_part(folder)
    return parts


def _planned_trials(cells: Sequence[Cell], found: StudyRows, results: Results) -> search.Planned:
    """Return all the models of a random search, with those that have no row in `results`."""
    wanted = set(map(id, cells))
    scored = [(cell, row) for cell, row in found.rows if id(cell) in wanted]
    has_row = {cell.model for cell, _ in scored}
    unscored = [(cell, found.unscored_row(cell)) for cell in cells if cell.model not in has_row]
    # The scored models come first, so that each keeps the number of its row in `results`.
    models = [*scored, *unscored]
    rows = [row for _, row in models]
    outcomes = ["finished"] * len(scored)
    outcomes += ["diverged" if cell.model in found.diverged else "missing" for cell, _ in unscored]
    # A model that is ranked by another score is shown in the report on that score.
    score = results.with_headline_score().score
    trials = [cell.search_trial if cell.headline.name == score.name else None for cell, _ in models]
    return search.Planned(
        results_from_rows(rows, results.sweeps, results.chosen, results.language_settings),
        trials,
        outcomes,
    )


def _step_sections(steps: Sequence[Sequence[dynamics.StepRow]], final: Results) -> SectionMaker:
    """Return the maker of the section on `evaluation.steps`, given each model's row at each."""
    scored = defaultdict[int, dict[int, Row]](dict)  # by step, and then by the final model's row
    for model, rows in enumerate(steps):
        for step, _, _, row in rows:
            if row:
                scored[step][model] = row
    by_step = {}
    for step, own in sorted(scored.items()):
        results = results_from_rows(
            list(own.values()), final.sweeps, final.chosen, final.language_settings
        )
        by_step[step] = dynamics.StepResults(results, list(own))
    makers = [measure.sections for measure in MEASURES.values()]
    return partial(dynamics.sections, steps, by_step, makers)


def _selection_notes(results: Results) -> Iterator[str]:
    """Say which length range chose the models, and name the languages on which it could not."""
    if results.select_lengths is None or not results.chosen:
        return
    yield (
        f"The strings of {results.select_lengths} symbols are validation strings: they chose the "
        "models, so their scores are not a test."
    )
    has_score = results.selection_scores.notna().any(axis=1)
    has_score = has_score.groupby(results.table["automaton"]).any()
    if not has_score.all():
        yield (
            f"No model of {format_names(list(has_score.index[~has_score]))} has a score on those "
            "strings. There the validation loss chose, or if there is none, nothing did."
        )


def _divergence_notes(cells: Sequence[Cell], found: StudyRows) -> list[str]:
    """Return a caution that counts each learner's diverged models, if there are any."""
    planned = Counter(cell.learner for cell in cells)
    diverged = Counter(cell.learner for cell in cells if cell.model in found.diverged)
    if not diverged:
        return []
    counts = [
        f"{count:,} of {planned[name]:,} for {in_sentence(name)}"
        for name, count in diverged.items()
    ]
    return [
        f"Some models diverged in training: {', '.join(counts)}. They have no score, so a mean "
        "at one value of a setting leaves them out."
    ]


def write_report(outline: Outline, failures: Callable[[], Mapping[str, str]] = dict) -> Outcome:
    """Write the report on whatever is finished.

    `failures` returns the error of each failed task, by its key. It is called only if files are
    missing.
    """
    return _write_experiment(outline) if outline.trials else _write_study(outline, failures)


def _write_study(study: Outline, failures: Callable[[], Mapping[str, str]]) -> Outcome:
    """Write the report on the whole study, and one in a subfolder for each of its parts."""
    found = StudyRows(study)
    settings = format_config(study.settings)
    parts = _parts(study)
    select = study.settings.get("select", [])
    select_lengths = study.settings.get("select_lengths")
    chosen = [column for name, column in found.columns.items() if is_selected(name, select)]
    failed = failures() if found.incomplete else {}
    section_makers = [*FAMILY_SECTIONS, *(measure.sections for measure in MEASURES.values())]

    def why_missing(cell: Cell, task: Task) -> Missing:
        causes = [failed[key] for key in (*task.inputs.values(), task.key) if key in failed]
        if task.key in found.damaged:
            reason = found.damaged[task.key]
        elif cell.model in found.diverged:
            reason = f"failed: {found.diverged[cell.model]}"
        elif causes:
            reason = f"failed: {causes[0]}"
        else:
            reason = "not made yet"
        # None means that the headline score is missing, so that the model has no row at all.
        measure = None if task == cell.evaluation else task.values.get("measure", "kl")
        return Missing(task.label, reason, measure)

    def report_on(part: _Part, links: Sequence[str] = ()) -> Report:
        rows = [row for cell, row in found.rows if part.contains(cell)]
        sweeps = [*study.cells[0].data_sweep, *found.columns.values()]
        sweeps = [name for name in sweeps if name != part.fixed]
        language_settings = list(found.language_settings.values())
        results = results_from_rows(rows, sweeps, chosen, language_settings, select_lengths)
        missing = [
            why_missing(cell, task) for cell, task in found.incomplete if part.contains(cell)
        ]
        missing.sort(key=lambda model: model.reason)
        cells = [cell for cell in study.cells if part.contains(cell)]
        data = study.settings["data"]
        notes = [
            *chosen_data_cautions(data, has_kl=any(cell.headline == KL for cell in cells)),
            *validation_cautions(study.settings),
            *skipped_measure_notes(cells, study.settings),
            *found.cautions(),
        ]
        notes += _selection_notes(results)
        notes += _divergence_notes(cells, found)
        steps = [
            own
            for (cell, _), own in zip(found.rows, found.steps, strict=True)
            if part.contains(cell)
        ]
        notes += dynamics.cautions(steps)
        target = study.settings["evaluation"].get("target_kl")
        notes += scaling.cautions(results, target)
        makers = [*section_makers, _step_sections(steps, results)]
        makers.append(partial(scaling.sections, target))
        if "trials" in study.settings:
            results.is_random_search = True
            notes += size_cautions(cells, select, study.settings["trials"])
            planned = _planned_trials(cells, found, results)
            makers = [partial(search.sections, planned), *makers]
        return build_report(part.title, results, makers, settings, missing, links, notes)

    reports = {folder: report_on(part) for folder, part in parts.items()}
    whole = report_on(_Part(study.name, lambda cell: True), links=list(parts))
    files = {"config.yaml": settings.encode()}
    lines = [*summary(whole.overview, whole.score, chosen), *whole.notes]
    for folder, report in reports.items():
        files |= {f"{folder}/{name}": content for name, content in report.files.items()}
        # The main summary leaves out the models that are ranked by another score.
        if not parts[folder].fixed and report.score != whole.score:
            lines += summary(report.overview, report.score, chosen)
            lines += [note for note in report.notes if note not in whole.notes]
    # A model can be perfect by the summary's score, and still fail on longer or shifted strings.
    for table, test in _OTHER_TESTS.items():
        if table in whole.files:
            lines.append(f"The scores on each {test} may differ; see {study.folder / table}")
    lines.append(f"Report: {study.folder / 'report.html'}")

    tasks = study._replace(cells=[cell for cell, _ in found.rows]).sources()
    keys = (key for task in tasks for key in (task.key, *task.inputs.values()))
    # A fingerprint is a hash of what the report was made from. An incomplete report gets none, so
    # it never counts as up to date.
    made_from = None if found.incomplete else found.fingerprint
    stamps.publish(study.folder, files | whole.files, made_from, keys)
    return Outcome(len(found.incomplete), list(found.damaged.values()), "\n".join(lines))


def _write_experiment(experiment: Outline) -> Outcome:
    """Write an experiment's table and figure from the rows of all its trials."""
    store = open_store(experiment.results)
    fingerprint = stamps.Fingerprint(None)
    rows = []
    for trial in experiment.trials:
        content = store.read(trial.stage, trial.key).content
        fingerprint.add(trial.key, content)
        rows += json.loads(content)["rows"]
    keys = [trial.key for trial in experiment.trials]
    stamps.publish(experiment.folder, summarise(experiment.name, rows), fingerprint, keys)
    return Outcome(0, [], f"{experiment.title}: {experiment.folder}")
