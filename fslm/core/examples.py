"""This module defines `Examples`, strings that have a target at some of their positions.

An *objective* says what a model is asked. Under `next_symbol` every token is a target, and the data
is plain `Strings`. The other objectives are objectives of *labels*:

- `answer`: the next token, but only where it belongs to the language's answer.
- `state`: after each symbol, the automaton's state. With *blanks*, a blank is read after each
  symbol, and the state is asked there.
- `recognition`: after the last symbol, whether the string is in the language.

A model reads BOS (beginning of string) and then the symbols, so a string of n symbols has n + 1
positions, as in `Strings`. For the string "1 0 1" under the parity automaton:

    input                BOS   1     0     1
    target, state        -     odd   odd   even
    target, recognition  -     -     -     accept

A network has one vocabulary for inputs and outputs. So labels that are not symbols, and the blank,
are appended to the alphabet, and everything that trains on `Strings` can train on `Examples`.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np

from fslm.core.errors import FslmError
from fslm.core.strings import (
    NO_TARGET,
    Strings,
    concatenate_strings,
    format_alphabet,
    format_count,
    read_only,
    symbol_indices,
)

Objective = Literal["next_symbol", "answer", "state", "recognition"]
OBJECTIVES: frozenset[Objective] = frozenset(get_args(Objective))
# These are the labels of `recognition`, so the label's number is 1 for an accepted string.
REJECT_ACCEPT = ("reject", "accept")
# If the end of the string belongs to an answer, it is the label with this name. No symbol has it.
END_LABEL = ""


@dataclass(frozen=True)
class Labelling:
    """What a model of labels is asked, and the names that it may give as answers.

    A *label* is an index into `labels`, and a *token* is an index into `alphabet`.
    """

    objective: Objective
    symbols: tuple[str, ...]  # the language's own alphabet
    # Under `answer` these are some of the symbols, and perhaps `END_LABEL`. Otherwise they are any
    # names, such as those of states, and have nothing to do with a symbol of the same name.
    labels: tuple[str, ...]
    blanks: bool = False

    @cached_property
    def alphabet(self) -> tuple[str, ...]:
        """The symbols, then the labels unless they are symbols, and then any blank."""
        added = [] if self.objective == "answer" else [f"label {name}" for name in self.labels]
        if self.blanks:
            added.append("blank")
        # The added names get as many brackets as it takes to differ from all the user's symbols.
        while True:
            added = [f"<{name}>" for name in added]
            if set(added).isdisjoint(self.symbols):
                return (*self.symbols, *added)

    @cached_property
    def label_tokens(self) -> np.ndarray:
        """The token that stands for each label, which is its column in a network's output."""
        if self.objective != "answer":
            return read_only(len(self.symbols) + np.arange(len(self.labels)))
        tokens = {name: token for token, name in enumerate(self.symbols)}
        tokens[END_LABEL] = len(self.alphabet)
        return read_only(np.array([tokens[name] for name in self.labels], np.int64))

    def as_inputs(self, strings: Strings) -> Strings:
        """Return plain strings as a model reads them: over `alphabet`, and with any blanks."""
        strings = strings.over(self.symbols)
        if not self.blanks:
            return Strings(self.alphabet, strings.symbols, strings.offsets, strings.cut)
        symbols = np.full(2 * len(strings.symbols), len(self.alphabet) - 1)
        symbols[::2] = strings.symbols
        return Strings(self.alphabet, symbols, 2 * strings.offsets, strings.cut)

    def examples(self, strings: Strings, labels: np.ndarray) -> "Examples":
        """Return examples, given a label or `NO_TARGET` for each position of these plain strings.

        With blanks, a label that follows a symbol is moved to the blank after that symbol.
        """
        inputs = self.as_inputs(strings)
        if self.blanks:
            moved = np.full(len(inputs.targets), NO_TARGET)
            moved[reads_bos_or_blank(inputs)] = labels
            labels = moved
        return self.for_inputs(inputs, labels)

    def for_inputs(self, inputs: Strings, labels: np.ndarray) -> "Examples":
        """Return examples, given what `as_inputs` returns and a label for each position."""
        return Examples(inputs.alphabet, inputs.symbols, inputs.offsets, inputs.cut, self, labels)

    def at_ends(self, strings: Strings, labels: np.ndarray) -> "Examples":
        """Return examples in which each string has one label, after its last symbol."""
        per_position = np.full(len(strings.targets), NO_TARGET)
        per_position[strings.token_offsets[1:] - 1] = labels
        return self.examples(strings, per_position)

    def restrict(self, log_probs: np.ndarray) -> np.ndarray:
        """Return log-probabilities [rows, labels], given some over all tokens [rows, vocabulary].

        Each row is conditioned on the token being a label. If the model gives every label
        probability zero, they all stay impossible.
        """
        chosen = log_probs[:, self.label_tokens]
        totals = np.logaddexp.reduce(chosen, axis=1, keepdims=True)
        return chosen - np.where(np.isneginf(totals), 0.0, totals)

    def as_json(self) -> dict[str, Any]:
        names = {"symbols": list(self.symbols), "labels": list(self.labels)}
        return {"objective": self.objective, **names, "blanks": self.blanks}

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> "Labelling":
        symbols, labels = tuple(values["symbols"]), tuple(values["labels"])
        return cls(values["objective"], symbols, labels, values["blanks"])


@dataclass(frozen=True, eq=False, repr=False)
class Examples(Strings):
    """A batch of complete strings, with a label at some of their positions.

    Make one with `Labelling.examples` or `Labelling.at_ends`. Its `alphabet` is the labelling's,
    and its `symbols` include any blanks. Its `inputs` come from the symbols alone, so no label is
    ever read by a model. Its `targets` are the labels' tokens, or `NO_TARGET`.
    """

    labelling: Labelling
    labels: np.ndarray  # for each position, an index into `labelling.labels` or `NO_TARGET`

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "labels", read_only(np.ascontiguousarray(self.labels, np.int32)))
        if self.cut.any():
            raise FslmError("a string that was cut cannot be labelled")
        if self.alphabet != self.labelling.alphabet:
            raise FslmError("the examples' alphabet is not that of their labels")
        if self.labels.shape != (self.token_offsets[-1],):
            raise FslmError("there must be one label, or none, for each position of the strings")
        if ((self.labels < NO_TARGET) | (self.labels >= len(self.labelling.labels))).any():
            raise FslmError(f"a label is outside the {len(self.labelling.labels)} that are named")

    def __repr__(self) -> str:
        return (
            f"<Examples for {self.labelling.objective}: {format_count(len(self), 'string')} over "
            f"{format_alphabet(self.labelling.symbols)}>"
        )

    @cached_property
    def strings(self) -> Strings:
        """The same inputs as plain `Strings`, whose targets are the next tokens."""
        return Strings(self.alphabet, self.symbols, self.offsets, self.cut)

    @cached_property
    def inputs(self) -> np.ndarray:
        return self.strings.inputs

    @cached_property
    def targets(self) -> np.ndarray:
        tokens = self.labelling.label_tokens[self.labels]
        return read_only(np.where(self.has_target, tokens, NO_TARGET).astype(np.int32))

    @cached_property
    def has_target(self) -> np.ndarray:
        """Whether each position has a label."""
        return read_only(self.labels != NO_TARGET)

    @property
    def target_labels(self) -> np.ndarray:
        """The labels of the positions that have one, string after string."""
        return self.labels[self.has_target]

    @property
    def target_counts(self) -> np.ndarray:
        """The number of labels in each string."""
        return self.sum_per_string(self.has_target).astype(np.int64)

    def take(self, indices: np.ndarray) -> "Examples":
        labels = self.labels[self.tokens_of(indices)]
        return self.labelling.for_inputs(self.strings.take(indices), labels)

    def accepted(self) -> Strings:
        """Return the positive strings of examples for recognition, without their labels."""
        part = self.take(np.flatnonzero(self.target_labels))
        return Strings(self.labelling.symbols, part.symbols, part.offsets, part.cut)

    def with_symbols(self, symbols: Sequence[str]) -> "Examples":
        """Return the same examples for a language with these symbols, which match by name."""
        plain = self.without_blanks()
        strings = Strings(self.labelling.symbols, plain.symbols, plain.offsets, plain.cut)
        return replace(self.labelling, symbols=tuple(symbols)).examples(strings, plain.labels)

    def relabelled(self, labelling: Labelling) -> "Examples":
        """Return the same examples under another labelling. Symbols and labels match by name."""
        plain = self.without_blanks().with_symbols(labelling.symbols)
        numbers = symbol_indices(self.labelling.labels, labelling.labels)
        unknown = plain.target_labels[numbers[plain.target_labels] < 0]
        if len(unknown):
            raise FslmError(f"the model has no label {self.labelling.labels[unknown[0]]!r}")
        strings = Strings(labelling.symbols, plain.symbols, plain.offsets, plain.cut)
        return labelling.examples(
            strings, np.where(plain.has_target, numbers[plain.labels], NO_TARGET)
        )

    def without_blanks(self) -> "Examples":
        """Return the examples without their blanks, and with the same labels in the same order."""
        if not self.labelling.blanks:
            return self
        old = self.labelling
        plain = Strings(old.symbols, self.symbols[::2], self.offsets // 2, self.cut)
        labelling = Labelling(old.objective, old.symbols, old.labels)
        return labelling.examples(plain, self.labels[reads_bos_or_blank(self)])

    def prefixes(self, lengths: np.ndarray, cut: np.ndarray) -> Strings:
        # The inherited method would drop the labels without a word.
        raise FslmError("labelled strings cannot be cut")

    def over(self, alphabet: Sequence[str]) -> "Examples":
        if tuple(alphabet) != self.alphabet:
            raise FslmError("these labelled strings have other symbols or labels than the model")
        return self


def concatenate_examples(batches: Sequence[Examples]) -> Examples:
    """Return the examples of one or more batches with the same labelling, as one batch."""
    joined = concatenate_strings(batches)
    labels = np.concatenate([batch.labels for batch in batches])
    return batches[0].labelling.for_inputs(joined, labels)


def example_arrays(parts: Mapping[str, Strings | None]) -> dict[str, Any]:
    """Return what a file stores of these batches beside `string_arrays`: nothing if unlabelled."""
    arrays: dict[str, Any] = {}
    for part, strings in parts.items():
        if isinstance(strings, Examples):
            arrays["labelling"] = (json.dumps(strings.labelling.as_json()),)
            arrays[f"{part}/labels"] = strings.labels
    return arrays


def with_stored_labels(strings: Strings, arrays: Mapping[str, Any], part: str) -> Strings:
    """Return a stored batch with its labels, if `example_arrays` stored any."""
    if "labelling" not in arrays:
        return strings
    labelling = Labelling.from_json(json.loads(arrays["labelling"][0]))
    return labelling.for_inputs(strings, arrays[f"{part}/labels"])


def labelling_of(strings: Strings) -> Labelling | None:
    """Return the labelling of examples, or None for plain strings."""
    return strings.labelling if isinstance(strings, Examples) else None


def plain_strings(strings: Strings) -> Strings:
    """Return what a model reads of a batch, without any labels."""
    return strings.strings if isinstance(strings, Examples) else strings


def count_targets(strings: Strings) -> int:
    """Return the number of positions that have a target, over which a loss is averaged."""
    return int(np.count_nonzero(strings.targets != NO_TARGET))


def with_targets(strings: Strings) -> Strings:
    """Return a batch without the examples that have no label, such as an empty string's states."""
    if not isinstance(strings, Examples):
        return strings
    return strings.take(np.flatnonzero(strings.target_counts))


def objective_of(strings: Strings) -> Objective:
    labelling = labelling_of(strings)
    return labelling.objective if labelling else "next_symbol"


def reads_bos_or_blank(inputs: Strings) -> np.ndarray:
    """Return whether each position of strings with blanks has just read BOS or a blank.

    Those positions correspond, in order, to the positions of the same strings without blanks.
    """
    return inputs.positions % 2 == 0
