"""Define `evaluation.steps`, and check that a network at a step belongs to the final model's run.

A step is one update of a network's weights. `fslm/study/steps.py` adds a checkpoint for each listed
step, and gives it to the other measures in place of the final model. The measure here only compares
that checkpoint with the final one. `Measure`, in `base.py`, explains the methods that it overrides.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

from pydantic import BeforeValidator

from fslm.core import limits
from fslm.core.errors import FslmError, short_repr
from fslm.core.settings import as_list
from fslm.learners.diverged import DIVERGED
from fslm.learners.unreached import NOT_REACHED
from fslm.study.measures.base import Measure, Workload

if TYPE_CHECKING:
    from fslm.study.inputs import Inputs

_SECONDS = 0.01  # a rough time to compare two checkpoints


def _parse_steps(given: Any) -> list[int]:
    """Check the config's steps, and return them sorted and without repeats."""
    steps = [] if given is None else as_list(given)
    limits.check("the number of steps", len(steps), limits.SCORED_STEPS)
    for step in steps:
        is_number = isinstance(step, int | float) and not isinstance(step, bool)
        if not (is_number and step >= 0 and step % 1 == 0):
            raise FslmError(
                f"each step is a whole number from 0, as in [0, 100, 1000]; got {short_repr(step)}"
            )
        limits.check("a step", step, limits.LAST_SCORED_STEP)
    return sorted({int(step) for step in steps})


class Steps(Measure):
    """This measure scores each network at chosen steps of its training.

    Its own file records whether training reached the step, with the same losses as the final model.
    """

    steps: Annotated[list[int], BeforeValidator(_parse_steps)] = []  # noqa: RUF012
    """The training steps after which each network is also scored, with every measure that is on,
    such as `[0, 100, 1000]`. Step 0 is the starting model. The scores go to `dynamics.csv`, and the
    final models and their files do not change.
    """

    inputs: ClassVar[tuple[str, ...]] = ("step_model", "final_model")
    columns: ClassVar[tuple[str, ...]] = ()

    def parts(self, evaluation: Any) -> Mapping[str, Measure]:
        return {}  # A final model has no file of this measure. Only its steps have.

    def recipe(self) -> dict[str, Any]:
        # The step is in the key of `step_model`. Without the list, adding a step renames no file.
        return {name: value for name, value in super().recipe().items() if name != "steps"}

    def cost(self, workload: Workload) -> tuple[float, float]:
        return _SECONDS, 0

    @classmethod
    def compute(cls, recipe: Mapping[str, Any], inputs: "Inputs") -> dict[str, Any]:
        """Return the step's `status`, which docs/reference/results.md explains.

        If the final model was stored first, its training had to be repeated to get the step.
        Another processor or backend rounds differently, and so takes another path. The training
        losses, which both checkpoints hold for every step, reveal that.
        """
        from fslm.formats.checkpoint import decode_fields

        at_step = decode_fields(inputs.files["step_model"].content)
        final = decode_fields(inputs.files["final_model"].content)
        losses = at_step["loss_curve"]
        if DIVERGED in at_step["facts"]:
            return {"status": "diverged"}
        if NOT_REACHED in at_step["facts"]:
            return {"status": "not_reached" if losses == final["loss_curve"] else "other_run"}
        return {"status": "scored" if losses == final["loss_curve"][: len(losses)] else "other_run"}
