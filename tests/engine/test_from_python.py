"""fslm.run, classes in place of files, and what objects print."""

import linecache
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

import fslm
from fslm.study.config import Study
from fslm.study.from_python import plain_config
from fslm.study.plan import Plan
from tests.learners import example_plugins
from tests.studies import TINY, Folder, make_here
from tests.support import figure_one

HELPERS = """
import numpy as np
from numpy import log as ln

ADDED, UNUSED = 1, 0

def normalised(counts):
    return ln(counts / counts.sum())

class Scorer:
    def next_log_probs(self, weights, strings):
        return np.tile(weights["logs"], (len(strings.targets), 1))
"""
UNIGRAM = """
class Unigram(Scorer):
    def fit(self, strings, seed):
        counts = np.bincount(strings.targets, minlength=len(strings.alphabet) + 1)
        return {"logs": normalised(counts + ADDED)}
"""


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def notebook(*cells):
    """Run cells as IPython does: their text is in linecache, and in no file."""
    names = {"__name__": "__main__"}
    for cell in cells:
        path = f"/absent/{len(linecache.cache)}.py"
        linecache.cache[path] = (len(cell), None, cell.splitlines(keepends=True), path)
        exec(compile(cell, path, "exec"), names)
    return names


def keys_with(learner):
    return Plan(Study(plain_config({**TINY, "learners": {"own": learner}}))).tasks.keys()


@pytest.mark.slow
def test_a_dictionary_with_a_class_is_run(capsys):
    unigram = notebook(HELPERS, UNIGRAM)["Unigram"]
    learners = {"own": unigram, "counts": fslm.learner("ngram", order=2)}
    study = fslm.run({**TINY, "seed": np.int64(3), "results": Path("out"), "learners": learners})
    assert "4/4 models done" in capsys.readouterr().out
    assert "4 models on 2 languages, by 'counts', 'own'" in repr(study)
    row = study.results.query("learner == 'own'").iloc[0]
    counts = np.bincount(study.strings(row).train.targets) + 1
    empty = study.model(row, code=unigram).log_probs([[]])
    assert empty == pytest.approx(np.log(counts[-1] / counts.sum()))


@pytest.mark.slow
def test_a_failed_run_is_one_error(tmp_path):
    Path("own.py").write_text("class Own:\n    def fit(self, strings, seed):\n        1 / 0\n")
    Folder(tmp_path).change(learners={"own": {"kind": "custom", "path": "own.py"}})
    with pytest.raises(fslm.FslmError, match=r"(?s)^2 of 6 models are missing.*own\.py, line 3"):
        fslm.run("config.yaml", cores=1)


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"lerners": {}}, "did you mean 'learners'"),
        ({"languages": [figure_one()]}, r"languages\[0\]: .* fslm\.save"),
        ("absent.yaml", r"absent\.yaml: No such file"),
        (3, "or a dictionary"),
    ],
)
def test_a_bad_config_is_refused_before_anything_runs(config, cause):
    with pytest.raises(fslm.FslmError, match=cause):
        fslm.run(config)
    with pytest.raises(fslm.FslmError, match="cores: must be greater"):
        fslm.run(TINY, cores=0)
    assert os.listdir() == []


def test_an_interrupt_stops_the_run_and_its_jobs(tmp_path):
    fit = "print(file=open('fifo', 'w'), flush=True); __import__('time').sleep(600)"
    Path("own.py").write_text(f"class Own:\n    def fit(self, strings, seed):\n        {fit}\n")
    Folder(tmp_path).change(learners={"own": {"kind": "custom", "path": "own.py"}})
    os.mkfifo("fifo")
    handler = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    command = [sys.executable, "-c", f"{handler}; import fslm; fslm.run(cores=1)"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as caller:
        with open("fifo") as fifo:  # This waits until the job is fitting.
            fifo.readline()
        started = psutil.Process(caller.pid).children(recursive=True)
        caller.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in caller.communicate(timeout=60)[1]
    assert len(started) >= 2
    assert all(not p.is_running() or p.status() == psutil.STATUS_ZOMBIE for p in started)
    assert not list(Path(".snakemake").glob("locks/*"))


def test_a_class_is_keyed_by_the_code_that_it_uses():
    def keys(helpers):
        return keys_with(notebook(helpers, UNIGRAM)["Unigram"])

    assert keys(HELPERS) == keys(HELPERS.replace("1, 0", "1, 5"))
    for old, new in [("1, 0", "2, 0"), ("counts.sum()", "sum(counts)"), ("np.tile", "np.resize")]:
        assert keys(HELPERS) != keys(HELPERS.replace(old, new))


def test_a_learner_in_a_dictionary_has_the_keys_of_its_settings():
    assert keys_with(fslm.learner("lstm", epochs=3)) == keys_with({"kind": "lstm", "epochs": 3})
    named = {"path": example_plugins.__file__, "class_name": "Bigram"}
    options = {"options": {"scale": [1, 2]}}
    expected = keys_with({"kind": "custom", **named, "options": {"scale": [[1, 2]]}})
    assert keys_with(fslm.learner("custom", **named, **options)) == expected
    assert keys_with(fslm.learner("custom", module=example_plugins.Bigram, **options)) == expected


def test_a_notebooks_own_imports_reach_the_jobs(tmp_path, monkeypatch):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/own_helpers.py").write_text(HELPERS)
    with monkeypatch.context() as patch:
        patch.syspath_prepend(tmp_path / "lib")
        unigram = notebook("from own_helpers import *", UNIGRAM)["Unigram"]
        config = plain_config({**TINY, "learners": {"own": unigram}})
    del sys.modules["own_helpers"]
    assert [task.stage for task in make_here(Plan(Study(config)))].count("train") == 2


def test_a_local_network_fits_scores_and_is_restored():
    import torch

    scale = torch.tensor(0.5)

    class Scaled(example_plugins.Recurrent):
        def forward(self, tokens):
            return scale * super().forward(tokens)

    strings = figure_one().sample(40, 0, 8)
    model = fslm.learner("module", module=Scaled, hidden_size=3, epochs=1).fit(strings)
    fslm.save(model, "model.safetensors")
    again = fslm.load("model.safetensors", code=Scaled)
    assert np.array_equal(again.log_probs(strings), model.log_probs(strings))
    with pytest.raises(fslm.FslmError, match="not the version of the code"):
        fslm.load("model.safetensors", code=example_plugins.Recurrent)
    with pytest.raises(fslm.FslmError, match=r"learners\.own: its class uses scale, which a job"):
        keys_with(Scaled)


def test_a_class_without_source_is_refused():
    names = {"__name__": "__main__"}
    exec(compile(HELPERS, "<stdin>", "exec"), names)
    with pytest.raises(fslm.FslmError, match="not kept the source of the class Scorer"):
        fslm.learner("custom", module=names["Scorer"])
    with pytest.raises(fslm.FslmError, match="module: give either the class itself"):
        fslm.learner("module", module="net.py")


def test_objects_say_what_they_are():
    symbols = "2 symbols ('a', 'b')"
    strings = fslm.Strings.of(["ab", "b", "aaa"]).cut_at(3)
    assert repr(figure_one()) == f"<Automaton, deterministic: 3 states, 5 arcs, {symbols}>"
    assert repr(strings) == f"<Strings: 3 strings over {symbols}, mean length 2.0, 1 cut>"
    assert repr(fslm.Strings.of([], "ab")) == f"<Strings: 0 strings over {symbols}>"
    assert "Grammar: 1 nonterminal, 3 rules" in repr(fslm.language("dyck", depth=None))
    model = fslm.learner("ngram", order=7).fit(strings)
    assert repr(model) == f"<model of learner('ngram', order=7), over {symbols}>"
    assert len(repr(fslm.random_dpfsa(states=50, symbols=500, rank=2, seed=0))) < 120


def test_a_class_that_uses_a_set_has_one_text_in_every_process(tmp_path):
    (tmp_path / "script.py").write_text(
        "from fslm.learners.plugins.class_source import source_of_class\n"
        "KINDS = {'vowels': {'a', 'e', 'i', 'o', 'u'}}\n"
        "class Mine:\n"
        "    def fit(self): return KINDS\n"
        "print(source_of_class(Mine, standalone=True).main.text)\n"
    )
    command = [sys.executable, tmp_path / "script.py"]
    first, second = (
        subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": seed}) for seed in "12"
    )
    assert first == second and b"'e'" in first
