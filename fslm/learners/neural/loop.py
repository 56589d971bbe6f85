"""The one training loop, for one model or a stack. A backend only takes the steps."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from fslm.learners.neural.schedule import Schedule, Step, Stretch
from fslm.learners.neural.training import Training


class Stepper(ABC):
    @abstractmethod
    def take(self, stretch: Stretch) -> np.ndarray:
        """[steps, models]: each model's loss before each step."""

    @abstractmethod
    def put_back(self) -> None:
        """Bring the networks that it was given up to date."""


class SingleStepper(Stepper):
    """A backend that trains one network, in place."""

    @abstractmethod
    def step(self, step: Step) -> float: ...

    def take(self, stretch: Stretch) -> np.ndarray:
        losses = np.full(stretch.rates.shape, np.nan)
        for place, step in enumerate(stretch.of(0)):
            losses[place] = loss = self.step(step)
            if not math.isfinite(loss):
                break
        return losses

    def put_back(self) -> None:
        pass


def run_steps(trainings: Sequence[Training], stepper: Stepper) -> list[np.ndarray]:
    """Each model's losses. One whose loss is not finite stops there, and the others go on."""
    schedule, curves = Schedule(trainings), []
    for stretch in schedule:
        curves.append(losses := stepper.take(stretch))
        blown = np.where(np.isfinite(losses), schedule.last, stretch.numbers[:, None])
        schedule.last = np.minimum(schedule.last, blown.min(axis=0))
    stepper.put_back()
    return [
        curve[:last] for curve, last in zip(np.concatenate(curves).T, schedule.last, strict=True)
    ]
