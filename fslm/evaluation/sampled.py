"""Estimate a KL on sampled strings. Logarithms are natural, and a KL is in nats per string.

The KL is from p, the true distribution, to q. A token is a symbol or the end of the string (EOS),
and the outcomes are all the tokens that could come next. Predictions are tables of [tokens,
outcomes], with the tokens of all strings laid end to end.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fslm.core.errors import FslmError
from fslm.core.language_model import LanguageModel, tokens_per_group
from fslm.core.strings import Strings, symbol_indices
from fslm.languages.estimates import Estimate


class StepwiseKL(NamedTuple):
    """An estimated KL, and how it is spread over the positions in a string."""

    estimate: Estimate
    by_position: np.ndarray  # summed over the strings
    tokens_by_position: np.ndarray  # the number of strings that have a token at each position
    squares_by_position: np.ndarray  # the squares of the KLs, summed over the strings


def divergences(log_p: np.ndarray, log_q: np.ndarray) -> np.ndarray:
    """Return the KL between each row of `log_p` and the same row of `log_q`."""
    with np.errstate(invalid="ignore"):
        terms = np.where(log_p > -np.inf, np.exp(log_p) * (log_p - log_q), 0)
    # An outcome that only q rules out costs infinity, even where exp(log_p) underflows to zero.
    terms[(log_p > -np.inf) & (log_q == -np.inf)] = np.inf
    return np.maximum(terms.sum(axis=1), 0)  # Rounding can make the sum slightly negative.


def matching_columns(p: LanguageModel | Strings, q: LanguageModel) -> np.ndarray:
    """Return q's column for each of p's outcomes (its symbols, then EOS), or -1 if q lacks it."""
    return np.append(symbol_indices(p.alphabet, q.alphabet), len(q.alphabet))


class PredictionPair(NamedTuple):
    """A group of strings, with both models' log-probabilities as [tokens, outcomes of p]."""

    indices: np.ndarray  # the numbers of these strings in the whole sample
    strings: Strings
    log_p: np.ndarray
    log_q: np.ndarray
    # At each token, this is q's highest log-probability for a symbol that p's alphabet lacks.
    best_other_log_q: np.ndarray


def predict_with_both(
    p: LanguageModel | np.ndarray, q: LanguageModel, strings: Strings
) -> Iterator[PredictionPair]:
    """Yield both models' predictions on the strings, in groups that fit in memory.

    `p` is a model, or the table that its `next_log_probs` gives for these strings.
    """
    columns = matching_columns(strings, q)
    other_columns = np.setdiff1d(np.arange(len(q.alphabet)), columns)
    larger_alphabet = max(strings.alphabet, q.alphabet, key=len)
    for indices in strings.groups(tokens_per_group(larger_alphabet)):
        group = strings.take(indices)
        log_q = q.next_log_probs(group.over(q.alphabet))
        if np.isnan(log_q).any():
            raise FslmError("the model gives NaN for a log-probability")
        if isinstance(p, np.ndarray):
            log_p = p[strings.tokens_of(indices)]
        else:
            log_p = p.next_log_probs(group)
        on_outcomes_of_p = np.where(columns >= 0, log_q[:, columns], -np.inf)
        best_other = log_q[:, other_columns].max(axis=1, initial=-np.inf)
        yield PredictionPair(indices, group, log_p, on_outcomes_of_p, best_other)


def stepwise_kl(p: LanguageModel | np.ndarray, q: LanguageModel, strings: Strings) -> StepwiseKL:
    """Estimate the KL on strings drawn from p, by summing the exact next-symbol KL at each prefix.

    This estimate is unbiased and never negative (Amini, Vieira and Cotterell, 2025).
    """
    longest = int(strings.token_counts.max())
    totals = np.zeros(len(strings))
    by_position = np.zeros(longest)
    squares = np.zeros(longest)
    tokens = np.bincount(strings.positions, minlength=longest)
    # If a string has a symbol that q's alphabet lacks, the KL is infinite.
    if (matching_columns(strings, q)[strings.symbols] < 0).any():
        unknown = np.full(longest, np.nan)
        return StepwiseKL(Estimate(np.inf, np.nan, False), unknown, tokens, unknown)
    for indices, group, log_p, log_q, _ in predict_with_both(p, q, strings):
        per_token = divergences(log_p, log_q)
        totals[indices] = group.sum_per_string(per_token)
        by_position += np.bincount(group.positions, per_token, longest)
        squares += np.bincount(group.positions, per_token**2, longest)
    return StepwiseKL(Estimate.mean_of(totals), by_position, tokens, squares)
