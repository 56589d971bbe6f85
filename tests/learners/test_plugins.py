import numpy as np
import pytest

import fslm
from fslm import FslmError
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
        ("module", module("self.out(x), x"), "Net: wrong shape.*tuple"),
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
