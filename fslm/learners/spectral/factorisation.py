"""From counted Hankel blocks to an automaton."""

import numpy as np
from scipy import linalg, sparse

from fslm.learners.spectral.recurrence import Weights
from fslm.learners.spectral.statistics import Blocks

# Added to each context's count, so that one seen once or twice does not pass for a state.
_PSEUDOCOUNT = 5.0
# Singular values come from their squares, which hold half the digits.
_ZERO = 1e-6
# After a prefix of weight zero, this much of the average state is all that is left.
_LEAK = 1e-6


def factorise(blocks: Blocks, rank: int) -> Weights:
    """With `rank` states, or the block's rank if less. Its leading states solve each lower rank.

    With H = PS, a transition is P⁺ Hσ S⁺. Scaling rows and columns by the roots of their
    counts first makes the singular values canonical correlations of past and future.
    """
    rows, columns = blocks.counts.sum(axis=1), blocks.counts.sum(axis=0)
    row_scale = sparse.diags_array((rows + _PSEUDOCOUNT) ** -0.5)
    column_scale = sparse.diags_array((columns + _PSEUDOCOUNT) ** -0.5)
    scaled = row_scale @ blocks.counts @ column_scale
    width = len(columns)
    # Subsets of the spectrum are faster, but LAPACK can fail on the ties that exact data gives.
    squares, vectors = linalg.eigh(scaled.T @ scaled.toarray(), driver="evd")
    kept = np.arange(width)[::-1][: min(rank, int(np.sum(squares > _ZERO**2 * squares[-1])))]
    left = row_scale @ (scaled @ vectors[:, kept] / squares[kept])  # P⁺, transposed
    right = column_scale @ vectors[:, kept]  # S⁺

    outputs = (blocks.following.T @ left).T
    leak = _LEAK * np.outer(outputs.sum(axis=1), columns @ right / columns.sum())
    transitions = np.empty((len(blocks.shifted), len(kept), len(kept)))
    for symbol, block in enumerate(blocks.shifted):
        transitions[symbol] = left.T @ (block @ right) + leak
    return Weights(blocks.first @ right, transitions, outputs)
