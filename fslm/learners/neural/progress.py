"""This module tracks one model's training: its losses, its learning rate, and when it stops.

Every so many steps there is a validation step, which measures the loss on the validation strings
and, if asked, the true KL. Early stopping and the `plateau` schedule act on the validation loss.

Here a plain "step" is one update of the weights, and the code calls a validation step a "check".
The true KL is the KL divergence between the language that produced the strings and the model.
`patience` is the number of validation steps without improvement after which training stops. A
snapshot is a saved state from which training can continue.
"""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from fslm.core.errors import DivergedError
from fslm.core.examples import labelling_of, plain_strings
from fslm.learners.base import LearnedModel
from fslm.learners.diverged import DIVERGED, DivergedModel
from fslm.learners.neural.model import NeuralModel, loss_per_target, weights_as_arrays
from fslm.learners.neural.training import Training
from fslm.learners.unreached import NOT_REACHED, UnreachedModel

# Weights and snapshots are both passed around as arrays by name.
State = dict[str, np.ndarray]
# If `patience` is not set, the `plateau` schedule halves the learning rate after this many
# validation steps without improvement.
_PLATEAU_CHECKS = 5
# About this many training strings are scored to test the final weights for divergence.
_DIVERGENCE_STRINGS = 64
_ADVICE = "try a lower learning_rate"


class ValidationStep(NamedTuple):
    """The measurements of one validation step. NaN stands for a value that was not measured."""

    step: int
    training_loss: float  # the mean since the previous validation step
    validation_loss: float
    kl: float


class TrainingProgress:
    """The progress of one model's training, and the decisions that follow from it."""

    def __init__(self, training: Training) -> None:
        self.training = training
        self.learner = training.learner
        self.interval = training.steps_between_validations  # None if it never validates
        self.losses: list[float] = []  # the training loss of each step so far
        self.last = training.steps  # the step at which training ends, lowered by an early stop
        self.stopped_by = "epochs"  # or "patience" or "divergence"
        self.checks: list[ValidationStep] = []
        self.best: ValidationStep | None = None  # the validation step with the lowest loss
        self.best_weights: State = {}  # its weights, kept only if `patience` is set
        self._checks_without_improvement = 0
        self._halvings = 0  # of the learning rate, by the `plateau` schedule

    @property
    def taken(self) -> int:
        """The number of steps taken so far."""
        return len(self.losses)

    def rates(self, numbers: np.ndarray) -> np.ndarray:
        """Return the learning rates of the steps with these numbers, which count from 1.

        The rates hold only until the next validation step, which may halve the rate.
        """
        learner = self.learner
        factor = np.minimum(1, numbers / max(1, learner.warmup)) * 0.5**self._halvings
        if learner.schedule == "cosine":
            elapsed = (numbers - 1 - learner.warmup) / max(1, self.training.steps - learner.warmup)
            factor *= (1 + np.cos(np.pi * elapsed.clip(0, 1))) / 2
        return learner.learning_rate * factor

    def add_losses(self, losses: np.ndarray) -> None:
        """Record the losses of further steps. Training ends at the first that is not finite."""
        # If this model trains together with others, their steps go on after it has stopped. Its
        # losses at those steps do not count.
        losses = losses[: self.last - self.taken]
        finite = np.isfinite(losses)
        if not finite.all():
            losses = losses[: finite.argmin() + 1]
            self.last = self.taken + len(losses)
            self.stopped_by = "divergence"
        self.losses += losses.tolist()

    def is_validation_due(self, closing: bool) -> bool:
        """Return whether a validation step is due now.

        `closing` says that training has ended. The last step is validated even if it falls between
        two regular validation steps. If no step is to be taken, the initial weights are validated.
        """
        if self.last == 0:
            return closing and self.interval is not None
        if (
            not self.interval
            or self.stopped_by == "divergence"
            or self.taken == self._last_validated
        ):
            return False
        return closing or self.taken % self.interval == 0

    @property
    def _last_validated(self) -> int:
        """The step that was validated last, or 0 if none has been."""
        return self.checks[-1].step if self.checks else 0

    def check(self, validation_loss: float, weights: Callable[[], State]) -> None:
        """Record a validation step, and keep the weights if they are the best so far.

        `weights` is a function that returns the current weights, so that they are copied only if
        they are needed: to measure the true KL, or to be restored after early stopping.
        """
        watch = self.training.watch  # a function that returns a model's true KL, or None
        kl = math.nan
        if watch and all(np.isfinite(array).all() for array in weights().values()):
            model = self._model_with(weights())
            kl = watch(model)
        recent_losses = self.losses[self._last_validated :]
        training_loss = float(np.mean(recent_losses)) if recent_losses else math.nan
        check = ValidationStep(self.taken, training_loss, validation_loss, kl)
        self._add_check(check)
        if self.learner.patience and self.best is check:
            self.best_weights = weights()

    def _add_check(self, check: ValidationStep) -> None:
        """Append a validation step, and apply the `plateau` schedule and early stopping."""
        self.checks.append(check)
        best_loss = self.best.validation_loss if self.best else math.inf
        if check.validation_loss < best_loss:
            self.best = check
            self._checks_without_improvement = 0
            return
        self._checks_without_improvement += 1
        patience = self.learner.patience
        plateau = max(1, patience // 2) if patience else _PLATEAU_CHECKS
        if self.learner.schedule == "plateau" and self._checks_without_improvement % plateau == 0:
            self._halvings += 1
        if self._checks_without_improvement == patience:
            self.last = check.step
            self.stopped_by = "patience"

    def state(self) -> State:
        """Return the arrays from which `load` rebuilds this progress."""
        own = {"losses": np.array(self.losses), "checks": np.array(self.checks, np.float64)}
        return own | {f"best.{name}": array for name, array in self.best_weights.items()}

    def load(self, state: State) -> None:
        """Replay a saved progress, which may come from a run with fewer epochs."""
        self.add_losses(state["losses"])
        for step, *values in state["checks"].tolist():
            self._add_check(ValidationStep(int(step), *values))
        best = (name for name in state if name.startswith("best."))
        self.best_weights = {name.removeprefix("best."): state[name] for name in best}

    def finish(self, network: nn.Module, **facts: str) -> LearnedModel:
        """Return the trained model, with its loss curve, its validation steps and these `facts`.

        Raises DivergedError if training diverged before it had weights worth keeping, unless the
        training sets `may_diverge`.

        `facts` are notes to store with the model, such as the device that trained it.
        """
        if self.training.until_step is not None:
            return self._model_at_step(network, self.training.until_step, facts)
        try:
            return self._trained_model(network, facts)
        except DivergedError as error:
            if not self.training.may_diverge:
                raise
            model = DivergedModel(self.learner, self.training.strings.alphabet)
            model.facts.update(facts, **{DIVERGED: str(error)})
            return model

    def _model_at_step(self, network: nn.Module, step: int, facts: dict[str, str]) -> LearnedModel:
        """Return the model as training left it at `step`, or a record of why there is none.

        Its weights are not those of the best validation step. A loss that has risen is no failure
        either, since training may yet recover.
        """
        training = self.training
        alphabet = training.strings.alphabet
        model: LearnedModel
        if self.stopped_by == "divergence" or not _has_finite_weights(network):
            model = DivergedModel(self.learner, alphabet)
            model.facts[DIVERGED] = f"training diverged by step {self.taken:,}"
        elif self.taken < step:
            model = UnreachedModel(self.learner, alphabet)
            model.facts[NOT_REACHED] = f"training ended at step {self.taken:,}"
        else:
            model = self._model_with(weights_as_arrays(network))
            self._complete(model, network)
        model.loss_curve = self._loss_curve()
        model.facts.update(facts)
        return model

    def _model_with(self, weights: Mapping[str, np.ndarray]) -> NeuralModel:
        alphabet = self.training.strings.alphabet
        return self.learner.model_class().from_arrays(self.learner, alphabet, weights)

    def _loss_curve(self) -> np.ndarray:
        losses = np.array(self.losses)
        return losses[np.isfinite(losses)].astype(np.float32)

    def _complete(self, model: LearnedModel, network: nn.Module) -> None:
        """Check a model that has weights, and record what is known of every such model."""
        # The check is made on the model that is returned, since it also notes a plug-in's scores.
        self.learner.check_round_trip(model, plain_strings(self.training.strings))
        model.labelling = labelling_of(self.training.strings)
        model.facts["parameters"] = sum(parameter.numel() for parameter in network.parameters())
        model.facts.update(self.learner.model_facts(model.alphabet))

    def _trained_model(self, network: nn.Module, facts: dict[str, str]) -> NeuralModel:
        """Return the model with the weights that are kept, or raise DivergedError."""
        training = self.training
        losses = np.array(self.losses)
        # With `patience`, the model gets the best validation step's weights. Otherwise it keeps the
        # last step's.
        kept_step = self.best.step if self.best and self.best_weights else self.taken
        if self.best_weights:
            network.load_state_dict({n: torch.tensor(a) for n, a in self.best_weights.items()})
        if not (_has_finite_weights(network) and np.isfinite(losses[:kept_step]).all()):
            raise DivergedError(f"training diverged: the loss or a weight is not finite; {_ADVICE}")
        as_trained = self.learner.during_training()
        model = as_trained.model_class().trained(as_trained, training.strings.alphabet, network)
        if kept_step > 0:
            _refuse_divergence(model, training, losses[:kept_step])
        # A stack RNN with `hard` is scored differently from how it was trained and validated.
        scored_differently = as_trained != self.learner
        if scored_differently:
            model = self._model_with(model.weights())
        model.facts.update(facts)
        self._complete(model, network)
        model.loss_curve = self._loss_curve()
        model.checks = [_as_record(check) for check in self.checks]
        model.facts.update(training.start_facts())
        if training.validation is not None:
            kept = next(check for check in model.checks if check["step"] == kept_step)
            loss = kept["validation_loss"]
            if scored_differently:
                loss = loss_per_target(model._next_log_probs, training.validation)
            model.facts.update(
                best_step=kept_step, validation_loss=loss, stopped_by=self.stopped_by
            )
        return model


def _as_record(check: ValidationStep) -> dict[str, float | None]:
    """Return a validation step for storing as JSON, which has no NaN or infinity."""
    fields = check._asdict()
    return {name: value if math.isfinite(value) else None for name, value in fields.items()}


def _has_finite_weights(network: nn.Module) -> bool:
    return all(parameter.isfinite().all() for parameter in network.parameters())


def _refuse_divergence(model: NeuralModel, training: Training, losses: np.ndarray) -> None:
    """Raise DivergedError if the loss ended far above that of a model that knows nothing.

    Adam keeps the numbers of most diverged runs finite, so testing for NaN is not enough.
    """
    strings = training.strings
    stride = math.ceil(len(strings) / _DIVERGENCE_STRINGS)
    sample = strings.take(np.arange(len(strings))[::stride])
    # A step's loss is measured before its update, so the final weights are scored separately.
    final_loss = loss_per_target(model.next_log_probs, sample)
    last_tenth = losses[-max(1, len(losses) // 10) :]
    last = np.maximum(last_tenth.mean(), final_loss)
    # The limit is the greatest of three: twice the first step's loss, twice the loss of a uniform
    # guess, and 1 nat.
    limit = 2 * max(losses[0], math.log(training.vocabulary), 0.5)
    if not last <= limit:  # This is also true if the loss is NaN.
        raise DivergedError(
            f"training diverged: the loss rose from {losses[0]:.3g} to {last:.3g}; {_ADVICE}"
        )
