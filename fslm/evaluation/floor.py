"""The capacity floor: the least KL that a model with too few dimensions can reach."""

import numpy as np
from scipy import optimize, special

from fslm.core.arguments import Count, Positive, checked
from fslm.languages.automata import quantities
from fslm.languages.automata.probabilistic import Automaton

_LARGEST_TABLE = 100_000  # reachable states × outcomes
_STARTS = 4


@checked
def capacity_floor(
    automaton: Automaton, hidden_size: Count, max_length: Positive | None = 128
) -> float | None:
    """The best rank-D softmax fit to the states' distributions, weighted by expected visits.

    Zero is exact. Any other value is an estimate: a numerical fit can stop above the true
    minimum. None for a nondeterministic automaton, whose prefixes mix states, and for one
    too large to fit.
    """
    return floor_of(automaton, hidden_size, max_length, with_bias=False)


def is_enough(automaton: Automaton, size: int, max_length: int | None, with_bias: bool) -> bool:
    """Whether the floor is exactly zero."""
    states = int(np.count_nonzero(quantities.visits(automaton, max_length))) - with_bias
    rank = quantities.centred_rank(automaton, with_bias)
    return size >= min(states, len(automaton.alphabet), states if rank is None else rank)


def floor_of(
    automaton: Automaton, size: int, max_length: int | None, with_bias: bool
) -> float | None:
    """For logits in a space of `size` dimensions; `with_bias`, one that need not hold zero."""
    if not automaton.deterministic:
        return None
    if is_enough(automaton, size, max_length, with_bias):
        return 0.0
    visits = quantities.visits(automaton, max_length)
    visits, p = visits[visits > 0], automaton.emissions[visits > 0]
    if p.size > _LARGEST_TABLE:
        return None
    if not size:
        outcomes = visits @ p / visits.sum() if with_bias else 1 / p.shape[1]
        return float(visits @ special.rel_entr(p, outcomes).sum(axis=1))
    generator = np.random.default_rng(0)
    return min(_fit(p, visits, size, with_bias, start, generator) for start in range(_STARTS))


def _fit(
    p: np.ndarray,
    visits: np.ndarray,
    size: int,
    with_bias: bool,
    start: int,
    generator: np.random.Generator,
) -> float:
    shares, entropy = visits / visits.sum(), special.entr(p).sum(axis=1)
    # Rare states and symbols have small gradients; rescaling their factors evens that out.
    state_scale = 1 / np.sqrt(shares + 1e-4 / len(p))[:, None]
    symbol_scale = 1 / np.sqrt(shares @ p + 1e-2 / p.shape[1])[:, None]

    factored = sum(p.shape) * size  # the bias follows the factors

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        factors = flat[:factored].reshape(-1, size)
        hidden, output = factors[: len(p)] * state_scale, factors[len(p) :] * symbol_scale
        logits = hidden @ output.T
        if with_bias:
            logits += flat[factored:] * symbol_scale[:, 0]
        logits -= logits.max(axis=1, keepdims=True)
        log_q = logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))
        error = shares[:, None] * (np.exp(log_q) - p)
        gradient = [error @ output * state_scale, error.T @ hidden * symbol_scale]
        on_bias = error.sum(axis=0) * symbol_scale[:, 0] if with_bias else []
        return shares @ (-(p * log_q).sum(axis=1) - entropy), np.append(
            np.concatenate(gradient), on_bias
        )

    # The first start is the weighted SVD of the log-probabilities; the others are shaken.
    logs = np.log(p + 10.0 ** -(2 + start % 2)) + generator.normal(0, start / 2, p.shape)
    logs -= logs.mean(axis=1, keepdims=True)
    bias = shares @ logs if with_bias else np.zeros(p.shape[1])
    logs -= bias
    output = np.linalg.svd(logs / state_scale, full_matrices=False)[2][:size].T
    first = np.concatenate([logs @ output / state_scale / 2, 2 * output / symbol_scale]).ravel()
    first = np.append(first, bias / symbol_scale[:, 0] if with_bias else [])
    options = {"maxiter": 1_500, "ftol": 1e-11, "gtol": 1e-9}
    best = optimize.minimize(loss, first, jac=True, method="L-BFGS-B", options=options)
    return max(float(best.fun), 0.0) * float(visits.sum())
