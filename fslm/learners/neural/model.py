"""A trained network as a language model."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from fslm.core.errors import FslmError
from fslm.core.language_model import Follower
from fslm.core.strings import Strings, spans
from fslm.learners.base import LearnedModel

if TYPE_CHECKING:
    from fslm.learners.neural.settings import NeuralLearner

SCORING_TOKENS = 1_024
_FOLLOWED_FLOATS = 2**28


class Stateful(nn.Module, ABC):
    """A network that can read one token more without reading the others again."""

    @abstractmethod
    def advance(self, tokens: Tensor, state: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """The logits after `tokens` [batch], and the state: empty at first, then [batch, …]."""

    @abstractmethod
    def floats_per_string(self, length: int) -> int:
        """About what `advance` holds for one string, up to this length."""


def padded(strings: Strings, device: torch.device | str = "cpu") -> tuple[Tensor, Tensor]:
    """The inputs [strings, longest], and which of their places hold real tokens."""
    real = np.arange(max(1, strings.token_counts.max())) < strings.token_counts[:, None]
    inputs = np.zeros(real.shape, np.int64)
    inputs[real] = strings.inputs
    return torch.from_numpy(inputs).to(device), torch.from_numpy(real).to(device)


class NeuralModel(LearnedModel):
    learner: "NeuralLearner"

    def __init__(
        self, learner: "NeuralLearner", alphabet: Sequence[str], network: nn.Module
    ) -> None:
        super().__init__(learner, alphabet)
        self.network = network.cpu().eval()

    @classmethod
    def restored(
        cls, learner: "NeuralLearner", alphabet: Sequence[str], weights: Mapping[str, np.ndarray]
    ) -> "NeuralModel":
        with learner.blamed(), torch.random.fork_rng(devices=[]):
            network = learner.network(len(alphabet) + 1)
            try:
                network.load_state_dict({name: torch.tensor(a) for name, a in weights.items()})
            except RuntimeError as error:
                raise FslmError(f"the weights do not fit the settings: {error}") from None
            return cls(learner, alphabet, network)

    def weights(self) -> dict[str, np.ndarray]:
        with self.learner.blamed():
            return {name: value.numpy().copy() for name, value in self.network.state_dict().items()}

    def _next_log_probs(self, strings: Strings) -> np.ndarray:
        table = np.empty((len(strings.targets), len(self.alphabet) + 1))
        with self.learner.blamed(), torch.no_grad():
            for indices in strings.groups(SCORING_TOKENS):
                group = strings.take(indices)
                inputs, real = padded(group)
                rows = spans(strings.token_offsets[indices], group.token_counts)
                table[rows] = self.network(inputs)[real].double().log_softmax(-1).numpy()
        return table

    def _followed_at_once(self, longest: int) -> int:
        most = super()._followed_at_once(longest)
        if not isinstance(self.network, Stateful):
            return most
        return max(1, min(most, _FOLLOWED_FLOATS // self.network.floats_per_string(longest)))

    def _follow(self, count: int) -> Follower:
        if not isinstance(self.network, Stateful):
            return (yield from super()._follow(count))
        tokens, state = np.full(count, len(self.alphabet)), list[Tensor]()
        while True:
            with torch.no_grad():
                logits, state = self.network.advance(torch.from_numpy(tokens), state)
            going, tokens = yield logits.double().log_softmax(-1).numpy()
            if not going.all():
                state = [part[torch.from_numpy(going)] for part in state]
