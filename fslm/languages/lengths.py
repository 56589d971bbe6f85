"""The mean length that a language is asked to have."""

from typing import Annotated

from pydantic import Field

from fslm.core import limits
from fslm.core.errors import FslmError

USUAL_MEAN_LENGTH = 20.0
MeanLength = Annotated[float, Field(ge=0, le=limits.MEAN_LENGTH, allow_inf_nan=False)]


def check_mean_length(wanted: float, shortest: float, longest: float = float("inf")) -> None:
    """Every string keeps some weight, so the mean reaches neither end."""
    if shortest < wanted < longest or shortest == wanted == longest:
        return
    if shortest == longest:
        possible = f"can only be {shortest:g}"
    else:
        possible = f"must be above {shortest:g}" + f" and below {longest:g}" * (longest < 1e300)
    raise FslmError(f"mean_length: for this language it {possible}, got {wanted:g}")
