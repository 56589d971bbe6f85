"""Run the very texts that were hashed, and blame what goes wrong on their lines."""

import importlib
import inspect
import signal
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

    def __init__(self, source: Source) -> None:
        self.source, self.path_before = source, set(sys.path)
        self.files = {file.module: file for file in (source.main, *source.imports)}
        self.paths = {file.path for file in self.files.values()}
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

    def _refuse_unkeyed(self, name: str, path: Sequence[str] | None) -> None:
        """A file of the user's that the key lacks could be edited, and nothing made again."""
        frame = inspect.currentframe()
        while frame and frame.f_globals.get("__name__", "").startswith(("importlib", __name__)):
            frame = frame.f_back
        if frame is None or frame.f_code.co_filename not in self.paths:
            return
        if path is None:
            added = (Path(entry) for entry in sys.path if entry not in self.path_before)
            path = list(map(str, [*python_path(), *filter(holds_own_code, added)]))
        elif name.partition(".")[0] not in self.names:
            return
        if (spec := PathFinder.find_spec(name, path)) and str(spec.origin).endswith(".py"):
            raise FslmError(
                f"it imports {spec.origin}, which its key would miss; keep that file beside it "
                "or on PYTHONPATH, and name it in an import statement"
            )

    @contextmanager
    def running(self, class_name: str) -> Iterator[None]:
        if self in sys.meta_path:  # a call within a call
            yield
            return
        hidden = {name: sys.modules.pop(name) for name in self.names if name in sys.modules}
        sys.modules.update(self.modules)
        sys.meta_path.insert(0, self)
        try:
            yield
        except BaseException as error:
            # A worker has no handler for Ctrl-C, so there it is the plug-in that raised this.
            if isinstance(error, KeyboardInterrupt) and callable(signal.getsignal(signal.SIGINT)):
                raise
            raise FslmError(self._blame(error, class_name)) from error
        finally:
            sys.meta_path.remove(self)
            self.modules = {n: sys.modules.pop(n) for n in self.names if n in sys.modules}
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
