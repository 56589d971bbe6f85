"""What each step of training is given: its strings, its learning rate and its dropout key."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from fslm.learners.neural import masks
from fslm.learners.neural.course import Course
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

    numbers: np.ndarray  # [steps, models]
    batches: np.ndarray  # [steps, models, strings], filled up with -1
    rates: np.ndarray  # [steps, models]
    keys: np.ndarray  # [steps, models]

    def after(self, steps: int) -> "Stretch":
        return Stretch(*(array[steps:] for array in self))

    def of(self, model: int) -> Iterator[Step]:
        for number, batch, rate, key in zip(*(array[:, model] for array in self), strict=True):
            yield Step(int(number), batch[batch >= 0], float(rate), int(key))


def _batches(training: Training) -> Iterator[np.ndarray]:
    """Shuffled anew each epoch. An epoch's last batch may be short."""
    generator, size = np.random.default_rng(training.order_seed), training.learner.batch_size
    for _ in range(training.learner.epochs):
        order = generator.permutation(len(training.strings))
        yield from (order[start : start + size] for start in range(0, len(order), size))


class Schedule:
    """Each model goes on from where its course stands. A stretch ends at any model's check."""

    def __init__(self, trainings: Sequence[Training]) -> None:
        self.trainings, self.courses = trainings, list(map(Course, trainings))

    def __iter__(self) -> Iterator[Stretch]:
        trainings, courses = self.trainings, self.courses
        taken = np.array([course.taken for course in courses])
        streams = [islice(_batches(c.training), c.taken, None) for c in courses]
        size = max(min(t.learner.batch_size, len(t.strings)) for t in trainings)
        intervals = np.array([course.interval or 2**62 for course in courses])
        while (left := np.array([course.last for course in courses]) - taken).max() > 0:
            until_a_check = (intervals - taken % intervals)[left > 0].min()
            ahead = np.arange(1, 1 + min(_STRETCH, left.max(), until_a_check))[:, None]
            numbers, going = taken + ahead, ahead <= left
            batches = np.full((*going.shape, size), -1)
            for model, stream in enumerate(streams):
                for place in range(going[:, model].sum()):
                    batch = next(stream)
                    batches[place, model, : len(batch)] = batch
            own = list(zip(courses, numbers.T, strict=True))
            rates = np.stack([course.rates(steps) for course, steps in own], axis=1)
            keys = np.stack([masks.step_keys(c.training.dropout_seed, n) for c, n in own], axis=1)
            yield Stretch(numbers, batches, going * rates, keys)
            taken = numbers[-1]
