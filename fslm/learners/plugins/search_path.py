"""This module works out which folders a plug-in adds to `sys.path`, without running its code.

A *plug-in* is a user's file that fslm runs as a learner. It may have a line such as
`sys.path.insert(0, str(Path(__file__).parent / "lib"))`. fslm must know that folder to find and
hash the files that the plug-in imports from it.
"""

import ast
import operator
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from fslm.core.settings import as_list

# Only these functions, methods and operators of paths are ever called. None has a side effect.
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "join": os.path.join,
    "dirname": os.path.dirname,
    "abspath": os.path.abspath,
    "realpath": os.path.realpath,
    "expanduser": os.path.expanduser,
    "str": str,
    "Path": Path,
    "getcwd": os.getcwd,
}
_METHODS = ("resolve", "absolute", "joinpath", "with_name", "expanduser", "as_posix")
_OPERATORS = {ast.Div: operator.truediv, ast.Add: operator.add}


def _evaluate_path(node: ast.expr, names: dict[str, Any]) -> Any:
    """Return the value of an expression that builds a path from constants and known `names`.

    Any other expression raises an error, such as LookupError or TypeError.
    """
    match node:
        case ast.Constant(value=str() | int() as value):
            return value
        case ast.Name(id=name):
            return names[name]
        case ast.List(elts=items):
            return [_evaluate_path(item, names) for item in items]
        case ast.BinOp(left=left, op=op, right=right):
            return _OPERATORS[type(op)](_evaluate_path(left, names), _evaluate_path(right, names))
        case ast.Attribute(value=path, attr="parent" | "parents" as part):
            return getattr(Path(_evaluate_path(path, names)), part)
        case ast.Subscript(value=parents, slice=index):
            return _evaluate_path(parents, names)[_evaluate_path(index, names)]
        case ast.Call(func=ast.Attribute(value=path, attr=method), args=given) if (
            method in _METHODS and ast.unparse(path) != "os.path"
        ):
            bound_method = getattr(Path(_evaluate_path(path, names)), method)
            return bound_method(*(_evaluate_path(argument, names) for argument in given))
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name), args=given):
            return _FUNCTIONS[name](*(_evaluate_path(argument, names) for argument in given))
    raise TypeError


def added_folders(tree: ast.Module, path: str) -> Iterator[tuple[Path, bool]]:
    """Yield each folder that the file adds to `sys.path`, and whether it goes to the front.

    The statements are read from top to bottom, whatever branch or function they are in. One whose
    value cannot be worked out is skipped.
    """
    names: dict[str, Any] = {"__file__": path}
    statements = [node for node in ast.walk(tree) if isinstance(node, ast.stmt)]
    for statement in sorted(statements, key=lambda node: (node.lineno, node.col_offset)):
        with suppress(LookupError, TypeError, ValueError, OSError, ArithmeticError):
            match statement:
                case ast.Assign(targets=[ast.Name(id=name)], value=value):
                    names[name] = _evaluate_path(value, names)
                case ast.AugAssign(target=target, value=value) if ast.unparse(target) == "sys.path":
                    yield from ((Path(folder), False) for folder in _evaluate_path(value, names))
                # The folder is the last argument of `insert` and `append`, and `extend` takes a
                # list.
                case ast.Expr(value=ast.Call(func=function, args=[*_, last])):
                    called = ast.unparse(function)
                    if called.startswith("sys.path."):
                        for folder in as_list(_evaluate_path(last, names)):
                            yield Path(folder), called.endswith("insert")
