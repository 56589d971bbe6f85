"""Sparse Hankel blocks, counted from strings.

Each token splits its string into a past and a future. A row counts the pasts that end in one
context, and a column the futures that begin with one. BOS and EOS are symbols of a context like
any other, and the four statistics differ only in which contexts must reach them.

A token counts for the longest context of the basis that matches, not for every one. That takes
from each Hankel row and column those of its extensions, which keeps the rank, and leaves the rows
uncorrelated, and the columns too.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from fslm.core.strings import Strings

LONGEST_CONTEXT = 12


class Blocks(NamedTuple):
    counts: sparse.csr_array  # [pasts, futures]
    # For each symbol, the counts with that symbol between the past and the future.
    shifted: list[sparse.csr_array]
    first: np.ndarray  # [futures]: their frequency after the empty prefix
    following: sparse.csr_array  # [pasts, symbols + 1]: the token after each past


def count_blocks(strings: Strings, statistics: str, basis: int) -> Blocks:
    size, targets, positions = len(strings.alphabet), strings.targets, strings.positions
    remaining = np.repeat(strings.token_counts, strings.token_counts) - positions
    depth, counted = _uncensored(strings, positions, remaining)
    to_start, to_end = statistics in ("string", "prefix"), statistics in ("string", "suffix")
    past = _contexts(strings.inputs, -1, positions + 1, LONGEST_CONTEXT, size, basis, to_start)
    future = _contexts(targets, 1, remaining, depth, size, basis, to_end)
    height, width = past.max() + 1, future.max() + 1

    def table(rows: np.ndarray, columns: np.ndarray, width: int) -> sparse.csr_array:
        known = (rows >= 0) & (columns >= 0)
        places = (rows[known], columns[known])
        return sparse.csr_array((np.ones(len(places[0])), places), shape=(height, width))

    rows, symbols = past[counted], targets[counted]
    after = future[np.minimum(counted + 1, len(future) - 1)]
    order = np.argsort(symbols.astype(np.int16), kind="stable")
    by_symbol = np.split(order, np.cumsum(np.bincount(symbols, minlength=size + 1)))[:size]
    first = future[positions == 0]
    return Blocks(
        table(rows, future[counted], width),
        [table(rows[places], after[places], width) for places in by_symbol],
        np.bincount(first[first >= 0], minlength=width) / len(first),
        table(rows, symbols, size + 1),
    )


def _uncensored(
    strings: Strings, positions: np.ndarray, remaining: np.ndarray
) -> tuple[int, np.ndarray]:
    """The longest future, and the tokens that are followed by that much before any cut.

    Strings that end are held to the same horizon as those that were cut: counting their last
    tokens alone would make stopping look likelier than it is.
    """
    if not strings.lengths[strings.cut].any():
        return LONGEST_CONTEXT, np.arange(len(positions))
    horizon = int(strings.lengths[strings.cut].max())
    depth = min(LONGEST_CONTEXT, horizon // 2)
    cut = np.repeat(strings.cut, strings.token_counts)
    early = (positions < horizon - depth) | (strings.token_counts.max() > horizon)
    return depth, np.flatnonzero(np.where(cut, remaining > depth, early))


def _contexts(
    tokens: np.ndarray,
    direction: int,
    room: np.ndarray,
    depth: int,
    boundary: int,
    basis: int,
    whole: bool,
) -> np.ndarray:
    """For each token, the longest of the `basis` commonest contexts that matches there, or -1.

    A context is read from the token on, for at most `room` tokens. With `whole`, only those
    that reach the `boundary` token count.
    """
    deepest = np.zeros(len(tokens), np.int64)
    parent, count, usable = np.array([0]), np.array([len(tokens)]), np.array([not whole])
    alive, level = np.arange(len(tokens)), 0
    for distance in range(depth):
        alive = alive[room[alive] > distance]
        codes = (deepest[alive] - level) * (boundary + 1) + tokens[alive + direction * distance]
        found, inverse, counts = _tally(codes)
        usables = (found % (boundary + 1) == boundary) | (not whole)
        # A context is no commoner than its parent, so rarer ones need not be followed.
        rivals = np.sort(np.concatenate([count[usable], counts[usables]]))[::-1]
        kept = counts >= (rivals[basis - 1] if len(rivals) >= basis else 1)
        numbers = len(parent) + np.cumsum(kept) - 1
        alive, inverse = alive[kept[inverse]], inverse[kept[inverse]]
        deepest[alive] = numbers[inverse]
        parents, level = found[kept] // (boundary + 1) + level, len(parent)
        parent = np.concatenate([parent, parents])
        count = np.concatenate([count, counts[kept]])
        usable = np.concatenate([usable, usables[kept]])

    candidates = np.flatnonzero(usable)
    chosen = np.sort(candidates[np.argsort(-count[candidates], kind="stable")[:basis]])
    number = np.full(len(parent), -1)
    number[chosen] = np.arange(len(chosen))
    for _ in range(depth):
        number = np.where(number >= 0, number, number[parent])
    return number[deepest]


def _tally(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """As `np.unique`, without its sort where the codes are dense."""
    if codes.max(initial=0) > 4 * len(codes):
        return np.unique(codes, return_inverse=True, return_counts=True)
    counts = np.bincount(codes)
    found = np.flatnonzero(counts)
    return found, (np.cumsum(counts > 0) - 1)[codes], counts[found]
