"""Sizes past which fslm refuses at once. docs/config.md lists them."""

from fslm.errors import FslmError

AUTOMATA = 200_000
MODELS = 500_000
STATES_TIMES_SYMBOLS = 10_000_000
ARCS = 20_000_000
STRINGS = 10_000_000
STRING_LENGTH = 1_000_000
SAMPLED_SYMBOLS = 500_000_000
PARAMETERS = 200_000_000


def check(what: str, size: float, limit: int) -> None:
    if size > limit:
        raise FslmError(f"{what} is {size:,.0f}, past the limit of {limit:,}")
