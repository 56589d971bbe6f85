"""Both estimates of a model's KL, and where in a string it arises."""

from typing import Any

import numpy as np

from fslm.core.language_model import LanguageModel
from fslm.core.strings import Strings
from fslm.evaluation.sampled import stepwise_kl
from fslm.languages.automata.quantities import Estimate


def score_model(
    truth: LanguageModel, model: LanguageModel, fresh: Strings, test: Strings
) -> dict[str, Any]:
    """What cannot be computed, as on an empty test set, is None."""
    stepwise = stepwise_kl(truth, model, fresh)
    # Positions 1, 2, 3-4, 5-8, …: late ones are too rare to stand alone.
    bins = np.ceil(np.log2(np.arange(len(stepwise.by_position)) + 1)).astype(np.int64)
    tokens = np.bincount(bins, stepwise.tokens_by_position)
    return {
        "kl": stepwise.estimate.value,
        "kl_se": stepwise.estimate.se,
        "kl_per_token": float(stepwise.by_position.sum() / tokens.sum()),
        **_test_scores(truth, model, test),
        "kl_by_position": (np.bincount(bins, stepwise.by_position) / tokens).tolist(),
        "tokens_by_position": tokens.astype(np.int64).tolist(),
    }


def _test_scores(truth: LanguageModel, model: LanguageModel, test: Strings) -> dict[str, Any]:
    names = ("kl_test", "kl_test_se", "test_entropy", "test_cross_entropy", "mean_length")
    if not len(test):
        return dict.fromkeys(names)
    log_p, log_q = truth.log_probs(test), model.log_probs(test)
    # The paper's estimate. Chance can make it negative.
    ratio = Estimate.mean_of(log_p - log_q)
    values = (ratio.value, ratio.se, -log_p.mean(), -log_q.mean(), test.lengths.mean())
    scores = dict(zip(names, map(float, values), strict=True))
    return {**scores, "kl_test_se": ratio.se if len(test) > 1 else None}
