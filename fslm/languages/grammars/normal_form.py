"""The same distribution, with no empty or unary rule: each is A → B C or A → a."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fslm.core import limits
from fslm.languages.grammars.rules import Rule, binarised, totals
from fslm.languages.sums import over_paths


class NormalForm(NamedTuple):
    """Each nonterminal's rules sum to one, given that its string is not empty."""

    empty: float  # the probability of the empty string
    filled: float  # and of any other
    lexical: np.ndarray  # [nonterminals, symbols]
    left: np.ndarray
    first: np.ndarray
    second: np.ndarray
    weight: np.ndarray


def normal_form(rules: Sequence[Rule], count: int, symbols: int) -> NormalForm:
    from scipy import sparse

    rules, count = binarised(rules, count)
    limits.check("nonterminals × symbols", count * symbols, limits.STATES_TIMES_SYMBOLS)
    empty = totals(rules, count, terminal=0)
    lexical, unary, pairs = np.zeros((count, symbols)), np.zeros((count, count)), []
    for left, right, weight in (rule for rule in rules if rule.right):
        if right[0] < 0:
            lexical[left, ~right[0]] += weight
        elif len(right) == 1:
            unary[left, right[0]] += weight
        else:
            unary[left, right[0]] += weight * empty[right[1]]
            unary[left, right[1]] += weight * empty[right[0]]
            pairs.append((left, *right, weight))
    *places, weights = np.array(pairs).reshape(-1, 4).T
    lefts, firsts, seconds = (place.astype(np.int64) for place in places)

    # 1 − empty would cancel. A pair is filled if its first part is, or else its second.
    steps = np.zeros((count, count))
    for left, right, weight in (rule for rule in rules if rule.right and rule.right[0] >= 0):
        steps[left, right[0]] += weight
        steps[left, right[-1]] += weight * empty[right[0]] * (len(right) - 1)
    filled = lexical.sum(axis=1) + over_paths(steps) @ lexical.sum(axis=1)

    chains = sparse.csr_array(np.eye(count) + over_paths(unary))
    codes, columns = np.unique(firsts * count + seconds, return_inverse=True)
    both = weights * filled[firsts] * filled[seconds]
    binary = sparse.csr_array((both, (lefts, columns)), shape=(count, len(codes)))
    most = ((chains != 0) @ np.diff(binary.indptr)).clip(0, len(codes)).sum()
    limits.check("without unary rules, the number of rules", most, 10 * limits.RULES)
    binary, lexical = (chains @ binary).tocoo(), chains @ lexical
    binary.eliminate_zeros()
    sums = np.maximum(lexical.sum(axis=1) + binary.sum(axis=1), 1e-300)
    return NormalForm(
        float(empty[0]),
        float(filled[0]),
        lexical / sums[:, None],
        binary.row.astype(np.int64),
        codes[binary.col] // count,
        codes[binary.col] % count,
        binary.data / sums[binary.row],
    )
