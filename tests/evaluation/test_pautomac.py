import numpy as np
import pytest

from fslm.evaluation.pautomac import pautomac_optimum, pautomac_score


def test_the_score_is_a_perplexity_after_normalising_both_sides():
    solution, model = np.array([2.0, 1, 1, 0]), np.log([1, 1, 4, 2]) - 2000
    assert pautomac_score(solution, model) == pytest.approx(2 ** (0.5 * 3 + 0.25 * 3 + 0.25 * 1))
    assert pautomac_optimum(solution) == pytest.approx(2**1.5)
