import sys

import numpy as np
import pytest

import fslm
from fslm import FslmError
from fslm.learners.neural.dispatch import train
from fslm.learners.neural.training import Training
from fslm.learners.plugins.settings import PluginSettings
from fslm.study.sweeps import parse_study_learner
from tests.support import figure_one

MODULE = """
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self, vocabulary, hidden_size):
        super().__init__()
        self.embed = nn.Embedding(vocabulary, 8)
        self.rnn = nn.GRU(8, 8, {rnn})
        self.gate = nn.Parameter(torch.zeros(1))
        self.out = nn.Linear({width}, vocabulary)

    def forward(self, tokens):
        x = self.rnn(self.embed(tokens))[0]
        return {result}
"""
UNIGRAM = """
import numpy as np

class Unigram:
    def fit(self, strings, seed):
        return {{"counts": np.bincount(strings.targets, minlength=len(strings.alphabet) + 1) + 1}}

    def next_log_probs(self, weights, strings):
        table = np.tile(weights["counts"] * 1.0, (len(strings.targets), 1))
        {change}
        return np.log(table / table.sum(axis=1, keepdims=True)){after}
"""
STRINGS = figure_one().sample(100)


def plugin(tmp_path, kind, text):
    (tmp_path / "mine.py").write_text(text)
    values = {"kind": kind, "path": str(tmp_path / "mine.py")}
    return parse_study_learner("mine", values, "learners.mine").variants[0].settings


def module(result="self.out(x)", rnn="batch_first=True"):
    return MODULE.format(rnn=rnn, result=result, width=16 if "bidirectional" in rnn else 8)


@pytest.mark.parametrize(
    ("kind", "text"), [("module", module()), ("custom", UNIGRAM.format(change="", after=""))]
)
def test_a_checkpoint_runs_only_the_code_that_it_is_given(tmp_path, kind, text):
    marker = tmp_path / "ran"
    text += f"\nopen({str(marker)!r}, 'w').close()\n"
    chosen = plugin(tmp_path, kind, text)
    assert not marker.exists()  # planning runs nothing
    model, path = chosen.fit(STRINGS), tmp_path / "model.safetensors"
    fslm.save(model, path)
    assert b"mine.py" not in path.read_bytes()
    with pytest.raises(FslmError, match="never runs code"):
        fslm.load(path)
    loaded = fslm.load(path, code=tmp_path / "mine.py")
    np.testing.assert_array_equal(loaded.log_probs(STRINGS), model.log_probs(STRINGS))
    marker.unlink()
    (tmp_path / "mine.py").write_text(text + "# edited\n")
    with pytest.raises(FslmError, match="is not the version"):
        fslm.load(path, code=tmp_path / "mine.py")
    assert not marker.exists()


LEAK = "table[np.arange(len(table)), strings.targets] *= 9"


@pytest.mark.parametrize(
    ("kind", "text", "message"),
    [
        ("module", module(rnn="batch_first=True, bidirectional=True"), "Net: it looks ahead"),
        ("module", module("self.out(x + self.gate * x.roll(-1, 1))"), "Net: it looks ahead"),
        ("module", module("self.out(x * x.shape[1])"), "Net: it looks ahead"),
        ("module", module("self.out(x.flip(1) if self.training else x)"), "Net: it looks ahead"),
        ("module", module(rnn="batch_first=False"), "Net: .*others in the batch"),
        ("module", module("self.out(x)[..., 1:]"), "Net: wrong shape"),
        ("module", module("x, self.out(x)"), "Net: wrong shape.*, 8\\]"),
        ("module", module("1 / 0"), r"mine\.py, line 15: Net: ZeroDivisionError"),
        ("custom", UNIGRAM.format(change=LEAK, after=""), "Unigram: it looks ahead"),
        ("custom", UNIGRAM.format(change="", after=" + 0.1"), "do not sum to one"),
        ("custom", UNIGRAM.format(change="", after="[1:]"), "Unigram: wrong shape"),
        ("custom", "class A: pass\nclass B: pass", r"mine\.class_name: .* several classes"),
        ("custom", "class A(:", r"mine\.path: .*not valid Python.*line 1"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_faulty_plugin_is_refused_by_name(tmp_path, kind, text, message):
    with pytest.raises(FslmError, match=message):
        plugin(tmp_path, kind, text).fit(STRINGS)


def edited(text, old, new):
    assert old in text
    return text.replace(old, new)


COUNTS = UNIGRAM.format(change="", after="")
FIT = "        return {"
GATE = "self.gate = nn.Parameter(torch.zeros(1))"
LATE = "self.out(x) if not self.training or len(x) == 3 else "


@pytest.mark.parametrize(
    ("kind", "text", "message"),
    [
        (
            "module",
            edited(module("self.out(x * self.gate)"), GATE, "self.gate = torch.randn(8)"),
            "Net: it scores differently after saving",
        ),
        ("module", module("self.out(nn.functional.dropout(x))"), "Net: it scores differently"),
        (
            "custom",
            edited(
                UNIGRAM.format(change="table[:, 0] *= getattr(self, 'kept', 1)", after=""),
                FIT,
                "        self.kept = 9\n" + FIT,
            ),
            "Unigram: it scores differently.*fit must return all",
        ),
        (
            "custom",
            UNIGRAM.format(change="strings.targets[:] = 0", after=""),
            "line 10: .*read-only",
        ),
        (
            "custom",
            UNIGRAM.format(change="weights['counts'] += 1", after=""),
            "line 10: .*read-only",
        ),
        (
            "custom",
            edited(COUNTS, FIT, "        strings.symbols.sort()\n" + FIT),
            "line 6: .*read-only",
        ),
        (
            "module",
            module(LATE + "exit('loss exploded')"),
            "line 15: Net: SystemExit: loss exploded",
        ),
        (
            "module",
            module(LATE + "(_ for _ in ()).throw(GeneratorExit)"),
            "line 15: Net: GeneratorExit",
        ),
        (
            "module",
            module() + "    def state_dict(self):\n        raise MemoryError",
            "line 17: Net: MemoryError",
        ),
        ("custom", "import no_such_module\n" + COUNTS, "line 1: Unigram: ModuleNotFoundError"),
    ],
    ids=lambda value: value[-24:],
)
def test_a_plugin_cannot_give_a_wrong_number_or_escape_blame(tmp_path, kind, text, message):
    with pytest.raises(FslmError, match=message):
        plugin(tmp_path, kind, text.replace("exit(", "__import__('sys').exit(")).fit(STRINGS)


@pytest.mark.filterwarnings("ignore:The given NumPy array is not writable")
def test_writing_past_the_read_only_flag_changes_only_a_copy(tmp_path):
    change = "import torch; torch.from_numpy(strings.targets).zero_()"
    honest = plugin(tmp_path, "custom", COUNTS).fit(STRINGS)
    sly = plugin(tmp_path, "custom", UNIGRAM.format(change=change, after="")).fit(STRINGS)
    np.testing.assert_array_equal(sly.log_probs(STRINGS), honest.log_probs(STRINGS))


def test_a_model_that_rests_on_what_was_not_saved_is_refused_when_it_is_loaded(
    tmp_path, monkeypatch
):
    change = "import os; table[:, 0] *= int(os.environ['OUTSIDE'])"
    monkeypatch.setenv("OUTSIDE", "1")
    model = plugin(tmp_path, "custom", UNIGRAM.format(change=change, after="")).fit(STRINGS)
    fslm.save(model, tmp_path / "m.safetensors")
    monkeypatch.setenv("OUTSIDE", "2")
    with pytest.raises(FslmError, match="Unigram: it scores differently"):
        fslm.load(tmp_path / "m.safetensors", code=tmp_path / "mine.py")


def test_an_old_checkpoint_with_an_unsaved_tensor_is_refused(tmp_path, monkeypatch):
    text = edited(module("self.out(x * self.gate)"), GATE, "self.gate = torch.randn(8)")
    monkeypatch.setattr(PluginSettings, "check_round_trip", lambda *_: None)
    fslm.save(plugin(tmp_path, "module", text).fit(STRINGS), tmp_path / "m.safetensors")
    with pytest.raises(FslmError, match="Net: it scores differently"):
        fslm.load(tmp_path / "m.safetensors", code=tmp_path / "mine.py")


@pytest.mark.parametrize(
    ("statement", "helper"),
    [
        ("from helper import WEIGHT", "helper.py"),
        ("from .helper import WEIGHT", "helper.py"),
        ("from between import WEIGHT", "helper.py"),
        ("from tools.inner import WEIGHT", "tools/helper.py"),
        ("from loose import helper; WEIGHT = helper.WEIGHT", "loose/helper.py"),
        ("import importlib; WEIGHT = importlib.import_module('helper').WEIGHT", "helper.py"),
        ("from helper import WEIGHT", "far/helper.py"),
        (
            "import pathlib, sys; HERE = pathlib.Path(__file__).resolve().parents[0]; "
            "sys.path += [str(HERE / 'lib')]; from helper import WEIGHT",
            "lib/helper.py",
        ),
        (
            "import os, sys; sys.path.append(os.path.join(os.path.dirname(__file__), 'lib')); "
            "from helper import WEIGHT",
            "lib/helper.py",
        ),
    ],
)
def test_the_files_that_a_plugin_imports_count_in_its_key(tmp_path, monkeypatch, statement, helper):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "far"))
    monkeypatch.setattr(sys, "path", [*sys.path])
    files = {
        "between.py": "from helper import WEIGHT",
        "tools/__init__.py": "",
        "tools/inner.py": "from .helper import WEIGHT",
        "unused.py": "",
    }

    def fitted(**texts):
        for name, text in (files | {helper: texts["helper"], "unused.py": texts["unused"]}).items():
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(text)
        change = f"{statement}; table[:, 0] *= WEIGHT"
        return plugin(tmp_path, "custom", UNIGRAM.format(change=change, after="")).fit(STRINGS)

    first, same = fitted(helper="WEIGHT = 1", unused=""), fitted(helper="WEIGHT = 1", unused="1")
    fslm.save(first, tmp_path / "m.safetensors")
    before, second = first.log_probs(STRINGS), fitted(helper="WEIGHT = 2", unused="")
    assert first.learner.recipe() == same.learner.recipe() != second.learner.recipe()
    assert (second.log_probs(STRINGS) != before).all()
    assert (first.log_probs(STRINGS) == before).all(), "each version keeps its own modules"
    assert "helper" not in sys.modules
    with pytest.raises(FslmError, match="or a file that it imports, is not the version"):
        fslm.load(tmp_path / "m.safetensors", code=tmp_path / "mine.py")


def test_a_fault_in_an_imported_file_names_that_file(tmp_path):
    (tmp_path / "helper.py").write_text("\n1 / 0")
    with pytest.raises(FslmError, match=r"helper\.py, line 2: Unigram: ZeroDivisionError"):
        plugin(tmp_path, "custom", "import helper\n" + COUNTS).fit(STRINGS)


def test_an_import_that_the_key_would_miss_is_refused_and_installed_ones_do_not_count(
    tmp_path, monkeypatch
):
    (tmp_path / "far").mkdir()
    (tmp_path / "far/elsewhere.py").touch()
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "far"))
    with pytest.raises(
        FslmError, match=r"line 1: Unigram: it imports .*elsewhere\.py, which its key"
    ):
        plugin(tmp_path, "custom", "__import__('else' + 'where')\n" + COUNTS).fit(STRINGS)
    (tmp_path / "far/elsewhere-1.0.dist-info").mkdir()
    (tmp_path / "random.py").touch()
    recipe = plugin(tmp_path, "custom", "import elsewhere, random\n" + COUNTS).recipe()
    assert "imports_sha256" not in recipe


def test_a_plugin_may_be_part_of_a_package_or_load_a_file_by_its_path(tmp_path):
    change = "from .. import BASE; from ..layers import WEIGHT; table[:, 0] *= BASE * WEIGHT"
    texts = {
        "lab/__init__.py": "BASE = 1",
        "lab/layers.py": "WEIGHT = 2",
        "lab/models/__init__.py": UNIGRAM.format(change=change, after=""),
        "lab/models/mine.py": UNIGRAM.format(change=change, after="") + "PATH = 'extra.py'",
        "lab/models/extra.py": "",
    }
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    expected = plugin(tmp_path, "custom", UNIGRAM.format(change="table[:, 0] *= 2", after="")).fit(
        STRINGS
    )
    for name in ("__init__.py", "mine.py"):
        chosen = fslm.learner("custom", path=tmp_path / "lab/models" / name)
        assert (chosen.fit(STRINGS).log_probs(STRINGS) == expected.log_probs(STRINGS)).all()
    (tmp_path / "lab/models/extra.py").write_text("# edited")
    assert fslm.learner("custom", path=tmp_path / "lab/models/mine.py").recipe() != chosen.recipe()


def test_a_name_that_python_would_find_elsewhere_is_refused(tmp_path):
    for name in ("helper.py", "lib/helper.py"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    start = f"import sys; sys.path.insert(0, '{tmp_path}/LIB'.replace('LIB', 'lib')); import helper"
    with pytest.raises(FslmError, match=r"helper could be .* or .*lib/helper\.py"):
        plugin(tmp_path, "custom", start + COUNTS).fit(STRINGS)


def test_a_module_that_the_caller_has_imported_is_shared(tmp_path, monkeypatch):
    (tmp_path / "knobs.py").write_text("WEIGHT = 1")
    monkeypatch.syspath_prepend(tmp_path)
    knobs, scores = __import__("knobs"), []
    text = UNIGRAM.format(change="import knobs; table[:, 0] *= knobs.WEIGHT", after="")
    for knobs.WEIGHT in (1, 9):
        scores.append(plugin(tmp_path, "custom", text).fit(STRINGS).log_probs(["b"])[0])
    del sys.modules["knobs"]
    assert scores[0] > scores[1]


def test_buffers_that_move_in_training_are_no_look_ahead(tmp_path):
    text = edited(
        module(),
        "nn.Linear(8, vocabulary)",
        "nn.utils.parametrizations.spectral_norm(nn.Linear(8, vocabulary))",
    )
    assert np.isfinite(plugin(tmp_path, "module", text).fit(STRINGS).log_probs(STRINGS)).all()


@pytest.mark.parametrize("last", ["softmax", "log_softmax"])
def test_a_module_that_returns_probabilities_is_warned_of(tmp_path, caplog, last):
    text = module(result=f"self.out(x).{last}(-1)")
    plugin(tmp_path, "module", text).fit(STRINGS, 0)
    assert ("Net returns probabilities" in caplog.text) == (last == "softmax")


def test_a_constructor_of_another_shape_is_told_the_right_one(tmp_path):
    with pytest.raises(FslmError, match=r"built as Net\(vocabulary, hidden_size, \*\*options\)"):
        plugin(tmp_path, "module", edited(module(), ", hidden_size", "")).fit(STRINGS)
    with pytest.raises(FslmError, match=r"line 9: Net: TypeError"):
        plugin(tmp_path, "module", module(rnn="no_such=1")).fit(STRINGS)


WRAPPED = [
    "self.out(x), None",
    "[self.out(x), x]",
    "{'states': x, 'logits': self.out(x)}",
    "__import__('types').SimpleNamespace(logits=self.out(x))",
    "__import__('collections').namedtuple('Out', 'loss logits')(None, self.out(x))",
]


@pytest.mark.parametrize("backend", ["reference", "torch"])
def test_wrapped_logits_train_the_same_model(tmp_path, backend):
    def scores(number, result):
        (tmp_path / str(number)).mkdir()
        chosen = plugin(tmp_path / str(number), "module", module(result))
        model = train(Training(chosen, STRINGS, 0), backend, "cpu")
        assert model.facts["backend"] == backend
        restored = chosen.restore(model.alphabet, model.weights())
        return restored.log_probs(STRINGS).tolist(), list(restored.sample(3, 0, 5))

    plain = scores("plain", "self.out(x)")
    for number, result in enumerate(WRAPPED):
        assert scores(number, result) == plain


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ("None, self.out(x)", "first in a tuple .* returned .None"),
        ("{'scores': self.out(x)}", "key or attribute logits; but it returned .'scores'"),
        ("()", "must return a tensor of logits"),
        ("self.out(x[:, -1:]), None", "return the logits of every position"),
        ("self.out(x.flip(1)), None", "looks ahead"),
    ],
)
def test_wrapped_logits_are_checked(tmp_path, result, message):
    with pytest.raises(FslmError, match=message):
        plugin(tmp_path, "module", module(result)).fit(STRINGS)


def test_arithmetic_in_a_plugin_is_not_taken_for_a_path(tmp_path):
    change = "total = 0; count = 0; total += 1; count += 1; mean = total / count"
    text = UNIGRAM.format(change=change, after="")
    assert plugin(tmp_path, "custom", text).fit(STRINGS).log_probs(STRINGS).shape == (100,)
