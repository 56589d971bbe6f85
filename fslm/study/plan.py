"""From a study to the keys of all its files, and from the store to what is left to make."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

from fslm.core.errors import FslmError
from fslm.languages.automata.visits import visits_within
from fslm.languages.base import Spec
from fslm.learners.base import Learner
from fslm.store.files import Store
from fslm.store.keys import STAGES, canonical, key_of
from fslm.study.config import Data, Study, draws_size
from fslm.study.experiments import NAMES, trials
from fslm.study.sweeps import StudyLearner, Variant

_STUDY_STAGES = ("automaton", "dataset", "train", "evaluate")
_PREVIEWED_AUTOMATA, _PREVIEWED_STEPS = 400, 256


class Task(NamedTuple):
    """How to make one file of the store."""

    stage: str
    key: str
    recipe: str  # canonical JSON
    parents: Mapping[str, str]  # stage: key
    subject: str  # the automaton, and
    learner: str  # the learner, for messages
    seconds: float  # a guess, on one core
    tokens: float  # a guess at the tokens that it holds in memory
    gpu: bool = False
    source: Any = None  # how to find the user's files that it needs

    @property
    def label(self) -> str:
        return f"{self.learner} on {self.subject}" if self.learner else self.subject


class Cell(NamedTuple):
    """One row of the results: a model and what it was made from."""

    spec: Spec
    learner: str
    kind: str
    hidden_size: int
    data_sweep: Mapping[str, Any]
    learner_sweep: Mapping[str, Any]
    evaluation: Task


class _Trainee(NamedTuple):
    recipe: str
    hidden_size: int
    label: str
    settings: Learner


def draw_hidden_size(
    candidates: Iterable[int], automaton_key: str, seed: int, replicate: int
) -> int:
    """Rendezvous hashing: a new candidate moves only the automata that pick it."""
    name = f"{automaton_key} {seed} {replicate}"
    return max(candidates, key=lambda size: hashlib.sha256(f"{name} {size}".encode()).digest())


def _described(name: str, *sweeps: Mapping[str, Any]) -> str:
    values = [f"{setting}={value}" for sweep in sweeps for setting, value in sweep.items()]
    return f"{name} ({', '.join(values)})" if values else name


def _specs(study: Study) -> Iterator[Spec]:
    """In a small study, with true mean lengths: one bad guess there leaves a core idle."""
    small = sum(family.count() for family in study.families) <= _PREVIEWED_AUTOMATA
    steps = min(max(data.settings.max_length for data in study.data), _PREVIEWED_STEPS)
    for family in study.families:
        for spec in family.specs(study.seed):
            if small and (automaton := family.preview(spec)):
                source, _, target, weight = automaton.arcs
                visits = visits_within(steps, automaton.initial, source, target, weight)
                yield spec._replace(length=float(visits.sum()))
            else:
                yield spec


class Plan:
    def __init__(self, study: Study) -> None:
        self.study = study
        self.tasks: dict[str, Task] = {}  # parents come before their children
        self.cells: list[Cell] = []
        self._learners = [(entry, v) for entry in study.learners for v in entry.variants]
        # Thousands of automata share a few recipes.
        self._trainees = cache(self._trainees_for)
        self._recipes = cache(self._sampling_recipes)
        seen = set()
        for spec in _specs(study):
            automaton = self._add(
                "automaton", canonical(spec.recipe), {}, spec.name, "", 0.02, 0, False, spec.source
            )
            # Overlapping grids must not count an automaton twice.
            if (identity := (automaton.key, spec.replicate, spec.name)) not in seen:
                seen.add(identity)
                self._add_models(spec, automaton.key)

    def _add(self, stage: str, recipe: str, parents: Mapping[str, str], *rest: Any) -> Task:
        key = key_of(stage, recipe, parents)
        return self.tasks.setdefault(key, Task(stage, key, recipe, parents, *rest))

    def _sampling_recipes(self, data: int, replicate: int) -> tuple[str, str]:
        settings = self.study.data[data].settings
        draw = {"seed": self.study.seed, "replicate": replicate, "max_length": settings.max_length}
        evaluation = self.study.evaluation.recipe()
        return canonical({**settings.recipe(), **draw}), canonical({**evaluation, **draw})

    def _trainees_for(self, data: int, drawn: int) -> list[_Trainee]:
        return [self._trainee(*learner, self.study.data[data], drawn) for learner in self._learners]

    @staticmethod
    def _trainee(
        entry: StudyLearner, variant: Variant[Learner], data: Variant[Data], drawn: int
    ) -> _Trainee:
        settings = variant.settings.for_length(data.settings.max_length)
        if draws_size(settings):
            settings = settings.model_copy(update={"hidden_size": drawn})
        label = _described(entry.name, data.swept, variant.swept)
        size = getattr(settings, "hidden_size", drawn)
        return _Trainee(canonical(settings.recipe()), size, label, settings)

    def _add_models(self, spec: Spec, automaton: str) -> None:
        study, name = self.study, spec.name
        drawn = draw_hidden_size(study.hidden_sizes, automaton, study.seed, spec.replicate)
        for number, (data, data_sweep) in enumerate(study.data):
            data_recipe, evaluation_recipe = self._recipes(number, spec.replicate)
            length, strings = min(spec.length, data.max_length), data.strings - data.test_strings
            tokens, scored = length * data.strings, study.evaluation.strings + data.test_strings
            parents = {"automaton": automaton}
            dataset = self._add("dataset", data_recipe, parents, name, "", 3e-7 * tokens, tokens)
            parents = {**parents, "dataset": dataset.key}
            trainees = zip(self._learners, self._trainees(number, drawn), strict=True)
            for (entry, variant), (recipe, size, label, settings) in trainees:
                cost = settings.seconds(strings, length * strings)
                train = self._add(
                    *("train", recipe, parents, name, label),
                    *(cost, tokens, settings.uses_gpu, entry.code),
                )
                evaluation = self._add(
                    *("evaluate", evaluation_recipe, {**parents, "train": train.key}, name, label),
                    *(0.1 + 0.2 * cost * scored / strings, length * scored, False, entry.code),
                )
                self.cells.append(
                    Cell(
                        spec, entry.name, settings.kind, size, data_sweep, variant.swept, evaluation
                    )
                )

    def add_experiment(self, name: str) -> list[Task]:
        """Planned only on request, since it reads the user's data files."""
        return [
            self._add(
                *("experiment", canonical(trial.recipe), {}, f"{name} {trial.label}", ""),
                *(trial.seconds, 2e6, False, trial.files),
            )
            for trial in trials(name, self.study.experiments, self.study.seed)
        ]

    def add_experiments(self) -> None:
        """All those whose data is at hand."""
        for name in NAMES:
            with suppress(FslmError):
                self.add_experiment(name)


class Progress:
    """The plan against one listing of the store."""

    def __init__(self, plan: Plan) -> None:
        self.plan, store = plan, Store(plan.study.results)
        self.existing = set().union(*(store.keys(stage) for stage in STAGES))
        # A missing file is needed only if a missing KL depends on it.
        needed = {cell.evaluation.key for cell in plan.cells} - self.existing
        needed |= {parent for key in needed for parent in plan.tasks[key].parents.values()}
        self.missing: dict[str, list[Task]] = {stage: [] for stage in _STUDY_STAGES}
        self.present = dict.fromkeys(_STUDY_STAGES, 0)
        self.planned = dict.fromkeys(_STUDY_STAGES, 0)
        for task in plan.tasks.values():
            if task.stage in self.planned:
                self.planned[task.stage] += 1
                if task.key in self.existing:
                    self.present[task.stage] += 1
                elif task.key in needed:
                    self.missing[task.stage].append(task)

    def tasks(self) -> Iterator[Task]:
        return (task for stage in _STUDY_STAGES for task in self.missing[stage])

    def table(self, report_is_current: bool) -> str:
        lines = []
        for stage in _STUDY_STAGES:
            present, missing = self.present[stage], len(self.missing[stage])
            spare = self.planned[stage] - present - missing
            note = f" ({spare:,} absent but not needed)" if spare else ""
            plural = STAGES[stage].plural
            lines.append(f"  {plural:<12}{present:>8,} exist, {missing:>8,} will be made{note}")
        study = self.plan.study
        heading = f"Study {study.name}: {len(self.plan.cells):,} models, in {study.results}/store"
        report = f"  The report {'is up to date' if report_is_current else 'will be made'}."
        return "\n".join([heading, *lines, report])
