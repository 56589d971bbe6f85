"""A plug-in's code: its file and the user's files that it imports, found without running any."""

import ast
import hashlib
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from fslm.core.errors import FslmError, clipped
from fslm.core.text import read_text

# What a plug-in's relative imports are relative to. It stands for the plug-in's folder.
PACKAGE = "fslm_plugins"
_IMPORTERS = ("import_module", "__import__")


class File(NamedTuple):
    module: str
    path: str
    text: str

    @property
    def is_package(self) -> bool:
        return Path(self.path).name == "__init__.py"

    def tree(self) -> ast.Module:
        try:
            return ast.parse(self.text)
        except (SyntaxError, ValueError, RecursionError) as error:
            raise FslmError(clipped(f"{self.path}: not valid Python: {error}")) from None


class Source(NamedTuple):
    main: File
    imports: tuple[File, ...]

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> "Source":
        main = File(f"{PACKAGE}.__main__", str(path), read_text(Path(path)))
        found: dict[str, File] = {}
        waiting, roots = [main], [Path(path).parent, *python_path()]
        while waiting:
            file = waiting.pop()
            tree = file.tree()
            roots += _added_roots(tree, Path(file.path).parent)
            for name in _imported_names(tree, file):
                # A plug-in may be named after the installed package that it wraps.
                if (
                    name not in found
                    and (at := _locate(name, roots))
                    and not at.samefile(file.path)
                ):
                    found[name] = File(name, str(at), read_text(at))
                    waiting.append(found[name])
        return cls(main, tuple(sorted(found.values())))

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.main.text.encode()).hexdigest()

    @property
    def imports_sha256(self) -> str | None:
        texts = json.dumps([(file.module, file.text) for file in self.imports])
        return hashlib.sha256(texts.encode()).hexdigest() if self.imports else None

    def class_names(self) -> list[str]:
        return [node.name for node in self.main.tree().body if isinstance(node, ast.ClassDef)]


def holds_own_code(folder: Path) -> bool:
    """A cluster's modules put installed packages on PYTHONPATH too."""
    return not folder.name.endswith("-packages") and not any(folder.glob("*.dist-info"))


def python_path() -> list[Path]:
    entries = os.environ.get("PYTHONPATH")
    return list(filter(holds_own_code, map(Path, entries.split(os.pathsep) if entries else [])))


def _added_roots(tree: ast.Module, folder: Path) -> list[Path]:
    """The folders that `sys.path.insert(…)` and the like name in so many words."""
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    roots = []
    for call in (call for call in calls if ast.unparse(call.func).startswith("sys.path.")):
        texts = [node for node in ast.walk(call) if isinstance(node, ast.Constant)]
        texts.sort(key=lambda node: (node.lineno, node.col_offset))
        named = Path(*(node.value for node in texts if isinstance(node.value, str)))
        bases = (folder, folder / "..") if "__file__" in ast.unparse(call) else (Path(),)
        roots += [base / named for base in bases if os.path.isdir(base / named)]
    return list(filter(holds_own_code, roots))


def _imported_names(tree: ast.Module, file: File) -> Iterator[str]:
    """Every module that an import may load, wherever in the file it stands."""
    package = file.module.split(".")[: None if file.is_package else -1]
    for node in ast.walk(tree):
        names: list[list[str]] = []
        if isinstance(node, ast.Import):
            names = [alias.name.split(".") for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) + 1 - node.level] if node.level else []
            base += node.module.split(".") if node.module else []
            names = [[*base, alias.name] for alias in node.names]
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(_IMPORTERS):
            names = [str(a.value).split(".") for a in node.args[:1] if isinstance(a, ast.Constant)]
        for parts in names:
            yield from (".".join(parts[: count + 1]) for count in range(len(parts)))


def _locate(name: str, roots: list[Path]) -> Path | None:
    parts = name.split(".")
    if parts[0] == PACKAGE:
        parts, roots = parts[1:], roots[:1]
    elif parts[0] == "fslm" or parts[0] in sys.stdlib_module_names:
        return None
    if not parts or not all(part.isidentifier() for part in parts):
        return None
    stems = (root.joinpath(*parts) for root in roots)
    paths = (path for stem in stems for path in (stem / "__init__.py", stem.with_suffix(".py")))
    return next(filter(os.path.isfile, paths), None)
