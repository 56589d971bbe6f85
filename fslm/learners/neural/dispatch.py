"""Choose a backend and a device, and train with them."""

import logging
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import torch

from fslm.core.errors import DivergedError, FslmError
from fslm.learners.neural.backends.compiled import CompiledStepper, why_not_covered
from fslm.learners.neural.backends.reference import ReferenceStepper
from fslm.learners.neural.backends.stacked import Stack, plan_stacks
from fslm.learners.neural.backends.unpadded import UnpaddedStepper
from fslm.learners.neural.kernels import library
from fslm.learners.neural.loop import Stepper, run_steps
from fslm.learners.neural.model import NeuralModel
from fslm.learners.neural.training import Training

if TYPE_CHECKING:
    from fslm.learners.neural.settings import Backend, Device, NeuralLearner

_CPU_STACK_BYTES = 1e9
_log = logging.getLogger("fslm")


def choose_device(device: "Device", backend: "Backend") -> str:
    if device == "cuda" and not torch.cuda.is_available():
        raise FslmError(
            f"execution.device is cuda, but torch {torch.__version__} finds no GPU on this "
            "machine; set it to auto or cpu"
        )
    if device == "auto":
        return "cuda" if backend != "compiled" and torch.cuda.is_available() else "cpu"
    return device


def _obstacle(learner: "NeuralLearner", backend: "Backend") -> str | None:
    """Why this backend cannot train exactly this model."""
    if backend not in learner.own_fast_paths():
        return f"kind {learner.kind} has no backend {backend}"
    if unserved := learner.unserved(backend):
        return f"backend {backend} does not know {', '.join(unserved)}"
    if backend != "compiled":
        return None
    return why_not_covered(learner.kernel()) if library.runnable() else "the kernels are not built"


def choose_backend(learner: "NeuralLearner", backend: "Backend", device: str) -> tuple[str, str]:
    """The backend, and why."""
    if not learner.own_fast_paths():
        return "reference", f"kind {learner.kind} has no other"
    if backend != "auto":
        if backend != "reference" and (obstacle := _obstacle(learner, backend)):
            raise FslmError(f"execution.backend is {backend}, but {obstacle}")
        return backend, "execution.backend says so"
    best: Backend = "stacked" if device == "cuda" else "compiled"
    if obstacle := _obstacle(learner, best):
        return "reference" if _obstacle(learner, "torch") else "torch", obstacle
    if device == "cuda":
        return best, "it is the default on CUDA"
    return best, f"the {library.runnable()[-1].name} kernels cover these settings"


def train(
    training: Training, backend: "Backend" = "auto", device: "Device" = "auto"
) -> NeuralModel:
    place = choose_device(device, backend)
    chosen, _ = choose_backend(training.learner, backend, place)
    if chosen == "stacked":
        [(_, outcome)] = train_stacked([training], place)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome
    with training.learner.blamed():
        return _train_alone(training, chosen, place)


def _train_alone(training: Training, chosen: str, place: str) -> NeuralModel:
    network, facts = training.start(), _facts(chosen, place)
    stepper: Stepper
    if chosen == "compiled":
        stepper = CompiledStepper(training, network, library.runnable()[-1])
        facts["instruction_set"] = library.runnable()[-1].name
    else:
        kind = UnpaddedStepper if chosen == "torch" else ReferenceStepper
        stepper = kind(training, network, place)
    with torch.random.fork_rng(devices=[0] if place == "cuda" else []):
        torch.manual_seed(training.dropout_seed)
        [losses] = run_steps([training], stepper)
    return training.finish(network, losses, **facts)


def _facts(backend: str, device: str) -> dict[str, str]:
    name = f"cuda ({torch.cuda.get_device_name()})" if device == "cuda" else device
    return {"backend": backend, "device": name}


def train_stacked(
    trainings: Sequence[Training], device: str
) -> Iterator[tuple[int, NeuralModel | Exception]]:
    """Each training's index and outcome, as its stack finishes."""
    # A graph's memory pool stands beside that of the plain calls, so plan for under half.
    memory = 0.4 * torch.cuda.mem_get_info()[0] if device == "cuda" else _CPU_STACK_BYTES
    waiting = plan_stacks(trainings, memory)
    while waiting:
        indices = waiting.pop()
        members = [trainings[index] for index in indices]
        networks = [member.start() for member in members]
        try:
            curves = run_steps(members, Stack(members, networks, device))
        except torch.OutOfMemoryError:
            if len(indices) == 1:
                yield indices[0], FslmError("it does not fit in the GPU's memory, even alone")
            else:
                _log.warning("a stack of %d did not fit in memory; halving it", len(indices))
                waiting += [indices[: len(indices) // 2], indices[len(indices) // 2 :]]
            continue
        for index, member, network, curve in zip(indices, members, networks, curves, strict=True):
            try:
                yield index, member.finish(network, curve, **_facts("stacked", device))
            except DivergedError as error:
                yield index, error
