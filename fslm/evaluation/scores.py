"""Compute the scores that a study stores for a model: on a language, by length, or on a corpus.

In this module, `truth` is the language, or its table of log-probabilities for the strings.

A token is a symbol or the end of the string. The stepwise KL sums the exact KL between the two
next-symbol distributions at every token. Fresh strings are drawn from the language for that purpose
alone, apart from the dataset's test strings. "The paper" is Borenstein et al. (2024).
"""

from typing import Any

import numpy as np

from fslm.core.errors import FslmError
from fslm.core.language_model import LanguageModel
from fslm.core.strings import Strings
from fslm.evaluation.sampled import divergences, predict_with_both, stepwise_kl
from fslm.languages.estimates import Estimate, mean_per_token


def score_model(
    truth: LanguageModel | np.ndarray,
    model: LanguageModel,
    fresh: Strings,
    test: Strings,
    true_on_test: np.ndarray,
) -> dict[str, Any]:
    """Return the stepwise KL on the `fresh` strings, and the paper's estimate on the test set.

    `true_on_test` holds the test strings' true log-probabilities. A score that cannot be computed,
    as on an empty test set, is None.
    """
    stepwise = stepwise_kl(truth, model, fresh)
    # Late positions are too rare to report singly, so the bins are 1, 2, 3-4, 5-8 and so on.
    bins = np.ceil(np.log2(np.arange(len(stepwise.by_position)) + 1)).astype(np.int64)
    tokens = np.bincount(bins, stepwise.tokens_by_position)
    return {
        "kl": stepwise.estimate.value,
        "kl_se": stepwise.estimate.se,
        "kl_per_token": float(stepwise.by_position.sum() / tokens.sum()),
        **_test_scores(true_on_test, model, test),
        "kl_by_position": (np.bincount(bins, stepwise.by_position) / tokens).tolist(),
        "tokens_by_position": tokens.astype(np.int64).tolist(),
    }


def score_positions(
    truth: LanguageModel | np.ndarray, model: LanguageModel, fresh: Strings
) -> dict[str, list[Any]]:
    """Return three lists, with an entry for each position that some string reaches.

    `strings` counts the strings that have a token there, `kl` is the mean over them of that
    prediction's KL, and `kl_se` is its standard error, which is None for a single string.
    """
    stepwise = stepwise_kl(truth, model, fresh)
    if not np.isfinite(stepwise.by_position).all():
        raise FslmError("the KL is infinite: the model gives no probability to a possible symbol")
    strings = stepwise.tokens_by_position
    means = stepwise.by_position / strings
    # Rounding can make a variance of zero slightly negative.
    variances = np.maximum(stepwise.squares_by_position / strings - means**2, 0)
    errors = np.sqrt(variances / np.maximum(strings - 1, 1))
    return {
        "strings": strings.tolist(),
        "kl": means.tolist(),
        "kl_se": np.where(strings > 1, errors, np.array(None)).tolist(),
    }


def _test_scores(log_p: np.ndarray, model: LanguageModel, test: Strings) -> dict[str, Any]:
    """Return the scores on the test strings, whose true log-probabilities are `log_p`."""
    names = ("kl_test", "kl_test_se", "test_entropy", "test_cross_entropy", "mean_length")
    if not len(test):
        return dict.fromkeys(names)
    log_q = model.log_probs(test)
    # The paper estimates the KL as the mean of log(p/q), which sampling noise can make negative.
    ratio = Estimate.mean_of(log_p - log_q)
    values = (ratio.value, ratio.se, -log_p.mean(), -log_q.mean(), test.lengths.mean())
    scores = dict(zip(names, map(float, values), strict=True))
    return {**scores, "kl_test_se": ratio.se if len(test) > 1 else None}


def score_length_range(
    truth: LanguageModel | np.ndarray, model: LanguageModel, strings: Strings
) -> dict[str, Any]:
    """Return a model's scores on the strings of one length range.

    A token is forced if the language allows no other outcome there. Forced accuracy is the fraction
    of strings in which the model ranks every forced token first. A tie counts as a mistake.
    """
    totals = np.zeros(len(strings))
    mistakes = np.zeros(len(strings))
    ever_forced = False
    for indices, group, log_p, log_q, best_other in predict_with_both(truth, model, strings):
        totals[indices] = group.sum_per_string(divergences(log_p, log_q))
        forced = (log_p > -np.inf).sum(axis=1) == 1
        of_target = np.take_along_axis(log_q, group.targets[:, None], axis=1)
        # The true token itself is always counted here, so a count above one means a tie or a loss.
        has_rival = (log_q >= of_target).sum(axis=1) > 1
        has_rival |= best_other >= of_target[:, 0]
        mistakes[indices] = group.sum_per_string(forced & has_rival)
        ever_forced |= forced.any()
    estimate = Estimate.mean_of(totals)
    return {
        "kl": estimate.value,
        "kl_se": estimate.se,
        "kl_per_token": float(totals.sum() / len(strings.targets)),
        "forced_accuracy": float(np.mean(mistakes == 0)) if ever_forced else None,
        "mean_length": float(strings.lengths.mean()),
    }


def score_on_corpus(model: LanguageModel, test: Strings) -> dict[str, Any]:
    """Return a model's cross-entropy per string and its perplexity per token."""
    if not len(test):
        raise FslmError("the disjoint split left no string to test on")
    costs = -model.log_probs(test)
    per_token, se, _ = mean_per_token(costs, test.token_counts)
    return {
        "test_cross_entropy": float(costs.mean()),
        "perplexity": float(np.exp(per_token)),
        "perplexity_se": float(np.exp(per_token) * se) if len(test) > 1 else None,
        "mean_length": float(test.lengths.mean()),
    }


def loss_per_token(model: LanguageModel, strings: Strings) -> float:
    """Return the model's cross-entropy on these strings, in nats per token."""
    return float(-model.log_probs(strings).sum() / len(strings.targets))
