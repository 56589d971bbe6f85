"""The capacity floor: the least KL that a model with output size D can reach."""

import numpy as np
from scipy import optimize, special

from fslm.languages.automata import quantities
from fslm.languages.automata.probabilistic import Automaton

_LARGEST_TABLE = 100_000  # reachable states × outcomes
_STARTS = 4


def capacity_floor(automaton: Automaton, hidden_size: int, max_length: int = 128) -> float | None:
    """The best rank-D softmax fit to the states' distributions, weighted by expected visits.

    Zero is exact. Any other value is an estimate: a numerical fit can stop above the true
    minimum. None for a nondeterministic automaton, whose prefixes mix states, and for one
    too large to fit.
    """
    if not automaton.deterministic:
        return None
    visits = quantities.visits(automaton, max_length)
    visits, p = visits[visits > 0], automaton.emissions[visits > 0]
    centred = quantities.centred_rank(automaton)
    enough = min(len(p), len(automaton.alphabet), len(p) if centred is None else centred)
    if hidden_size >= enough:
        return 0.0
    if p.size > _LARGEST_TABLE:
        return None
    generator = np.random.default_rng(0)
    return min(_fit(p, visits, hidden_size, start, generator) for start in range(_STARTS))


def _fit(
    p: np.ndarray, visits: np.ndarray, size: int, start: int, generator: np.random.Generator
) -> float:
    shares, entropy = visits / visits.sum(), special.entr(p).sum(axis=1)
    # Rare states and symbols have small gradients; rescaling their factors evens that out.
    state_scale = 1 / np.sqrt(shares + 1e-4 / len(p))[:, None]
    symbol_scale = 1 / np.sqrt(shares @ p + 1e-2 / p.shape[1])[:, None]

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        factors = flat.reshape(-1, size)
        hidden, output = factors[: len(p)] * state_scale, factors[len(p) :] * symbol_scale
        logits = hidden @ output.T
        logits -= logits.max(axis=1, keepdims=True)
        log_q = logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))
        error = shares[:, None] * (np.exp(log_q) - p)
        gradient = [error @ output * state_scale, error.T @ hidden * symbol_scale]
        return shares @ (-(p * log_q).sum(axis=1) - entropy), np.concatenate(gradient).ravel()

    # The first start is the weighted SVD of the log-probabilities; the others are shaken.
    logs = np.log(p + 10.0 ** -(2 + start % 2)) + generator.normal(0, start / 2, p.shape)
    logs -= logs.mean(axis=1, keepdims=True)
    output = np.linalg.svd(logs / state_scale, full_matrices=False)[2][:size].T
    first = np.concatenate([logs @ output / state_scale / 2, 2 * output / symbol_scale]).ravel()
    options = {"maxiter": 1_500, "ftol": 1e-11, "gtol": 1e-9}
    best = optimize.minimize(loss, first, jac=True, method="L-BFGS-B", options=options)
    return max(float(best.fun), 0.0) * float(visits.sum())
