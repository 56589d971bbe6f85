"""One model to train: its seeds, its first weights, and the verdict at the end."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import nn

from fslm.core.errors import DivergedError
from fslm.core.strings import Strings
from fslm.learners.base import check_trainable
from fslm.learners.neural.model import NeuralModel

if TYPE_CHECKING:
    from fslm.learners.neural.settings import NeuralLearner

# Guesses, not measurements; `fslm doctor` measures a machine's steps.
_CUDA_START_SECONDS, _LAUNCH_SECONDS = 10, 2e-6


@dataclass
class Training:
    learner: "NeuralLearner"
    strings: Strings
    seed: int
    torch_seed: int = field(init=False)
    order_seed: int = field(init=False)
    dropout_seed: int = field(init=False)

    def __post_init__(self) -> None:
        check_trainable(self.strings)
        self.learner = self.learner.for_length(int(self.strings.token_counts.max()))
        self.learner.check_size(len(self.strings.alphabet))
        seeds = np.random.SeedSequence([self.seed, self.learner.seed]).generate_state(3)
        self.torch_seed, self.order_seed, self.dropout_seed = seeds.tolist()

    @property
    def vocabulary(self) -> int:
        return len(self.strings.alphabet) + 1

    @property
    def steps(self) -> int:
        return self.learner.epochs * math.ceil(len(self.strings) / self.learner.batch_size)

    @property
    def cpu_seconds(self) -> float:
        """A guess. It takes the kernels to be used, where they can be."""
        learner = self.learner
        slower = 5 if learner.own_fast_paths() and learner.obstacle("compiled") else 1
        return slower * learner.seconds(len(self.strings), len(self.strings.targets))

    @property
    def faster_on_gpu(self) -> bool:
        """Alone, a small network waits for the launch of its kernels, and for CUDA to start."""
        launches = self.steps * self.learner.launches(int(self.strings.token_counts.max()))
        return self.cpu_seconds > _CUDA_START_SECONDS + launches * _LAUNCH_SECONDS

    def start(self) -> nn.Module:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self.torch_seed)
            return self.learner.start(self.strings, self.torch_seed).train()

    def finish(self, network: nn.Module, losses: np.ndarray, **facts: str) -> NeuralModel:
        """The trained model, unless training diverged."""
        advice = "try a lower learning_rate"
        finite = all(parameter.isfinite().all() for parameter in network.parameters())
        if not (finite and np.isfinite(losses).all()):
            raise DivergedError(f"training diverged: the loss or a weight is not finite; {advice}")
        # Adam keeps most blow-ups finite, so a loss far above knowing nothing counts too.
        model = NeuralModel.trained(self.learner, self.strings.alphabet, network)
        probe = self.strings.take(np.arange(len(self.strings))[:: -(-len(self.strings) // 64)])
        final = -model.log_probs(probe).sum() / max(1, len(probe.targets))
        last = np.maximum(losses[-max(1, len(losses) // 10) :].mean(), final)
        if not last <= 2 * max(losses[0], math.log(self.vocabulary), 0.5):
            raise DivergedError(
                f"training diverged: the loss rose from {losses[0]:.3g} to {last:.3g}; {advice}"
            )
        self.learner.confirm(model, self.strings)
        model.loss_curve = losses.astype(np.float32)
        model.facts.update(facts)
        return model
