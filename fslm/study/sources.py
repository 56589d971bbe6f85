"""The families that a study can name: the generated ones, and those that read a user's file."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from fslm.core.errors import FslmError
from fslm.languages.automata.language import AutomatonLanguage, mean_tokens
from fslm.languages.automata.probabilistic import Automaton
from fslm.languages.base import Family, Language, Member, Size, Spec
from fslm.languages.registry import GENERATED
from fslm.store.keys import digest_of


class FileFamily(Family):
    """An automaton. It enters a key by its parsed content."""

    family: str = "file"
    path: str
    name: str | None = None  # in results and figures; by default the file's, less its extension
    format: str | None = None
    symbol_table: str | None = None
    normalize: bool = False

    language: ClassVar[type[Language]] = AutomatonLanguage
    by_content: ClassVar[tuple[str, ...]] = ("path", "name", "format", "symbol_table", "normalize")

    @cached_property
    def automaton(self) -> Automaton:
        from fslm.formats.automata import read_automaton

        table = Path(self.symbol_table) if self.symbol_table else None
        return read_automaton(Path(self.path), self.format, table, self.normalize)

    @cached_property
    def content(self) -> str:
        automaton = self.automaton
        arrays = {
            "names": (automaton.alphabet, automaton.state_names),
            "initial": automaton.initial,
            "final": automaton.final,
            "logits": automaton.logits,
        }
        return digest_of({**arrays, **automaton.arcs._asdict()})

    def members(self) -> Iterator[Member]:
        automaton, symbols = self.automaton, len(self.automaton.alphabet)
        size = Size(symbols, 20, min(automaton.states - 1, symbols) * automaton.deterministic)
        name = self.name or Path(self.path).stem
        yield Member({"content": self.content}, name, self.content[:12], size)

    def mean_length(self, spec: Spec, max_length: int) -> float:
        return mean_tokens(self.automaton, max_length)

    @classmethod
    def generate(cls, values: Mapping[str, Any], source: str | None) -> Language:
        family = cls.model_validate_json(str(source))
        if family.content != values["content"]:
            raise FslmError(f"{family.path} has changed since this run began; run again")
        return AutomatonLanguage(family.automaton)


FAMILIES: dict[str, type[Family]] = {**GENERATED, "file": FileFamily}
