"""Faults that a user can act on. Commands print them as one message, with no traceback."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class FslmError(ValueError):
    """Bad input or a failed job; the message names the place and the cause."""


class DivergedError(FslmError):
    """Training blew up, so there is no model to score."""


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put a file name or config key before the message of any fault raised inside."""
    try:
        yield
    except FslmError as error:
        raise type(error)(f"{place}: {error}") from None


def suggestion(wrong: object, choices: Iterable[str]) -> str:
    """The nearest valid name, or else all of them."""
    names = list(choices)
    nearest = get_close_matches(str(wrong).lower(), names, n=1)
    return f"did you mean '{nearest[0]}'?" if nearest else f"choose from {', '.join(names)}"
