"""What each step of training is given: its strings, its learning rate and its dropout key."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from fslm.learners.neural import masks
from fslm.learners.neural.training import Training

# A GPU must not wait for the loop at every step, so steps are handed out this many at a time.
_STRETCH = 128


class Step(NamedTuple):
    number: int  # counted from 1
    batch: np.ndarray  # indices of strings
    rate: float
    key: int


class Stretch(NamedTuple):
    """Some steps of several models. One that has stopped has no strings and a rate of zero."""

    numbers: np.ndarray  # [steps]
    batches: np.ndarray  # [steps, models, strings], filled up with -1
    rates: np.ndarray  # [steps, models]
    keys: np.ndarray  # [steps, models]

    def after(self, steps: int) -> "Stretch":
        return Stretch(*(array[steps:] for array in self))

    def of(self, model: int) -> Iterator[Step]:
        for place, number in enumerate(self.numbers.tolist()):
            batch, rate, key = (array[place, model] for array in self[1:])
            yield Step(number, batch[batch >= 0], float(rate), int(key))


def _batches(training: Training) -> Iterator[np.ndarray]:
    """Shuffled anew each epoch. An epoch's last batch may be short."""
    generator, size = np.random.default_rng(training.order_seed), training.learner.batch_size
    for _ in range(training.learner.epochs):
        order = generator.permutation(len(training.strings))
        yield from (order[start : start + size] for start in range(0, len(order), size))


class Schedule:
    def __init__(self, trainings: Sequence[Training], taken: int = 0) -> None:
        self.trainings, self.taken = trainings, taken
        # Each model's last step. The loop lowers it to stop that model.
        self.last = np.array([training.steps for training in trainings])

    def __iter__(self) -> Iterator[Stretch]:
        trainings, first = self.trainings, self.taken + 1
        streams = [islice(_batches(training), self.taken, None) for training in trainings]
        size = max(min(t.learner.batch_size, len(t.strings)) for t in trainings)
        while first <= self.last.max():
            numbers = np.arange(first, min(first + _STRETCH, self.last.max() + 1))
            going = numbers[:, None] <= self.last
            batches = np.full((*going.shape, size), -1)
            for model, stream in enumerate(streams):
                for place in range(going[:, model].sum()):
                    batch = next(stream)
                    batches[place, model, : len(batch)] = batch
            rates = going * np.array([training.learner.learning_rate for training in trainings])
            keys = np.stack([masks.step_keys(t.dropout_seed, numbers) for t in trainings], axis=1)
            yield Stretch(numbers, batches, rates, keys)
            first += _STRETCH
