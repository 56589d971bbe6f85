"""The forward algorithm for nondeterministic automata: sparse, and safe from underflow.

A belief is kept as logarithms. Rescaling alone would lose a path that is 1e-400 times
less likely than another, though it may be the only one that the next symbol allows.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fslm.automata.strings import Strings, offsets_of, spans

# Entries within e^560 of each other are multiplied together, lifted so that even the
# smallest float64 weight cannot underflow them.
_BAND, _LIFT = 560.0, 600.0
_BELIEF_ENTRIES = 4_000_000


class _Belief(NamedTuple):
    """Sorted by row. Each row's largest entry is near zero."""

    row: np.ndarray
    column: np.ndarray
    log_weight: np.ndarray


def next_log_probs(
    initial: np.ndarray, arcs: Sequence[np.ndarray], emissions: np.ndarray, strings: Strings
) -> np.ndarray:
    source, symbol, target, weight = arcs
    states, outcomes = emissions.shape
    moves = sparse.csr_array(
        (weight, (symbol * states + source, target)), shape=(outcomes * states, states)
    )
    emit = sparse.csr_array(emissions)
    starts = np.flatnonzero(initial)
    result = np.full((len(strings.targets), outcomes), -np.inf)
    block = max(1, _BELIEF_ENTRIES // states)
    for first in range(0, len(strings), block):
        indices = np.arange(first, min(first + block, len(strings)))
        part = strings.take(indices)
        places = spans(strings.token_offsets[indices], part.token_counts)
        rows = np.repeat(np.arange(len(part)), len(starts))
        columns = np.tile(starts, len(part))
        belief = _Belief(rows, columns, np.log(initial[columns]))
        for _, tokens in part.steps():
            kept = np.searchsorted(belief.row, len(tokens))
            belief = _normalized(_Belief(*(field[:kept] for field in belief)), len(tokens))
            following = _product(belief, len(tokens), emit)
            result[places[tokens[following.row]], following.column] = following.log_weight
            columns = part.targets[tokens][belief.row].astype(np.int64) * states + belief.column
            belief = _product(belief._replace(column=columns), len(tokens), moves)
    return result


def _row_maxima(belief: _Belief, rows: int) -> np.ndarray:
    maxima = np.full(rows, -np.inf)
    np.maximum.at(maxima, belief.row, belief.log_weight)
    return maxima


def _normalized(belief: _Belief, rows: int) -> _Belief:
    shifted = belief.log_weight - _row_maxima(belief, rows)[belief.row]
    totals = np.bincount(belief.row, np.exp(shifted), rows)
    return belief._replace(log_weight=shifted - np.log(totals[belief.row]))


def _product(belief: _Belief, rows: int, matrix: sparse.csr_array) -> _Belief:
    """log(exp(belief) @ matrix), for a normalised belief."""
    band = (np.maximum(-belief.log_weight, 0) // _BAND).astype(np.int64)
    lifted = np.exp(belief.log_weight + band * _BAND + _LIFT)
    bands = int(band.max(initial=0)) + 1
    if bands == 1:
        pointers = offsets_of(np.bincount(belief.row, minlength=rows))
        left = sparse.csr_array((lifted, belief.column, pointers), shape=(rows, matrix.shape[0]))
        product = (left @ matrix).tocoo()
        return _Belief(product.row.astype(np.int64), product.col, np.log(product.data) - _LIFT)
    # Each band of a row is multiplied as a row of its own, and the results are added up.
    labels, split_rows = np.unique(belief.row * bands + band, return_inverse=True)
    shape = (len(labels), matrix.shape[0])
    product = (sparse.csr_array((lifted, (split_rows, belief.column)), shape) @ matrix).tocoo()
    row, band = np.divmod(labels[product.row], bands)
    cells, merged = np.unique(row * matrix.shape[1] + product.col, return_inverse=True)
    log_weight = np.full(len(cells), -np.inf)
    np.logaddexp.at(log_weight, merged, np.log(product.data) - _LIFT - band * _BAND)
    return _Belief(cells // matrix.shape[1], cells % matrix.shape[1], log_weight)
