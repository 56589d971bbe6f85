"""Plan the models that networks start from: a checkpoint (`init`), or a pretraining (`pretrain`).

A task makes one stored file, and its recipe is the settings that decide that file. A checkpoint
enters a training's recipe by the hash of its bytes. A pretraining is a training task of its own,
and is an input, with the role `start`, of each training that starts from it. Nothing in it depends
on the language that is learned afterwards, so all the study's languages share it.

A variant is one combination of a learner's swept values. A control is a variant with no starting
model, beside others of the same learner that have one. It is given their sizes, so that it differs
from them in nothing else. The output size D is the width of a network's last hidden layer.
"""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from fslm.core.errors import FslmError, error_context, format_names
from fslm.core.text import read_bytes
from fslm.languages.base import Family, LanguageSpec, format_settings
from fslm.languages.datasets import DataSettings
from fslm.learners.base import Learner, LearnerCapability
from fslm.learners.neural.pretraining import Pretraining
from fslm.learners.neural.settings import NeuralLearner
from fslm.store.keys import canonical_json
from fslm.study.choices import checked_choice
from fslm.study.config import Study
from fslm.study.objectives import obstacle, symbols_with_labels
from fslm.study.sources import parse_one_language
from fslm.study.sources.corpus import CorpusFamily
from fslm.study.stages.data import DATASET, LANGUAGE
from fslm.study.stages.training import TRAINING
from fslm.study.sweeps import StudyLearner
from fslm.study.tasks import INIT_SHA256, Task

# A dataset's seeds come from its language, its seed and its replicate. Pretraining has this for its
# replicate, so its strings are drawn apart from those that a model is later trained or tested on.
_REPLICATE = "pretraining"
_Learner = TypeVar("_Learner", bound=Learner)


class InitFile(NamedTuple):
    """What planning reads from the checkpoint that `init` names."""

    path: str
    sha256: str
    settings: Mapping[str, Any]  # the recipe of its learner
    facts: Mapping[str, Any]


class PretrainingData(NamedTuple):
    """The strings of one pretraining, checked on its language."""

    family: Family
    spec: LanguageSpec
    data: DataSettings
    symbols: int  # the size of the network's alphabet, with any labels


class Start(NamedTuple):
    """Where a variant's training starts. If both are set, the pretraining starts from the file."""

    file: InitFile | None = None
    pretraining: tuple[NeuralLearner, PretrainingData] | None = None


def _read_init_file(path: str) -> InitFile:
    from fslm.formats import checkpoint, seal  # Most studies need not load safetensors to plan.

    content = read_bytes(Path(path))
    with error_context(path):
        fields = checkpoint.decode_fields(content)
        seal.check_seal(content)
        checkpoint.check_holds_model(fields)
    return InitFile(path, hashlib.sha256(content).hexdigest(), fields["settings"], fields["facts"])


def _networks_of(entry: StudyLearner) -> Iterator[NeuralLearner]:
    """Yield the settings of each of a learner's variants, if it is a network."""
    for settings, _ in (*entry.variants, *entry.examples):
        if LearnerCapability.GRADIENT_STEPS in settings.capabilities:
            assert isinstance(settings, NeuralLearner)
            yield settings


def _identity(pretraining: Pretraining) -> str:
    return canonical_json(pretraining.model_dump(mode="json"))


class Starts:
    """The starting models of a study's networks.

    `shared_size` is the D of each learner that pretrains and leaves its D to be drawn. It is drawn
    once for the study, since a pretrained model could not be shared by languages with different D.
    """

    def __init__(self, study: Study, shared_size: int) -> None:
        self.study = study
        self.shared_size = shared_size
        self._file = cache(_read_init_file)
        self._data: dict[str, PretrainingData] = {}  # by `_identity`
        self._pretraining_learners: set[str] = set()
        self._files_of: dict[str, dict[str, InitFile]] = {}  # by the learner's name, then by path
        pretrainings = {}
        for entry in study.learners:
            files = self._files_of[entry.name] = {}
            for settings in _networks_of(entry):
                if settings.init_file:
                    with error_context(f"learners.{entry.name}.init"):
                        files[settings.init_file] = self._file(settings.init_file)
                if settings.pretrain:
                    self._pretraining_learners.add(entry.name)
                    identity = _identity(settings.pretrain)
                    if identity not in pretrainings:
                        pretrainings[identity] = settings.pretrain
                        place = f"learners.{entry.name}.pretrain"
                        self._data[identity] = self._checked_data(settings.pretrain, place)
        self._names = self._name_pretrainings(pretrainings)

    @property
    def families(self) -> list[Family]:
        """The families of the languages that are pretrained on."""
        return [one.family for one in self._data.values()]

    @property
    def files(self) -> list[str]:
        """The paths of the checkpoints that networks start from."""
        return list(dict.fromkeys(path for paths in self._files_of.values() for path in paths))

    def _checked_data(self, pretraining: Pretraining, place: str) -> PretrainingData:
        objective = pretraining.objective
        family = parse_one_language(pretraining.language, f"{place}.language", [objective])
        spec = next(family.specs(self.study.seed))
        max_length = self.study.max_length
        # A dataset must have a test string, although nothing is scored on this one.
        sizes = {"strings": pretraining.strings + 1, "test_strings": 1, "max_length": max_length}
        data = DataSettings.parse(pretraining.choice.recipe() | sizes | {"objective": objective})
        with error_context(f"{place}, on {spec.name}"):
            reason = obstacle(objective, spec)
            if reason:
                raise FslmError(f"objective: {objective}: {reason}")
            self._refuse_leak(family)
            family.check_data(data)
            data = checked_choice(data, spec, max_length)
            return PretrainingData(family, spec, data, symbols_with_labels(data, spec))

    def _refuse_leak(self, pretrained_on: Family) -> None:
        """Refuse to pretrain on a corpus from which the study also takes its test strings."""
        # Any other language has new strings drawn for the pretraining.
        if not isinstance(pretrained_on, CorpusFamily):
            return
        for family in self.study.families:
            if isinstance(family, CorpusFamily) and family.is_tested_on_strings_of(pretrained_on):
                raise FslmError(
                    "this corpus is also among the study's languages, so the network would be "
                    "pretrained on its test strings; pretrain on another file"
                )

    def _name_pretrainings(self, pretrainings: Mapping[str, Pretraining]) -> dict[str, str]:
        """Name each pretraining by its language, and by the settings in which they differ."""
        varied = [
            setting
            for setting in Pretraining.model_fields
            if setting != "language"
            and len({getattr(one, setting) for one in pretrainings.values()}) > 1
        ]
        names = {}
        recipes: dict[str, object] = {}  # the language behind each name
        for identity, pretraining in pretrainings.items():
            spec = self._data[identity].spec
            # A setting that says nothing, such as `lengths: null`, is left out of the name.
            shown = {
                setting: value
                for setting, value in pretraining
                if setting in varied and value not in (None, "next_symbol")
            }
            names[identity] = spec.name + format_settings(shown)
            if recipes.setdefault(spec.name, spec.recipe) != spec.recipe:
                raise FslmError(
                    f"pretrain.language: two different languages are both called {spec.name!r}; "
                    "give one a name"
                )
        return names

    def readable(self, swept: Mapping[str, Any]) -> dict[str, Any]:
        """Return a variant's swept values as tables show them, with a name for its start."""
        shown = dict(swept)
        if "pretrain" in swept:
            shown["pretrain"] = self._names.get(canonical_json(swept["pretrain"]), "none")
        if "init" in swept and swept["init"] is None:
            shown["init"] = "random"
        return shown

    def cautions(self) -> Iterator[str]:
        """Warn of networks that are compared with pretrained ones, but may have another D."""
        drawing = {
            entry.name
            for entry in self.study.learners
            for settings in _networks_of(entry)
            if "hidden_size" in settings.undecided() and not self._files_of[entry.name]
        }
        shared = sorted(drawing & self._pretraining_learners)
        others = sorted(drawing - self._pretraining_learners)
        if shared and others and len(self.study.hidden_sizes) > 1:
            yield (
                f"the output size D is {self.shared_size} on every language for "
                f"{format_names(shared)}, because of pretrain, but is drawn for each language for "
                f"{format_names(others)}; to compare them, give hidden_sizes one value"
            )

    def complete(
        self, entry: StudyLearner, settings: Learner, data_index: int, drawn_size: int, symbols: int
    ) -> tuple[Learner, Start]:
        """Return a variant's settings with every size decided, and where its training starts.

        `data_index` says on which variant of the study's data it trains, and `symbols` is the size
        of that data's alphabet. `drawn_size` is the D that was drawn for the language.
        """
        longest = self.study.longest_strings(settings)[data_index]
        if entry.name in self._pretraining_learners:
            drawn_size = self.shared_size
        if LearnerCapability.GRADIENT_STEPS not in settings.capabilities:
            return _with_sizes(settings, longest, drawn_size, symbols), Start()
        assert isinstance(settings, NeuralLearner)
        pretraining = settings.pretrain
        file = self._file(settings.init_file) if settings.init_file else None
        if file:
            with error_context(f"init: {file.path}"):
                settings = settings.sized_like(file.settings, file.facts).for_length(longest)
        else:
            settings = self._sized_as_control(entry, settings)
        if not pretraining:
            return _with_sizes(settings, longest, drawn_size, symbols), Start(file)
        strings = self._data[_identity(pretraining)]
        with error_context("pretrain"):
            first = settings.for_pretraining(pretraining)
            first.check_objective(pretraining.objective)
            first = _with_sizes(first, longest, drawn_size, strings.symbols)
        settings = settings.sized_like(first.recipe(), {})
        settings.check_size(symbols)
        return settings, Start(file, (first, strings))

    def _sized_as_control(self, entry: StudyLearner, settings: NeuralLearner) -> NeuralLearner:
        """Return the settings with the sizes of the learner's checkpoints, if those all agree."""
        sized = []
        for file in self._files_of[entry.name].values():
            with error_context(f"init: {file.path}"):
                sized.append(settings.sized_like(file.settings, file.facts))
        if not sized or any(one.architecture() != sized[0].architecture() for one in sized):
            return settings
        # A control may still have a start of its own that is not a file, such as `spectral`.
        return sized[0].model_copy(update={"init": settings.init})


def _with_sizes(settings: _Learner, longest: int, drawn_size: int, symbols: int) -> _Learner:
    """Return settings that are completed for the strings' length, the drawn D and the alphabet."""
    settings = settings.for_length(longest)
    if "hidden_size" in settings.undecided():
        settings = settings.model_copy(update={"hidden_size": drawn_size})
    settings = settings.for_alphabet(symbols)
    settings.check_size(symbols)
    return settings


def recipe_of_start(start: Start) -> dict[str, str]:
    """Return what a training's recipe says of its start. A pretraining is an input instead."""
    return {INIT_SHA256: start.file.sha256} if start.file and not start.pretraining else {}


def add_pretraining(
    start: Start, seed: int, entry: StudyLearner, add: Callable[[Task], Task]
) -> Task:
    """Add a pretraining to the graph, with its language and its dataset, and return it.

    `seed` is one of the study's seeds, and `add` puts a task in the graph.
    """
    assert start.pretraining
    learner, (_, spec, data, _) = start.pretraining
    language = add(LANGUAGE.task(spec))
    recipe = canonical_json({**data.recipe(), "seed": seed, "replicate": _REPLICATE})
    subject = f"{spec.name}, seed {seed}"
    dataset = add(DATASET.task(recipe, language, subject, spec, data))
    task = TRAINING.task(
        canonical_json(learner.recipe() | recipe_of_start(Start(start.file))),
        {"language": language, "dataset": dataset},
        learner,
        data.training_strings,
        data.mean_tokens(spec.size.length, data.max_length),
        learner=f"{entry.name} (pretraining)",
        code=entry.code,
        declared_files=entry.declared_files,
        init_file=start.file.path if start.file else None,
    )
    return add(task)
