"""A user's automaton as a family. It enters a key by its parsed content."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import Field

from fslm.core.errors import FslmError
from fslm.languages.automata.probabilistic import Automaton
from fslm.languages.base import Family, Spec
from fslm.store.keys import digest_of


class FileFamily(Family):
    family: str = "file"
    path: str
    name: str | None = None  # in results and figures; by default the file's, less its extension
    replicates: int = Field(1, ge=1)
    format: str | None = None
    symbol_table: str | None = None
    normalize: bool = False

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

    def count(self) -> int:
        return self.replicates

    def specs(self, seed: int) -> Iterator[Spec]:
        recipe = {"family": "file", "content": self.content}
        name, source = self.name or Path(self.path).stem, self.model_dump_json()
        for replicate in range(self.replicates):
            yield Spec(name, recipe, replicate, self.content[:12], 20, source)

    def preview(self, spec: Spec) -> Automaton:
        return self.automaton

    @classmethod
    def generate(cls, recipe: Mapping[str, Any], source: str | None = None) -> Automaton:
        family = cls.model_validate_json(str(source))
        if family.content != recipe["content"]:
            raise FslmError(f"{family.path} has changed since this run began; run again")
        return family.automaton
