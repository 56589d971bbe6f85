import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fslm import FslmError, WeightedAutomaton
from tests.support import all_strings, figure_one, plain_probabilities, small_automaton

seeds = st.integers(0, 10_000)


def random_weighted(seed, states=3, outputs=(), alphabet="ab"):
    generator = np.random.default_rng(seed)
    shapes = [states, (states, 2, states), (states, *outputs)]
    return WeightedAutomaton(*(generator.normal(0, 0.6, shape) for shape in shapes), alphabet)


def padded_and_mixed(automaton, seed):
    """The same function, with two unreachable and two silent states, in another basis."""
    generator, n = np.random.default_rng(seed), automaton.states
    transitions = generator.normal(0, 0.4, (n + 4, 2, n + 4))
    transitions[:n, :, :n] = automaton.transitions
    transitions[: n + 2, :, n + 2 :] = transitions[n : n + 2, :, :n] = 0
    initial = np.concatenate([automaton.initial, [1, -1, 0, 0]])
    tail = np.multiply.outer([0, 0, 1, 2], np.ones(automaton.final.shape[1:]))
    mix = np.linalg.qr(generator.normal(size=(n + 4, n + 4)))[0]
    transitions = np.einsum("ai,asb,bj->isj", mix, transitions, mix)
    final = mix.T @ np.concatenate([automaton.final, tail])
    return WeightedAutomaton(initial @ mix, transitions, final, "ab")


@given(seeds, st.integers(1, 3))
def test_a_probabilistic_automaton_keeps_its_probabilities(seed, degree):
    automaton, strings = small_automaton(seed, degree=degree), all_strings("ab", 4)
    values = WeightedAutomaton.from_automaton(automaton)(strings)
    np.testing.assert_allclose(values, plain_probabilities(automaton, strings), rtol=1e-12)


@given(seeds)
def test_vectors_give_the_multilinear_extension_of_strings(seed):
    on_strings, on_vectors = (random_weighted(seed, 3, (2,), names) for names in ("ab", None))
    x = np.random.default_rng(seed).normal(size=(3, 2))
    table = on_strings(all_strings("ab", 3)[-8:]).reshape(2, 2, 2, 2)
    values = on_vectors([x, [], x[:1]])
    np.testing.assert_allclose(values[0], np.einsum("ijkp,i,j,k->p", table, *x), atol=1e-12)
    np.testing.assert_allclose(values[1], on_strings([""])[0])
    np.testing.assert_allclose(values[2], x[0] @ on_strings(["a", "b"]), atol=1e-12)


@pytest.mark.parametrize("outputs", [(), (2,)])
def test_blocks_hold_the_values_of_concatenations(outputs):
    automaton, prefixes, suffixes = random_weighted(0, 3, outputs), ["", "ab"], ["b", "aab", ""]
    block, shifted, on_prefixes, on_suffixes = automaton.hankel_blocks(prefixes, suffixes)
    np.testing.assert_allclose(block, [automaton([u + v for v in suffixes]) for u in prefixes])
    expected = [[automaton([u + s + v for v in suffixes]) for s in "ab"] for u in prefixes]
    np.testing.assert_allclose(shifted, expected)
    np.testing.assert_allclose(on_prefixes, automaton(prefixes))
    np.testing.assert_allclose(on_suffixes, automaton(suffixes))


@given(seeds, st.integers(1, 5), st.sampled_from([(), (2,)]))
def test_exact_blocks_and_minimisation_give_an_equivalent_minimal_automaton(seed, states, outputs):
    target = random_weighted(seed, states, outputs)
    large, basis, strings = (
        padded_and_mixed(target, seed),
        all_strings("ab", 3),
        all_strings("ab", 7),
    )
    learned = WeightedAutomaton.from_hankel(*large.hankel_blocks(basis, basis), alphabet="ab")
    assert large.hankel_rank() == states
    for small in (learned, large.minimal()):
        assert small.states == states
        np.testing.assert_allclose(small(strings), target(strings), rtol=1e-7, atol=1e-9)


def test_ranks_known_by_hand():
    assert WeightedAutomaton.from_automaton(figure_one()).hankel_rank() == 3
    assert WeightedAutomaton([1, 0], np.eye(2)[:, None], [0, 1], "a").hankel_rank() == 0
    counter = WeightedAutomaton([1e-30, 0], [[[1, 1]], [[0, 1]]], [0, 1], "a")
    assert counter.hankel_rank() == 2


def test_bad_input_is_named():
    automaton, basis = random_weighted(0), all_strings("ab", 2)
    with pytest.raises(FslmError, match="rank of 3"):
        WeightedAutomaton.from_hankel(*automaton.hankel_blocks(basis, basis), states=4)
    with pytest.raises(FslmError, match="'c' is outside"):
        automaton(["abc"])
    with pytest.raises(FslmError, match="shapes"):
        WeightedAutomaton([1, 0], np.zeros((3, 2, 2)), [0, 1])
    with pytest.raises(FslmError, match="final holds NaN"):
        WeightedAutomaton([1], [[[1]]], [np.nan])
