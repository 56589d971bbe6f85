"""This module holds the plug-in learner for a user's class that does its own learning.

A *plug-in* is a learner whose code comes from a user's file. Every call into that code is made
inside `attribute_errors`, which adds the user's file and line to any error.
"""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from fslm.core.errors import FslmError
from fslm.core.examples import Objective, plain_strings
from fslm.core.strings import Strings, read_only
from fslm.learners.base import LearnedModel
from fslm.learners.plugins.distributions import check_causal, copy_for_user_code, validate_log_probs
from fslm.learners.plugins.settings import PluginSettings


class CustomModel(LearnedModel):
    """The arrays that a user's `fit` returned, with an instance of the class to score them."""

    learner: "CustomLearner"

    def __init__(
        self,
        learner: "CustomLearner",
        alphabet: Sequence[str],
        weights: Mapping[str, np.ndarray],
        user: Any,
    ) -> None:
        super().__init__(learner, alphabet)
        self._weights = {name: read_only(np.array(array)) for name, array in weights.items()}
        self._user = user

    def support(self) -> None:
        """Return None, since fslm cannot know which strings the user's model allows."""
        return None

    def weights(self) -> dict[str, np.ndarray]:
        return dict(self._weights)

    def _next_log_probs(self, strings: Strings) -> np.ndarray:
        with self.learner.attribute_errors():
            return validate_log_probs(
                self._user.next_log_probs(self.weights(), copy_for_user_code(strings)), strings
            )


class CustomLearner(PluginSettings):
    """Your own class, which does its own learning.

    Give its Python file as `path`. fslm builds `Class(**options)`, which needs two methods.
    `fit(strings, seed)` returns all that it learned as a dict of arrays, so a checkpoint needs no
    pickle. If `fit` has a parameter `validation`, it gets the validation strings where there are
    any. `next_log_probs(weights, strings)` returns a row of log-probabilities for each of
    `strings.targets`. Both `strings` and `weights` are read-only. The class is refused if it looks
    ahead, gives the wrong shape, or scores differently after saving and loading.
    """

    kind: Literal["custom"] = "custom"
    """The name that selects this learner."""
    seed: int = Field(0, ge=0)
    """A number that is mixed into the seed that `fit` gets. Change it to repeat the training."""
    takes_labels: bool = False
    """Whether the class can be trained on the objectives `answer`, `state` and `recognition`. Its
    `fit` must then predict `strings.targets` from `strings.inputs`, and skip each target of -1.
    """

    # A setting at its neutral value is left out of the hash that names a stored model.
    neutral: ClassVar[Mapping[str, object]] = {"seed": 0, "takes_labels": False}
    saving_advice: ClassVar[str] = (
        "fit must return all that it learned, since nothing else is saved"
    )

    def takes(self, objective: Objective) -> bool:
        return objective == "next_symbol" or self.takes_labels

    def _fit(self, strings: Strings, seed: int, validation: Strings | None) -> LearnedModel:
        with self.attribute_errors():
            user = self.instance()
            mixed_seed = int(np.random.SeedSequence([seed, self.seed]).generate_state(1)[0])
            if validation and "validation" in inspect.signature(user.fit).parameters:
                weights = user.fit(
                    copy_for_user_code(strings),
                    mixed_seed,
                    validation=copy_for_user_code(validation),
                )
            else:
                weights = user.fit(copy_for_user_code(strings), mixed_seed)
            if not isinstance(weights, Mapping) or not all(
                isinstance(name, str) and np.asarray(array).dtype.kind in "biuf"
                for name, array in weights.items()
            ):
                raise FslmError("fit must return a dict from names to arrays of numbers")
        fitted = CustomModel(self, strings.alphabet, weights, user)
        check_causal(fitted, plain_strings(strings), self.attribute_errors)
        self.check_round_trip(fitted, plain_strings(strings))
        # The result uses a fresh instance of the class, just as a loaded checkpoint will.
        model = self.restore(strings.alphabet, weights)
        # The fingerprint is the scores that `check_round_trip` recorded. Each loading checks them.
        model.fingerprint = fitted.fingerprint
        return model

    def restore(self, alphabet: Sequence[str], weights: Mapping[str, np.ndarray]) -> LearnedModel:
        return CustomModel(self, alphabet, weights, self.instance())

    def seconds(self, strings: int, tokens: float) -> float:
        return 2e-5 * tokens
