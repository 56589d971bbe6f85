"""What must hold of every learner, and what each is for."""

from collections import Counter

import numpy as np
import pytest
import torch

import fslm
from fslm import FslmError, Strings
from fslm.formats import checkpoint
from fslm.learners.counting.oracle import _expected_counts
from fslm.learners.neural.dispatch import train
from fslm.learners.neural.training import Training
from fslm.learners.plugins.fingerprint import FingerprintedLearner
from fslm.learners.registry import KINDS, learner_class
from fslm.store.keys import digest_of
from tests.learners.kinds import PLUGINS, is_own_network, small_learner
from tests.support import figure_one, small_automaton

AUTOMATON = small_automaton(0, symbols=3, stop=0.02)


@pytest.fixture(scope="module", params=KINDS)
def model(request):
    return small_learner(request.param).fit_with_truth(AUTOMATON, AUTOMATON.sample(200, 0, 12), 0)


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


def test_plain_lists_and_other_numberings_give_the_same_table(model):
    lists = [["c", "b"], [], ["c"]]
    expected = model.next_log_probs(Strings.of(lists, "abc"))
    for strings in (lists, Strings.of(lists), Strings.of(lists, "cxb")):
        np.testing.assert_array_equal(model.next_log_probs(strings), expected)


def test_sampling_follows_the_distributions_that_scoring_uses(model):
    generator, followers = (
        np.random.default_rng(0),
        [model._follow(6), fslm.LanguageModel._follow(model, 6)],
    )
    tables = [next(follower) for follower in followers]
    for position in range(24):  # past the Transformer's context
        np.testing.assert_allclose(*tables, atol=1e-5)
        going = np.arange(len(tables[0])) != (1 if position % 7 == 2 else -1)
        sent = (going, generator.integers(3, size=going.sum()))
        tables = [follower.send(sent) for follower in followers]


def test_sampled_strings_have_their_scores_frequencies_also_in_blocks(model, monkeypatch):
    monkeypatch.setattr(model, "_strings_per_sampling_batch", lambda _: 700)
    strings = model.sample(3_000, 0, 2)
    counts, chances = (
        Counter(strings),
        dict(zip(strings, np.exp(model.log_probs(strings)), strict=True)),
    )
    assert (strings.cut == (strings.lengths == 2)).all()
    for string, count in counts.items():
        assert abs(count - 3_000 * chances[string]) < 5 * np.sqrt(count) + 3


@pytest.mark.parametrize(
    "kind", [k for k in KINDS if not issubclass(learner_class(k), FingerprintedLearner)]
)
def test_sampling_never_scores_a_prefix_again(kind, monkeypatch):
    model = small_learner(kind).fit_with_truth(AUTOMATON, AUTOMATON.sample(200, 0, 12), 0)
    monkeypatch.setattr(model, "_next_log_probs", None)
    read = []
    if hasattr(getattr(model, "network", None), "embedding"):
        model.network.embedding.register_forward_hook(lambda _, x, __: read.append(x[0].numel()))
    strings = model.sample(50, 0, 16)
    assert sum(read) in (0, len(strings.targets))
    assert len(strings) == 50


@pytest.mark.parametrize("kind", [k for k in KINDS if is_own_network(k)])
def test_parameters_are_counted_and_logits_lie_where_the_floor_assumes(kind):
    chosen = small_learner(kind).model_copy(update={"hidden_size": 50})
    network = chosen.network(60).double().eval()
    shapes = [(name, parameter.shape) for name, parameter in network.named_parameters()]
    assert list(chosen.parameter_shapes(60).items()) == shapes
    for parameter in network.parameters():
        parameter.data += 0.3 * torch.randn_like(parameter)
    logits = network(torch.randint(60, (40, 10))).detach().flatten(0, 1)
    assert chosen.capacity == (torch.linalg.matrix_rank(logits - logits[0], rtol=1e-10), True)


def test_an_ngram_checkpoint_is_under_a_tenth_of_its_counts_and_gives_them_back():
    learned = fslm.learner("ngram").fit(fslm.random_dpfsa(8, 8, 4).sample(5_000, 0, 128))
    content, weights = checkpoint.encode(learned), learned.weights()
    assert 10 * len(content) < sum(array.nbytes for array in weights.values())
    assert digest_of(checkpoint.decode(content).weights()) == digest_of(weights)


def test_a_reloaded_checkpoint_scores_the_same(model, tmp_path):
    strings = AUTOMATON.sample(30, 2)
    fslm.save(model, tmp_path / "model.safetensors")
    loaded = fslm.load(tmp_path / "model.safetensors", code=PLUGINS)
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
    learned = fslm.learner("oracle").fit_with_truth(figure_one(), Strings.of(["b", "bb", "aa"]), 0)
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


def _large_ngram(words, order):
    """Few words are frequent, so that both seen and unseen contexts occur."""
    generator, alphabet = np.random.default_rng(order), [f"w{n}" for n in range(words)]
    rows = [generator.zipf(1.5, generator.integers(12)) % words for _ in range(300)]
    strings = Strings.of([[alphabet[n] for n in row] for row in rows], alphabet)
    return fslm.learner("ngram", order=order).fit(strings.take(np.arange(200))), strings


@pytest.mark.parametrize("order", [1, 2, 4])
def test_an_ngram_over_many_words_scores_and_samples_as_its_whole_table_does(order, monkeypatch):
    model, strings = _large_ngram(500, order)
    strings = strings.cut_at(9)
    table = model.next_log_probs(strings)
    expected = strings.sum_per_string(table[np.arange(len(table)), strings.targets])
    monkeypatch.setattr(model, "_strings_per_sampling_batch", lambda longest: 70)
    plainly_drawn = fslm.LanguageModel._draw(model, 200, 3, 10)
    monkeypatch.setattr(model, "_table", None)  # Its cost grows with the vocabulary.
    np.testing.assert_allclose(model.log_probs(strings), expected, rtol=1e-13)
    drawn = model.sample(200, 3, 10)
    assert list(drawn) == list(plainly_drawn)
    assert drawn.cut.tolist() == plainly_drawn.cut.tolist()


def test_a_large_alphabet_does_not_split_the_scoring_of_counts_or_automata(monkeypatch):
    ngram, strings = _large_ngram(20_000, 2)
    for model in (ngram, ngram.support()):
        calls, score = [], model._target_log_probs
        monkeypatch.setattr(
            model, "_target_log_probs", lambda s, c=calls, f=score: c.append(s) or f(s)
        )
        assert np.isfinite(model.log_probs(strings)).all()
        assert len(calls) == 1


def test_validation_symbols_that_are_text_do_not_double_an_alphabet_of_numbers():
    model = fslm.learner("uniform").fit([[0, 1, 1], [1, 0]], validation=["01"])
    assert np.exp(model.log_probs([[]])) == pytest.approx([1 / 3])


def test_every_kind_of_model_cuts_its_samples_at_a_length_of_zero():
    names = ("parity", "anbn", "marked_copy", "markov_mixture", "regbench")
    learned = (fslm.learner(kind).fit(["ab", "b"]) for kind in ("uniform", "in_context_ngram"))
    for model in (*map(fslm.language, names), *learned):
        strings = model.sample(4, max_length=0)
        assert (strings.lengths.tolist(), strings.cut.all()) == ([0] * 4, True), model
