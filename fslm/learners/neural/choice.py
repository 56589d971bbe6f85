"""Which backend trains a network. Planning asks too, so this needs no torch."""

from typing import TYPE_CHECKING

from fslm.core.errors import FslmError
from fslm.learners.neural.kernels import library

if TYPE_CHECKING:
    from fslm.learners.neural.settings import Backend, NeuralLearner


def choose_backend(learner: "NeuralLearner", backend: "Backend", device: str) -> tuple[str, str]:
    """The backend, and why."""
    if not learner.own_fast_paths():
        return "reference", f"kind {learner.kind} has no other"
    if backend == "reference" or backend in learner.own_fast_paths():
        if backend != "reference" and (obstacle := learner.obstacle(backend)):
            raise FslmError(f"execution.backend is {backend}, but {obstacle}")
        return backend, "execution.backend says so"
    best: Backend = "stacked" if device == "cuda" else "compiled"
    if obstacle := learner.obstacle(best):
        return "reference" if learner.obstacle("torch") else "torch", obstacle
    if device == "cuda":
        return best, "it is the default on CUDA"
    return best, f"the {library.runnable()[-1].name} kernels cover these settings"
