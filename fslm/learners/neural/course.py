"""How one model's training has gone so far, and what follows from that: its rate and its end."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from fslm.core.errors import DivergedError
from fslm.learners.neural.model import NeuralModel
from fslm.learners.neural.training import Training

State = dict[str, np.ndarray]
# With no patience to take half of, `plateau` halves the rate after this many checks in vain.
_PLATEAU_CHECKS = 5
_ADVICE = "try a lower learning_rate"


class Check(NamedTuple):
    """NaN stands for what was not measured."""

    step: int
    training_loss: float  # the mean since the check before
    validation_loss: float
    kl: float


class Course:
    def __init__(self, training: Training) -> None:
        self.training, self.learner = training, training.learner
        self.interval = training.steps_between_checks
        self.losses: list[float] = []
        self.last, self.stopped_by = training.steps, "epochs"
        self.checks: list[Check] = []
        self.best: Check | None = None
        self.best_weights: State = {}  # only with patience
        self._in_vain = self._halvings = 0

    @property
    def taken(self) -> int:
        return len(self.losses)

    def rates(self, numbers: np.ndarray) -> np.ndarray:
        """For these steps, counted from 1, if no check comes between."""
        learner = self.learner
        share = np.minimum(1, numbers / max(1, learner.warmup)) * 0.5**self._halvings
        if learner.schedule == "cosine":
            gone = (numbers - 1 - learner.warmup) / max(1, self.training.steps - learner.warmup)
            share *= (1 + np.cos(np.pi * gone.clip(0, 1))) / 2
        return learner.learning_rate * share

    def add_losses(self, losses: np.ndarray) -> None:
        losses = losses[: self.last - self.taken]
        if not (finite := np.isfinite(losses)).all():
            losses = losses[: finite.argmin() + 1]
            self.last, self.stopped_by = self.taken + len(losses), "divergence"
        self.losses += losses.tolist()

    def is_due(self, closing: bool) -> bool:
        """Whether to check now. The last step is checked, even between two intervals."""
        if not self.interval or self.stopped_by == "divergence" or self.taken == self._checked:
            return False
        return closing or self.taken % self.interval == 0

    @property
    def _checked(self) -> int:
        return self.checks[-1].step if self.checks else 0

    def check(self, validation_loss: float, weights: Callable[[], State]) -> None:
        watch, kl = self.training.watch, math.nan
        if watch and all(np.isfinite(array).all() for array in weights().values()):
            kl = watch(
                NeuralModel.restored(self.learner, self.training.strings.alphabet, weights())
            )
        since = float(np.mean(self.losses[self._checked :]))
        self._add_check(check := Check(self.taken, since, validation_loss, kl))
        if self.learner.patience and self.best is check:
            self.best_weights = weights()

    def _add_check(self, check: Check) -> None:
        self.checks.append(check)
        if check.validation_loss < (self.best.validation_loss if self.best else math.inf):
            self.best, self._in_vain = check, 0
            return
        self._in_vain += 1
        patience = self.learner.patience
        plateau = max(1, patience // 2) if patience else _PLATEAU_CHECKS
        if self.learner.schedule == "plateau" and self._in_vain % plateau == 0:
            self._halvings += 1
        if self._in_vain == patience:
            self.last, self.stopped_by = check.step, "patience"

    def state(self) -> State:
        own = {"losses": np.array(self.losses), "checks": np.array(self.checks, np.float64)}
        return own | {f"best.{name}": array for name, array in self.best_weights.items()}

    def load(self, state: State) -> None:
        """It may be that of a run with fewer epochs."""
        self.add_losses(state["losses"])
        for step, *values in state["checks"].tolist():
            self._add_check(Check(int(step), *values))
        best = (name for name in state if name.startswith("best."))
        self.best_weights = {name.removeprefix("best."): state[name] for name in best}

    def finish(self, network: nn.Module, **facts: str) -> NeuralModel:
        """The trained model, unless training diverged before it had weights worth keeping."""
        training, losses = self.training, np.array(self.losses)
        kept = self.best.step if self.best and self.best_weights else self.taken
        if self.best_weights:
            network.load_state_dict({n: torch.tensor(a) for n, a in self.best_weights.items()})
        finite = all(parameter.isfinite().all() for parameter in network.parameters())
        if not (finite and np.isfinite(losses[:kept]).all()):
            raise DivergedError(f"training diverged: the loss or a weight is not finite; {_ADVICE}")
        model = NeuralModel.trained(self.learner, training.strings.alphabet, network)
        _refuse_a_blow_up(model, training, losses[:kept])
        self.learner.confirm(model, training.strings)
        model.loss_curve = losses[np.isfinite(losses)].astype(np.float32)
        model.checks = [
            {
                name: value if math.isfinite(value) else None
                for name, value in check._asdict().items()
            }
            for check in self.checks
        ]
        model.facts.update(facts, parameters=sum(p.numel() for p in network.parameters()))
        if training.validation is not None:
            loss = next(check["validation_loss"] for check in model.checks if check["step"] == kept)
            model.facts.update(best_step=kept, validation_loss=loss, stopped_by=self.stopped_by)
        return model


def _refuse_a_blow_up(model: NeuralModel, training: Training, losses: np.ndarray) -> None:
    """Adam keeps most of them finite, so a loss far above knowing nothing counts too."""
    strings = training.strings
    probe = strings.take(np.arange(len(strings))[:: -(-len(strings) // 64)])
    final = -model.log_probs(probe).sum() / max(1, len(probe.targets))
    last = np.maximum(losses[-max(1, len(losses) // 10) :].mean(), final)
    if not last <= 2 * max(losses[0], math.log(training.vocabulary), 0.5):
        raise DivergedError(
            f"training diverged: the loss rose from {losses[0]:.3g} to {last:.3g}; {_ADVICE}"
        )
