"""Keep a sampled KL from missing rare strings that carry much of it.

The KL is from p to q. A string of probability 1e-6 is unlikely to be in a sample, yet it matters if
its cost, the sum of the next-symbol KLs along it, is large enough. Such strings are drawn on
purpose from the rare parts of an automaton or a grammar, and weighted to make up for that.
"""

from collections.abc import Iterable

import numpy as np

from fslm.core.errors import UncomputableError
from fslm.core.language_model import LanguageModel
from fslm.core.strings import Strings, symbol_indices
from fslm.evaluation.kl_by_state import kl_at_tokens
from fslm.evaluation.sampled import divergences, predict_with_both
from fslm.languages.estimates import (
    ROUNDING,
    Estimate,
    correct_for_rare_strings,
    sample_rare_strings,
)
from fslm.languages.grammars.grammar import Grammar
from fslm.languages.structured import AutomatonOrGrammar

# An estimate is refused if a lower bound on the KL clearly exceeds it. That is so if the two are
# still apart when each is moved this many standard errors towards the other, or if the bound is
# _CLEAR_FACTOR times the estimate that was so moved.
_STANDARD_ERRORS = 3
_CLEAR_FACTOR = 10


def kl_with_rare_strings(
    plain: Estimate,
    p: AutomatonOrGrammar,
    q: LanguageModel,
    count: int,
    seed: int,
    max_length: int | None,
) -> Estimate:
    """Return `plain`, a KL on `count` strings of p, or a better one if it missed rare strings."""

    def costs_of(strings: Strings) -> np.ndarray:
        if (symbol_indices(strings.alphabet, q.alphabet)[strings.symbols] < 0).any():
            return np.full(len(strings), np.inf)
        _check_parsable((p, q), strings)
        return strings.sum_per_string(kl_at_tokens(p, q, strings))

    return correct_for_rare_strings(plain, p, costs_of, count, seed, max_length)


def check_rare_in_q(
    estimate: Estimate,
    p: AutomatonOrGrammar,
    q: AutomatonOrGrammar,
    count: int,
    seed: int,
    max_length: int | None,
) -> None:
    """Refuse an estimate that is too small for what q's own rare states and rules cost.

    Nothing in p points to a prefix that only q treats specially. So prefixes are drawn from q, and
    each one's KL is weighted by min(1, p/q). A prefix then counts with the probability min(p, q)
    instead of p, so the result is a lower bound: it can miss some of the KL, but adds none.
    """
    try:
        sample = sample_rare_strings(q, count, seed, max_length)
        if sample is None:
            return
        # A string with a symbol that p lacks cannot be scored by p, so it is dropped.
        foreign = symbol_indices(q.alphabet, p.alphabet)[sample.strings.symbols] < 0
        foreign_per_string = np.diff(np.append(0, foreign.cumsum())[sample.strings.offsets])
        kept = foreign_per_string == 0
        strings = sample.strings.take(np.flatnonzero(kept)).over(p.alphabet)
        _check_parsable((p, q), strings)
    except UncomputableError:
        return  # Strings of q that are too long to check say nothing about the KL.
    costs = np.zeros(sample.draws)
    weights = sample.weights[kept]
    for indices, group, log_p, log_q, _ in predict_with_both(p, q, strings):
        targets = np.arange(len(group.targets)), group.targets
        # The two columns are each token's log(p/q), and the KL of its prediction.
        by_token = np.column_stack([log_p[targets] - log_q[targets], divergences(log_p, log_q)])
        by_string = np.split(by_token, group.token_offsets[1:-1])
        for index, rows in zip(indices, by_string, strict=True):
            prefix_log_ratios = np.append(0, rows[:-1, 0].cumsum())
            ratios = np.exp(prefix_log_ratios.clip(max=0))
            costs[index] = weights[index] * (ratios[ratios > 0] @ rows[ratios > 0, 1])
    lower_bound = Estimate.mean_of(costs)
    largest_plausible = estimate.value + _STANDARD_ERRORS * estimate.se + ROUNDING
    # The second test is for a bound that comes from a few strings, and so is no larger than its own
    # standard error.
    if (
        lower_bound.value - _STANDARD_ERRORS * lower_bound.se > largest_plausible
        or lower_bound.value > _CLEAR_FACTOR * largest_plausible
    ):
        raise UncomputableError(f"much of it lies in strings too rare for a sample of {count:,}")


def _check_parsable(models: Iterable[LanguageModel], strings: Strings) -> None:
    """Raise an error if one of the models is a grammar that cannot afford to parse the strings."""
    for model in models:
        if isinstance(model, Grammar):
            model._check_parsable(strings)
