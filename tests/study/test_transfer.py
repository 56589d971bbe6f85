"""`init`, `pretrain` and a plug-in's `files` in a study: what is shared, and what is made again."""

import contextlib
import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import fslm
from fslm import FslmError
from fslm.study.config import Study, load_study
from fslm.study.plan import Plan
from fslm.study.stages import open_store, read_inputs
from tests.studies import Folder, make_here, reported

SMALL = {"layers": 1, "width": 8, "embedding_size": 8}
PARITY = {"language": "parity", "strings": 60}
PLUGIN = """
from pathlib import Path
import numpy as np

class Fixed:
    def fit(self, strings, seed):
        return {"weights": np.loadtxt(Path(__file__).parent / "weights.txt")}

    def next_log_probs(self, weights, strings):
        row = np.log(weights["weights"] / weights["weights"].sum())
        return np.tile(row, (len(strings.targets), 1))
"""


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def config(learners, **sections):
    data = {"strings": 80, "test_strings": 20, "max_length": 16}
    values = {"name": "tiny", "languages": ["parity"], "data": data, "evaluation": {"strings": 30}}
    return {**values, "learners": learners, **sections}


def plan_of(learners, **sections):
    return Plan(Study(config(learners, **sections)))


def made(learners, **sections):
    """Make the study's missing files, and return their stages and learners."""
    return sorted((task.stage, task.learner) for task in make_here(plan_of(learners, **sections)))


def save_start(path, seed=0, kind="lstm", settings=SMALL):
    strings = fslm.language("parity").sample(20, max_length=8)
    model = fslm.learner(kind, hidden_size=3, epochs=1, **settings).fit(strings, seed)
    fslm.save(model, path)
    return model


def write_plugin(folder, weights="1 2 3"):
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "fixed.py").write_text(PLUGIN)
    Path(folder, "weights.txt").write_text(weights)
    return {"kind": "custom", "path": f"{folder}/fixed.py", "files": [f"{folder}/weights.txt"]}


def stored_model(key):
    return fslm.load(open_store(Path("results")).path("train", key))


def pretrainings(plan):
    return {task.inputs["start"] for task in plan.tasks.values() if "start" in task.inputs}


def test_a_checkpoint_counts_by_its_bytes_and_not_by_its_path():
    def learners(path):
        return {"started": {"kind": "lstm", "init": path, "epochs": 0}, "lstm": SMALL}

    save_start("a.safetensors")
    made(learners("a.safetensors"))
    shutil.move("a.safetensors", "b.safetensors")
    assert made(learners("b.safetensors")) == []
    start = save_start("b.safetensors", seed=1)
    assert made(learners("b.safetensors")) == [("evaluate", "started"), ("train", "started")]
    plan = plan_of(learners("b.safetensors"))
    model = stored_model(plan.cells[1].model)
    assert all(np.array_equal(own, model.weights()[name]) for name, own in start.weights().items())
    # The record of the study must not give the default sizes, which were not used.
    assert "width" not in plan.study.resolved()["learners"]["started"]


def test_a_declared_file_counts_by_its_bytes_and_not_by_its_path():
    made({"fixed": write_plugin("one"), "ngram": None})
    assert made({"fixed": write_plugin("two"), "ngram": None}) == []
    edited = {"fixed": write_plugin("two", "3 2 3"), "ngram": None}
    assert made(edited) == [("evaluate", "fixed"), ("train", "fixed")]


def test_a_file_that_changes_after_planning_is_refused():
    save_start("a.safetensors")
    for learner in (write_plugin("one"), {"kind": "lstm", "init": "a.safetensors"}):
        plan = plan_of({"own": learner})
        write_plugin("one", "5 5 5")
        save_start("a.safetensors", seed=len(learner))
        with pytest.raises(FslmError, match="has changed since this run began"):
            make_here(plan)


def test_learners_languages_and_data_share_one_pretraining():
    small = {"kind": "transformer", "parameters": 5_000, "layers": 1, "pretrain": PARITY}
    learners = {
        "one": {**small, "pretrain": [None, PARITY], "learning_rate": [0.01, 0.1]},
        "two": {**small, "epochs": 9, "batch_size": 4, "patience": 2, "weight_decay": 0.5},
    }
    languages = ["dyck", {"family": "random_dpfsa", "states": 2, "symbols": 5, "replicates": 4}]
    data = {"strings": [50, 80], "test_strings": 20, "max_length": 16, "lengths": [None, "1-30"]}
    plan = plan_of(learners, languages=languages, data=data)
    assert len(pretrainings(plan)) == 1
    assert len({cell.hidden_size for cell in plan.cells}) == 1, "the control has the same D"
    assert pretrainings(plan_of({"two": small}, data=data)) == pretrainings(plan)
    assert len(pretrainings(plan_of({"two": {**small, "seed": [0, 1]}}, seed=[0, 1, 2]))) == 6


def test_a_pretrained_network_starts_from_its_pretraining_and_is_named_for_it():
    values = [None, PARITY, {**PARITY, "epochs": 3}]
    study = config({"lstm": {**SMALL, "epochs": 0, "pretrain": values}}, hidden_sizes=4)
    tasks, _, page, _ = reported(study)
    assert Counter(task.stage for task in tasks) == {
        **{"automaton": 1, "dataset": 2, "train": 5, "evaluate": 3, "measure": 1}
    }
    plan = Plan(Study(study))
    names = [cell.learner_sweep["pretrain"] for cell in plan.cells]
    assert names == ["none", "parity epochs=1", "parity epochs=3"]
    assert "parity epochs=3" in page
    assert "For 2 of the 3 models of lstm, on parity, training started from a pretrained" in page
    control, _, task = (plan.tasks[cell.model] for cell in plan.cells)
    assert control.key == plan_of({"lstm": {**SMALL, "epochs": 0}}, hidden_sizes=4).cells[0].model
    first = plan.tasks[task.inputs["start"]]
    start, model = stored_model(first.key), stored_model(task.key)
    assert len(start.loss_curve) == 3 * 2
    assert all(np.array_equal(own, model.weights()[name]) for name, own in start.weights().items())
    store = open_store(Path("results"))
    before, after = (read_inputs(store, one).dataset.train for one in (first, task))
    assert len(before) == len(after) == 60
    assert list(before) != list(after), "the same language and seed give other strings"


def test_a_control_has_the_sizes_of_the_checkpoint_and_spectral_keeps_its_key():
    save_start("a.safetensors", kind="second_order_rnn", settings={"states": 5})
    inits = [None, "spectral", "a.safetensors"]
    plan = plan_of({"second_order_rnn": {"init": inits}})
    recipes = {cell.learner_sweep["init"]: plan.tasks[cell.model].values for cell in plan.cells}
    assert {(own["states"], own["hidden_size"]) for own in recipes.values()} == {(5, 3)}
    assert [own["init"] for own in recipes.values()] == ["random", "random", "spectral"]
    assert "a.safetensors" not in json.dumps(recipes["a.safetensors"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"init": "gone.safetensors"}, "lstm.init: gone.safetensors: No such file"),
        ({"init": "text.safetensors"}, "not a checkpoint of fslm"),
        ({"init": "spectral"}, "must be random or a checkpoint's file"),
        ({"init": "a.safetensors", "width": 9}, "a.safetensors: its width is 8, but this"),
        ({"init": "a.safetensors", "kind": "gru"}, "it is of kind lstm"),
        ({"pretrain": "parity"}, "give null, or keys as in"),
        ({"pretrain": {"strings": 5}}, "pretrain: language: this key is required"),
        ({"pretrain": {**PARITY, "epochs": [1, 2]}}, "list whole pretrainings"),
        ({"pretrain": {"language": "random_dpfsa"}}, "it must be one language"),
        ({"pretrain": {**PARITY, "avoiding": "z"}}, "pretrain, on parity: avoiding: 'z' is not"),
        ({"pretrain": {**PARITY, "objective": "answer"}}, "needs a language with an answer"),
        ({"pretrain": {"language": {"family": "corpus", "path": "text.txt"}}}, "its test strings"),
    ],
)
def test_a_bad_start_is_refused_in_planning(settings, message):
    save_start("a.safetensors")
    Path("text.safetensors").write_text("hello")
    Path("text.txt").write_text("a b\nb a a\n" * 60)
    with pytest.raises(FslmError, match=message):
        plan_of({"lstm": settings}, languages={"family": "corpus", "path": "text.txt"})


def test_regbench_can_be_pretrained_on_even_if_it_is_also_learned():
    lstm = {**SMALL, "pretrain": {"language": "regbench", "strings": 2}}
    data = {"strings": 4, "test_strings": 2, "max_length": 950}
    plan = plan_of({"lstm": lstm}, languages=["regbench"], data=data)
    assert sum(task.stage == "dataset" for task in plan.tasks.values()) == 2


def test_an_export_packs_the_checkpoint_the_declared_files_and_the_pretraining(tmp_path):
    save_start("a.safetensors")
    fslm.save(fslm.random_dpfsa(2, 2), "source.yaml")
    own = {"language": {"family": "file", "path": "source.yaml"}, "strings": 30}
    lstm = {"init": [None, "a.safetensors"], "pretrain": [None, own], "epochs": 1}
    folder = Folder(tmp_path, config({"lstm": lstm, "fixed": write_plugin("plug")}))
    folder.make_here()
    folder.fslm("export", "study.zip")
    other = Folder(tmp_path / "other")
    other.fslm("import", tmp_path / "study.zip")
    assert other.contents() == folder.contents()
    with contextlib.chdir(other.path):
        plan = Plan(load_study([Path("studies/tiny/config.yaml")]))
        assert make_here(plan) == []
        shutil.rmtree("results")
        make_here(plan)
    assert other.contents() == folder.contents()


def test_learn_starts_from_a_checkpoint(tmp_path):
    start = save_start("a.safetensors")
    Path("strings.txt").write_text("1 0 0 1\n0 1 1\n")
    arguments = ["strings.txt", "--kind", "lstm", "--init", "a.safetensors", "--set", "epochs=0"]
    Folder(tmp_path).fslm("learn", *arguments, "-o", "b.safetensors")
    scores = fslm.load("b.safetensors").log_probs(["0110"])
    assert scores == pytest.approx(start.log_probs(["0110"]))


@pytest.mark.slow
def test_a_run_has_a_pool_for_the_pretraining_and_one_for_what_starts_from_it(tmp_path):
    lstm = {**SMALL, "pretrain": [None, PARITY], "epochs": 1}
    folder = Folder(tmp_path, config({"lstm": lstm}))
    assert folder.made_by_running() == (1, 2, 3, 2)
    assert [row["pretrain"] for row in folder.rows()] == ["none", "parity"]
    before = folder.contents()
    folder.fslm("verify")
    folder.fslm("gc", "--delete")
    assert folder.contents() == before


@pytest.mark.parametrize(
    ("own", "objective"),
    [
        ({"path": "text.txt", "labels_path": "labels.txt"}, "recognition"),
        ({"path": "other.txt", "test_path": "text.txt"}, "next_symbol"),
        ({"path": "other.txt", "test_path": "copy.txt"}, "next_symbol"),
    ],
)
def test_pretraining_on_the_file_of_the_test_strings_is_refused(own, objective):
    for name in ("text.txt", "copy.txt"):
        Path(name).write_text("a b\nb a a\n" * 60)
    Path("labels.txt").write_text("1\n0\n" * 60)
    Path("other.txt").write_text("a a b\nb\n" * 60)
    lstm = {"pretrain": {"language": {"family": "corpus", "path": "text.txt"}}}
    data = {"strings": 80, "test_strings": 20, "objective": objective}
    with pytest.raises(FslmError, match="pretrained on its test strings"):
        plan_of({"lstm": lstm}, languages={"family": "corpus", **own}, data=data)


def test_pretraining_on_a_training_file_with_no_test_strings_is_allowed():
    Path("text.txt").write_text("a b\nb a a\n" * 60)
    Path("test.txt").write_text("a a b\nb\n" * 10)
    corpus = {"family": "corpus", "path": "text.txt"}
    lstm = {"pretrain": {"language": corpus, "strings": 60}}
    assert plan_of({"lstm": lstm}, languages={**corpus, "test_path": "test.txt"}).cells
