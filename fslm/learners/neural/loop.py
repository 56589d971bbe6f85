"""This module holds the training loop that every backend shares.

The loop drives either one model or a stack of models, which are independent networks that take
their steps together. It decides when to validate, stop and take a snapshot. A backend, through its
`Stepper`, only takes the steps and scores strings.

A backend is the code that takes the training steps. To validate is to measure a model's loss on its
validation strings. A snapshot is a saved state from which an interrupted training can continue. A
token is a symbol of a string, or the string's end (EOS).

If a learner sets `average`, its stepper also keeps a running average of the weights. The model that
is validated, returned by `model_weights` and put back is then that average.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np
from torch import nn

from fslm.core.strings import Strings
from fslm.learners.neural.model import loss_per_target, weights_as_arrays
from fslm.learners.neural.precision import full_precision
from fslm.learners.neural.progress import State, TrainingProgress
from fslm.learners.neural.schedule import Schedule, Step, StepRange
from fslm.learners.neural.training import Training

# torch's clip_grad_norm_ adds this to the gradient's norm, so the other backends do too.
CLIP_EPSILON = 1e-6


def averaging_rate(decay: np.ndarray | float, step: np.ndarray | int) -> np.ndarray:
    """Return the fraction by which the average moves toward the weights, after step number `step`.

    With decay d, the average after step t is  Σₛ dᵗ⁻ˢ wₛ / Σₛ dᵗ⁻ˢ,  where wₛ is the weights after
    step s, and s runs from 1 to t. The fraction is one over that denominator. It is 1 at the first
    step, so the average is not biased toward the initial weights.
    """
    return np.asarray((1 - decay) / (1 - decay**step))


class Stepper(ABC):
    """The interface between the training loop and a backend.

    An argument called `model` is an index into the trainings that the stepper was given.
    """

    @abstractmethod
    def take(self, step_range: StepRange, pause: Callable[[], bool]) -> np.ndarray:
        """Take these steps, and return each model's loss before each of them, as [steps, models].

        `pause` is called after each step. If it returns true, the remaining steps are not taken.
        """

    @abstractmethod
    def validation_losses(self, models: Sequence[int]) -> Sequence[float]:
        """Return these models' losses on their validation strings, in nats per target.

        Scoring must have no effect on later steps.
        """

    @abstractmethod
    def model_weights(self, model: int) -> State:
        """Return a copy of a model's `state_dict`, as arrays."""

    @abstractmethod
    def state(self, model: int) -> State | None:
        """Return all that a model's later steps depend on, or None if that cannot be saved."""

    @abstractmethod
    def load(self, model: int, state: State) -> None:
        """Restore a model from what `state` returned."""

    def complete_initial_weights(self) -> None:  # noqa: B027
        """Create any weights that only the first step would, for a training that stops at step 0.

        Only a user's own network can have such weights.
        """

    @abstractmethod
    def put_back(self) -> None:
        """Copy the trained weights into the torch networks that the stepper was given."""


class SingleStepper(Stepper):
    """A backend that trains one network."""

    def __init__(self, training: Training, network: nn.Module) -> None:
        self.training = training
        self.learner = training.learner.during_training()
        self.network = network

    @abstractmethod
    def step(self, step: Step) -> float:
        """Take one optimiser step, and return the batch's mean loss before it."""

    @abstractmethod
    def log_probs(self, strings: Strings) -> np.ndarray:
        """Return the next-symbol log-probabilities at each token, as [tokens, vocabulary]."""

    def take(self, step_range: StepRange, pause: Callable[[], bool]) -> np.ndarray:
        losses = []
        for step in step_range.of(0):
            losses.append(self.step(step))
            if pause() or not math.isfinite(losses[-1]):
                break
        return np.array(losses)[:, None]

    def validation_losses(self, models: Sequence[int]) -> Sequence[float]:
        assert self.training.validation is not None
        return [loss_per_target(self.log_probs, self.training.validation)]

    def model_weights(self, model: int) -> State:
        return weights_as_arrays(self.network)


class SnapshotStore:
    """A store of snapshots, from which training can continue in another process.

    This base class stores nothing. A Snakemake job passes a subclass that writes files.
    """

    def resume(self) -> dict[int, State]:
        """Return the saved state of each model that has one, by the model's index.

        A state comes from an interrupted run, or from the end of a shorter run.
        """
        return {}

    def due(self) -> bool:
        """Return whether it is time for a snapshot."""
        return False

    def save(self, states: Sequence[State | None]) -> None:
        """Save a snapshot of every model. None stands for a model that cannot be saved."""

    def save_final_state(self, model: int, state: Callable[[], State | None]) -> None:
        """Save a model's final state, so that a longer run can continue from it."""


def _validate(
    progresses: Sequence[TrainingProgress], stepper: Stepper, closing: bool = False
) -> None:
    """Run a validation step for each model that is due for one.

    `closing` says that training has ended, so that each model's last step is validated too.
    """
    due = [
        model for model, progress in enumerate(progresses) if progress.is_validation_due(closing)
    ]
    # A model with no validation strings may still be due, if its KL from the true language is
    # recorded during training.
    scored = [model for model in due if progresses[model].training.validation is not None]
    losses: dict[int, float] = {}
    if scored:
        losses = dict(zip(scored, stepper.validation_losses(scored), strict=True))
    for model in due:
        weights = cache(partial(stepper.model_weights, model))
        progresses[model].check(losses.get(model, math.nan), weights)


@full_precision()
def run_steps(
    trainings: Sequence[Training], stepper: Stepper, snapshots: SnapshotStore | None = None
) -> list[TrainingProgress]:
    """Train the models to their ends, and return the progress of each.

    Each model stops on its own, and the others go on.
    """
    if snapshots is None:
        snapshots = SnapshotStore()
    schedule = Schedule(trainings)
    progresses = schedule.progresses
    # A stop at a given step is applied here, and not by `Schedule`. A backend that plans its work
    # from a schedule of its own then plans, and so rounds, exactly as in the whole training.
    for progress in progresses:
        if progress.training.until_step is not None:
            progress.last = min(progress.last, progress.training.until_step)

    def state_of(model: int) -> State | None:
        """Return a model's snapshot, or None if the backend cannot save the model."""
        backend_state = stepper.state(model)
        if not backend_state:
            return backend_state
        return backend_state | progresses[model].state()

    for model, state in snapshots.resume().items():
        progresses[model].load(state)
        stepper.load(model, state)
    if all(training.until_step == 0 for training in trainings):
        stepper.complete_initial_weights()
    for step_range in schedule:
        # `take` returns early when a snapshot is due, so this loop repeats until the whole range is
        # taken or every model has stopped.
        while len(step_range.numbers) and any(
            progress.taken < progress.last for progress in progresses
        ):
            losses = stepper.take(step_range, snapshots.due)
            for progress, model_losses in zip(progresses, losses.T, strict=True):
                progress.add_losses(model_losses)
            step_range = step_range.after(len(losses))
            _validate(progresses, stepper)
            if snapshots.due():
                snapshots.save([state_of(model) for model in range(len(progresses))])
    # The final states are saved before the closing validation step, because a longer run would
    # not validate at this step.
    for model, progress in enumerate(progresses):
        if progress.taken > 0:
            snapshots.save_final_state(model, partial(state_of, model))
    _validate(progresses, stepper, closing=True)
    stepper.put_back()
    return progresses
