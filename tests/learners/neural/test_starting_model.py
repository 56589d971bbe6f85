"""A network that starts from another model keeps what that model knew, symbol by symbol."""

import numpy as np
import pytest
import torch
from scipy.special import log_softmax
from torch import nn

import fslm
from fslm import FslmError
from fslm.core.examples import Labelling
from fslm.core.strings import Strings
from fslm.learners.neural.dispatch import train
from fslm.learners.neural.training import Training
from fslm.learners.neural.transfer import _weights_of
from fslm.learners.registry import KINDS
from tests.learners.kinds import is_network, small_learner

WORDS = ["abca", "cab", "", "bbac", "acb", "ccba"]
FIRST = Strings.of(WORDS, ("a", "b", "c"))
# This alphabet drops `b`, adds two symbols, and has the others in another order.
SECOND = Strings.of(["xca", "acy", "c"], ("x", "c", "y", "a"))
SHARED = ["acca", "", "caac"]


def on_shared_symbols(model):
    """Return the model's distribution over `a`, `c` and the end, on strings of those symbols."""
    columns = [model.alphabet.index("a"), model.alphabet.index("c"), -1]
    table = model._next_log_probs(Strings.of(SHARED, model.alphabet))
    return log_softmax(table[:, columns], axis=1)


def changed(learner, **settings):
    return learner.model_copy(update=settings)


@pytest.mark.parametrize("kind", list(filter(is_network, KINDS)))
def test_shared_symbols_keep_their_weights_by_name(kind):
    learner = changed(small_learner(kind), learning_rate=0.03)
    start = learner.fit(FIRST, seed=1)
    before = start.weights()
    copy = changed(learner, epochs=0).fit(FIRST, seed=2, init=start)
    assert all(np.array_equal(array, copy.weights()[name]) for name, array in before.items())
    moved = changed(learner, epochs=0).fit(SECOND, seed=2, init=start)
    assert (moved.alphabet, moved.facts["new_tokens"]) == (SECOND.alphabet, 2)
    assert on_shared_symbols(moved) == pytest.approx(on_shared_symbols(start), abs=1e-4)
    fresh = changed(learner, epochs=0).fit(SECOND, seed=2)
    assert on_shared_symbols(fresh) != pytest.approx(on_shared_symbols(start), abs=1e-3)


def test_every_backend_trains_on_from_the_same_start_and_leaves_it_alone():
    start = changed(small_learner("lstm"), learning_rate=0.05, epochs=5).fit(FIRST)
    before = {name: array.copy() for name, array in start.weights().items()}
    learner = fslm.learner("lstm", epochs=3, learning_rate=0.01)
    curves = [
        train(Training(learner, FIRST, 0, start_model=start), backend, "cpu").loss_curve
        for backend in ("reference", "compiled", "torch", "stacked")
    ]
    assert curves[0][0] == pytest.approx(-start.log_probs(FIRST).sum() / len(FIRST.targets))
    assert all(curve == pytest.approx(curves[0], rel=1e-4) for curve in curves)
    assert all(np.array_equal(array, start.weights()[name]) for name, array in before.items())


def test_a_label_keeps_its_row_only_under_its_own_objective():
    def examples(objective, symbols):
        strings = Strings.of(WORDS, symbols)
        labelling = Labelling(objective, symbols, ("reject", "accept"))
        return labelling.at_ends(strings, np.arange(len(WORDS)) % 2)

    start = small_learner("lstm").fit(examples("recognition", ("a", "b", "c")))
    rows = start.weights()["head.output.weight"]  # a, b, c, reject, accept, EOS

    def rows_after(strings):
        model = fslm.learner("lstm", epochs=0).fit(strings, seed=1, init=start)
        return model.weights()["head.output.weight"]

    assert np.array_equal(rows_after(FIRST), rows[[0, 1, 2, 5]])
    wider = rows_after(examples("recognition", ("d", "c", "b", "a")))
    assert np.array_equal(wider[1:], rows[[2, 1, 0, 3, 4, 5]])
    kept = (rows_after(examples("state", ("a", "b", "c"))) == rows).all(axis=1)
    assert kept.tolist() == [True, True, True, False, False, True]


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        ("gru", {}, "it is of kind transformer, but this learner is of kind gru"),
        ("ngram", {}, "only a network can start from a model"),
        ("transformer", {"heads": 2}, "its heads is 1, but this learner's is 2"),
        ("transformer", {"positions": "rotary"}, "its positions is 'learned'"),
        ("transformer", {"parameters": 50_000}, "this learner's budget is 50,000"),
        ("transformer", {"pretrain": {"language": "parity"}}, "only a study pretrains"),
    ],
)
def test_another_architecture_is_refused(kind, settings, message):
    start = changed(small_learner("transformer"), epochs=0).fit(FIRST)
    with pytest.raises(FslmError, match=message):
        fslm.learner(kind, **settings).fit(FIRST, init=start)


def test_sizes_that_are_left_out_follow_the_start():
    start = fslm.learner("transformer", parameters=5_000, layers=1, hidden_size=3).fit(FIRST)
    model = fslm.learner("transformer", parameters=5_500, dropout=0).fit(SECOND, init=start)
    assert model.learner.architecture() == start.learner.architecture()
    assert model.learner.dropout == 0
    with pytest.raises(FslmError, match="context is 5, but strings have up to 7 tokens"):
        fslm.learner("transformer").fit(["aaaaaa"], init=start)


class Padded(nn.Module):
    """Its shapes do not show which rows belong to which token."""

    def __init__(self, vocabulary, hidden_size, rows=None):
        super().__init__()
        self.vocabulary = vocabulary
        self.table = nn.Embedding(rows or vocabulary + 2, 16)

    def forward(self, tokens):
        return self.table(tokens)[..., : self.vocabulary]


@pytest.mark.parametrize(
    ("rows", "message"), [(None, "just one row for each token"), (16, "does not predict as")]
)
def test_a_plugin_whose_rows_cannot_be_matched_is_refused(rows, message):
    learner = fslm.learner("module", module=Padded, options={"rows": rows}, epochs=0)
    start = learner.fit(FIRST)
    assert learner.fit(FIRST, 1, init=start).log_probs(FIRST) == pytest.approx(
        start.log_probs(FIRST)
    )
    with pytest.raises(FslmError, match=message):
        learner.fit(SECOND, init=start)


class Loading(nn.Module):
    """Its constructor sets weights that do not depend on the seed, as loading a file would."""

    def __init__(self, vocabulary, hidden_size, loads=True):
        super().__init__()
        self.embedding = nn.Embedding(vocabulary, 8)
        self.mixing = nn.Parameter(torch.randn(8, 8))
        self.scale = nn.Parameter(torch.ones(8))
        self.output = nn.Linear(8, vocabulary)
        if loads:
            self.embedding.weight.data = torch.arange(8.0 * vocabulary).view(-1, 8) / 50
            self.mixing.data = torch.arange(64.0).view(8, 8) / 500

    def forward(self, tokens):
        return self.output(self.scale * self.embedding(tokens) @ self.mixing)


def test_a_probes_control_has_none_of_the_weights_that_a_constructor_loads():
    model = fslm.learner("module", module=Loading, epochs=0).fit(FIRST)
    loaded, control = model.weights(), model.untrained(5).weights()
    assert (control["embedding.weight"] != loaded["embedding.weight"]).all()
    assert (control["mixing"] != loaded["mixing"]).mean() > 0.8
    assert (control["scale"] == 1).all()
    # A class that loads nothing is built just as its constructor builds it.
    plain = fslm.learner("module", module=Loading, options={"loads": False}, epochs=0).fit(FIRST)
    torch.manual_seed(5)
    for name, expected in Loading(4, 64, loads=False).state_dict().items():
        assert np.array_equal(plain.untrained(5).weights()[name], expected.numpy())


def test_a_probes_control_does_not_depend_on_the_start():
    learner = changed(small_learner("lstm"), epochs=0)
    fresh = learner.fit(FIRST)
    started = learner.fit(FIRST, init=small_learner("lstm").fit(FIRST, seed=3))
    for name, array in started.untrained(5).weights().items():
        assert np.array_equal(array, fresh.untrained(5).weights()[name])
        assert not np.array_equal(array, started.weights()[name])


def test_a_number_is_the_same_symbol_as_its_text():
    learner = changed(small_learner("lstm"), epochs=0)
    numbers = [[0, 1, 1], [1, 0]]
    start = learner.fit(["011", "10"], seed=1)
    moved = learner.fit(numbers, seed=2, init=start)
    assert moved.log_probs(numbers) == pytest.approx(start.log_probs(numbers))


def test_a_lazy_buffer_has_its_shape_before_it_is_copied():
    network = nn.Sequential(nn.Embedding(2, 3), nn.Flatten(), nn.LazyBatchNorm1d(affine=False))
    assert _weights_of(network)["2.running_mean"].shape == (3,)
