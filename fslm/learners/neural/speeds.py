"""Time a device's training steps, for `fslm doctor`."""

import sys
import time

import torch

from fslm.languages.families.random_dpfsa import random_dpfsa
from fslm.learners.neural import devices
from fslm.learners.neural.backends.stacked import Stack
from fslm.learners.neural.choice import choose_backend
from fslm.learners.neural.dispatch import stepper_for
from fslm.learners.neural.loop import Stepper
from fslm.learners.neural.schedule import Schedule, Stretch
from fslm.learners.neural.training import Training

_STACKED_MODELS, _SECONDS = 32, 1


def steps_a_second(trainings: list[Training], backend: str, device: str) -> float:
    """Of all the models. The same steps are taken once before, to record their graphs."""
    networks, stretch = (
        [training.start() for training in trainings],
        next(iter(Schedule(trainings))),
    )
    stepper: Stepper
    if backend == "stacked":
        stepper = Stack(trainings, networks, device)
    else:
        stepper = stepper_for(trainings[0], networks[0], backend, device)
    end = time.monotonic() + _SECONDS
    steps = len(stepper.take(stretch, lambda: time.monotonic() > end))
    began = time.monotonic()
    stepper.take(Stretch._make(array[:steps] for array in stretch), lambda: False)
    return steps * len(trainings) / (time.monotonic() - began)


def main(device: str) -> None:
    if device == "cuda" and (fault := devices.gpu_fault()):
        sys.exit(fault)
    strings, rates = random_dpfsa(8, 8, 4).sample(2_000, 0, 128), []
    models = _STACKED_MODELS if device == "cuda" else 1
    for learner in devices.stacking_learners():
        trainings = [Training(learner, strings, seed) for seed in range(models)]
        rate = steps_a_second(trainings, choose_backend(learner, "auto", device)[0], device)
        rates.append(f"{learner.kind} {rate:,.0f}")
    name = (
        f"{torch.cuda.get_device_name()} agrees with the CPU; in stacks of {models}, "
        if device == "cuda"
        else ""
    )
    print(f"{name}steps a second: {', '.join(rates)}")
