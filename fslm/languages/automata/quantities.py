"""Entropy, expected length and rank of a probabilistic automaton."""

from typing import NamedTuple

import numpy as np
from scipy import sparse, special
from scipy.sparse import linalg

from fslm.languages.automata.probabilistic import Automaton
from fslm.languages.automata.visits import visits_within

_DENSE_STATES = 1_500
_ENTROPY_STRINGS = 2_000


class Estimate(NamedTuple):
    value: float
    se: float
    exact: bool

    @classmethod
    def mean_of(cls, samples: np.ndarray) -> "Estimate":
        mean = float(samples.mean())
        if len(samples) < 2 or not np.isfinite(mean):
            return cls(mean, float("nan"), False)
        return cls(mean, float(samples.std(ddof=1) / np.sqrt(len(samples))), False)


def solve_visits(
    initial: np.ndarray,
    final: np.ndarray,
    source: np.ndarray,
    target: np.ndarray,
    weight: np.ndarray,
) -> np.ndarray:
    """Expected visits to each state of a chain in which every state can stop."""
    size = len(initial)
    away = source != target
    source, target, weight = source[away], target[away], weight[away]
    # The chance of leaving is added up: 1 - loop would cancel when the loop is nearly sure.
    leaving = final + np.bincount(source, weight, size)
    jumps = sparse.csc_array((weight / leaving[source], (target, source)), shape=(size, size))
    system = sparse.eye_array(size, format="csc") - jumps
    if size <= _DENSE_STATES:
        return np.linalg.solve(system.toarray(), initial) / leaving
    # Factoring a well-connected graph fills it in, but there iteration converges at once.
    # Long chains and cycles are the other way round.
    entries, _ = linalg.gmres(system, initial, rtol=1e-14, restart=100, maxiter=5)
    if not abs(system @ entries - initial).sum() <= 1e-13 * entries.sum():
        entries = linalg.spsolve(system, initial)
    return np.maximum(entries, 0) / leaving


def visits(automaton: Automaton, max_length: int | None = None) -> np.ndarray:
    """How many of a string's tokens each state is expected to emit, within `max_length`."""
    arcs, counts = automaton.arcs, np.zeros(automaton.states)
    if max_length is not None:
        return visits_within(max_length, automaton.initial, arcs.source, arcs.target, arcs.weight)
    kept = automaton.reachable
    number, used = np.cumsum(kept) - 1, kept[arcs.source]
    counts[kept] = solve_visits(
        automaton.initial[kept],
        automaton.final[kept],
        number[arcs.source[used]],
        number[arcs.target[used]],
        arcs.weight[used],
    )
    return counts


def expected_length(automaton: Automaton) -> float:
    """The exact mean number of symbols in a string."""
    return float(visits(automaton) @ automaton.emissions[:, :-1].sum(axis=1))


def entropy(automaton: Automaton) -> Estimate:
    """Nats per string: exact if the automaton is deterministic, else estimated by sampling."""
    if automaton.deterministic:
        per_state = special.entr(automaton.emissions).sum(axis=1)
        return Estimate(float(visits(automaton) @ per_state), 0.0, True)
    # Less for a large automaton, whose strings are dear to score; the error says what it cost.
    per_token = len(automaton.arcs.weight) / max(1, len(automaton.alphabet))
    work = (expected_length(automaton) + 1) * max(1, per_token)
    count = int(np.clip(1e8 / work, 30, _ENTROPY_STRINGS))
    return Estimate.mean_of(-automaton.log_probs(automaton.sample(count)))


def _numerical_rank(matrix: np.ndarray) -> int:
    values = np.linalg.svd(matrix, compute_uv=False)
    return int((values > 1e-9 * max(1.0, values.max(initial=0))).sum())


def centred_rank(automaton: Automaton) -> int | None:
    """The least output size D that can match the reachable states' distributions.

    None if some symbol has probability zero in a state: no finite logits give that.
    """
    logs = automaton.log_emissions[:-1][automaton.reachable]
    if not np.isfinite(logs).all():
        return None
    return _numerical_rank(logs - logs.mean(axis=1, keepdims=True))


def rank(automaton: Automaton) -> int | None:
    """The rank of the generator's logits; without them, the least rank that logits can have."""
    if automaton.logits is None:
        return centred_rank(automaton)
    return _numerical_rank(automaton.logits)
