"""Expected visits within a number of steps. It needs numpy alone, so planning can use it."""

import numpy as np

from fslm.core import limits


def visits_within(
    steps: int, initial: np.ndarray, source: np.ndarray, target: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    counts, current = np.zeros(len(initial)), initial
    for step in range(steps):
        limits.check("the length that max_length lets strings reach", step, limits.STRING_LENGTH)
        counts += current
        current = np.bincount(target, current[source] * weight, len(counts))
        if current.sum() < 1e-18:
            break
    return counts
