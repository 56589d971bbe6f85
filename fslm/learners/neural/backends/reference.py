"""Training as a researcher would write it: padded batches and autograd."""

import torch
from torch import Tensor, nn

from fslm.core.strings import Strings
from fslm.learners.neural.loop import SingleStepper
from fslm.learners.neural.model import padded
from fslm.learners.neural.schedule import Step
from fslm.learners.neural.training import Training


class ReferenceStepper(SingleStepper):
    def __init__(self, training: Training, network: nn.Module, device: str = "cpu") -> None:
        self.strings, self.network, self.device = training.strings, network.to(device), device
        settings = training.learner
        self.optimiser = torch.optim.AdamW(
            network.parameters(),
            betas=(settings.beta1, settings.beta2),
            eps=settings.epsilon,
            weight_decay=settings.weight_decay,
        )

    def loss(self, batch: Strings, key: int) -> Tensor:
        """The mean over real tokens."""
        inputs, real = padded(batch, self.device)
        targets = torch.tensor(batch.targets, dtype=torch.int64, device=self.device)
        return nn.functional.cross_entropy(self.network(inputs)[real], targets)

    def step(self, step: Step) -> float:
        self.optimiser.param_groups[0]["lr"] = step.rate
        self.optimiser.zero_grad()
        loss = self.loss(self.strings.take(step.batch), step.key)
        loss.backward()
        self.optimiser.step()
        return loss.item()
