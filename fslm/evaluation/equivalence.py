"""Weak equivalence: whether two automata give every string the same probability."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from fslm.core import limits
from fslm.languages.automata.minimise import minimise
from fslm.languages.automata.probabilistic import Automaton

String = tuple[int, ...]
# Log-probabilities this close count as equal.
_TOLERANCE = 1e-7
_MOST_HIDDEN_STATES = 1_000


def counterexample(p: Automaton, q: Automaton) -> tuple[str, ...] | None:
    """A string whose probabilities differ, or None. Symbols match by name."""
    alphabet = tuple(dict.fromkeys(p.alphabet + q.alphabet))
    p, q = (_over(automaton, alphabet) for automaton in (p, q))
    if p.deterministic and q.deterministic:
        suspects = _conflicts(minimise(p), minimise(q))
    else:
        size = p.states + q.states
        limits.check("with nondeterminism, the two automata's states", size, _MOST_HIDDEN_STATES)
        suspects = _spanning_strings(p, q)
    for suspect in suspects:
        string = tuple(alphabet[symbol] for symbol in suspect)
        first, second = (automaton.log_probs([string])[0] for automaton in (p, q))
        if not np.isclose(first, second, rtol=0, atol=_TOLERANCE):
            return string
    return None


def _over(automaton: Automaton, alphabet: tuple[str, ...]) -> Automaton:
    index = {name: number for number, name in enumerate(alphabet)}
    symbols = np.array([index[name] for name in automaton.alphabet], np.int64)
    arcs = automaton.arcs._replace(symbol=symbols[automaton.arcs.symbol])
    return Automaton(alphabet, automaton.initial, automaton.final, arcs)


def _ending(automaton: Automaton, state: int) -> String:
    """A shortest way to stop from `state`."""
    ways, queue = {state: (-1, -1)}, deque([state])
    while not automaton.final[state := queue.popleft()]:
        for symbol, target in enumerate(automaton.successors[state].tolist()):
            if target < automaton.states and target not in ways:
                ways[target] = (state, symbol)
                queue.append(target)
    return _traced(ways, state)


def _traced(ways: dict[int, tuple[int, int]], node: int) -> String:
    symbols = []
    while ways[node][0] >= 0:
        node, symbol = ways[node]
        symbols.append(symbol)
    return tuple(reversed(symbols))


def _conflicts(p: Automaton, q: Automaton) -> Iterator[String]:
    """Walk the pairs of states, keeping the log-ratio of the first prefix that reaches each.

    The automata are equivalent exactly if every prefix agrees on that ratio, and it is zero
    at every stop. Where two prefixes disagree, one of them, completed, must differ.
    """
    size, eos = q.states + 1, len(p.alphabet)
    start = int(p.initial.argmax()) * size + int(q.initial.argmax())
    ways, ratios, queue = {start: (-1, -1)}, {start: 0.0}, deque([start])
    while queue:
        pair = queue.popleft()
        ours, theirs = divmod(pair, size)
        log_p, log_q = p.log_emissions[ours], q.log_emissions[theirs]
        symbols = np.flatnonzero(np.maximum(log_p, log_q) > -np.inf)
        onward = ratios[pair] + log_p[symbols] - log_q[symbols]
        targets = p.successors[ours, symbols] * size + q.successors[theirs, symbols]
        for symbol, ratio, target in zip(
            symbols.tolist(), onward.tolist(), targets.tolist(), strict=True
        ):
            if symbol == eos:
                if abs(ratio) > _TOLERANCE:
                    yield _traced(ways, pair)
            elif abs(ratio) == np.inf:
                ending = _ending(p, target // size) if ratio > 0 else _ending(q, target % size)
                yield (*_traced(ways, pair), symbol, *ending)
            elif target not in ways:
                ways[target], ratios[target] = (pair, symbol), ratio
                queue.append(target)
            elif abs(ratio - ratios[target]) > 2 * _TOLERANCE:
                ending = _ending(p, target // size)
                yield (*_traced(ways, target), *ending)
                yield (*_traced(ways, pair), symbol, *ending)


def _spanning_strings(p: Automaton, q: Automaton) -> Iterator[String]:
    """Strings whose forward vectors span all others (Tzeng, 1992): if these agree, all do."""
    size = p.states + q.states
    shifted = q.arcs._replace(source=q.arcs.source + p.states, target=q.arcs.target + p.states)
    source, symbol, target, weight = map(np.concatenate, zip(p.arcs, shifted, strict=True))
    cells = symbol * size + target
    basis, found = np.zeros((size, size)), 0
    queue: deque[tuple[String, np.ndarray]] = deque([((), np.concatenate([p.initial, q.initial]))])
    while queue and found < size:
        string, vector = queue.popleft()
        if not vector.any():
            continue
        residual = vector = vector / vector.max()
        for _ in range(2):  # once leaves too much rounding
            residual = residual - basis[:found].T @ (basis[:found] @ residual)
        # However faint, a state not seen before is a new direction.
        unseen = (vector > 0) & ~basis[:found].any(axis=0)
        if np.linalg.norm(residual) < 1e-11:
            if not unseen.any():
                continue
            residual = vector * unseen / vector[unseen].max()
        basis[found] = residual / np.linalg.norm(residual)
        found += 1
        yield string
        following = np.bincount(cells, vector[source] * weight, len(p.alphabet) * size)
        queue.extend(((*string, a), row) for a, row in enumerate(following.reshape(-1, size)))
