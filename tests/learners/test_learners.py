"""What must hold of every learner, and what each is for."""

import numpy as np
import pytest
import torch

import fslm
from fslm import FslmError, Strings
from fslm.learners.counting.oracle import _expected_counts
from fslm.learners.neural.dispatch import train
from fslm.learners.neural.loop import Training
from tests.support import figure_one, small_automaton

SMALL = {
    "lstm": {"epochs": 1, "hidden_size": 3},
    "transformer": {"epochs": 1, "layers": 2, "hidden_size": 3},
    "second_order_rnn": {"epochs": 1},
    "spectral": {"refine": False},
    "ngram": {},
    "uniform": {},
    "oracle": {},
}
AUTOMATON = small_automaton(0, symbols=3, stop=0.02)


@pytest.fixture(scope="module", params=SMALL)
def model(request):
    chosen = fslm.learner(request.param, **SMALL[request.param])
    return chosen.fit_knowing(AUTOMATON, AUTOMATON.sample(200, 0, 12), 0)


def test_next_symbol_probabilities_sum_to_one(model):
    table = model.next_log_probs(AUTOMATON.sample(50, 1, 6))
    np.testing.assert_allclose(np.exp(table).sum(axis=1), 1, rtol=1e-9)


def test_scores_ignore_the_batch_and_its_padding(model):
    strings = [(), ("a",), tuple("abcabcabcabcab"), tuple("cc")]
    alone = [model.log_probs([string])[0] for string in strings]
    np.testing.assert_allclose(model.log_probs(strings), alone, rtol=1e-5)


def test_scores_ignore_later_tokens(model):
    first, second, prefix = (
        model.next_log_probs(Strings.of([text], "abc")) for text in ("abcaaa", "abcbc", "abc")
    )
    np.testing.assert_allclose(first[:4], prefix, atol=1e-5)
    np.testing.assert_allclose(second[:4], prefix, atol=1e-5)


def test_sampling_draws_from_the_distributions_that_scoring_uses(model):
    prefixes = np.random.default_rng(0).integers(3, size=(4, 131))  # past a Transformer's context
    for part in (prefixes, prefixes[:, :5], prefixes[:, :0]):
        expected = fslm.LanguageModel._after(model, part)
        np.testing.assert_allclose(model._after(part), expected, atol=1e-5)


def test_a_reloaded_checkpoint_scores_the_same(model, tmp_path):
    strings = AUTOMATON.sample(30, 2)
    fslm.save(model, tmp_path / "model.safetensors")
    loaded = fslm.load(tmp_path / "model.safetensors")
    assert (loaded.log_probs(strings) == model.log_probs(strings)).all()
    np.testing.assert_allclose(loaded.loss_curve, model.loss_curve, rtol=1e-6)


@pytest.mark.parametrize("kind", ["lstm", "transformer"])
def test_networks_learn_a_small_automaton(kind):
    automaton = fslm.random_dpfsa(2, 4, seed=2)
    facts = fslm.inspect(automaton)
    assert facts["minimal_states"] == 2
    learned = fslm.learner(kind, hidden_size=16).fit(automaton.sample(6_000, 0, 128))
    assert fslm.kl(automaton, learned).value < 0.05 * facts["entropy"]


def test_no_network_beats_the_capacity_floor():
    automaton = fslm.random_dpfsa(4, 4, seed=3)
    chosen = fslm.learner("lstm", hidden_size=1, learning_rate=0.02, epochs=4)
    estimate = fslm.kl(automaton, chosen.fit(automaton.sample(3_000, 0, 128)))
    assert estimate.value + 3 * estimate.se > fslm.capacity_floor(automaton, 1) > 0.1


@pytest.mark.parametrize("backend", ["auto", "reference"])
def test_a_seed_decides_the_model_and_spares_the_global_generator(backend):
    strings, state = AUTOMATON.sample(64, 0, 12), torch.get_rng_state()
    curves = [
        train(Training(fslm.learner("lstm", dropout=0.2, seed=s), strings, 0), backend).loss_curve
        for s in (0, 0, 1)
    ]
    assert (curves[0] == curves[1]).all()
    assert (curves[0] != curves[2]).any()
    assert (torch.get_rng_state() == state).all()


def test_the_transformer_matches_torchs_own_layer():
    block = fslm.learner("transformer", dropout=0).network(3).blocks[0]
    for parameter in block.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    gelu = torch.nn.GELU("tanh").forward
    theirs = torch.nn.TransformerEncoderLayer(
        64, 4, 256, 0, gelu, batch_first=True, norm_first=True
    )
    names = [
        "norm1.",
        "self_attn.in_proj_",
        "self_attn.out_proj.",
        "norm2.",
        "linear1.",
        "linear2.",
    ]
    keys = [name + part for name in names for part in ("weight", "bias")]
    theirs.load_state_dict(dict(zip(keys, block.parameters(), strict=True)))
    x = torch.randn(2, 9, 64)
    expected = theirs(x, torch.nn.Transformer.generate_square_subsequent_mask(9))
    for training in (True, False):
        torch.testing.assert_close(block.train(training)(x), expected, atol=1e-4, rtol=1e-4)


def test_past_its_context_a_transformer_sees_the_latest_tokens():
    short = fslm.learner("transformer", layers=1, context=4).fit(AUTOMATON.sample(32, 0, 4))
    first, second = (short.next_log_probs(Strings.of([s], "abc")) for s in ("aaabcab", "ccabcab"))
    np.testing.assert_allclose(first[-2:], second[-2:], atol=1e-6)
    assert abs(first[-3] - second[-3]).max() > 1e-4
    with pytest.raises(FslmError, match="context is 4, but strings have up to 5"):
        short.learner.fit(Strings.of(["abca"]))


def test_the_ngram_finds_the_order_of_a_markov_source():
    arcs = [(a + b, c, b + c, 0.8 if c == a else 0.1) for a in "xy" for b in "xy" for c in "xy"]
    source = fslm.Automaton.of({"xx": 1}, arcs, dict.fromkeys(["xx", "xy", "yx", "yy"], 0.1))
    learned = fslm.learner("ngram").fit(source.sample(4_000))
    assert learned.facts["order"] == 3
    assert fslm.kl(source, learned).value < 0.01


def test_ngram_probabilities_follow_the_formula():
    learned = fslm.learner("ngram", order=2).fit(Strings.of(["ab", "aa", "b", ""]))
    first, second = learned.strengths
    unigram = (np.array([3, 2, 4]) + first / 3) / (9 + first)
    after_a = (np.array([1, 1, 1]) + second * unigram) / (3 + second)
    np.testing.assert_allclose(np.exp(learned.next_log_probs(Strings.of(["a"], "ab"))[1]), after_a)


def test_the_oracle_counts():
    learned = fslm.learner("oracle").fit_knowing(figure_one(), Strings.of(["b", "bb", "aa"]), 0)
    # From the start: a once, b twice. At the end: b once, stop thrice. Each gains a half.
    assert np.exp(learned.log_probs(["b"])[0]) == pytest.approx(2.5 / 4 * 3.5 / 5)


def test_expected_counts_are_the_gradient_of_the_likelihood():
    automaton = small_automaton(4, degree=2, stop=0.1)
    strings = automaton.sample(40, 0, 5)
    leaves = [automaton.initial, automaton.final, automaton.arcs.weight]
    initial, final, weight = logs = [torch.tensor(np.log(x), requires_grad=True) for x in leaves]
    source, symbol, target = map(torch.tensor, automaton.arcs[:3])
    matrices = torch.zeros(2, 3, 3).double().index_put((symbol, source, target), weight.exp())
    for string, cut in zip(strings, strings.cut, strict=True):
        vector = initial.exp()
        for name in string:
            vector = vector @ matrices["ab".index(name)]
        (vector.sum() if cut else vector @ final.exp()).log().backward(retain_graph=True)
    for counted, log in zip(_expected_counts(automaton, strings), logs, strict=True):
        np.testing.assert_allclose(counted, log.grad, atol=1e-10)
