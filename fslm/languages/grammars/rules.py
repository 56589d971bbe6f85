"""A grammar's rules, and what follows from them without parsing."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from fslm.core import limits
from fslm.core.errors import FslmError, UncomputableError
from fslm.languages.sums import over_paths

_MOST_STEPS = 200


class Rule(NamedTuple):
    """Nonterminal 0 is the start. On the right, the terminal a is ~a, which is negative."""

    left: int
    right: tuple[int, ...]
    weight: float


class EndlessError(FslmError):
    def __init__(self, nonterminal: str) -> None:
        self.nonterminal = nonterminal
        super().__init__(
            f"derivations of {nonterminal} can go on forever, or have no finite mean size: on "
            "average each leads to at least one more; give its recursive rules less weight"
        )


def finishing(rules: Sequence[Rule], with_terminals: bool = True) -> set[int]:
    """The nonterminals that derive some string; without terminals, the empty one."""
    usable = [rule for rule in rules if with_terminals or min(rule.right, default=0) >= 0]
    lacking = [{part for part in rule.right if part >= 0} for rule in usable]
    users = defaultdict(list)
    for number, parts in enumerate(lacking):
        for part in parts:
            users[part].append(number)
    found, waiting = set(), [r.left for r, parts in zip(usable, lacking, strict=True) if not parts]
    while waiting:
        if (done := waiting.pop()) not in found:
            found.add(done)
            for number in users[done]:
                lacking[number].discard(done)
                waiting += [] if lacking[number] else [usable[number].left]
    return found


def reachable(rules: Sequence[Rule]) -> set[int]:
    parts, found, waiting = defaultdict[int, set[int]](set), set(), [0]
    for left, right, _ in rules:
        parts[left].update(part for part in right if part >= 0)
    while waiting:
        if (left := waiting.pop()) not in found:
            found.add(left)
            waiting += parts[left]
    return found


def binarised(rules: Sequence[Rule], count: int) -> tuple[list[Rule], int]:
    """Each right side is one terminal, or at most two nonterminals. And their new number."""
    result, added = [], dict[tuple[int, ...], int]()

    def named(right: tuple[int, ...]) -> int:
        if right not in added:
            added[right] = count + len(added)
            result.append(Rule(added[right], right, 1.0))
            check_size(count + len(added))
        return added[right]

    for left, right, weight in rules:
        if len(right) > 1:
            first, *rest = (named((part,)) if part < 0 else part for part in right)
            for part in rest[:-1]:  # rules that begin alike then share their parse
                first = named((first, part))
            right = (first, rest[-1])
        result.append(Rule(left, right, weight))
    return result, count + len(added)


def check_size(count: int) -> None:
    what = "with long rules split in two, the number of nonterminals"
    limits.check(what, count, limits.NONTERMINALS)


def totals(rules: Sequence[Rule], count: int, terminal: float) -> np.ndarray:
    """The weight of each nonterminal's derivations, if a terminal weighs this: 1, or 0.

    The rules are binary. Newton's method rises from zero to the least solution.
    """
    left, weight = np.array([r.left for r in rules]), np.array([r.weight for r in rules])
    # Past the nonterminals stand a terminal's value, and a one for a part that is absent.
    parts = np.array([[*(p if p >= 0 else count for p in r.right), -1, -1][:2] for r in rules]).T
    values = np.array([*np.zeros(count), terminal, 1])
    for _ in range(_MOST_STEPS):
        gain = np.bincount(left, weight * values[parts].prod(axis=0), count) - values[:count]
        if (gain <= 1e-15 * values[:count]).all():
            return values[:count]
        slopes = np.zeros((count, count + 2))
        np.add.at(slopes, (left, parts), weight * values[parts[::-1]])
        values[:count] += gain + over_paths(slopes[:, :count]) @ gain
    raise UncomputableError("its derivations' weights have no finite sum")


def expansions(rules: Sequence[Rule], names: Sequence[str]) -> np.ndarray:
    """How often a derivation is expected to use each nonterminal. All are reachable."""
    children = np.zeros((len(names),) * 2)
    for left, right, weight in rules:
        np.add.at(children[left], [part for part in right if part >= 0], weight)
    try:
        return np.eye(1, len(names))[0] + over_paths(children)[0]
    except UncomputableError:
        raise EndlessError(names[_most_recursive(children)]) from None


def _most_recursive(children: np.ndarray) -> int:
    from scipy.sparse.csgraph import connected_components

    labels = connected_components(children, connection="strong")[1]
    parts = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    return int(max(parts, key=lambda p: abs(np.linalg.eigvals(children[np.ix_(p, p)])).max())[0])


def renumbered(rules: Sequence[Rule], kept: Collection[int]) -> list[Rule]:
    """The rules of these nonterminals, which keep their order."""
    number = {old: new for new, old in enumerate(sorted(kept))}
    return [
        Rule(number[left], tuple(number[part] if part >= 0 else part for part in right), weight)
        for left, right, weight in rules
        if left in number
    ]
