"""The one training loop, for one model or a stack. A backend only takes the steps."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np

from fslm.learners.neural.schedule import Schedule, Step, Stretch
from fslm.learners.neural.training import Training

State = dict[str, np.ndarray]


class Stepper(ABC):
    @abstractmethod
    def take(self, stretch: Stretch, pause: Callable[[], bool]) -> np.ndarray:
        """[steps, models]: each model's loss before each step. It asks `pause` after each."""

    @abstractmethod
    def state(self) -> State | None:
        """All that later steps depend on; None if that cannot be had."""

    @abstractmethod
    def load(self, state: State) -> None: ...

    @abstractmethod
    def put_back(self) -> None:
        """Bring the networks that it was given up to date."""


class SingleStepper(Stepper):
    """A backend that trains one network, in place."""

    @abstractmethod
    def step(self, step: Step) -> float: ...

    def take(self, stretch: Stretch, pause: Callable[[], bool]) -> np.ndarray:
        losses = []
        for step in stretch.of(0):
            losses.append(self.step(step))
            if pause() or not math.isfinite(losses[-1]):
                break
        return np.array(losses)[:, None]

    def put_back(self) -> None:
        pass


class Keeper:
    """Keeps a training's state, so that it can go on in another process. This one does not."""

    def resume(self) -> State | None:
        return None

    def due(self) -> bool:
        return False

    def keep(self, state: State | None) -> None:
        pass


def run_steps(
    trainings: Sequence[Training], stepper: Stepper, keeper: Keeper | None = None
) -> list[np.ndarray]:
    """Each model's losses. One whose loss is not finite stops there, and the others go on."""
    keeper, schedule, curves = keeper or Keeper(), Schedule(trainings), []
    if state := keeper.resume():
        curves, schedule.last = [state.pop("losses")], state.pop("last")
        schedule.taken = len(curves[0])
        stepper.load(state)
    for stretch in schedule:
        while len(stretch.numbers) and stretch.numbers[0] <= schedule.last.max():
            curves.append(losses := stepper.take(stretch, keeper.due))
            numbers = stretch.numbers[: len(losses), None]
            blown = np.where(np.isfinite(losses), schedule.last, numbers)
            schedule.last = np.minimum(schedule.last, blown.min(axis=0))
            stretch = stretch.after(len(losses))
            if keeper.due():
                own = stepper.state()
                keeper.keep(
                    own and {**own, "losses": np.concatenate(curves), "last": schedule.last}
                )
    stepper.put_back()
    return [
        curve[:last] for curve, last in zip(np.concatenate(curves).T, schedule.last, strict=True)
    ]
