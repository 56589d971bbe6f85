import tracemalloc

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fslm import FslmError, SecondOrderRNN, SpectralRNN, WeightedAutomaton
from fslm.sequences.recovery import Measurements, recover
from fslm.sequences.refinement import Examples, error_and_gradient

LOW_RANK = ["nuclear_norm", "iht", "tiht", "tensor_train"]


class Problem:
    def __init__(self, counts, seed=0, states=5, dimension=3, outputs=(2,), noise=0.0, basis=2):
        generator = np.random.default_rng(seed)
        transitions = generator.normal(0, (states * dimension) ** -0.5, (states, dimension, states))
        initial, final = generator.normal(size=states), generator.normal(size=(states, *outputs))
        self.target = WeightedAutomaton(initial, transitions, final)
        sizes = zip(np.broadcast_to(counts, 3), (basis, 2 * basis, 2 * basis + 1), strict=True)
        sequences = [x for size in sizes for x in generator.normal(size=(*size, dimension))]
        values = self.target(sequences)
        self.data = sequences, values + noise * generator.normal(size=values.shape)
        self.test = generator.normal(size=(200, 8, dimension))

    def error(self, **params):
        predicted = SpectralRNN(**params).fit(*self.data).predict(self.test)
        true = self.target(self.test)
        assert predicted.shape == true.shape
        return np.sum((predicted - true) ** 2) / np.sum(true**2)


@given(st.integers(0, 1000), st.integers(1, 5), st.sampled_from([(), (1,), (2,)]))
def test_as_many_examples_as_entries_give_exact_recovery(seed, states, outputs):
    assert Problem([9, 81, 243], seed, states, outputs=outputs).error(states=states) < 1e-12


@pytest.mark.parametrize("recovery", LOW_RANK)
def test_low_rank_recovery_needs_fewer_examples(recovery):
    problem = Problem(200)
    assert problem.error(recovery=recovery) < 1e-10
    assert problem.error(ridge=1e-9) > 1e-2


def test_the_tensor_train_path_never_forms_the_tensor():
    problem = Problem(1500, states=2, dimension=24, outputs=(), basis=2)
    tracemalloc.start()
    error = problem.error(states=2, recovery="tensor_train")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert error < 1e-12
    assert peak < 8 * 24**5 / 4


def test_addition_is_exact_far_beyond_the_training_lengths():
    generator = np.random.default_rng(0)
    rows = [generator.normal(size=(n, 3)) * [1, 1, 0] + [0, 0, 1] for n in [2, 4, 5] * 300 + [100]]
    sums = [row[:, 0].sum() - row[:, 1].sum() for row in rows]
    model = SpectralRNN(states=2).fit(rows[:-1], sums[:-1])
    assert model.predict(rows[-1:])[0] == pytest.approx(sums[-1], abs=1e-9)


def test_ridge_matches_the_normal_equations():
    generator = np.random.default_rng(0)
    x, y = generator.normal(size=(5000, 2, 3)), generator.normal(size=(5000, 2))
    design = np.array([np.kron(*pair) for pair in x])
    expected = np.linalg.solve(design.T @ design + 700 * np.eye(9), design.T @ y)
    for method in ("least_squares", "iht", "tiht"):  # rank 9 constrains nothing
        np.testing.assert_allclose(recover(method, Measurements(x, y), 9, 700), expected)


def test_the_nuclear_norm_shrinks_singular_values_by_the_ridge():
    matrix = np.random.default_rng(0).normal(size=(3, 3))
    pairs = np.array([[u, v] for u in np.eye(3) for v in np.eye(3)])
    left, values, right = np.linalg.svd(matrix)
    found = recover("nuclear_norm", Measurements(pairs, matrix.reshape(9, 1)), 3, 0.5)
    expected = left * np.maximum(values - 0.5, 0) @ right
    np.testing.assert_allclose(found.reshape(3, 3), expected, atol=1e-7)


def test_the_gradient_matches_autograd():
    problem = Problem(1)
    outputs = np.random.default_rng(1).normal(size=(200, 2))
    network = SecondOrderRNN.from_automaton(problem.target)
    loss = ((network(torch.tensor(problem.test)) - torch.tensor(outputs)) ** 2).sum()
    loss.backward()
    error, slope = error_and_gradient(problem.target, [Examples(problem.test, outputs)])
    assert error == pytest.approx(loss.item())
    np.testing.assert_allclose(slope, torch.cat([p.grad.ravel() for p in network.parameters()]))


def test_refinement_helps_under_noise_and_spoils_no_exact_model():
    noisy = Problem(500, noise=0.1)
    assert noisy.error(refine=True) < noisy.error() / 3
    assert Problem(243).error(refine=True) < 1e-12


def test_the_habits_of_scikit_learn():
    problem, model = Problem(243), SpectralRNN(states=2, recovery="iht")
    assert SpectralRNN(**model.get_params()).get_params() == model.get_params()
    with pytest.raises(FslmError, match="not fitted"):
        model.predict(problem.test)
    with pytest.raises(FslmError, match="did you mean 'states'"):
        model.set_params(state=5)
    assert model.set_params(states=np.int64(5)).fit(*problem.data) is model
    values = problem.target(problem.test)
    assert model.score(problem.test, values + 1) == pytest.approx(1 - np.mean(1 / values.var(0)))


@pytest.mark.parametrize(
    ("counts", "params", "message"),
    [
        (200, {}, "length 5: least_squares needs at least 243.*recovery='tiht'"),
        (20, {"recovery": "tiht"}, "too few examples"),
        ([9, 81, 0], {}, "none has length 5"),
        (243, {"basis_length": 1}, "set basis_length to 2"),
        (243, {"states": 10}, "at most 3\\^2 = 9"),
        (243, {"states": 6}, "rank of 5"),
        (243, {"recovery": "magic"}, "recovery: must be"),
        (243, {"ridge": -1}, "ridge: must be"),
    ],
)
def test_impossible_settings_say_what_would_do(counts, params, message):
    with pytest.raises(FslmError, match=message):
        Problem(counts).error(**params)


@pytest.mark.parametrize(
    ("sequences", "outputs", "message"),
    [
        ([], [], "no sequences"),
        ([[[1, 2], [3]]], [1], "sequence 0 is ragged"),
        ([[[1, 2]], [[1, 2, 3]]], [1, 2], "sequence 1 has vectors of size 3, not 2"),
        ([[[1, 2]], [[1, np.nan]]], [1, 2], "sequence 1 holds NaN"),
        ([[[1, 2]]], [np.inf], "outputs holds NaN"),
        ([[[1, 2]]], [1, 2], "for 1 sequences"),
        ([[1, 2]], [1], "not \\[length, dimension\\]"),
        ([np.ones((n, 99)) for n in (2, 4, 5)], [1, 1, 1], "limit.*tensor_train"),
        ([np.ones((n, 3)) for n in (2, 4, 5)] * 243, [1] * 729, "span only"),
    ],
)
def test_bad_data_is_named(sequences, outputs, message):
    with pytest.raises(FslmError, match=message):
        SpectralRNN().fit(sequences, outputs)


def test_refinement_works_when_too_few_examples_are_left_to_hold_any_out():
    problem = Problem(9, states=1, dimension=1, outputs=(), noise=0.01, basis=1)
    plain, refined = (
        SpectralRNN(states=1, basis_length=1, refine=refine).fit(*problem.data)
        for refine in (False, True)
    )
    assert refined.training_error_ < plain.training_error_


def test_a_constant_output_that_is_missed_scores_zero_despite_rounding():
    model = SpectralRNN(states=5).fit(*Problem(300, outputs=()).data)
    assert model.score(np.ones((3, 2, 3)), [0.1] * 3) == 0


def test_a_second_order_rnn_takes_any_integers_and_refuses_an_unknown_symbol():
    network = SecondOrderRNN(2, 3)
    assert torch.equal(network(np.array([[0, 2]], np.uint8)), network([[0, 2]]))
    with pytest.raises(FslmError, match="between 0 and 2"):
        network([[0, 3]])
