"""Open and save any language model, by its file's name."""

from pathlib import Path

from fslm.core.arguments import PathName, checked
from fslm.core.atomic import write_atomically
from fslm.core.errors import FslmError, located
from fslm.core.language_model import LanguageModel
from fslm.core.text import read_bytes
from fslm.formats import checkpoint
from fslm.formats.automata import format_of, read_automaton, write_automaton
from fslm.languages.automata.probabilistic import Automaton
from fslm.learners.base import LearnedModel
from fslm.learners.plugins.source import Source


@checked
def load(
    path: PathName,
    *,
    format: str | None = None,
    symbols: PathName | None = None,
    normalize: bool = False,
    code: PathName | None = None,
) -> LanguageModel:
    """Open an automaton or a checkpoint.

    `symbols` is an AT&T file's symbol table. `code` is the Python file that a plug-in's
    checkpoint was trained with; nothing else is ever run.
    """
    path = Path(path)
    # One --format may serve an automaton and a checkpoint together, so a checkpoint's name wins.
    if path.suffix.lower() != ".safetensors" and format_of(path, format) != "safetensors":
        return read_automaton(path, format, Path(symbols) if symbols else None, normalize)
    content = read_bytes(path)
    source = Source.read(code) if code else None
    with located(path):
        return checkpoint.decode(content, source)


@checked
def save(model: LanguageModel, path: PathName, *, format: str | None = None) -> None:
    """An automaton as .yaml, .att or .h5; a learned model as .safetensors."""
    path = Path(path)
    if isinstance(model, Automaton):
        write_automaton(model, path, format)
    elif isinstance(model, LearnedModel) and format_of(path, format) == "safetensors":
        write_atomically(path, checkpoint.encode(model))
    else:
        raise FslmError(f"{path}: only a learner's model can be saved so, and as .safetensors")
