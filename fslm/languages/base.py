"""What every family provides."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from fslm.core.settings import Settings
from fslm.languages.automata.probabilistic import Automaton


class Spec(NamedTuple):
    """One automaton of a study."""

    name: str
    recipe: dict[str, Any]  # all that decides the automaton
    replicate: int
    group: str  # automata that share a topology share this; the regressions cluster on it
    length: float  # a guess at the mean length, to size chunks
    source: str | None = None  # how to find it, if it is read from a file


class Family(Settings):
    family: str

    @abstractmethod
    def count(self) -> int:
        """How many specs there are, without listing them."""

    @abstractmethod
    def specs(self, seed: int) -> Iterator[Spec]: ...

    def preview(self, spec: Spec) -> Automaton | None:
        """The automaton, if it is quick to have while planning."""
        return None

    @classmethod
    @abstractmethod
    def generate(cls, recipe: Mapping[str, Any], source: str | None = None) -> Automaton: ...
