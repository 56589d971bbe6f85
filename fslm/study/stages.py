"""One function for each stage: from a task and its parents to the bytes of its file."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fslm.core.errors import FslmError
from fslm.core.text import read_text
from fslm.formats import checkpoint, hdf5
from fslm.languages.splits import Dataset, disjoint_split
from fslm.learners.base import LearnedModel, Learner
from fslm.learners.neural.settings import NeuralLearner
from fslm.learners.plugins.settings import PluginSettings, Source
from fslm.learners.registry import parse_learner
from fslm.store.files import Stored, encode_json, new_record
from fslm.store.keys import canonical, digest_of, seed_of
from fslm.study.config import FAMILIES
from fslm.study.plan import Task

Parents = Mapping[str, Stored]
_CURVE_POINTS = 40
_NUMERIC = ("numpy", "scipy")


def _make_automaton(task: Task, parents: Parents) -> bytes:
    from fslm.languages.automata.summary import inspect

    recipe = json.loads(task.recipe)
    automaton = FAMILIES[recipe["family"]].generate(recipe, task.source)
    content = digest_of(hdf5.automaton_arrays(automaton))
    record = new_record(task.stage, task.recipe, parents, content, inspect(automaton), _NUMERIC)
    return hdf5.encode_automaton(automaton, record)


def _stream(purpose: str, task: Task) -> int:
    """The same for every learner and data size, so that they are scored on the same strings."""
    recipe = json.loads(task.recipe)
    return seed_of(purpose, task.parents["automaton"], recipe["seed"], recipe["replicate"])


def _make_dataset(task: Task, parents: Parents) -> bytes:
    recipe, automaton = json.loads(task.recipe), hdf5.decode_automaton(parents["automaton"].content)
    strings, wanted, max_length = recipe["strings"], recipe["test_strings"], recipe["max_length"]
    if recipe["split"] == "disjoint":
        sample = automaton.sample(strings, _stream("sample", task), max_length)
        dataset = disjoint_split(sample, wanted, _stream("split", task))
    else:
        dataset = Dataset(
            automaton.sample(strings - wanted, _stream("train", task), max_length),
            automaton.sample(wanted, _stream("test", task), max_length),
        )
    facts = {
        "train_size": len(dataset.train),
        "test_size": len(dataset.test),
        "test_shortfall": max(0, wanted - len(dataset.test)),
        "cut_fraction": float(dataset.train.cut.sum() + dataset.test.cut.sum()) / strings,
    }
    content = digest_of(hdf5.dataset_arrays(dataset))
    record = new_record(task.stage, task.recipe, parents, content, facts, ("numpy",))
    return hdf5.encode_dataset(dataset, record)


def _code(task: Task) -> Source | None:
    return Source(task.source, read_text(Path(task.source))) if task.source else None


def learner_of(task: Task) -> Learner:
    learner = parse_learner(json.loads(task.recipe))
    return learner.with_source(_code(task)) if isinstance(learner, PluginSettings) else learner


def training_seed(task: Task) -> int:
    """From the dataset alone: a sweep of a setting then starts each model alike."""
    return seed_of("learner", task.parents["dataset"])


def checkpoint_of(task: Task, parents: Parents, model: LearnedModel) -> bytes:
    model.facts["max_length"] = parents["dataset"].record["recipe"]["max_length"]
    libraries = ("numpy", "torch") if isinstance(model.learner, NeuralLearner) else ("numpy",)
    content = digest_of(model.weights())
    record = new_record(task.stage, task.recipe, parents, content, model.facts, libraries)
    return checkpoint.encode(model, record)


def _make_checkpoint(task: Task, parents: Parents) -> bytes:
    """For a learner that has no backend or device to choose."""
    automaton = hdf5.decode_automaton(parents["automaton"].content)
    strings = hdf5.decode_dataset(parents["dataset"].content).train
    model = learner_of(task).fit_knowing(automaton, strings, training_seed(task))
    return checkpoint_of(task, parents, model)


def _thinned(curve: np.ndarray) -> list[float]:
    parts = np.array_split(curve, min(_CURVE_POINTS, len(curve))) if len(curve) else []
    return [float(f"{part.mean():.5g}") for part in parts]


def _make_kl(task: Task, parents: Parents) -> bytes:
    """It repeats its parents' facts, so that a report needs the KL files alone."""
    from fslm.evaluation.scores import score_model

    recipe, automaton = json.loads(task.recipe), hdf5.decode_automaton(parents["automaton"].content)
    model = checkpoint.decode(parents["train"].content, _code(task))
    fresh = automaton.sample(recipe["strings"], _stream("evaluation", task), recipe["max_length"])
    test = hdf5.decode_dataset(parents["dataset"].content).test
    values: dict[str, Any] = score_model(automaton, model, fresh, test, recipe["max_length"])
    if not np.isfinite([values["kl"], values["kl_test"] or 0]).all():
        raise FslmError("the KL is infinite: the model gives no probability to a possible symbol")
    values["loss_curve"] = _thinned(model.loss_curve)
    values["training_steps"] = len(model.loss_curve)
    values |= {stage: parent.record["facts"] for stage, parent in parents.items()}
    neural = isinstance(model.learner, NeuralLearner)
    libraries = (*_NUMERIC, "torch") if neural else _NUMERIC
    facts = {"backend": "torch"} if neural else {}
    content = digest_of({"values": canonical(values)})
    return encode_json(
        values, new_record(task.stage, task.recipe, parents, content, facts, libraries)
    )


def _make_trial(task: Task, parents: Parents) -> bytes:
    from fslm.study.experiments import run_trial

    values = {"rows": run_trial(json.loads(task.recipe), task.source)}
    content = digest_of({"values": canonical(values)})
    return encode_json(values, new_record(task.stage, task.recipe, parents, content, {}))


MAKERS: dict[str, Callable[[Task, Parents], bytes]] = {
    "automaton": _make_automaton,
    "dataset": _make_dataset,
    "train": _make_checkpoint,
    "evaluate": _make_kl,
    "experiment": _make_trial,
}
