"""All the numbers that a study records of one learned model."""

from typing import Any

import numpy as np

from fslm.core.strings import Strings
from fslm.evaluation.floor import capacity_floor
from fslm.evaluation.sampled import stepwise_kl
from fslm.languages.automata.probabilistic import Automaton
from fslm.languages.automata.quantities import Estimate
from fslm.learners.base import LearnedModel


def score_model(
    automaton: Automaton, model: LearnedModel, fresh: Strings, test: Strings, max_length: int
) -> dict[str, Any]:
    """What cannot be computed, as on an empty test set, is None."""
    stepwise, size = stepwise_kl(automaton, model, fresh), model.learner.output_size
    # Positions 1, 2, 3-4, 5-8, …: late ones are too rare to stand alone.
    bins = np.ceil(np.log2(np.arange(len(stepwise.by_position)) + 1)).astype(np.int64)
    tokens = np.bincount(bins, stepwise.tokens_by_position)
    return {
        "kl": stepwise.estimate.value,
        "kl_se": stepwise.estimate.se,
        "kl_per_token": float(stepwise.by_position.sum() / tokens.sum()),
        **_test_scores(automaton, model, test),
        "capacity_floor": None if size is None else capacity_floor(automaton, size, max_length),
        "kl_by_position": (np.bincount(bins, stepwise.by_position) / tokens).tolist(),
        "tokens_by_position": tokens.astype(np.int64).tolist(),
    }


def _test_scores(automaton: Automaton, model: LearnedModel, test: Strings) -> dict[str, Any]:
    names = ("kl_test", "kl_test_se", "test_entropy", "test_cross_entropy", "mean_length")
    if not len(test):
        return dict.fromkeys(names)
    log_p, log_q = automaton.log_probs(test), model.log_probs(test)
    # The paper's estimate. Chance can make it negative.
    ratio = Estimate.mean_of(log_p - log_q)
    values = (ratio.value, ratio.se, -log_p.mean(), -log_q.mean(), test.lengths.mean())
    scores = dict(zip(names, map(float, values), strict=True))
    return {**scores, "kl_test_se": ratio.se if len(test) > 1 else None}
