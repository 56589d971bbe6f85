"""This module reads a hidden Markov model (HMM), in YAML or JSON, as an automaton.

The file has an initial distribution, and tables of transitions and emissions with a row for each
state. Each table, and each row, is either a list or a mapping by name.

An HMM never stops, but a language needs finite strings. So every state gets the same probability of
stopping, which is chosen to give the strings the mean length `mean_length`.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
import yaml

from fslm.core import limits
from fslm.core.errors import FslmError, error_context, warn
from fslm.core.strings import natural_sort_key
from fslm.formats.builder import is_epsilon, parse_probability
from fslm.formats.yaml_events import Sections, has_key
from fslm.languages.automata.graph import Graph
from fslm.languages.automata.hidden_markov import graph_of_hmm
from fslm.languages.automata.weighting import NORMALIZE
from fslm.languages.mean_length import DEFAULT_MEAN_LENGTH

_TOLERANCE = 1e-6  # how far a row's sum may be from one
_MOST_KEYS_TRIED = 10  # `is_hmm` parses the file once for each key that it looks for.
_REQUIRED_KEYS = ("initial", "transitions", "emissions")
_Row = list[float] | dict[str, float]
# These are hmmlearn's names for the tables. A fitted model's attributes end in an underscore.
_HMMLEARN = {"startprob": "initial", "transmat": "transitions", "emissionprob": "emissions"}
_ALIASES = {name + end: key for name, key in _HMMLEARN.items() for end in ("", "_")}
_SIZES = ("n_components", "n_features")  # hmmlearn's sizes, which the tables imply
# This matches a key that suggests an HMM, at any depth of the file.
_HMM_KEY = re.compile(r"""\b((?i:emi[st]\w*|startprob_?|transmat_?|pi))["']?\s*:""")
_KEYS_HINT = "an HMM has initial, transitions and emissions"


def is_hmm(text: str) -> bool:
    """Return whether a YAML text has a top-level key that only an HMM would have.

    A misspelt key such as `emission` counts too, so that the error message is about an HMM.
    """
    candidates = sorted(set(_HMM_KEY.findall(text)))
    return any(has_key(text, key) for key in candidates[:_MOST_KEYS_TRIED])


class _Reader(Sections):
    """A reader that keeps the value of each top-level key in `values`.

    Its methods take the YAML parser's first `event` of a value, and consume the rest of that value.
    """

    known: ClassVar[tuple[str, ...]] = (
        *_REQUIRED_KEYS,
        "states",
        "alphabet",
        "mean_length",
        *_ALIASES,
        *_SIZES,
    )

    hints: ClassVar[dict[str, str]] = {
        "final": "an HMM stops alike everywhere, by mean_length",
        **dict.fromkeys(("pi", "A", "B"), f"{_KEYS_HINT}, which textbooks call pi, A and B"),
        **dict.fromkeys(
            ("means", "means_", "covars", "covars_", "lambdas", "lambdas_"),
            "fslm reads an HMM that emits symbols, as hmmlearn's CategoricalHMM does",
        ),
    }

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.values: dict[str, Any] = {}

    def section(self, key: str, event: Any) -> None:
        key = _ALIASES.get(key, key)
        if key in self.values:
            raise FslmError(f"{key} is given twice, under two names")
        if key in _SIZES:
            self.number(event)  # The size is read and then ignored.
        elif key in ("states", "alphabet"):
            self.values[key] = self.texts(event, "a list of names")
        elif key == "mean_length":
            self.values[key] = self.number(event)
            limits.check(key, self.values[key], limits.MEAN_LENGTH)
        elif key == "initial":
            self.values[key] = self.row(event)
        else:
            self.values[key] = self.each(event, self.row)

    def number(self, event: Any) -> float:
        return parse_probability(self.text(event, "a number"))

    def row(self, event: Any) -> tuple[int, _Row]:
        """Return a row of probabilities, after its line's number for error messages."""
        return self.line, self.each(event, self.number)

    def each(self, event: Any, read: Any) -> Any:
        """Return a list or a mapping, with `read` applied to each of its values."""
        what = "a list, or a mapping by name"
        if isinstance(event, yaml.MappingStartEvent):
            return {name: read(self.next()) for name in self.keys(event, what)}
        return [read(item) for item in self.items(event, yaml.SequenceStartEvent, what)]


def _values(table: Any) -> list[Any]:
    return list(table.values()) if isinstance(table, dict) else table


def _names(given: list[str] | None, rows: Sequence[Any], key: str) -> list[str]:
    """Return the names of the states or of the symbols, which index these rows.

    They are the `given` names, or else the rows' sorted keys, or else the numbers from 0. `key` is
    "states" or "alphabet", whichever the file would use to give the names.
    """
    if given is not None:
        return given
    if all(isinstance(row, dict) for row in rows):
        return sorted({name for row in rows for name in row}, key=natural_sort_key)
    numbers = [str(number) for number in range(max(map(len, rows)))]
    if not all(isinstance(row, list) or row.keys() <= set(numbers) for row in rows):
        raise FslmError(f"it has both lists and names; give their order as {key}: [first, second]")
    return numbers


def _indexed_entries(row: Any, index_of: dict[str, int], what: str) -> Iterator[tuple[int, Any]]:
    """Return the index and value of each entry of a list or a mapping by name."""
    if isinstance(row, list):
        if len(row) != len(index_of):
            raise FslmError(f"it has {len(row)} entries, but there are {len(index_of)} {what}")
        return enumerate(row)
    for name in row:
        if name not in index_of:
            raise FslmError(f"{name!r} is not one of the {what}")
    return ((index_of[name], value) for name, value in row.items())


def _distribution(
    key: str, given: tuple[int, _Row], index_of: dict[str, int], normalize: bool
) -> np.ndarray:
    """Return one row of the table `key` as a vector that sums to one.

    `given` is the row's line number and its entries, and `index_of` numbers the table's columns.
    """
    line, row = given
    weights = np.zeros(len(index_of))
    with error_context(f"line {line}: {key}"):
        for index, weight in _indexed_entries(
            row, index_of, "symbols" if key == "emissions" else "states"
        ):
            weights[index] = weight
        total = weights.sum()
        if total == 0 or (abs(total - 1) > _TOLERANCE and not normalize):
            raise FslmError(
                f"this row sums to {total:.10g}, not 1; each state has a row, not a column, and "
                f"{NORMALIZE} rescales it, but pushing does not"
            )
    return weights / total


def parse(text: str, normalize: bool, mean_length: float | None) -> Graph:
    """Return the HMM's automaton. A `mean_length` that is given overrides the file's."""
    reader = _Reader(text)
    reader.read()
    values = reader.values
    for key in _REQUIRED_KEYS:
        if not values.get(key):
            raise FslmError(f"{_KEYS_HINT}, but {key} is missing")

    _, initial_row = values["initial"]
    indexed_by_state = [initial_row, values["transitions"], values["emissions"]]
    indexed_by_state += [row for _, row in _values(values["transitions"])]
    states = _names(values.get("states"), indexed_by_state, "states")
    indexed_by_symbol = [row for _, row in _values(values["emissions"])]
    alphabet = _names(values.get("alphabet"), indexed_by_symbol, "alphabet")
    if len(set(states)) < len(states) or len(set(alphabet)) < len(alphabet):
        raise FslmError("a symbol or a state is named twice")
    for name in filter(is_epsilon, alphabet):
        warn(f"{name!r} is read as a symbol, since an HMM emits one at every step")
    limits.check("states × symbols", len(states) * len(alphabet), limits.STATES_TIMES_SYMBOLS)
    limits.check("states × states", len(states) ** 2, limits.ARCS)
    state_index = {name: index for index, name in enumerate(states)}
    symbol_index = {name: index for index, name in enumerate(alphabet)}

    def table(key: str, columns: dict[str, int]) -> np.ndarray:
        with error_context(key):
            rows = dict(_indexed_entries(values[key], state_index, "states"))
            for name, index in state_index.items():
                if index not in rows:
                    raise FslmError(f"the state {name!r} has no row")
        return np.array(
            [_distribution(key, rows[index], columns, normalize) for index in sorted(rows)]
        )

    initial = _distribution("initial", values["initial"], state_index, normalize)
    transitions = table("transitions", state_index)  # (states, states)
    emissions = table("emissions", symbol_index)  # (states, symbols)
    if mean_length is None:
        mean_length = values.get("mean_length", DEFAULT_MEAN_LENGTH)
    return graph_of_hmm(alphabet, initial, transitions, emissions, mean_length, states)
