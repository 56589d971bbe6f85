"""`evaluation.steps` scores the very weights that the final training passed through."""

import shutil

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy

import fslm
from fslm.core.errors import FslmError
from fslm.engine.jobs.snapshots import SnapshotSaver
from fslm.engine.jobs.worker import Worker
from fslm.engine.runs.folder import Run
from fslm.formats import checkpoint
from fslm.learners.neural import dispatch, loop, schedule
from fslm.learners.neural.backends.stacked import ModelStack
from fslm.store.verify import verify
from fslm.study.config import Study
from fslm.study.outline import Outline
from fslm.study.overrides import merge_settings
from fslm.study.plan import Plan
from fslm.study.progress import Progress
from fslm.study.report_writer import write_report
from fslm.study.rows import StudyRows
from fslm.study.stages import open_store, read_inputs
from fslm.study.stages.training import TRAINING
from tests.studies import TINY, job_of, report_is_current

# 80 training strings make 5 steps an epoch, and 15 in all.
LSTM = {"kind": "lstm", "width": 8, "embedding_size": 8, "layers": 1, "dropout": 0.2}
LSTM |= {"hidden_size": 4, "epochs": 3, "batch_size": 16, "learning_rate": 0.02}
STUDY = {
    **TINY,
    "automata": [{"family": "parity"}],
    "data": {"strings": 120, "test_strings": 20, "validation_strings": 20, "max_length": 10},
    "learners": {"net": LSTM},
    "execution": {"device": "cpu"},
}


@pytest.fixture(autouse=True)
def restore_visible_gpus(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")  # A worker sets it.


@pytest.fixture
def steps_taken(monkeypatch):
    """A list that gets the number of each step that a lone network takes."""
    numbers = []
    original = schedule.StepRange.of

    def counted(self, model):
        for step in original(self, model):
            numbers.append(step.number)
            yield step

    monkeypatch.setattr(schedule.StepRange, "of", counted)
    return numbers


def planned(folder, steps, learner=None, **changes):
    own = {"results": str(folder), "evaluation": {"steps": steps}}
    values = merge_settings(merge_settings(STUDY, own), {"learners": {"net": learner or {}}})
    return Plan(Study(merge_settings(values, changes)))


def carry_out(plan):
    """Make what is missing with a job's own worker, in this process. Return those tasks."""
    tasks = Progress(plan).missing(Outline.of(plan).sources())
    run = Run.new(plan.study.results)
    facts = {"results": str(plan.study.results), "execution": plan.study.execution.model_dump()}
    jobs = {str(depth): job_of([t for t in tasks if t.depth == depth]) for depth in range(6)}
    run.freeze({**facts, "on_cluster": False}, jobs, plan.tasks)
    for job in jobs:
        Worker(run, job, run.tasks(job)).work()
    assert Progress(plan).missing(Outline.of(plan).sources()) == []
    return tasks


def stored(plan, key):
    return open_store(plan.study.results).read("train", key).content


def at_step(plan, cell, step):
    return stored(plan, cell.steps[step]["steps"].inputs["step_model"])


def dynamics(plan):
    outcome = write_report(Outline.of(plan))
    assert outcome.missing == 0 and report_is_current(plan)
    return pd.read_csv(plan.study.folder / "dynamics.csv"), outcome.summary


def weights_after_each_step(plan, backend, monkeypatch):
    """Train the final models in one go, and return each one's weights and its last step."""
    store = open_store(plan.study.results)
    finals = [plan.tasks[cell.model] for cell in plan.cells]
    trainings = [TRAINING.prepare_training(read_inputs(store, task)) for task in finals]
    seen = [[{n: a.numpy().copy() for n, a in t.start().state_dict().items()}] for t in trainings]
    kind = ModelStack if backend == "stacked" else loop.SingleStepper
    original = kind.take

    def watched(self, step_range, pause):
        own = self.trainings if backend == "stacked" else [self.training]

        def record():
            for model, training in enumerate(own):
                number = [id(one) for one in trainings].index(id(training))
                seen[number].append(self.model_weights(model))
            return False

        return original(self, step_range, record)

    with monkeypatch.context() as patch:
        patch.setattr(kind, "take", watched)
        if backend == "stacked":
            outcomes = dict(dispatch.train_stacked(trainings, "cpu"))
            models = [outcomes[number] for number in range(len(trainings))]
        else:
            models = [dispatch.train_alone(training, backend, "cpu") for training in trainings]
    return seen, models


@pytest.mark.parametrize("backend", ["compiled", "torch", "stacked", "reference"])
@pytest.mark.parametrize(
    "settings",
    [
        {"schedule": "cosine", "warmup": 2, "average": 0.8},
        {"patience": 2, "schedule": "plateau", "check_every": 32, "learning_rate": 0.3},
    ],
    ids=["cosine", "patience"],
)
def test_the_weights_are_those_of_one_unbroken_run(tmp_path, monkeypatch, backend, settings):
    steps = [0, 1, 4, 7, 15, 16]
    settings = {**settings, "seed": [0, 1]}
    plan = planned(tmp_path, steps, settings, execution={"backend": backend})
    carry_out(plan)
    seen, models = weights_after_each_step(plan, backend, monkeypatch)
    if "patience" in settings:
        assert any(len(model.loss_curve) < 15 for model in models), "none stopped early"
    store = open_store(tmp_path)
    for cell, weights, model in zip(plan.cells, seen, models, strict=True):
        inputs = read_inputs(store, plan.tasks[cell.model])
        assert stored(plan, cell.model) == TRAINING.encode_checkpoint(inputs, model)
        last = len(model.loss_curve)
        for step in steps:
            if step > last:
                with pytest.raises(FslmError, match=f"training ended at step {last}$"):
                    checkpoint.decode(at_step(plan, cell, step))
            else:
                found = checkpoint.decode(at_step(plan, cell, step)).weights()
                np.testing.assert_equal(found, weights[step])


@pytest.mark.parametrize("learner", [{}, {"schedule": "cosine"}])
def test_no_step_is_taken_twice_and_a_new_one_starts_from_the_one_before(
    tmp_path, steps_taken, learner
):
    carry_out(planned(tmp_path, [0, 4, 12, 99], learner))
    assert steps_taken == list(range(1, 16))
    steps_taken.clear()
    made = carry_out(planned(tmp_path, [0, 4, 7, 12, 99], learner))
    assert steps_taken == [5, 6, 7]
    assert sorted(task.stage for task in made) == ["evaluate", "measure", "train"]


def test_an_interrupted_run_resumes_to_the_same_files(tmp_path, monkeypatch, steps_taken):
    class Interrupted(BaseException):
        pass

    def save_and_stop(saver, states):
        save(saver, states)
        raise Interrupted

    learner = {"schedule": "cosine", "average": 0.8}
    unbroken, broken = (planned(tmp_path / name, [4, 12], learner) for name in "ab")
    carry_out(unbroken)
    steps_taken.clear()
    save = SnapshotSaver.save
    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        patch.setattr(SnapshotSaver, "due", lambda saver: steps_taken[-1] == 7)
        patch.setattr(SnapshotSaver, "save", save_and_stop)
        carry_out(broken)
    carry_out(broken)
    assert steps_taken == list(range(1, 16))
    [cell] = broken.cells
    assert at_step(broken, cell, 12) == at_step(unbroken, cell, 12)
    assert stored(broken, cell.model) == stored(unbroken, cell.model)


def test_step_zero_of_a_pretrained_network_is_the_pretrained_model(tmp_path, steps_taken):
    pretrain = {"language": "parity", "strings": 48, "epochs": 1, "batch_size": 16}
    plan = planned(tmp_path, [0, 4, 16], {"pretrain": pretrain, "average": 0.8})
    carry_out(plan)
    assert steps_taken == [1, 2, 3, *range(1, 16)]
    [cell] = plan.cells
    pretrained = checkpoint.decode(stored(plan, plan.tasks[cell.model].inputs["start"]))
    at_start = checkpoint.decode(at_step(plan, cell, 0))
    np.testing.assert_equal(at_start.weights(), pretrained.weights())

    unreached = tmp_path / "unreached.safetensors"
    unreached.write_bytes(at_step(plan, cell, 16))
    with pytest.raises(FslmError, match="holds no model, since its training ended at step 15"):
        planned(tmp_path, [], {"init": str(unreached)})


LAZY_NETWORK = """
import torch
from torch import nn

class Lazy(nn.Module):
    def __init__(self, vocabulary, hidden_size):
        super().__init__()
        self.embedding = nn.Embedding(vocabulary, 4)
        self.dropout = nn.Dropout(0.5)
        self.output = nn.LazyLinear(vocabulary)
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, tokens):
        self.calls += self.training
        return self.output(self.dropout(self.embedding(tokens)))
"""


def test_step_zero_has_the_weights_that_a_lazy_layer_draws_in_the_first_step(tmp_path):
    (tmp_path / "lazy.py").write_text(LAZY_NETWORK)
    lazy = {"kind": "module", "path": str(tmp_path / "lazy.py"), "learning_rate": 1e-5}
    values = {"results": str(tmp_path), "learners": {"lazy": lazy}, "evaluation": {"steps": [0, 1]}}
    carry_out(plan := Plan(Study(STUDY | values)))
    before, after = (safetensors.numpy.load(at_step(plan, plan.cells[0], step)) for step in (0, 1))
    # Adam's first step moves each weight by the learning rate.
    moved = np.abs(after["output.weight"] - before["output.weight"])
    assert moved == pytest.approx(1e-5, rel=0.02)
    assert (before["calls"], after["calls"]) == (0, 1)


def test_a_sweep_of_epochs_shares_its_steps(tmp_path, steps_taken):
    plan = planned(tmp_path, [3, 12], {"epochs": [2, 3]})
    carry_out(plan)
    assert steps_taken == list(range(1, 16))
    table, _ = dynamics(plan)
    assert list(table["status"]) == ["scored", "not_reached", "scored", "scored"]
    assert table["kl"][0] == table["kl"][2]


def test_a_finished_study_keeps_its_files_and_gets_every_measure_at_each_step(tmp_path):
    changes = {
        "evaluation": {"lengths": [[11, 12]], "probe": True},
        "learners": {"counts": {"kind": "ngram"}},
    }
    carry_out(planned(tmp_path, [], **changes))
    before = {path: path.read_bytes() for path in tmp_path.glob("store/*/*.*")}
    plan = planned(tmp_path, [0, 15, 16], **changes)
    carry_out(plan)
    assert all(path.read_bytes() == content for path, content in before.items())
    assert verify(open_store(tmp_path))[1] == []
    saved = Outline.of(plan).to_json()
    assert Outline.from_json(saved).cells[1].steps.keys() == {0, 15, 16}
    assert Outline.from_json(saved).to_json() == saved

    table, summary = dynamics(plan)
    assert list(table["status"]) == ["scored", "scored", "not_reached"]
    assert "not measured for 'counts'" in summary and "from step 16 on, for 1 model" in summary
    final = pd.read_csv(plan.study.folder / "results.csv").set_index("learner").loc["net"]
    lengths = pd.read_csv(plan.study.folder / "lengths.csv").set_index("learner").loc["net"]
    expected = {"kl": final["kl"], "probe_score": final["probe_score"]}
    for column, value in (expected | {"kl (lengths 11-12)": lengths["kl"]}).items():
        assert table[column][1] == value and np.isnan(table[column][2])
    assert table["kl"][0] > table["kl"][1]
    by_step = pd.read_csv(plan.study.folder / "dynamics_lengths.csv")
    assert list(by_step["step"]) == [0, 15] and by_step["kl"][1] == lengths["kl"]
    model = fslm.load(tmp_path / table["step_checkpoint_path"][0])
    assert len(model.loss_curve) == 0


def test_a_repeat_that_takes_another_path_is_marked(tmp_path):
    carry_out(planned(tmp_path, []))
    # The reference backend draws other dropout masks.
    plan = planned(tmp_path, [0, 7], execution={"backend": "reference"})
    carry_out(plan)
    table, summary = dynamics(plan)
    assert list(table["status"]) == ["scored", "other_run"]
    assert "not on the final model's path" in summary


def test_steps_need_no_cache_and_a_missing_one_is_not_a_number(tmp_path):
    cached = planned(tmp_path / "cached", [3, 9])
    uncached = planned(tmp_path / "uncached", [3, 9], execution={"cache_megabytes": 0})
    for plan in (cached, uncached):
        carry_out(plan)
    [cell] = cached.cells
    assert at_step(cached, cell, 9) == at_step(uncached, cell, 9)
    shutil.rmtree(tmp_path / "cached" / "store" / "ends")
    open_store(tmp_path / "cached").path("evaluate", cell.steps[9]["kl"].key).unlink()
    assert write_report(Outline.of(cached)).missing == 1
    table = pd.read_csv(cached.study.folder / "dynamics.csv")
    assert list(table["status"]) == ["scored", "missing"] and np.isnan(table["kl"][1])


def test_a_model_of_labels_has_its_accuracy_at_each_step(tmp_path):
    plan = planned(tmp_path, [0, 15], data={"objective": "state"})
    carry_out(plan)
    table, _ = dynamics(plan)
    [final] = pd.read_csv(plan.study.folder / "results.csv")["token_accuracy"]
    assert table["token_accuracy"][1] == final != table["token_accuracy"][0]


def test_select_chooses_by_the_final_models_and_a_diverged_trial_has_no_rows(tmp_path):
    rates = {"learning_rate": [1e-4, 0.02, 1e30]}
    plan = planned(tmp_path, [0, 5], rates, select=["learning_rate"], trials=3)
    carry_out(plan)
    table, _ = dynamics(plan)
    assert len(table) == 4
    assert list(table.loc[table["selected"], "learning_rate"]) == [0.02, 0.02]


@pytest.mark.parametrize("steps", [[-1], [1.5], ["end"], [[0, 1]], [float("inf")], "0-9"])
def test_a_bad_step_is_refused(tmp_path, steps):
    with pytest.raises(FslmError, match=r"evaluation.steps.*whole number from 0"):
        planned(tmp_path, steps)


def test_steps_may_come_in_any_order_or_alone(tmp_path):
    assert planned(tmp_path, [10, 1e3, 0, 10]).study.steps == [0, 10, 1000]
    assert planned(tmp_path, 5).study.steps == [5]


def test_two_learners_that_share_a_model_each_keep_their_name(tmp_path):
    plan = planned(tmp_path, [5], learners={"twin": LSTM})
    assert len({cell.model for cell in plan.cells}) == 1
    carry_out(plan)
    steps = StudyRows(Outline.of(plan)).steps
    assert [own[0].row.facts["learner"] for own in steps] == ["net", "twin"]
