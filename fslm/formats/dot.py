"""Unweighted automata in Graphviz's DOT, as AALpy and LearnLib write a DFA."""

import re
from collections.abc import Iterator
from typing import Any

import pyparsing
from pydot import Edge, Node
from pydot.dot_parser import graphparser

from fslm.core import limits
from fslm.core.errors import FslmError, brief, warn
from fslm.formats.builder import Builder
from fslm.languages.automata.graph import Graph

_HIDDEN = ("none", "point", "plain", "plaintext")


def _plain(word: object) -> str:
    if not isinstance(word, str | int):
        raise FslmError("an edge joins a group of states; write one edge for each")
    quoted = re.fullmatch(r'"(.*)"', str(word), re.DOTALL)
    return re.sub(r'\\(["\\])', r"\1", quoted[1]) if quoted else str(word)


def _statements(graph: Any, defaults: dict[str, dict[str, str]]) -> Iterator[tuple[Any, ...]]:
    """The states that each names, the defaults for a new one, and its own attributes."""
    parts = [*graph.get_nodes(), *graph.get_edges(), *graph.get_subgraphs()]
    for part in sorted(parts, key=lambda part: part.get_sequence()):
        own = {name: _plain(value or "") for name, value in part.get_attributes().items()}
        if isinstance(part, Edge):
            ends = [_plain(part.get_source()), _plain(part.get_destination())]
            yield ends, defaults["node"], defaults["edge"] | own
        elif not isinstance(part, Node):
            yield from _statements(part, dict(defaults))
        elif part.get_name() in defaults:
            defaults[part.get_name()] = defaults[part.get_name()] | own
        else:
            yield [_plain(part.get_name())], defaults["node"], own


def _graph(text: str) -> Any:
    limits.check("a DOT file's length", len(text), limits.DOT_CHARACTERS)
    try:
        graph, *more = graphparser.parse_string(text, parse_all=True)
    except pyparsing.ParseBaseException as error:
        raise FslmError(f"line {error.lineno}: this is not DOT: {brief(error.line)}") from None
    except RecursionError:
        raise FslmError("its braces are nested too deeply") from None
    if more or graph.get_type() != "digraph":
        raise FslmError("expected one digraph")
    return graph


def parse(text: str) -> Graph:
    nodes: dict[str, dict[str, str]] = {}
    edges = set()
    for names, defaults, own in _statements(_graph(text), {"node": {}, "edge": {}, "graph": {}}):
        for name in names:
            nodes.setdefault(name, dict(defaults)).update({} if names[1:] else own)
        edges |= {(*names, own.get("label"))} if names[1:] else set()
    shapes = {name: own.get("shape", "").lower() for name, own in nodes.items()}
    hidden = {n for n in nodes if n.startswith("__start") or shapes[n] in _HIDDEN}
    hidden |= {name for name, own in nodes.items() if own.get("style") == "invis"}
    builder = Builder()
    for name, own in nodes.items():
        if shapes[name] == "doublecircle" or own.get("peripheries") == "2":
            builder.final[name] = 1.0
    for source, target, label in sorted(edges, key=str):
        if source in hidden and label and re.fullmatch(r"[0-9.e+-]+", label):
            raise FslmError("it is a drawing, with rounded weights; give the automaton's own file")
        if source in hidden:
            builder.initial[target] = 1.0
        elif label is None:
            raise FslmError(f"the edge from {source!r} to {target!r} has no label")
        else:
            builder.arc(source, label, target, 1.0)
    if not builder.final:
        raise FslmError(
            "no state has shape=doublecircle, so none accepts; fslm reads DFAs, and not Mealy or "
            "Moore machines"
        )
    if not builder.initial:
        raise FslmError("no state is the start; mark it with an edge, as in __start0 -> s0")
    for label in [name for name in builder.symbols if re.search(r".(,|\\n).", name)][:1]:
        warn(f"the label {label!r} is read as one symbol; for several, write an edge for each")
    return builder.build()
