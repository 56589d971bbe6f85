"""Run the very texts that were hashed, and blame what goes wrong on their lines."""

import importlib
import inspect
import os
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

from fslm.core.errors import FslmError, clipped
from fslm.learners.plugins.source import Source, holds_own_code, python_path


class Program(MetaPathFinder, Loader):
    """Its modules are importable only while it runs, so two plug-ins may each have a `utils`."""

    # A worker never turns Ctrl-C into KeyboardInterrupt, so there only a plug-in can raise it.
    in_worker = False

    def __init__(self, source: Source) -> None:
        self.source, self.path_before, self.path_kept = source, list[str](), list[str]()
        self.files = {file.module: file for file in (source.main, *source.imports) if file.module}
        self.paths = {file.path for file in (source.main, *source.imports)}
        splits = (name.split(".") for name in self.files)
        self.names = {".".join(parts[: n + 1]) for parts in splits for n in range(len(parts))}
        self.modules: dict[str, ModuleType] = {}

    def main(self) -> ModuleType:
        return importlib.import_module(self.source.main.module)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self.names:
            self._refuse_unkeyed(name, path)
            return None
        file = self.files.get(name)
        other = PathFinder.find_spec(name, self._added()) if file and path is None else None
        if file and other and other.origin and not os.path.samefile(other.origin, file.path):
            raise FslmError(f"{name} could be {file.path} or {other.origin}; rename one of them")
        spec = ModuleSpec(
            name, self, origin=file and file.path, is_package=not file or file.is_package
        )
        spec.has_location = file is not None
        if file and file.is_package:
            spec.submodule_search_locations = [str(Path(file.path).parent)]
        return spec

    def exec_module(self, module: ModuleType) -> None:
        if file := self.files.get(module.__name__):
            exec(compile(file.text, file.path, "exec", dont_inherit=True), vars(module))

    def _added(self) -> list[str]:
        return [
            entry
            for entry in sys.path
            if entry not in self.path_before and holds_own_code(Path(entry))
        ]

    def _refuse_unkeyed(self, name: str, path: Sequence[str] | None) -> None:
        """A file of the user's that the key lacks could be edited, and nothing made again."""
        frame = inspect.currentframe()
        while frame and frame.f_globals.get("__name__", "").startswith(("importlib", __name__)):
            frame = frame.f_back
        if frame is None or frame.f_code.co_filename not in self.paths:
            return
        if path is None:
            path = [*map(str, python_path()), *self._added()]
        elif name.partition(".")[0] not in self.names:
            return
        if (spec := PathFinder.find_spec(name, path)) and str(spec.origin).endswith(".py"):
            raise FslmError(
                f"it imports {spec.origin}, which its key would miss; keep that file beside it "
                "or on PYTHONPATH, and name it in an import statement"
            )

    def _is_loaded(self, name: str) -> bool:
        file, at = self.files.get(name), getattr(sys.modules.get(name), "__file__", None)
        return bool(
            file
            and file is not self.source.main
            and at
            and Path(at).resolve() == Path(file.path).resolve()
        )

    @contextmanager
    def running(self, class_name: str) -> Iterator[None]:
        if self in sys.meta_path:  # a call within a call
            yield
            return
        # A module that the caller has imported from the same file is shared, as Python would.
        own = {name for name in self.names if name in self.modules or not self._is_loaded(name)}
        hidden = {name: sys.modules.pop(name) for name in own if name in sys.modules}
        self.path_before = [*sys.path]
        sys.path[:0] = self.path_kept
        sys.modules.update(self.modules)
        sys.meta_path.insert(0, self)
        try:
            yield
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt) and not Program.in_worker:
                raise
            raise FslmError(self._blame(error, class_name)) from error
        finally:
            sys.meta_path.remove(self)
            self.modules = {name: sys.modules.pop(name) for name in own if name in sys.modules}
            self.path_kept = self._added()
            sys.path[:] = [entry for entry in sys.path if entry not in self.path_kept]
            sys.modules.update(hidden)

    def _blame(self, error: BaseException, class_name: str) -> str:
        frames = traceback.extract_tb(error.__traceback__)
        places = [f"{f.filename}, line {f.lineno}" for f in frames if f.filename in self.paths]
        told = "".join(traceback.format_exception_only(error)).strip()
        cause = str(error) if isinstance(error, FslmError) else told
        return clipped(f"{places[-1] if places else self.source.main.path}: {class_name}: {cause}")


@cache
def program_of(source: Source) -> Program:
    return Program(source)
