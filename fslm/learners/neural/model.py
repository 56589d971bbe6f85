"""A trained network as a language model."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from fslm.core.errors import FslmError
from fslm.core.strings import Strings, spans
from fslm.learners.base import LearnedModel
from fslm.learners.neural.settings import NeuralLearner

_SCORING_TOKENS = 1_024


def padded(strings: Strings, device: torch.device | str = "cpu") -> tuple[Tensor, Tensor]:
    """The inputs [strings, longest], and which of their places hold real tokens."""
    real = np.arange(max(1, strings.token_counts.max())) < strings.token_counts[:, None]
    inputs = np.zeros(real.shape, np.int64)
    inputs[real] = strings.inputs
    return torch.from_numpy(inputs).to(device), torch.from_numpy(real).to(device)


class NeuralModel(LearnedModel):
    def __init__(self, learner: NeuralLearner, alphabet: Sequence[str], network: nn.Module) -> None:
        super().__init__(learner, alphabet)
        self.network = network.cpu().eval()

    @classmethod
    def restored(
        cls, learner: NeuralLearner, alphabet: Sequence[str], weights: Mapping[str, np.ndarray]
    ) -> "NeuralModel":
        with torch.random.fork_rng(devices=[]):
            network = learner.network(len(alphabet) + 1)
        try:
            network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
        except RuntimeError as error:
            raise FslmError(f"the weights do not fit the settings: {error}") from None
        return cls(learner, alphabet, network)

    def weights(self) -> dict[str, np.ndarray]:
        return {name: tensor.numpy().copy() for name, tensor in self.network.state_dict().items()}

    @torch.no_grad()
    def _after(self, prefixes: np.ndarray) -> np.ndarray:
        inputs = np.pad(prefixes, ((0, 0), (1, 0)), constant_values=len(self.alphabet))
        # A Transformer sees no further back, so the earlier windows need not be run.
        seen = torch.from_numpy(inputs[:, -getattr(self.learner, "context", 0) :]).long()
        parts = seen.split(max(1, _SCORING_TOKENS // seen.shape[1]))
        return torch.cat([self.network(p)[:, -1].double() for p in parts]).log_softmax(-1).numpy()

    @torch.no_grad()
    def next_log_probs(self, strings: Strings) -> np.ndarray:
        table = np.empty((len(strings.targets), len(self.alphabet) + 1))
        for indices in strings.groups(_SCORING_TOKENS):
            group = strings.take(indices)
            inputs, real = padded(group)
            rows = spans(strings.token_offsets[indices], group.token_counts)
            table[rows] = self.network(inputs)[real].double().log_softmax(-1).numpy()
        return table
