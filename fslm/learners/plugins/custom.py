"""A user's own learner: any way from strings to a language model."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from fslm.core.errors import FslmError
from fslm.core.strings import Strings, offsets_of, read_only
from fslm.learners.base import LearnedModel
from fslm.learners.plugins.settings import PluginSettings

_PROBED_STRINGS = 16


def _lent(strings: Strings) -> Strings:
    """A copy, since torch.from_numpy writes even to an array that is read-only."""
    return strings.take(np.arange(len(strings)))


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
            table = np.array(self._user.next_log_probs(self.weights(), _lent(strings)), np.float64)
            wanted = (len(strings.targets), len(self.alphabet) + 1)
            if table.shape != wanted:
                raise FslmError(
                    f"wrong shape: next_log_probs must return {list(wanted)} "
                    f"(tokens, vocabulary), but it returned {list(table.shape)}"
                )
            if not np.allclose(np.exp(table).sum(axis=1), 1, rtol=0, atol=1e-5):
                raise FslmError("its next-symbol probabilities do not sum to one")
        return table

    def check_causal(self, strings: Strings) -> None:
        """A prefix must get the same distributions, whatever follows it and whatever its batch."""
        probe = strings.take(np.argsort(-strings.lengths, kind="stable")[:_PROBED_STRINGS])
        whole = self.next_log_probs(probe)
        with self.learner.blamed():
            if not np.allclose(whole, self.next_log_probs(probe), rtol=1e-4, atol=1e-4):
                raise FslmError("it gives other scores each time that it is asked")
        for number, length in enumerate(probe.lengths.tolist()):
            kept, first = length // 2, probe.token_offsets[number]
            symbols = probe.symbols[probe.offsets[number] :][:kept]
            prefix = Strings(
                self.alphabet, symbols, offsets_of(np.array([kept])), np.array([False])
            )
            alone = self.next_log_probs(prefix)
            with self.learner.blamed():
                if not np.allclose(alone, whole[first : first + kept + 1], rtol=1e-4, atol=1e-4):
                    raise FslmError("it looks ahead: its output depends on later tokens")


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
            more = {"validation": _lent(validation)} if validation and asks else {}
            weights = user.fit(_lent(strings), mixed, **more)
            if not isinstance(weights, Mapping) or not all(
                isinstance(name, str) and np.asarray(array).dtype.kind in "biuf"
                for name, array in weights.items()
            ):
                raise FslmError("fit must return a dict from names to arrays of numbers")
        fitted = CustomModel(self, strings.alphabet, weights, user)
        fitted.check_causal(strings)
        self.confirm(fitted, strings)
        model = self.restore(strings.alphabet, weights)
        model.probe = fitted.probe
        return model

    def restore(self, alphabet: Sequence[str], weights: Mapping[str, np.ndarray]) -> LearnedModel:
        return CustomModel(self, alphabet, weights, self.instance())

    def seconds(self, strings: int, tokens: float) -> float:
        return 2e-5 * tokens
