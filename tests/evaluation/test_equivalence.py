import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fslm
from fslm import Automaton, FslmError
from tests.support import all_strings, figure_one, plain_probabilities, small_automaton

seeds = st.integers(0, 10_000)


def doubled(automaton, seed, hidden=False):
    """Two copies of each state; an arc goes to either copy or, if `hidden`, to both."""
    generator, size = np.random.default_rng(seed), automaton.states
    source, symbol, target, weight = (np.tile(column, 2) for column in automaton.arcs)
    source[len(source) // 2 :] += size
    arcs = (source, symbol, target + size * generator.integers(2, size=len(source)), weight)
    if hidden:
        share = generator.random(len(source))
        halves = [(source, symbol, target, weight * share)]
        halves.append((source, symbol, target + size, weight * (1 - share)))
        arcs = [np.concatenate(columns) for columns in zip(*halves, strict=True)]
    initial = np.append(automaton.initial, np.zeros(size))
    return Automaton(automaton.alphabet, initial, np.tile(automaton.final, 2), arcs)


def coarse(seed, states=6):
    """Two kinds of state, so that only their futures tell many apart."""
    generator = np.random.default_rng(seed)
    going = generator.choice([0.2, 0.3], states)
    targets = generator.integers(states, size=2 * states)
    arcs = (*np.divmod(np.arange(2 * states), 2), targets, going.repeat(2))
    return Automaton("ab", np.eye(states)[0], 1 - 2 * going, arcs)


@given(seeds)
def test_minimising_keeps_the_language_with_one_state_for_each_future(seed):
    automaton = doubled(coarse(seed), seed)
    smallest, strings = fslm.minimise(automaton), all_strings("ab", 6)
    expected = plain_probabilities(automaton, strings)
    np.testing.assert_allclose(plain_probabilities(smallest, strings), expected, rtol=1e-12)
    futures = set()
    for state in np.flatnonzero(automaton.reachable):
        moved = Automaton("ab", np.eye(12)[state], automaton.final, automaton.arcs)
        futures.add(tuple(np.log(plain_probabilities(moved, strings)).round(8)))
    assert smallest.states == len(futures)


def chain(length, last):
    arcs = [(f"{n}", "a", f"{n + 1}", 0.5) for n in range(length)]
    final = dict.fromkeys(map(str, range(length)), 0.5)
    arcs.append((f"{length}", "a", f"{length}", 1 - last))
    return Automaton.of({"0": 1}, arcs, {**final, f"{length}": last})


def test_a_difference_deep_in_a_long_chain_is_found():
    assert fslm.minimise(chain(2_000, 0.5)).states == 1
    assert fslm.minimise(chain(2_000, 0.4)).states == 2_001
    assert fslm.counterexample(chain(2_000, 0.5), chain(2_000, 0.4)) == ("a",) * 2_000


@given(seeds, st.booleans(), st.sampled_from([0, 0.3]))
def test_equivalent_automata_have_no_counterexample(seed, hidden, missing):
    automaton = small_automaton(seed, missing=missing)
    assert fslm.counterexample(automaton, doubled(automaton, seed, hidden)) is None


@given(seeds, st.booleans(), st.sampled_from([coarse, lambda s: small_automaton(s, missing=0.4)]))
def test_a_counterexample_is_given_exactly_when_enumeration_finds_one(seed, hidden, make):
    first, second = make(seed), doubled(make(seed + 1), seed, hidden)
    found, strings = fslm.counterexample(first, second), all_strings("ab", 6)
    if found is not None:
        strings = [found]
    pair = (plain_probabilities(automaton, strings) for automaton in (first, second))
    assert np.allclose(*pair, rtol=1e-8, atol=0) == (found is None)


def test_symbols_match_by_name():
    automaton = figure_one()
    arcs = automaton.arcs._replace(symbol=2 - automaton.arcs.symbol)
    reordered = Automaton("cba", automaton.initial, automaton.final, arcs)
    assert fslm.counterexample(automaton, reordered) is None
    renamed = Automaton("ax", automaton.initial, automaton.final, automaton.arcs)
    assert fslm.counterexample(automaton, renamed) is not None


def test_a_nondeterministic_automaton_is_not_minimised():
    with pytest.raises(FslmError, match="deterministic"):
        fslm.minimise(small_automaton(0, degree=2))
