"""Raising `epochs` goes on from the shorter run."""

import re

import pytest

from fslm.engine.jobs.worker import Worker
from fslm.engine.runs.folder import Job, Run
from fslm.study.config import Study
from fslm.study.continuation import continuation_chains
from fslm.study.plan import Plan
from tests.studies import TINY, Folder

LSTM = {"kind": "lstm", "width": 16, "embedding_size": 16, "dropout": 0.2, "epochs": 2}
STUDY = {**TINY, "learners": {"lstm": LSTM}, "data": {**TINY["data"], "validation_strings": 10}}


def continued_from(folder):
    logs = "".join(path.read_text() for path in folder.path.glob("results/runs/**/*.log"))
    return sorted(re.findall(r"continuing from its run of (\d+) epochs", logs))


def checkpoints(folder):
    return {path.name: path.read_bytes() for path in folder.files("store/checkpoints")}


def ends(folder):
    return list(folder.path.glob("results/store/ends/*/*"))


@pytest.fixture(scope="module")
def from_the_start(tmp_path_factory):
    folder = Folder(tmp_path_factory.mktemp("fresh"), STUDY)
    folder.change(learners={"lstm": {"epochs": [2, 3, 5]}}, execution={"cache_megabytes": 0})
    folder.snakemake()
    assert continued_from(folder) == ends(folder) == []
    return checkpoints(folder)


@pytest.fixture(scope="module")
def two_epochs(tmp_path_factory):
    """The shorter run, which each test copies and continues."""
    folder = Folder(tmp_path_factory.mktemp("short"), STUDY)
    folder.fslm("run", "--cores", "2")
    return folder


@pytest.mark.parametrize("chunk_size", ["auto", 1])
def test_a_raise_and_a_sweep_train_each_epoch_once(
    tmp_path, two_epochs, from_the_start, chunk_size
):
    folder = two_epochs.copy_to(tmp_path)
    folder.change(learners={"lstm": {"epochs": [2, 3, 5]}}, execution={"chunk_size": chunk_size})
    assert "4 will be made (4 will continue from a shorter run)" in folder.snakemake("-n").text
    folder.fslm("run", "--cores", "2")
    assert continued_from(folder) == ["2", "2", "3", "3"]
    assert checkpoints(folder) == from_the_start

    for change in ("learners.lstm.schedule=cosine", "execution.backend=reference"):
        dry = folder.fslm("run", "-n", "--config", "learners.lstm.epochs=9", change)
        assert "continue" not in dry.text


def test_the_cache_keeps_to_its_bound_and_a_damaged_state_is_passed_over(
    tmp_path, two_epochs, from_the_start
):
    folder = two_epochs.copy_to(tmp_path)
    damaged = ends(folder)[0]
    damaged.write_bytes(damaged.read_bytes()[:-1] + b"?")
    learners = {
        "lstm": {"epochs": 3},
        "wide": {"kind": "lstm", "width": 96, "layers": 1, "seed": [1, 2]},
    }
    folder.change(learners={"lstm": learners["lstm"]})
    folder.snakemake()
    assert continued_from(folder) == ["2"]
    assert checkpoints(folder).items() <= from_the_start.items()
    folder.change(learners=learners, execution={"cache_megabytes": 2})
    folder.snakemake()
    assert 1e6 < sum(path.stat().st_size for path in ends(folder)) <= 2e6


def test_nothing_continues_from_a_run_whose_data_was_deleted(tmp_path, two_epochs):
    folder = two_epochs.copy_to(tmp_path)
    # A training that was cut off has a snapshot, but no checkpoint that leads to its data.
    checkpoint = next(iter(folder.files("store/checkpoints")))
    snapshot = folder.path / f"results/store/snapshots/{checkpoint.stem}-0.safetensors"
    snapshot.parent.mkdir(exist_ok=True)
    checkpoint.rename(snapshot)
    assert len(ends(folder)) == 2
    folder.fslm("gc", "--stage", "dataset", "--delete")
    assert ends(folder) == [] and not snapshot.exists()


def test_an_idle_job_leaves_a_longer_run_to_the_job_that_began_its_chain(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")  # A worker sets it, and this restores it.
    config = {**STUDY, "learners": {"lstm": {**LSTM, "epochs": [1, 2]}}}
    study = Study(config)
    tasks = Plan(study).tasks
    short, long = continuation_chains(task for task in tasks.values() if task.trains_network)[0]
    scores = [task for task in tasks.values() if task.inputs.get("model") == long.key]
    pool = [short, long, *scores]
    job = Job(1, 1, [], [task.key for task in pool], "pool")
    run = Run.new(study.results)
    facts = {"results": str(study.results), "execution": {}, "on_cluster": False}
    run.freeze(facts, {"busy": job, "idle": job}, tasks)
    assert run.claim(short.key, "busy")
    Worker(run, "idle", pool).work()
    # If the busy job's worker dies after the short run, its next one starts by claiming this.
    assert run.claim(long.key, "busy")
