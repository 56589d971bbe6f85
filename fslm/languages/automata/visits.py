"""Expected visits within a number of steps. It needs numpy alone, so planning can use it."""

import numpy as np


def visits_within(
    steps: int, initial: np.ndarray, source: np.ndarray, target: np.ndarray, weight: np.ndarray
) -> np.ndarray:
    counts, current = np.zeros(len(initial)), initial
    for _ in range(steps):
        counts += current
        current = np.bincount(target, current[source] * weight, len(counts))
        if current.sum() < 1e-18:
            break
    return counts
