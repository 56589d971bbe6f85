"""The exact KL between two deterministic automata, from their product."""

import numpy as np

from fslm.core import limits
from fslm.evaluation.sampled import divergences, matching_columns
from fslm.languages.automata.minimise import minimise
from fslm.languages.automata.probabilistic import Automaton
from fslm.languages.automata.quantities import solve_visits
from fslm.languages.automata.visits import visits_within


def exact_kl(p: Automaton, q: Automaton, max_length: int | None = None) -> float | None:
    """Symbols match by name. None if the product has more arcs than the limit."""
    p, q = minimise(p), minimise(q)
    columns = matching_columns(p, q)
    start = int(p.initial.argmax()) * q.states + int(q.initial.argmax())
    # Pairs of states, numbered as they are found, level by level.
    number, frontier = {start: 0}, [start]
    costs: list[np.ndarray] = []
    finals, sources, targets, weights = [], [], [], []
    while frontier and len(costs) != max_length:
        if len(number) * len(columns) > limits.ARCS:
            return None
        ours, theirs = np.divmod(frontier, q.states)
        log_q = np.where(columns >= 0, q.log_emissions[theirs][:, columns], -np.inf)
        costs.append(divergences(p.log_emissions[ours], log_q))
        if np.isinf(costs[-1]).any():
            return float("inf")
        row, symbol = np.nonzero(p.emissions[ours, :-1])
        reached = (
            p.successors[ours[row], symbol] * q.states + q.successors[theirs[row], columns[symbol]]
        )
        pairs, which = np.unique(reached, return_inverse=True)
        finals.append(p.final[ours])
        sources.append(row + len(number) - len(frontier))
        weights.append(p.emissions[ours[row], symbol])
        frontier = [pair for pair in pairs.tolist() if pair not in number]
        number.update({pair: len(number) + place for place, pair in enumerate(frontier)})
        targets.append(np.array([number[pair] for pair in pairs.tolist()], np.int64)[which])
    cost, final, *arcs = map(np.concatenate, (costs, finals, sources, targets, weights))
    initial = np.eye(1, len(number))[0]
    if max_length is None:
        return float(solve_visits(initial, final, *arcs) @ cost)
    return float(visits_within(max_length, initial, *arcs)[: len(cost)] @ cost)
