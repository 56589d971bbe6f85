"""Read and write an automaton in the format that its file's name gives."""

from pathlib import Path

from fslm.core.atomic import write_atomically
from fslm.core.errors import FslmError, located, suggestion
from fslm.core.text import read_bytes, read_text
from fslm.formats import att, automaton_yaml, pautomac_model
from fslm.languages.automata.probabilistic import Automaton

_BY_EXTENSION = {
    "h5": "h5",
    "hdf5": "h5",
    "yaml": "yaml",
    "yml": "yaml",
    "att": "att",
    "safetensors": "safetensors",
}


def format_of(path: Path, given: str | None = None) -> str:
    if given is not None:
        known = {**_BY_EXTENSION, "pautomac": "pautomac"}
        if given.lower() not in known:
            raise FslmError(f"{path}: unknown format {given!r}; {suggestion(given, known)}")
        return known[given.lower()]
    if found := _BY_EXTENSION.get(path.suffix.lower().lstrip(".")):
        return found
    if "pautomac" in path.name.lower():
        return "pautomac"
    raise FslmError(
        f"{path}: its name does not give its format; end it in .yaml, .att, .h5 or .safetensors, "
        "or give --format"
    )


def read_automaton(
    path: Path, format: str | None = None, symbols: Path | None = None, normalize: bool = False
) -> Automaton:
    format = format_of(path, format)
    if format == "safetensors":
        raise FslmError(f"{path}: it is a checkpoint, and an automaton is needed here")
    if format == "h5":
        from fslm.formats import hdf5  # planning imports this module

        content = read_bytes(path)
        with located(path):
            return hdf5.decode_automaton(content, normalize)
    text, table = read_text(path), None
    if format == "att" and (symbols := symbols or _table_beside(path)):
        table_text = read_text(symbols)
        with located(symbols):
            table = att.parse_symbol_table(table_text)
    with located(path):
        if not text.strip():
            raise FslmError("the file is empty")
        if format == "att":
            return att.parse(text, table, normalize)
        return (automaton_yaml if format == "yaml" else pautomac_model).parse(text, normalize)


def _table_beside(path: Path) -> Path | None:
    return next(filter(Path.exists, map(path.with_suffix, (".syms", ".SYMS"))), None)


def write_automaton(automaton: Automaton, path: Path, format: str | None = None) -> None:
    """An AT&T file gets its symbol table beside it, as NAME.syms."""
    format = format_of(path, format)
    if not all(isinstance(name, str) for name in (*automaton.alphabet, *automaton.state_names)):
        automaton = automaton._over(tuple(map(str, automaton.alphabet)))
    with located(path):
        if format == "h5":
            from fslm.formats import hdf5

            write_atomically(path, hdf5.encode_automaton(automaton))
        elif format == "yaml":
            write_atomically(path, automaton_yaml.render(automaton).encode())
        elif format == "att":
            text, table = att.render(automaton)
            write_atomically(path.with_suffix(".syms"), table.encode())
            write_atomically(path, text.encode())
        else:
            raise FslmError(f"an automaton is written as yaml, att or h5, not as {format}")
