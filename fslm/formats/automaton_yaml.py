"""Automata written by hand. Every scalar is read as text, so `no`, `on` and `01` stay names."""

import json
import re
from collections.abc import Iterator
from typing import Any

import yaml

from fslm.core.errors import FslmError, suggestion
from fslm.formats import seal
from fslm.formats.builder import Builder, probability, refuse_epsilon
from fslm.formats.config_yaml import yaml_fault
from fslm.languages.automata.probabilistic import Automaton

_KEYS = ("initial", "arcs", "final", "alphabet", "states", "format_version")
_LOADER: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


class _Reader:
    """Works from the parser's events: a tree of nodes for a million arcs takes gigabytes."""

    def __init__(self, text: str) -> None:
        self.events: Iterator[Any] = yaml.parse(text, _LOADER)
        self.line = 1
        self.builder = Builder()
        self.lists: dict[str, list[str]] = {}
        self.anchors: dict[str, str] = {}

    def next(self) -> Any:
        event = next(self.events)
        self.line = event.start_mark.line + 1
        return event

    def text(self, event: Any, what: str) -> str:
        if isinstance(event, yaml.AliasEvent) and event.anchor in self.anchors:
            return self.anchors[event.anchor]
        if not isinstance(event, yaml.ScalarEvent):
            raise FslmError(f"expected {what}")
        if event.anchor:
            self.anchors[event.anchor] = event.value
        return event.value

    def items(self, event: Any, opening: type, what: str) -> Iterator[Any]:
        """The first event of each item of a list or a mapping; nothing if it was left blank."""
        if isinstance(event, yaml.ScalarEvent) and event.value == "":
            return
        if not isinstance(event, opening):
            raise FslmError(f"expected {what}")
        while not isinstance(event := self.next(), yaml.CollectionEndEvent):
            yield event

    def keys(self, event: Any, what: str) -> Iterator[str]:
        seen = set()
        for item in self.items(event, yaml.MappingStartEvent, what):
            key = self.text(item, what)
            if key in seen:
                raise FslmError(f"{key!r} is given twice")
            seen.add(key)
            yield key

    def texts(self, event: Any, what: str) -> list[str]:
        return [self.text(item, what) for item in self.items(event, yaml.SequenceStartEvent, what)]

    def section(self, key: str) -> None:
        if key not in _KEYS:
            raise FslmError(f"unknown key {key!r}; {suggestion(key, _KEYS)}")
        event = self.next()
        if key == "format_version":
            seal.check_version(self.text(event, "a number"))
        elif key == "arcs":
            for item in self.items(event, yaml.SequenceStartEvent, "a list of arcs"):
                self.arc(self.texts(item, "an arc: [from, symbol, to, probability]"))
        elif key in ("initial", "final"):
            weights = getattr(self.builder, key)
            for state in self.keys(event, f"states with probabilities, as in {key}: {{q0: 1}}"):
                weights[state] = probability(self.text(self.next(), "a probability"))
        else:
            self.lists[key] = self.texts(event, "a list of names")
            for symbol in self.lists[key] if key == "alphabet" else ():
                refuse_epsilon(symbol)

    def arc(self, fields: list[str]) -> None:
        if len(fields) != 4:
            raise FslmError(
                f"an arc is [from, symbol, to, probability], but this has {len(fields)} fields"
            )
        refuse_epsilon(fields[1])
        self.builder.arc(fields[0], fields[1], fields[2], probability(fields[3]))

    def read(self) -> None:
        self.next()
        if isinstance(self.next(), yaml.StreamEndEvent):
            raise FslmError("the file holds nothing but comments")
        for key in self.keys(self.next(), "the keys initial, arcs and final"):
            self.section(key)
        self.next()
        if not isinstance(self.next(), yaml.StreamEndEvent):
            raise FslmError("a second document begins here; a file holds one automaton")


def parse(text: str, normalize: bool) -> Automaton:
    reader = _Reader(text)
    try:
        reader.read()
    except yaml.YAMLError as error:
        raise yaml_fault(error) from None
    except FslmError as error:
        raise type(error)(f"line {reader.line}: {error}") from None
    return reader.builder.build(normalize, reader.lists.get("alphabet"), reader.lists.get("states"))


def _quoted(name: str) -> str:
    if re.fullmatch(r"[ -~]*", name):
        return json.dumps(name)
    return yaml.dump(name, default_style='"', allow_unicode=True, width=1 << 30).rstrip("\n")


def _number(weight: float) -> str:
    """Every bit, and with a point, which other YAML readers need to see a number."""
    text = repr(weight)
    return text if "." in text else text.replace("e", ".0e")


def render(automaton: Automaton) -> str:
    for symbol in automaton.alphabet:
        refuse_epsilon(symbol)
    states = [_quoted(name) for name in automaton.state_names]
    symbols = [_quoted(name) for name in automaton.alphabet]

    def weights(key: str, values: list[float]) -> list[str]:
        pairs = zip(states, values, strict=True)
        return [f"{key}:", *(f"  {name}: {_number(value)}" for name, value in pairs if value)]

    arcs = zip(*(column.tolist() for column in automaton.arcs), strict=True)
    lines = [
        f"format_version: {seal.FORMAT_VERSION}",
        f"alphabet: [{', '.join(symbols)}]",
        f"states: [{', '.join(states)}]",
        *weights("initial", automaton.initial.tolist()),
        "arcs: # from, symbol, to, probability",
        *(f"  - [{states[q]}, {symbols[a]}, {states[r]}, {_number(w)}]" for q, a, r, w in arcs),
        *weights("final", automaton.final.tolist()),
    ]
    return "\n".join(lines) + "\n"
