"""A user's own learner: any way from strings to a language model."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from fslm.core.errors import FslmError
from fslm.core.strings import Strings, read_only
from fslm.learners.base import LearnedModel
from fslm.learners.plugins.distributions import check_causal, checked_table, lent
from fslm.learners.plugins.settings import PluginSettings


class CustomModel(LearnedModel):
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
        return None

    def weights(self) -> dict[str, np.ndarray]:
        return dict(self._weights)

    def _next_log_probs(self, strings: Strings) -> np.ndarray:
        with self.learner.blamed():
            return checked_table(self._user.next_log_probs(self.weights(), lent(strings)), strings)


class CustomLearner(PluginSettings):
    """`Class(**options)` has `fit(strings, seed)` and `next_log_probs(weights, strings)`.

    `fit` gives the weights as a dict of arrays, so a checkpoint needs no pickle. If it has a
    parameter `validation`, it gets the validation strings where there are any.
    """

    kind: Literal["custom"] = "custom"
    seed: int = Field(0, ge=0)

    neutral: ClassVar[Mapping[str, object]] = {"seed": 0}
    saving_advice: ClassVar[str] = (
        "fit must return all that it learned, since nothing else is saved"
    )

    def _fit(self, strings: Strings, seed: int, validation: Strings | None) -> LearnedModel:
        with self.blamed():
            user = self.instance()
            mixed = int(np.random.SeedSequence([seed, self.seed]).generate_state(1)[0])
            asks = validation and "validation" in inspect.signature(user.fit).parameters
            more = {"validation": lent(validation)} if validation and asks else {}
            weights = user.fit(lent(strings), mixed, **more)
            if not isinstance(weights, Mapping) or not all(
                isinstance(name, str) and np.asarray(array).dtype.kind in "biuf"
                for name, array in weights.items()
            ):
                raise FslmError("fit must return a dict from names to arrays of numbers")
        fitted = CustomModel(self, strings.alphabet, weights, user)
        check_causal(fitted, strings, self.blamed)
        self.confirm(fitted, strings)
        model = self.restore(strings.alphabet, weights)
        model.probe = fitted.probe
        return model

    def restore(self, alphabet: Sequence[str], weights: Mapping[str, np.ndarray]) -> LearnedModel:
        return CustomModel(self, alphabet, weights, self.instance())

    def seconds(self, strings: int, tokens: float) -> float:
        return 2e-5 * tokens
