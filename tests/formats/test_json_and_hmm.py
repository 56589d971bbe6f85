"""Automata and HMMs as `json` and hmmlearn's users write them."""

import json

import numpy as np
import pytest
import yaml

import fslm

TABLES = [1, 0], [[0.5, 0.5], [0.25, 0.75]], [[0.9, 0.1], [0.2, 0.8]]


def loaded(tmp_path, name, text, **options):
    (tmp_path / name).write_text(text)
    return fslm.load(tmp_path / name, **options)


@pytest.mark.parametrize(("name", "write"), [("h.JSON", json.dumps), ("h.yaml", yaml.dump)])
@pytest.mark.parametrize(
    "keys",
    [
        "initial transitions emissions",
        "startprob transmat emissionprob",
        "startprob_ transmat_ emissionprob_ n_components",
    ],
)
def test_an_hmm_under_either_set_of_names(tmp_path, name, write, keys):
    text = write(dict(zip(keys.split(), [*TABLES, 2], strict=False)))
    scores = loaded(tmp_path, name, text, mean_length=1).log_probs([["0", "1"]])
    assert np.exp(scores) == pytest.approx([0.9 * (0.5 * 0.1 + 0.5 * 0.8) / 8])


@pytest.mark.parametrize("style", [{"indent": "\t"}, {"separators": (",", ":")}])
def test_an_automaton_in_json(tmp_path, style):
    arcs = [["q", "😀", "q", 1e-5], ["q", 'a/"\t', "q", 0.49999]]
    text = json.dumps({"initial": {"q": 1}, "arcs": arcs, "final": {"q": 0.5}}, **style)
    scores = loaded(tmp_path, "a.json", text).log_probs([["😀"], ['a/"\t']])
    assert np.exp(scores) == pytest.approx([0.5e-5, 0.249995])


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("h.yaml", "pi: [1]\nA: [[1]]\nB: [[1]]", "an HMM has initial, transitions and emissions"),
        ("h.yaml", "initial: [1]\nemission_probs: [[1]]", "did you mean 'emissionprob'"),
        ("h.yaml", "startprob: [1]\ntransmat: [[1]]", "emissions is missing"),
        ("h.yaml", "startprob_: [1]\nmeans_: [[0.3]]", "an HMM that emits symbols"),
        ("h.yaml", "startprob: [1]\ninitial: [1]", "line 2: initial is given twice"),
        ("a.json", '{\n"initial": {"q": 1},\n}', "line 3: it is not JSON"),
        ("a.json", '{\n"initial": {"q": -1}}', "line 2: '-1' is not a probability"),
        ("a.json", '{"initial": {"\\ud83d": 1}}', "line 1"),
    ],
)
def test_a_refusal_gives_advice_that_fits(tmp_path, name, text, cause):
    with pytest.raises(fslm.FslmError, match=f"{name}: .*{cause}"):
        loaded(tmp_path, name, text)


def test_a_null_on_an_arc_is_no_symbol(tmp_path):
    automaton = {"initial": {"q": 1}, "arcs": [["q", None, "r", 1]], "final": {"r": 1}}
    with pytest.raises(fslm.FslmError, match="arc 1: it has a null"):
        loaded(tmp_path, "a.json", json.dumps(automaton))


def test_an_hmm_says_that_it_has_no_epsilon(tmp_path, caplog):
    tables = dict(zip(["initial", "transitions", "emissions"], TABLES, strict=True))
    loaded(tmp_path, "h.yaml", yaml.dump({**tables, "alphabet": ["a", "<eps>"]}))
    assert "'<eps>' is read as a symbol" in caplog.text
