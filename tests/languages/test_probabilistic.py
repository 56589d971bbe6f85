from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from fslm import Automaton, FslmError, LanguageModel, Strings
from fslm.languages.automata import quantities
from fslm.languages.datasets import disjoint_split
from tests.support import all_strings, figure_one, plain_probabilities, small_automaton

seeds = st.integers(0, 10_000)


@pytest.mark.parametrize(("n", "m"), [(0, 0), (1, 0), (3, 5), (2_000, 3_000)])
def test_figure_one_closed_forms(n, m):
    first, second = figure_one().log_probs(["a" + "b" * n + "a" + "b" * m, "b" + "b" * m])
    assert first == pytest.approx(np.log(0.6 * 0.9 * 0.3) + n * np.log(0.1) + m * np.log(0.7))
    assert second == pytest.approx(np.log(0.4 * 0.3) + m * np.log(0.7))


def test_figure_one_entropy_and_length():
    def coin(p):
        return special.entr([p, 1 - p]).sum()

    automaton = figure_one()
    assert quantities.expected_length(automaton) == pytest.approx(1 + 0.6 / 0.9 + 0.7 / 0.3)
    expected = coin(0.6) + 0.6 / 0.9 * coin(0.1) + coin(0.3) / 0.3
    assert quantities.entropy(automaton) == (pytest.approx(expected), 0, True)


def test_impossible_strings_score_minus_infinity():
    assert (figure_one().log_probs(["", "a", "ba", "baab"]) == -np.inf).all()


@given(seeds, st.integers(1, 3), st.sampled_from([0, 0.4]))
def test_scores_equal_matrix_products(seed, degree, missing):
    automaton = small_automaton(seed, states=4, degree=degree, missing=missing)
    strings = all_strings("ab", 5)
    expected = plain_probabilities(automaton, strings)
    np.testing.assert_allclose(np.exp(automaton.log_probs(strings)), expected, rtol=1e-10)
    stepwise = LanguageModel._target_log_probs(automaton, batch := Strings.of(strings, "ab"))
    np.testing.assert_allclose(np.exp(batch.sum_per_string(stepwise)), expected, rtol=1e-10)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("degree", [1, 2])
def test_entropy_and_length_agree_with_enumeration(seed, degree):
    automaton = small_automaton(seed, degree=degree, stop=0.75)
    strings = all_strings("ab", 11)
    p = plain_probabilities(automaton, strings)
    lengths = [len(string) for string in strings]
    assert quantities.expected_length(automaton) == pytest.approx(p @ lengths, abs=1e-5)
    entropy = quantities.entropy(automaton)
    assert entropy.exact == (degree == 1)
    assert entropy.value == pytest.approx(special.entr(p).sum(), abs=1e-5 + 4 * entropy.se)


@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize("sample", [Automaton.sample, LanguageModel.sample])
def test_sampled_frequencies_match_probabilities(degree, sample):
    automaton = small_automaton(1, degree=degree, stop=0.3, missing=0.2)
    count = 40_000
    drawn = sample(automaton, count, 5, 3)
    assert (drawn.cut == (drawn.lengths == 3)).all()
    seen = Counter(drawn)
    for string in all_strings("ab", 3):
        [p] = plain_probabilities(automaton, [string], prefix=len(string) == 3)
        assert abs(seen[string] / count - p) <= 4.5 * np.sqrt(p * (1 - p) / count)


def test_a_cut_string_scores_as_a_prefix():
    automaton = small_automaton(3, degree=2)
    cut = Strings(automaton.alphabet, [0, 1], [0, 2], [True])
    expected = plain_probabilities(automaton, ["ab"], prefix=True)
    np.testing.assert_allclose(np.exp(automaton.log_probs(cut)), expected)


def test_a_vanishingly_unlikely_path_is_not_lost():
    arcs = [("x", "a", "x", 0.9), ("y", "a", "y", 1e-300), ("y", "b", "x", 1.0)]
    automaton = Automaton.of({"x": 0.5, "y": 0.5}, arcs, {"x": 0.1})
    [score] = automaton.log_probs(["a" * 50 + "b"])
    assert score == pytest.approx(np.log(0.5 * 0.1) + 50 * np.log(1e-300), rel=1e-12)


def test_a_nearly_sure_loop_keeps_its_length():
    automaton = Automaton.of({"q": 1}, [("q", "a", "q", 1 - 1e-14)], {"q": 1e-14})
    assert quantities.expected_length(automaton) == pytest.approx(1e14, rel=1e-9)


@pytest.mark.parametrize("shape", ["random", "cycle"])
def test_large_automata_solve_like_small_ones(shape):
    size = 3_000
    targets = np.random.default_rng(0).integers(size, size=2 * size)
    if shape == "cycle":
        targets = (np.arange(size).repeat(2) + 1) % size
    arcs = (*np.divmod(np.arange(2 * size), 2), targets, np.full(2 * size, 0.49995))
    automaton = Automaton("ab", np.eye(1, size)[0], np.full(size, 1e-4), arcs)
    assert quantities.expected_length(automaton) == pytest.approx(9_999, rel=1e-8)


def test_visits_within_a_length_count_tokens():
    automaton = small_automaton(2, stop=0.1)
    prefixes = plain_probabilities(automaton, all_strings("ab", 4), prefix=True)
    assert quantities.visits(automaton, 5).sum() == pytest.approx(prefixes.sum())


@pytest.mark.parametrize(
    ("arcs", "final", "message"),
    [
        ([("q", "a", "q", 0.5)], {"q": 0.4}, "state 'q'.*sum to 0.9.*normalize=True"),
        ([("q", "a", "r", 0.5), ("r", "a", "r", 1)], {"q": 0.5}, "state 'r'.*run forever"),
        ([("q", "a", "q", -0.5)], {"q": 1.5}, "-0.5 is not a probability"),
        ([("q", "a", "r", 1)], {}, "state 'r' has no arc"),
    ],
)
def test_faults_name_the_state(arcs, final, message):
    with pytest.raises(FslmError, match=message):
        Automaton.of({"q": 1}, arcs, final)


@given(seeds, st.integers(1, 300))
def test_disjoint_split_shares_no_string_and_loses_none(seed, wanted):
    sample = small_automaton(seed, stop=0.3).sample(400, seed, 6)
    train, test, _ = disjoint_split(sample, wanted, seed)
    assert not set(train) & set(test)
    assert Counter(train) + Counter(test) == Counter(sample)
    assert len(test) <= 200
    assert len(test) >= wanted or all(len(test) + n > 200 for n in Counter(train).values())


def test_weights_in_the_place_of_symbols_are_refused():
    with pytest.raises(FslmError, match="whole number"):
        Automaton(["h", "t"], [1], [0.2], ([0, 0], [0.5, 0.3], [0, 0], [0.5, 0.3]))


def test_names_of_mixed_types_are_not_blamed_on_the_form_of_the_arcs():
    with pytest.raises(FslmError, match="names must be of one type"):
        Automaton.of({0: 1}, [(0, "a", "end", 0.5)], {0: 0.5, "end": 1})
