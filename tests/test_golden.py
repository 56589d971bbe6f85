"""Files of each released format still open, and today's code gives their keys and numbers.

If a number moves here, a stage's result has changed: raise its version in fslm/store/keys.py,
or users' stores will mix old and new results. Then run `fslm run` in tests/golden to add the
new files. The old ones stay, since users have such files too.
"""

import json

import numpy as np
import pytest

import fslm
from fslm.engine.chunks import job_of
from fslm.engine.runs import Run
from fslm.engine.worker import Worker
from fslm.formats import hdf5
from fslm.languages.families.random_pfsa import random_pfsa
from fslm.languages.splits import disjoint_split
from fslm.store import verify
from fslm.store.files import Store
from fslm.study.config import load_study
from fslm.study.plan import Plan
from tests.support import ROOT

GOLDEN = ROOT / "tests/golden"
STORE = Store(GOLDEN / "format-1")


def test_stored_files_open_whole_and_score_as_they_did():
    count, faults = verify.verify(STORE)
    assert count >= 16
    assert faults == []
    for key in STORE.keys("evaluate"):
        values = json.loads(STORE.read("evaluate", key).content)
        paths = {s: STORE.path(s, p["key"]) for s, p in values["provenance"]["parents"].items()}
        test = hdf5.decode_dataset(paths["dataset"].read_bytes()).test
        p, q = (fslm.load(paths[stage]).log_probs(test) for stage in ("automaton", "train"))
        assert np.mean(p - q) == pytest.approx(values["kl_test"], rel=1e-4)


def test_keys_and_numbers_have_not_moved(tmp_path):
    plan = Plan(load_study([GOLDEN / "config.yaml"]))
    for task in plan.tasks.values():
        assert STORE.path(task.stage, task.key).exists(), f"the key of {task.label} has moved"
    run = Run(tmp_path)
    facts = {"results": str(tmp_path), "execution": {"device": "cpu"}}
    jobs = {task.key: job_of([task], []) for task in plan.tasks.values()}
    run.freeze({**facts, "totals": {"train": len(plan.cells)}}, jobs, plan.tasks)
    for key in jobs:
        Worker(run, key, run.tasks(key)).work()
    for cell in plan.cells:
        then, now = (
            json.loads(store.read("evaluate", cell.evaluation.key).content)
            for store in (STORE, Store(tmp_path))
        )
        for name in ("kl", "kl_se", "kl_test", "test_entropy", "capacity_floor", "loss_curve"):
            expected = then[name] and pytest.approx(then[name], rel=1e-3)
            assert now[name] == expected, (cell.learner, name)
        assert now["automaton"] == pytest.approx(then["automaton"])


def test_the_other_family_and_split_have_not_moved():
    automaton = random_pfsa(3, 2, nondeterminism=2)
    train, test = disjoint_split(automaton.sample(100, 0, 12), 20, 0)
    assert (len(train), len(test), automaton.log_probs(test).sum()) == pytest.approx(
        (60, 40, -43.990443)
    )
