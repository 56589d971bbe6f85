"""Interruptions, failures and damage lose nothing, and never pass for a result."""

import json
import os
import resource
import shlex
import signal
import subprocess
import sys
import time

import h5py
import psutil
import pytest
import torch
import yaml

from fslm import FslmError
from fslm.engine.processes import is_running
from fslm.engine.runs.folder import unended_runs
from fslm.engine.runs.in_use import looks_like_a_study
from fslm.store import verify
from fslm.store.lineage import lineage
from fslm.study.stages import STAGES, open_store
from tests.studies import TINY, TINY_NETWORKS, Folder, finished

# It holds still before its second model, for as long as the file `hold` exists.
HELD = """
import os, time
import numpy as np

fitted = []

class Held:
    def fit(self, strings, seed):
        while os.path.exists("hold") and fitted:
            open("holding", "w").close()
            time.sleep(0.05)
        fitted.append(seed)
        return {"p": np.random.default_rng(seed).dirichlet(np.ones(len(strings.alphabet) + 1))}

    def next_log_probs(self, weights, strings):
        return np.tile(np.log(weights["p"]), (len(strings.targets), 1))
"""


def held_study(path):
    folder = Folder(path, {**TINY, "learners": {"held": {"kind": "custom", "path": "held.py"}}})
    (path / "held.py").write_text(HELD)
    return folder


def start(folder, *arguments):
    return subprocess.Popen(
        folder.command(*arguments),
        cwd=folder.path,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = held_study(tmp_path_factory.mktemp("undisturbed"))
    folder.make_here()
    return folder


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_run_goes_on_where_it_stopped(undisturbed, tmp_path, stop):
    folder = held_study(tmp_path)
    (tmp_path / "hold").touch()
    process = start(folder)
    while not (tmp_path / "holding").exists():
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.05)
    jobs = psutil.Process(process.pid).children(recursive=True)
    if stop == signal.SIGKILL:
        (tmp_path / "other.yaml").write_text("automata: {family: random_dpfsa, replicates: 1}")
        (tmp_path / "config.yaml").rename(tmp_path / "config.away")
        assert "has not ended" in folder.fslm("gc", "--delete", "--configfile", "other.yaml").text
        (tmp_path / "config.away").rename(tmp_path / "config.yaml")
    # Ctrl-C reaches every process; the others reach Snakemake alone.
    (os.killpg if stop == signal.SIGINT else os.kill)(process.pid, stop)
    assert "Traceback" not in process.communicate(timeout=60)[0]
    assert process.returncode != 0
    assert jobs and not any(is_running(job.pid) for job in psutil.wait_procs(jobs, 5)[1])
    (tmp_path / "hold").unlink()
    status = folder.fslm("status").text
    assert "Time left: about" in status
    assert "2 of 2 models are missing" in folder.fslm("report").text
    assert "This report is incomplete" in folder.page()
    if stop == signal.SIGKILL:
        folder.snakemake("--unlock")
    assert folder.made_by_running() == (0, 0, 1, 2)
    assert folder.contents() == undisturbed.contents()
    assert unended_runs(tmp_path / "results") == []


def test_a_full_disk_leaves_no_partial_file(tmp_path):
    store, old = open_store(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, old[1]))
    try:
        with pytest.raises(OSError, match=r"store/kl/k\.json"):
            store.write("evaluate", "k", bytes(2_000_000))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, old)
    assert list(store.folder("evaluate").iterdir()) == []
    store.write("evaluate", "k", b"first")
    store.write("evaluate", "k", b"second")
    assert store.path("evaluate", "k").read_bytes() == b"first"


def test_a_diverged_model_fails_the_run_and_stops_no_other(study):
    study.change(learners={"wild": {"kind": "lstm", "learning_rate": [1e-3, 1e30]}})
    text = study.snakemake(ok=False).text
    for where in (text, study.fslm("status").text, study.page()):
        assert "training diverged" in where
        assert "wild (learning_rate=1e+30) on states=2 symbols=2 rank=1" in where
    assert [row["learning_rate"] for row in study.rows() if row["learner"] == "wild"] == [
        "0.001"
    ] * 2
    assert study.will_make() == (0, 0, 2, 2, 1)


def test_whatever_a_plugin_does_to_its_process_stops_no_other(study):
    actions = {
        "os.kill(os.getpid(), 9)": "bad0.py: its process died with signal SIGKILL",
        "os._exit(70)": "bad1.py: its process died with status 70",
        "raise MemoryError": "bad2.py, line 3: Bad: MemoryError",
        "raise KeyboardInterrupt": "bad3.py, line 3: Bad: KeyboardInterrupt",
        "raise OSError(28, 'full')": "bad4.py, line 3: Bad: OSError",
        "import numpy; numpy.log = None; raise SystemExit(0)": "bad5.py, line 3: Bad: SystemExit",
    }
    for number, action in enumerate(actions):
        text = f"import os\nclass Bad:\n    def fit(self, *_): {action}"
        (study.path / f"bad{number}.py").write_text(text)
        study.change(learners={f"bad{number}": {"kind": "custom", "path": f"bad{number}.py"}})
    study.change(learners={"more": {"kind": "ngram", "order": 1}})
    text = study.snakemake(ok=False).text
    for cause in actions.values():
        assert cause in text
    assert "bad5 on states=2 symbols=2 rank=2" in text
    assert [row["learner"] for row in study.rows()].count("more") == 2


def test_an_allocation_that_fails_is_one_message(tmp_path):
    (tmp_path / "s.txt").write_text("a " * 60_000)
    arguments = "learn s.txt --kind second_order_rnn -o m.safetensors --set states=512 epochs=1"
    command = f"ulimit -v 6000000; exec {shlex.quote(sys.executable)} -m fslm {arguments}"
    result = subprocess.run(["sh", "-c", command], cwd=tmp_path, capture_output=True, text=True)
    assert "fslm: there is not enough memory" in finished(result, ok=False).text


def test_a_damaged_kl_file_is_left_out_of_the_report_and_fails_the_run(study):
    study.stored("kl").write_text("{")
    study.change(name="again")
    assert "delete it and run again" in study.snakemake(ok=False).text
    assert len(study.rows()) == 3


def test_a_run_that_stops_short_of_the_report_quotes_no_old_numbers(study):
    assert "Mean KL" not in study.snakemake("--until", "dataset_chunk", "--config", "seed=5").text


def test_with_one_job_for_each_file_a_failure_still_gives_a_report(study):
    (study.path / "bad.py").write_text("class Bad:\n    def fit(self, *_): raise KeyError('oops')")
    study.change(
        learners={"bad": {"kind": "custom", "path": "bad.py"}}, execution={"chunk_size": 1}
    )
    assert "bad.py, line 2: Bad: KeyError" in study.snakemake(ok=False).text
    assert "2 of 6 models are missing" in study.page()


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_cuda_without_a_gpu_is_one_message(study):
    study.change(learners=TINY_NETWORKS, execution={"device": "cuda"})
    assert study.snakemake(ok=False).text.count("execution.device is cuda, but") == 1


def test_two_studies_write_to_one_store_at_once(finished_study, tmp_path):
    folder = Folder(tmp_path)
    processes = [start(folder, "--config", f"name={name}") for name in ("tiny", "twin")]
    for process in processes:
        output = process.communicate()[0]
        finished(subprocess.CompletedProcess([], process.returncode, output, ""), ok=True)
    assert folder.contents() == finished_study.contents()
    assert folder.rows() == folder.rows("../twin/results.csv")


@pytest.mark.parametrize("column", ["automaton", "dataset", "checkpoint", "kl"])
def test_verify_finds_any_damage(study, column):
    path, store = study.stored(column), open_store(study.path / "results")
    whole, other = path.read_bytes(), study.stored(column, -1).read_bytes()
    assert verify.verify(store) == (12, [])
    flipped = [
        whole[:place] + bytes([whole[place] ^ 4]) + whole[place + 1 :]
        for place in range(0, len(whole), len(whole) // 25)
    ]
    for damaged in (b"", whole[:-1], whole[: len(whole) // 2], whole + b" ", other, *flipped):
        path.write_bytes(damaged)
        [fault] = verify.verify(store)[1]
        assert str(path) in fault
    path.write_bytes(whole[:99])
    assert "delete it and run again" in study.fslm("verify", ok=False).text


def test_verify_finds_a_file_made_from_another_version_of_its_parent(study):
    study.change(learners=TINY_NETWORKS | {"transformer": {"kind": "uniform"}})
    study.make_here()
    study.fslm("report")  # Its table gives the files' paths.
    row = [row["learner"] for row in study.rows()].index("lstm")
    checkpoint = study.stored("checkpoint", row)
    checkpoint.unlink()
    study.change(execution={"backend": "reference"})
    study.snakemake(checkpoint.relative_to(study.path))
    text = study.fslm("verify", ok=False).text
    assert f"{study.stored('kl', row).name}: it is mismatched" in text


def test_a_newer_format_is_refused_by_name_and_kept(study):
    with h5py.File(study.stored("dataset"), "r+") as file:
        file.attrs["format_version"] = 2
    kl = study.stored("kl")
    kl.write_text(json.dumps({**json.loads(kl.read_text()), "format_version": 2}))
    checkpoint = study.stored("checkpoint")
    old = checkpoint.read_bytes()
    checkpoint.write_bytes(old.replace(b'"format_version":"2"', b'"format_version":"4"'))
    for path in (study.stored("dataset"), kl, checkpoint):
        with pytest.raises(FslmError, match=f"{path.name}: it has format version [24], newer"):
            lineage(path, STAGES)
    assert "upgrade fslm" in study.fslm("report", ok=False).text


def test_why_reaches_the_spec_even_past_a_deleted_file(study):
    study.stored("checkpoint").unlink()
    text = study.fslm("why", study.rows()[0]["kl_path"]).stdout
    for words in ("kind=ngram", "now absent", "strings=120", "family=random_dpfsa", "rank=1"):
        assert words in text
    assert study.stored("automaton").name in text


def test_gc_spares_every_study_and_report_and_deletes_only_when_told(study):
    (study.path / "studies").mkdir()
    (study.path / "studies/kept.yaml").write_text(yaml.safe_dump({**TINY, "name": "kept"}))
    study.config["learners"].pop("oracle")
    study.change()
    warned = {**TINY, "name": "warned", "automata": ["parity", "anbn"]}  # anbn has no oracle
    (study.path / "studies/warned.yaml").write_text(yaml.safe_dump(warned))
    result = study.fslm("gc")
    assert result.stdout == ""
    assert "oracle" not in result.stderr
    (study.path / "studies/kept.yaml").write_text("learners: [")
    assert "kept.yaml" in study.fslm("gc", "--delete", ok=False).text
    (study.path / "studies/kept.yaml").unlink()
    assert study.fslm("gc").stdout == ""  # the report still rests on them
    study.fslm("report")
    before = study.files()
    listed = study.fslm("gc").stdout.split()
    assert (len(listed), study.files()) == (4, before)
    study.fslm("gc", "--delete")
    assert before.keys() - study.files().keys() == {study.path / name for name in listed}
    assert study.will_make() == (0, 0, 0, 0, 0)


@pytest.mark.parametrize(
    ("name", "text", "is_study"),
    [
        ("studies/copy.yaml", "family: marked_copy", False),
        ("studies/hmm.yaml", "startprob: [1]\ntransmat: [[1]]\nemissionprob: [[1]]", False),
        ("studies/flow.yaml", "{initial: {q: 1}, final: {q: 1}}", False),
        ("misspelt.yaml", "languages: [{family: dyck}]\nseeed: 3", True),
        ("broken.yaml", "seed: [\nlearners: {}", True),
    ],
)
def test_gc_tells_a_broken_study_from_a_language(tmp_path, name, text, is_study):
    (tmp_path / "studies").mkdir()
    (tmp_path / name).write_text(text)
    assert looks_like_a_study(tmp_path / name) == is_study


def test_a_stop_that_reaches_another_thread_wakes_the_run():
    script = """
import signal, threading, time
from fslm.engine.processes import Terminator

def stop_this_thread():
    time.sleep(0.3)
    signal.pthread_kill(threading.get_ident(), signal.SIGTERM)

Terminator(False, lambda: print("stopped"))
threading.Thread(target=stop_this_thread).start()
threading.Semaphore(0).acquire()
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert ended.stdout == b"stopped\n"
