"""Automata and plain reference computations that many tests share."""

import itertools
from pathlib import Path

import numpy as np
import pytest

from fslm import Automaton

ROOT = Path(__file__).parent.parent


def shared_data(name):
    """A folder of public data, which is kept beside the checkout; skips the test without it."""
    path = ROOT.parent / "shared" / "data" / name
    if not path.is_dir():
        pytest.skip(f"the public {name} data is not in ../shared/data")
    return path


def figure_one():
    return Automaton.of(
        {"start": 1},
        [
            ("start", "a", "middle", 0.6),
            ("start", "b", "end", 0.4),
            ("middle", "b", "middle", 0.1),
            ("middle", "a", "end", 0.9),
            ("end", "b", "end", 0.7),
        ],
        {"end": 0.3},
    )


def small_automaton(seed, states=3, symbols=2, degree=1, stop=0.6, missing=0.0):
    """Every state stops with probability `stop` or more, so that enumeration converges."""
    generator = np.random.default_rng(seed)
    source, symbol = np.divmod(np.arange(states * symbols).repeat(degree), symbols)
    weight = generator.uniform(0.1, 1, len(source)) * (generator.random(len(source)) >= missing)
    going = (1 - stop) * generator.uniform(0.5, 1, states)
    totals = np.bincount(source, weight, states)
    weight *= (going / np.maximum(totals, 1e-300))[source]
    initial = np.eye(states)[0] if degree == 1 else generator.dirichlet(np.ones(states))
    arcs = (source, symbol, generator.integers(states, size=len(source)), weight)
    return Automaton("abcdefghijklmnop"[:symbols], initial, 1 - going * (totals > 0), arcs)


def all_strings(alphabet, longest):
    return [s for n in range(longest + 1) for s in itertools.product(alphabet, repeat=n)]


def plain_probabilities(automaton, strings, prefix=False):
    """Products of dense matrices, which share no code with the automaton's own scoring."""
    shape = (automaton.states, automaton.states)
    matrices = {name: np.zeros(shape) for name in automaton.alphabet}
    for source, symbol, target, weight in zip(*automaton.arcs, strict=True):
        matrices[automaton.alphabet[symbol]][source, target] += weight
    probabilities = []
    for string in strings:
        vector = automaton.initial
        for name in string:
            vector = vector @ matrices[name]
        probabilities.append(vector.sum() if prefix else vector @ automaton.final)
    return np.array(probabilities)
