"""Turn a study into its graph of tasks, which gives every file its key.

A task makes one stored file, and its recipe is the settings that decide that file. The file's key
is the hash of the recipe and of its inputs' keys. Every dry-run builds the whole graph, so recipes
that many tasks share are cached.

Each language gets datasets, each dataset gets a model from each learner, and each model gets
measures, such as its KL. A variant is one combination of the values in a sweep (a list in place of
a setting). The output size D is the width of a network's last layer before the logits.

A task names its inputs by the roles that `tasks.py` lists. A truth is a file of sampled strings
with their true next-symbol distributions, for a language that is slow to compute them. `spec.size`
is a summary of a language: its alphabet's size, its mean length and what it can do.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from itertools import product
from typing import Any, NamedTuple

from fslm.core import limits
from fslm.core.errors import (
    FslmError,
    clip_message,
    each_warning_once,
    error_context,
    format_names,
    warn,
)
from fslm.core.examples import Objective
from fslm.languages.base import Capability, LanguageSpec
from fslm.languages.datasets import DataSettings
from fslm.report.score import Headline
from fslm.store.keys import canonical_json
from fslm.study.choices import checked_data, validation_cautions
from fslm.study.config import Study
from fslm.study.experiments import NAMES, trials
from fslm.study.measures.base import USUAL_LENGTH, Measure, SamplingSeed, Workload
from fslm.study.measures.kl import can_score_during_training
from fslm.study.measures.registry import headline_of, recipe_of
from fslm.study.objectives import LeftOut, symbols_with_labels
from fslm.study.previews import Preview
from fslm.study.search import size_cautions
from fslm.study.stages.data import DATASET, LANGUAGE, TRUTH, code_of
from fslm.study.stages.scoring import EVALUATION, MEASUREMENT
from fslm.study.stages.training import TRAINING
from fslm.study.stages.trials import TRIAL
from fslm.study.starts import Starts, add_pretraining, recipe_of_start
from fslm.study.steps import add_steps
from fslm.study.sweeps import StudyLearner
from fslm.study.tasks import DURING_TRAINING, Task

# Computing a language's mean length slows planning, so it is done only in a study with at most this
# many languages, and for at most this many tokens.
_PREVIEWED_LANGUAGES = 400
_PREVIEWED_STEPS = 256
_LONGEST_LABEL = 200  # characters


class Cell(NamedTuple):
    """A model with the settings and the tasks behind it, which make one row of the results."""

    spec: LanguageSpec
    learner: str  # the learner's name in the config
    kind: str  # the learner's kind, such as "lstm"
    hidden_size: int | None  # the output size D, or None for a network that has none
    data_sweep: Mapping[str, Any]  # its value of each swept setting of the data
    learner_sweep: Mapping[str, Any]  # its value of each swept setting of the learner
    model: str  # the key of its checkpoint
    measures: Mapping[str, Task]  # the measures that apply to the model, by name
    search_trial: int | None = None  # its trial's number, if it is part of a random search
    objective: Objective = "next_symbol"
    steps: Mapping[int, Mapping[str, Task]] = {}  # its measures at each of `evaluation.steps`

    @property
    def headline(self) -> Headline:
        """The main score by which this model is compared with others."""
        return headline_of(self.measures, self.spec.size)[1]

    @property
    def evaluation(self) -> Task:
        """Return the task that computes the headline score. Without it, the model has no row."""
        return self.measures[headline_of(self.measures, self.spec.size)[0]]


class _CompletedLearner:
    """A learner's settings, completed for the data, the drawn output size D and the alphabet."""

    def __init__(
        self,
        entry: StudyLearner,
        index: int,
        data_index: int,
        drawn_size: int,
        symbols: int,
        starts: Starts,
    ) -> None:
        variant = entry.variants[index]
        data = starts.study.data[data_index]
        with error_context(f"learners.{entry.name}"):
            settings, self.start = starts.complete(
                entry, variant.settings, data_index, drawn_size, symbols
            )
        self.entry = entry
        self.swept = starts.readable(variant.swept)
        self.search_trial = entry.search_trials[index] if entry.search_trials else None
        self.settings = settings
        self.hidden_size: int | None = getattr(settings, "hidden_size", drawn_size)
        values = [f"{name}={value}" for name, value in [*data.swept.items(), *self.swept.items()]]
        label = f"{entry.name} ({', '.join(values)})" if values else entry.name
        self.label = clip_message(label, _LONGEST_LABEL)


def draw_hidden_size(
    candidates: Iterable[int], automaton_key: str, seed: int, replicate: int
) -> int:
    """Return the output size D for one automaton.

    The draw uses rendezvous hashing: a new candidate moves only the automata that pick it.
    """
    name = f"{automaton_key} {seed} {replicate}"
    return max(candidates, key=lambda size: hashlib.sha256(f"{name} {size}".encode()).digest())


def _specs(study: Study) -> Iterator[LanguageSpec]:
    """Yield the study's languages, with their true mean lengths if the study is small.

    Lengths decide the estimated costs, and in a small study one bad estimate leaves a core idle.
    """
    small = sum(family.count() for family in study.families) <= _PREVIEWED_LANGUAGES
    steps = min(max(data.settings.max_length for data in study.data), _PREVIEWED_STEPS)
    for family in study.families:
        for spec in family.specs(study.seed):
            length = family.mean_tokens(spec, steps) if small else None
            if length:
                _check_samples(study, spec.name, length)
                yield spec._replace(size=spec.size._replace(length=length))
            else:
                yield spec


def _check_samples(study: Study, language: str, length: float) -> None:
    """Refuse a dataset that would hold too many symbols, given its strings' mean length."""
    for data, _ in study.data:
        symbols = (data.strings - data.test_strings) * (
            data.mean_tokens(length, data.max_length) - 1
        )
        what = f"data.strings: for {language}, the number of sampled symbols"
        limits.check(what, symbols, limits.SAMPLED_SYMBOLS)


class Plan:
    """A study's graph of tasks, and the cells that its report will have."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self.tasks: dict[str, Task] = {}  # Inputs come before the tasks that take them.
        self.cells: list[Cell] = []
        # Thousands of languages share a few recipes, so each recipe is built only once.
        self._learners = cache(self._learners_for)
        self._data_recipe = cache(self._data_recipe_for)
        self._checked_data: dict[tuple[str, int], tuple[DataSettings, int]] = {}
        self._train_recipe = cache(self._train_recipe_for)
        self._measure_recipe = cache(self._measure_recipe_for)
        self._measure_settings = {
            name: recipe_of(name, one) for name, one in study.measures.items()
        }
        # These two dictionaries serve as ordered sets.
        self._without_oracle: dict[str, None] = {}  # languages on which the oracle cannot run
        self._warnings: dict[str, None] = {}
        # This maps a measure's name, a language's key and a `max_length` to the completed measure.
        self._measures: dict[tuple[str, str, int], Measure] = {}
        self._test_language = cache(self._add_test_language)
        self._pretraining = cache(self._add_pretraining)
        seen = set()
        # Several measures check the same test set, and would each give its warnings.
        with study.attribute_errors(), each_warning_once():
            self.starts = Starts(study, draw_hidden_size(study.hidden_sizes, "", study.seed, 0))
            self._warnings |= dict.fromkeys(self.starts.cautions())
            self._left_out = LeftOut([data for data, _ in study.data])
            for spec in _specs(study):
                language = self._add(LANGUAGE.task(spec))
                # Overlapping grids must not count a language twice.
                identity = (language.key, spec.replicate, spec.name)
                if identity not in seen:
                    seen.add(identity)
                    self._add_models(spec, language)
            left_out = list(self._left_out.warnings())
            if left_out and not self.cells:
                raise FslmError(f"learners: {left_out[0]}, and no others")
            self._warnings |= dict.fromkeys(left_out)
            if not self.cells:
                raise FslmError("learners: the oracle needs an automaton, and the study has none")
        if self._without_oracle:
            names = format_names(list(self._without_oracle))
            warn(f"the oracle needs an automaton, and so is left out on {names}")
        if study.search:
            cautions = size_cautions(self.cells, study.select, study.search.trials)
            self._warnings |= dict.fromkeys(cautions)
        for caution in (*self._warnings, *validation_cautions(study.how_models_are_judged())):
            warn(caution)

    def _add(self, task: Task) -> Task:
        """Return the graph's task with this key, since models can share their inputs."""
        return self.tasks.setdefault(task.key, task)

    def _learners_for(
        self, data_index: int, drawn_size: int, symbols: int
    ) -> list[_CompletedLearner]:
        """Return every variant of a learner that takes this variant of the data, completed."""
        data = self.study.data[data_index]
        completed = []
        for entry in self.study.learners:
            for index, variant in enumerate(entry.variants):
                if variant.settings.takes(data.settings.objective):
                    completed.append(
                        _CompletedLearner(
                            entry, index, data_index, drawn_size, symbols, self.starts
                        )
                    )
                else:
                    self._left_out.add_learner(data.settings.objective, entry)
        return completed

    def _data_for(
        self, data_index: int, spec: LanguageSpec, language: Task
    ) -> tuple[DataSettings, int]:
        """Return one variant of the data, checked on this language, and its alphabet's size.

        That size includes any labels, since a network has inputs and outputs for them too.
        """
        if (language.key, data_index) not in self._checked_data:
            data = checked_data(self.study.data[data_index].settings, spec)
            self._checked_data[language.key, data_index] = data, symbols_with_labels(data, spec)
        return self._checked_data[language.key, data_index]

    def _data_recipe_for(self, data: DataSettings, sampling: SamplingSeed) -> str:
        return canonical_json({**data.recipe(), **sampling._asdict()})

    def _train_recipe_for(self, completed: _CompletedLearner, sampling: SamplingSeed | None) -> str:
        """Return a training recipe.

        `sampling` is None unless the KL from the language is also measured during training.
        """
        recipe = completed.settings.recipe() | recipe_of_start(completed.start)
        if sampling is not None:
            recipe[DURING_TRAINING] = json.loads(self._measure_recipe("kl", completed, sampling))
        return canonical_json(recipe)

    def _measure_recipe_for(
        self, name: str, completed: _CompletedLearner, sampling: SamplingSeed
    ) -> str:
        extras = self.study.measures[name].recipe_extras(completed.settings, sampling)
        return canonical_json(self._measure_settings[name] | extras)

    def _add_models(self, spec: LanguageSpec, language: Task) -> None:
        """Add one language's datasets, and each model that is trained on them with its measures."""
        study = self.study
        drawn_size = draw_hidden_size(study.hidden_sizes, language.key, study.seed, spec.replicate)
        for (data_index, (data, data_sweep)), seed in product(enumerate(study.data), study.seeds):
            if self._left_out.skips_language(data.objective, spec):
                continue
            data, symbols = self._data_for(data_index, spec, language)
            sampling = SamplingSeed(seed, spec.replicate, data.max_length)
            subject = spec.name
            if len(study.seeds) > 1:
                data_sweep = {**data_sweep, "data_seed": seed}
                subject = f"{subject}, seed {seed}"
            truth = {}
            if data.objective == "next_symbol":
                truth = self._add_truth(study.measures["kl"], spec, language, sampling, subject)
            recipe = self._data_recipe(data, sampling)
            dataset = self._add(DATASET.task(recipe, language, subject, spec, data))
            sources = {"language": language, "dataset": dataset, **truth}
            preview = Preview(study, spec, data, dataset)
            for completed in self._learners(data_index, drawn_size, symbols):
                # Of the built-in learners, only the oracle needs more than strings: it is given the
                # automaton's arcs.
                if completed.settings.needs not in spec.size.capabilities:
                    self._without_oracle[spec.name] = None
                    continue
                preview.check(completed.entry.name, completed.settings)
                model, workload = self._add_model(spec, completed, sources, data, sampling)
                add_measures = partial(
                    self._add_measures, spec, completed, sources, sampling, workload, data.objective
                )
                measures = add_measures(model)
                steps = add_steps(
                    study.steps, model, data.training_strings, workload, self._add, add_measures
                )
                name, size = completed.entry.name, completed.hidden_size
                self.cells.append(
                    Cell(
                        spec,
                        name,
                        model.kind,
                        size,
                        data_sweep,
                        completed.swept,
                        model.key,
                        measures,
                        completed.search_trial,
                        data.objective,
                        steps,
                    )
                )

    def _add_truth(
        self,
        measure: Measure,
        spec: LanguageSpec,
        language: Task,
        sampling: SamplingSeed,
        subject: str,
    ) -> dict[str, Task]:
        """Add the truth that a measure needs, and return it as `{"truth": task}`.

        Return an empty dictionary if the language is quick to score, and so needs no truth.
        """
        if Capability.SLOW_SCORING not in spec.size.capabilities:
            return {}
        recipe, length = measure.sample(sampling)
        if length == USUAL_LENGTH:
            length = min(spec.size.length, sampling.max_length)
        return {"truth": self._add(TRUTH.task(recipe, language, subject, spec, length))}

    def _add_test_language(self, measure: str) -> tuple[LanguageSpec, Task] | None:
        """Add the language on which a measure scores models, if that is not their own."""
        family = self.study.measures[measure].test_family
        if family is None:
            return None
        spec = next(family.specs(self.study.seed))
        return spec, self._add(LANGUAGE.task(spec))

    def _add_pretraining(self, completed: _CompletedLearner, seed: int) -> Task:
        return add_pretraining(completed.start, seed, completed.entry, self._add)

    def _add_model(
        self,
        spec: LanguageSpec,
        completed: _CompletedLearner,
        sources: Mapping[str, Task],
        data: DataSettings,
        sampling: SamplingSeed,
    ) -> tuple[Task, Workload]:
        """Add a training task. Return it, with the facts from which measures estimate costs.

        `sources` holds the tasks that the training may take as inputs, by role.
        """
        learner = completed.settings
        is_requested = getattr(self.study.evaluation, DURING_TRAINING)
        is_possible = can_score_during_training(spec.size, learner, data.objective)
        scores_during_training = is_requested and is_possible
        # Training reads the truth only if it measures the KL as it goes.
        inputs = {
            role: task
            for role, task in sources.items()
            if scores_during_training or role != "truth"
        }
        init_file = None
        if completed.start.pretraining:
            inputs["start"] = self._pretraining(completed, sampling.seed)
        elif completed.start.file:
            init_file = completed.start.file.path
        recipe = self._train_recipe(completed, sampling if scores_during_training else None)
        strings = data.training_strings
        length = data.mean_tokens(spec.size.length, data.max_length)
        if data.has_blanks:
            length *= 2  # A blank follows each symbol.
        task = TRAINING.task(
            recipe,
            inputs,
            learner,
            strings,
            length,
            learner=completed.label,
            code=completed.entry.code,
            declared_files=completed.entry.declared_files,
            init_file=init_file,
            may_diverge=self.study.search is not None,
        )
        model = self._add(task)
        return model, Workload(learner, model.seconds / strings, length, data.test_strings)

    def _add_measures(
        self,
        spec: LanguageSpec,
        completed: _CompletedLearner,
        sources: dict[str, Task],
        sampling: SamplingSeed,
        workload: Workload,
        objective: Objective,
        model: Task,
    ) -> dict[str, Task]:
        """Add a task for each measure that applies to the model, and return them by name."""
        sources = sources | {"model": model}
        language = sources["language"]
        tasks = {}
        for name, measure in self.study.measures.items():
            if not measure.takes(objective, spec.size):
                continue
            for caution in measure.cautions(spec.size, completed.settings):
                self._warnings[caution] = None
            if not measure.applies(spec.size, completed.settings):
                continue
            tested, test_language = self._test_language(name) or (spec, language)
            case = (name, language.key, sampling.max_length)
            if case not in self._measures:
                self._measures[case] = measure.for_language(spec, tested, sampling.max_length)
            own = self._measures[case]
            available = sources
            if test_language.key != language.key:
                # The truth among the sources is that of the model's own language.
                available = {role: task for role, task in sources.items() if role != "truth"}
                available["test_language"] = test_language
            if "truth" in measure.inputs:
                subject = sources["model"].subject
                truth = self._add_truth(own, tested, test_language, sampling, subject)
                available = available | truth
            stage = EVALUATION if measure.stage == EVALUATION.name else MEASUREMENT
            if own is measure:
                recipe = self._measure_recipe(name, completed, sampling)
            else:
                extras = own.recipe_extras(completed.settings, sampling)
                recipe = canonical_json(recipe_of(name, own) | extras)
            source = code_of(tested) if measure.runs_language else None
            tasks[name] = self._add(stage.task(recipe, available, own, workload, source))
        return tasks

    def add_experiment(self, name: str) -> list[Task]:
        """Add an experiment's trials to the graph, and return them.

        An experiment is planned only on request, since that reads the user's data files.
        """
        planned = trials(name, self.study.experiments, self.study.seed)
        return [self._add(TRIAL.task(name, trial)) for trial in planned]

    def add_experiments(self) -> None:
        """Add every experiment whose data is at hand."""
        for name in NAMES:
            with suppress(FslmError):
                self.add_experiment(name)
