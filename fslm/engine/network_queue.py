"""A job's networks: one by one on a CPU, or in stacks on a GPU."""

import fcntl
import logging
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from fslm.learners.neural.dispatch import choose_backend, choose_device, train, train_stacked
from fslm.learners.neural.settings import NeuralLearner
from fslm.learners.neural.training import Training
from fslm.study import stages
from fslm.study.tasks import Task

if TYPE_CHECKING:
    from fslm.engine.worker import Worker

# How many training tokens to load before stacking them; each takes 12 bytes of the host's memory.
_LOADED_TOKENS = 150_000_000
_log = logging.getLogger("fslm")


def train_networks(worker: "Worker", tasks: list[Task]) -> None:
    wanted = worker.execution.backend
    device = choose_device(worker.execution.device, wanted)
    waiting: list[tuple[Task, Training]] = []
    for task in filter(worker.is_due, tasks):
        with worker.attempt(task):
            began, inputs = time.monotonic(), worker.inputs(task)
            learner = stages.learner_of(inputs)
            assert isinstance(learner, NeuralLearner)
            training = Training(learner, inputs.dataset.train, stages.training_seed(task))
            backend, reason = choose_backend(learner, wanted, device)
            choice = f"{learner.kind}: backend {backend} on {device}, because {reason}"
            _log.info("%s", choice)
            if worker.run.count_one(f"{learner.kind}-{backend}-{device}") == 1:
                worker.say(choice)
            if backend == "stacked":
                waiting.append((task, training))
            else:
                model = train(training, wanted, worker.execution.device)
                content = stages.checkpoint_of(inputs, model)
                worker.finish(task, content, time.monotonic() - began)
        if sum(len(training.strings.targets) for _, training in waiting) > _LOADED_TOKENS:
            _train_together(worker, waiting, device)
            waiting = []
    _train_together(worker, waiting, device)


def _train_together(worker: "Worker", waiting: list[tuple[Task, Training]], device: str) -> None:
    if not waiting:
        return
    with _alone_on(device):
        began = time.monotonic()
        for index, outcome in train_stacked([training for _, training in waiting], device):
            task = waiting[index][0]
            with worker.attempt(task):
                if isinstance(outcome, Exception):
                    raise outcome
                content = stages.checkpoint_of(worker.inputs(task), outcome)
                # A stack's time falls to its first model; the totals are what count.
                worker.finish(task, content, time.monotonic() - began)
                began = time.monotonic()


@contextmanager
def _alone_on(device: str) -> Iterator[None]:
    """A stack is sized to the GPU's free memory, so this user's jobs take turns on it."""
    if device != "cuda":
        yield
        return
    name = f"fslm-{os.getuid()}-{torch.cuda.get_device_properties(0).uuid}.lock"
    with Path(tempfile.gettempdir(), name).open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
        torch.cuda.empty_cache()
