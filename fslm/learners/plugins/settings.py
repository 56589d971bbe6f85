"""Users' own code as a learner. It enters a key by the hash of its source."""

import ast
import hashlib
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from types import ModuleType
from typing import Any, NamedTuple, Self

from pydantic import JsonValue, PrivateAttr

from fslm.core.errors import FslmError
from fslm.learners.base import Learner


class Source(NamedTuple):
    path: str
    text: str

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.text.encode()).hexdigest()

    def class_names(self) -> list[str]:
        """The classes that it defines, found without running it."""
        try:
            tree = ast.parse(self.text)
        except (SyntaxError, ValueError) as error:
            raise FslmError(f"{self.path}: not valid Python: {error}") from None
        return [node.name for node in tree.body if isinstance(node, ast.ClassDef)]


@cache
def _run(source: Source) -> ModuleType:
    module = ModuleType(f"fslm_plugin_{source.sha256[:16]}")
    module.__file__ = source.path
    sys.modules[module.__name__] = module
    # The very text that was hashed is run, never a cached or since edited file.
    exec(compile(source.text, source.path, "exec"), module.__dict__)
    return module


class PluginSettings(Learner):
    class_name: str
    source_sha256: str
    options: dict[str, JsonValue] = {}  # noqa: RUF012

    _source: Source | None = PrivateAttr(None)

    def with_source(self, source: Source | None) -> Self:
        if source is None:
            raise FslmError(
                f"it was made by the plug-in class {self.class_name}, and a checkpoint never "
                "runs code; name the plug-in's file with --code (in Python, code=)"
            )
        if source.sha256 != self.source_sha256:
            raise FslmError(
                f"{source.path} is not the version of the code that it was planned with"
            )
        bound = self.model_copy()
        bound._source = source
        return bound

    def user_class(self) -> Any:
        assert self._source is not None
        return getattr(_run(self._source), self.class_name)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Turn a fault raised in the user's code into a message with its file and line."""
        assert self._source is not None
        path = self._source.path
        try:
            yield
        except MemoryError:
            raise
        except (Exception, SystemExit) as error:
            frames = traceback.extract_tb(error.__traceback__)
            lines = [f", line {frame.lineno}" for frame in frames if frame.filename == path]
            kind = "" if isinstance(error, FslmError) else f"{type(error).__name__}: "
            place = f"{path}{lines[-1] if lines else ''}"
            raise FslmError(f"{place}: {self.class_name}: {kind}{error}") from error
