"""What is the same for every backend: the first weights, the batches, and the verdict."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import torch
from torch import nn

from fslm.core.errors import DivergedError
from fslm.core.strings import Strings
from fslm.learners.base import check_trainable
from fslm.learners.neural.model import NeuralModel
from fslm.learners.neural.settings import NeuralLearner


@dataclass
class Training:
    """One model to train."""

    learner: NeuralLearner
    strings: Strings
    seed: int
    torch_seed: int = field(init=False)
    order_seed: int = field(init=False)
    dropout_seed: int = field(init=False)

    def __post_init__(self) -> None:
        check_trainable(self.strings)
        self.learner = self.learner.for_length(int(self.strings.token_counts.max()))
        seeds = np.random.SeedSequence([self.seed, self.learner.seed]).generate_state(3)
        self.torch_seed, self.order_seed, self.dropout_seed = seeds.tolist()

    @property
    def vocabulary(self) -> int:
        return len(self.strings.alphabet) + 1

    @property
    def steps(self) -> int:
        return self.learner.epochs * math.ceil(len(self.strings) / self.learner.batch_size)

    def start(self) -> nn.Module:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self.torch_seed)
            return self.learner.start(self.strings, self.torch_seed).train()

    def batches(self) -> Iterator[np.ndarray]:
        """Indices of strings, shuffled anew each epoch. An epoch's last batch may be short."""
        generator, size = np.random.default_rng(self.order_seed), self.learner.batch_size
        for _ in range(self.learner.epochs):
            order = generator.permutation(len(self.strings))
            yield from (order[start : start + size] for start in range(0, len(order), size))

    def finish(self, network: nn.Module, losses: np.ndarray, **facts: str) -> NeuralModel:
        """The trained model, unless training diverged."""
        advice = "try a lower learning_rate"
        finite = all(parameter.isfinite().all() for parameter in network.parameters())
        if not (finite and np.isfinite(losses).all()):
            raise DivergedError(f"training diverged: the loss or a weight is not finite; {advice}")
        # Adam keeps most blow-ups finite, so a loss far above knowing nothing counts too.
        model = NeuralModel(self.learner, self.strings.alphabet, network)
        probe = self.strings.take(np.arange(len(self.strings))[:: -(-len(self.strings) // 64)])
        final = -model.log_probs(probe).sum() / max(1, len(probe.targets))
        last = np.maximum(losses[-max(1, len(losses) // 10) :].mean(), final)
        if not last <= 2 * max(losses[0], math.log(self.vocabulary), 0.5):
            raise DivergedError(
                f"training diverged: the loss rose from {losses[0]:.3g} to {last:.3g}; {advice}"
            )
        model.loss_curve = losses.astype(np.float32)
        model.facts.update(facts)
        return model


class Stepper(Protocol):
    """A backend that trains one network."""

    def step(self, batch: np.ndarray, number: int) -> float:
        """Take optimiser step `number`, counted from 1, and give the loss before it."""


def run_steps(training: Training, stepper: Stepper) -> np.ndarray:
    losses = []
    for number, batch in enumerate(training.batches(), start=1):
        losses.append(stepper.step(batch, number))
        if not math.isfinite(losses[-1]):
            break
    return np.array(losses)
