"""This module recovers the source of a plug-in that was given as a class, as from a notebook.

A *plug-in* is a user's class that fslm runs as a learner. Its text is needed for two things. It is
hashed into the *key*, the name under which a model is stored, so that an edit trains the model
again. And a *job*, which is another process, must run the text to get the class.
"""

import ast
import inspect
import symtable
import sys
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from fslm.core.errors import FslmError
from fslm.learners.plugins.source import STANDALONE_MODULE, File, Source, holds_own_code


def _definition(thing: Any) -> tuple[str, str, dict[str, Any]] | None:
    """Return the file and the text of a class or a function, and the names that it can see.

    `inspect.getsource` cannot find a notebook's class, but its methods know their cell.
    """
    members = vars(thing).values() if isinstance(thing, type) else [thing]
    functions = list(filter(inspect.isfunction, map(inspect.unwrap, members)))
    visible = {base.__name__: base for base in getattr(thing, "__bases__", ())}
    for function in functions:
        visible |= inspect.getclosurevars(function).nonlocals
    for function in functions:
        path, line = function.__code__.co_filename, function.__code__.co_firstlineno
        try:
            lines, _ = inspect.findsource(function)
        except OSError:  # The function was typed at a prompt, or generated.
            continue
        # The definition is the one with the right name whose lines include this function's.
        for node in ast.walk(ast.parse("".join(lines))):
            if isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name == thing.__name__:
                first = min(part.lineno for part in (node, *node.decorator_list))
                if first <= line <= (node.end_lineno or first):
                    text = textwrap.dedent("".join(lines[first - 1 : node.end_lineno]))
                    return path, text.rstrip(), function.__globals__ | visible
    return None


def _global_names(table: symtable.SymbolTable) -> Iterator[str]:
    """Yield the global names that a scope uses, with those of the scopes inside it."""
    yield from (name.get_name() for name in table.get_symbols() if name.is_global())
    for inner in table.get_children():
        yield from _global_names(inner)


def _stable_repr(value: Any) -> str:
    """Return `repr(value)`, with its sets of strings sorted, since each process reorders those."""
    tree = ast.parse(repr(value))
    sets = [node for node in ast.walk(tree) if isinstance(node, ast.Set)]
    # A set holds a string if its text has a quote. A set of numbers always has the same order, and
    # sorting it would change the keys of stored models.
    unordered = [node for node in sets if "'" in ast.unparse(node)]
    for node in unordered:
        node.elts.sort(key=ast.unparse)
    return ast.unparse(tree) if unordered else repr(value)


def _binding_statement(name: str, value: Any) -> str | None:
    """Return an import or a plain assignment that gives the name this value, if there is one."""
    if inspect.ismodule(value):
        return f"import {value.__name__} as {name}"
    module = getattr(value, "__module__", "__main__")
    own_name = getattr(value, "__name__", "")
    if module != "__main__" and getattr(sys.modules.get(module), own_name, None) is value:
        return f"from {module} import {own_name} as {name}"
    with suppress(ValueError, SyntaxError):
        if type(ast.literal_eval(repr(value))) is type(value):
            return f"{name} = {_stable_repr(value)}"
    return None


def _statements(name: str, value: Any, seen: set[str], standalone: bool) -> Iterator[str]:
    """Yield the code that defines this name, after the code of everything that it uses.

    `seen` collects the names that are defined already. A value that no code can rebuild is left
    out, or refused if `standalone` is set.
    """
    seen.add(name)
    binding = _binding_statement(name, value)
    if binding:
        yield binding
        return
    is_code = inspect.isclass(value) or inspect.isfunction(value)
    found = _definition(value) if is_code else None
    if found:
        path, text, visible = found
        for used in sorted(set(_global_names(symtable.symtable(text, path, "exec")))):
            if used in visible and used not in seen and used != value.__name__:
                yield from _statements(used, visible[used], seen, standalone)
        yield text if name == value.__name__ else f"{text}\n{name} = {value.__name__}"
    elif standalone:
        raise FslmError(
            f"its class uses {name}, which a job cannot rebuild from source; make that value "
            "inside the class, or put the class in a file and give its path"
        )


def source_of_class(given: type, standalone: bool = False) -> Source:
    """Return the class's text, with the imports, helpers and constants that it uses.

    This process calls the class itself, so here the text is only hashed. A job has to run the text,
    so with `standalone`, a class is refused if it uses a value that no text can rebuild.
    """
    module = sys.modules.get(given.__module__)
    path = getattr(module, "__file__", None) or ""
    is_imported = given.__module__ != "__main__" and getattr(module, given.__name__, None) is given
    if is_imported and path.endswith(".py"):
        return Source.read(path)._replace(live=given)
    found = _definition(given)
    if found is None:
        raise FslmError(
            f"Python has not kept the source of the class {given.__name__}, or it has no method "
            "of its own; define it in a notebook or in a file"
        )
    text = "\n\n".join(_statements(given.__name__, given, set(), standalone)) + "\n"
    roots = list(filter(holds_own_code, map(Path, sys.path)))
    return Source.of(File(STANDALONE_MODULE, found[0], text), roots)._replace(live=given)


def source_of(code: Any) -> Source:
    """Return the source of a plug-in, which is given as a class or as the path of its file."""
    return source_of_class(code) if isinstance(code, type) else Source.read(code)
