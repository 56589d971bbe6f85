"""This module reads and writes automata in YAML, the format for writing one by hand.

A file looks like this, and JSON with the same keys is read too:

    initial: {q0: 1}
    arcs:
      - [q0, a, q0, 0.5]
    final: {q0: 0.5}
"""

import json
import re
from typing import Any, ClassVar

import yaml

from fslm.core.errors import FslmError
from fslm.formats import seal
from fslm.formats.builder import Builder, check_writable, parse_probability
from fslm.formats.yaml_events import Sections
from fslm.languages.automata.graph import Graph
from fslm.languages.automata.probabilistic import Automaton

_UNLIMITED_WIDTH = 1 << 30  # This keeps PyYAML from folding a long name over several lines.


class _Reader(Sections):
    """A reader that adds the value of each top-level key to a `Builder`.

    `Sections.read` calls `section` for each key, with the YAML parser's first event of the value.
    """

    known: ClassVar[tuple[str, ...]] = ("initial", "arcs", "final", "alphabet", "states")

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.builder = Builder()
        self.lists: dict[str, list[str]] = {}  # the optional sections alphabet and states

    def section(self, key: str, event: Any) -> None:
        if key == "arcs":
            for item in self.items(event, yaml.SequenceStartEvent, "a list of arcs"):
                self.arc(self.texts(item, "an arc: [from, symbol, to, probability]"))
        elif key in ("initial", "final"):
            weights = getattr(self.builder, key)
            for state in self.keys(event, f"states with probabilities, as in {key}: {{q0: 1}}"):
                weights[state] = parse_probability(self.text(self.next(), "a probability"))
        else:
            self.lists[key] = self.texts(event, "a list of names")

    def arc(self, fields: list[str]) -> None:
        if len(fields) != 4:
            raise FslmError(
                f"an arc is [from, symbol, to, probability], but this has {len(fields)} fields"
            )
        source, symbol, target, weight = fields
        self.builder.arc(source, symbol, target, parse_probability(weight))


def parse(text: str) -> Graph:
    """Return the automaton in a YAML text."""
    reader = _Reader(text)
    reader.read()
    return reader.builder.build(reader.lists.get("alphabet"), reader.lists.get("states"))


def _quote(name: str) -> str:
    """Return a name in YAML's double quotes. For printable ASCII, JSON's are the same."""
    if re.fullmatch(r"[ -~]*", name):
        return json.dumps(name)
    return yaml.dump(name, default_style='"', allow_unicode=True, width=_UNLIMITED_WIDTH).rstrip(
        "\n"
    )


def from_json(text: str) -> str:
    """Return JSON as YAML with the same lines, so that an error names the right line.

    JSON is YAML already, except for its tabs and the surrogate pairs in its escapes.
    """
    try:
        content = json.loads(text, parse_int=str)
    except json.JSONDecodeError as error:
        raise FslmError(f"line {error.lineno}: it is not JSON: {error.msg.lower()}") from None
    except RecursionError:
        raise FslmError("its brackets are nested too deeply") from None
    # The YAML reader takes every value as text, so it would see a symbol that is named "null".
    arcs = content.get("arcs") if isinstance(content, dict) else None
    for number, arc in enumerate(arcs if isinstance(arcs, list) else [], start=1):
        if isinstance(arc, list) and None in arc:
            raise FslmError(f'arc {number}: it has a null; for no symbol, write "<eps>"')
    requoted = re.sub(r'"(?:[^"\\]|\\.)*"', lambda found: _quote(json.loads(found[0])), text)
    return requoted.replace("\t", " ")


def _format_weight(weight: float) -> str:
    """Return a weight with all its digits.

    1e-05 is written as 1.0e-05, since other YAML readers take it for text if it has no point.
    """
    text = repr(weight)
    return text if "." in text else text.replace("e", ".0e")


def render(automaton: Automaton) -> str:
    """Return an automaton as YAML, from which `parse` gets back exactly the same weights."""
    check_writable(automaton.alphabet)
    states = [_quote(name) for name in automaton.state_names]
    symbols = [_quote(name) for name in automaton.alphabet]

    def weights(key: str, values: list[float]) -> list[str]:
        pairs = zip(states, values, strict=True)
        return [
            f"{key}:",
            *(f"  {name}: {_format_weight(value)}" for name, value in pairs if value),
        ]

    arcs = zip(*(column.tolist() for column in automaton.arcs), strict=True)
    arc_lines = [
        f"  - [{states[source]}, {symbols[symbol]}, {states[target]}, {_format_weight(weight)}]"
        for source, symbol, target, weight in arcs
    ]
    lines = [
        f"format_version: {seal.FORMAT_VERSION}",
        f"alphabet: [{', '.join(symbols)}]",
        f"states: [{', '.join(states)}]",
        *weights("initial", automaton.initial.tolist()),
        "arcs: # from, symbol, to, probability",
        *arc_lines,
        *weights("final", automaton.final.tolist()),
    ]
    return "\n".join(lines) + "\n"
