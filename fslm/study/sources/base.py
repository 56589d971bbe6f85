"""What the families share that read a user's file. It enters a key by its content."""

from abc import abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from fslm.core.errors import FslmError, without_warnings
from fslm.core.text import unpacked_name
from fslm.languages.base import spelt
from fslm.languages.families.named import Single


class FromFile(Single):
    path: str

    @property
    @abstractmethod
    def content(self) -> str:
        """A digest."""

    def usual_name(self, swept: Mapping[str, Any]) -> str:
        others = {name: value for name, value in swept.items() if name != "path"}
        return unpacked_name(Path(self.path)).stem + spelt(others)

    @classmethod
    def unchanged(cls, content: str, source: str | None) -> Self:
        family = cls.model_validate_json(str(source))
        with without_warnings():  # planning gave them
            same = family.content == content
        if not same:
            raise FslmError(f"{family.path} has changed since this run began; run again")
        return family
