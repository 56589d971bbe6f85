"""Training as a researcher would write it: padded batches and autograd."""

import numpy as np
import torch
from torch import Tensor, nn

from fslm.core.strings import Strings
from fslm.learners.neural.loop import Training
from fslm.learners.neural.model import padded


class ReferenceStepper:
    def __init__(self, training: Training, network: nn.Module, device: str = "cpu") -> None:
        self.strings, self.network, self.device = training.strings, network.to(device), device
        settings = training.learner
        self.optimiser = torch.optim.AdamW(
            network.parameters(),
            lr=settings.learning_rate,
            betas=(settings.beta1, settings.beta2),
            eps=settings.epsilon,
            weight_decay=settings.weight_decay,
        )

    def loss(self, batch: Strings, number: int) -> Tensor:
        """The mean over real tokens."""
        inputs, real = padded(batch, self.device)
        targets = torch.from_numpy(batch.targets).to(self.device, torch.int64)
        return nn.functional.cross_entropy(self.network(inputs)[real], targets)

    def step(self, batch: np.ndarray, number: int) -> float:
        self.optimiser.zero_grad()
        loss = self.loss(self.strings.take(batch), number)
        loss.backward()
        self.optimiser.step()
        return loss.item()
