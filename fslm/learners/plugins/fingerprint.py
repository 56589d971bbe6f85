"""This module records a model's scores on a few strings, and checks them when it is loaded.

The record is the model's *fingerprint*. It catches a user's own learner that keeps part of what it
learned outside its saved weights, and a version of `transformers` that computes something else from
the same weights. A checkpoint stores it in the field `probe`, which has nothing to do with linear
probes.
"""

from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext
from math import ceil
from typing import Any, ClassVar

import numpy as np

from fslm.core.errors import FslmError
from fslm.core.language_model import LanguageModel
from fslm.core.strings import STRING_ARRAYS, Strings
from fslm.learners.base import LearnedModel, Learner

_STRINGS = 16
_LONGEST = 256  # A fingerprint keeps only this many symbols of each string.
_LEAST_SCORE = -1e4  # JSON has no infinity, so lower log-probabilities are stored as this.
_TOLERANCE = 2e-4  # This is loose enough for another processor's rounding.


def _scores(model: LanguageModel, strings: Strings) -> np.ndarray:
    """Return the log-probability of each token of the strings, given the tokens before it."""
    return np.maximum(model._target_log_probs(strings), _LEAST_SCORE)


def take_fingerprint(
    model: LanguageModel, strings: Strings, count: int = _STRINGS
) -> dict[str, Any]:
    """Return the fingerprint on up to `count` evenly spaced strings, and on the longest one."""
    spread = np.arange(len(strings))[:: ceil(len(strings) / count)]
    chosen = strings.take(np.append(spread, strings.lengths.argmax()))
    lengths = np.minimum(chosen.lengths, _LONGEST)
    # A string that is shortened here is marked as cut, so that it is scored without an ending.
    short = chosen.prefixes(lengths, chosen.cut | (lengths < chosen.lengths))
    arrays = {name: getattr(short, name) for name in STRING_ARRAYS}
    scores = _scores(model, Strings(model.alphabet, **arrays)).round(6)
    return {name: array.tolist() for name, array in {**arrays, "scores": scores}.items()}


def matches_fingerprint(model: LanguageModel, fingerprint: Mapping[str, Any]) -> bool:
    """Return whether the model gives the scores that a fingerprint records."""
    strings = Strings(model.alphabet, **{name: fingerprint[name] for name in STRING_ARRAYS})
    scores = _scores(model, strings)
    return np.allclose(scores, fingerprint["scores"], rtol=_TOLERANCE, atol=_TOLERANCE)


def check_fingerprint(model: LanguageModel, fingerprint: Mapping[str, Any], advice: str) -> None:
    """Refuse a model that does not match its fingerprint, and end the error with `advice`."""
    if not matches_fingerprint(model, fingerprint):
        raise FslmError(f"it scores differently after saving and loading; {advice}")


class FingerprintedLearner(Learner):
    """A learner that runs code from outside fslm, and so checks each model when it is loaded."""

    # This advice ends the error for a model that scores differently after saving and loading.
    saving_advice: ClassVar[str]

    def attribute_errors(self) -> AbstractContextManager[None]:
        """Return the context to run the learner's code in. A plug-in's adds its file to errors."""
        return nullcontext()

    def check_round_trip(self, model: LearnedModel, strings: Strings) -> None:
        """Record the model's scores on a few strings, and check that a restored copy gives them."""
        again = self.restore(model.alphabet, model.weights())
        model.fingerprint = again.fingerprint = take_fingerprint(model, strings)
        self.check_restored(again)

    def check_restored(self, model: LearnedModel) -> None:
        if model.fingerprint:
            with self.attribute_errors():
                check_fingerprint(model, model.fingerprint, self.saving_advice)
