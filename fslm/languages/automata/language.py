"""This module lets an automaton be a study's language.

A *study* is one experiment, and a `Language` is its source of strings; `base.py` documents the
methods. A string's *tokens* are its symbols and then EOS, the end of the string.
"""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from fslm.core.errors import FslmError
from fslm.core.strings import NO_TARGET, Strings
from fslm.languages.answers import NamedStates
from fslm.languages.automata.intersection import sample_choice
from fslm.languages.automata.probabilistic import Arcs, Automaton
from fslm.languages.automata.visits import visits_within
from fslm.languages.base import Language
from fslm.languages.choosing import StringChoice

_PREVIEWED_STRINGS = 100


class AutomatonLanguage(Language):
    """A language whose true distribution is an `Automaton`."""

    def __init__(self, automaton: Automaton) -> None:
        self._automaton = automaton

    @property
    def model(self) -> Automaton:
        return self._automaton

    def choose(self, choice: StringChoice, count: int, seed: int, max_length: int) -> Strings:
        if choice.is_everything:
            return super().choose(choice, count, seed, max_length)
        return sample_choice(self.model, choice, count, seed, max_length)

    def preview(self, choice: StringChoice, max_length: int) -> Strings:
        return self.choose(choice, _PREVIEWED_STRINGS if choice.has_runs else 0, 0, max_length)

    def tracked_states(self) -> NamedStates:
        if self.named_states is not None:
            return self.named_states
        if not self.model.deterministic:
            raise FslmError("the automaton is not deterministic, so a prefix has no single state")
        # `minimise` loads scipy, which planning must not wait for unless it needs the states.
        from fslm.languages.automata.minimise import minimise

        minimal = minimise(self.model)
        # The start must be state 0, so it is moved to the front. The dead state, which comes last
        # among the successors, has no label.
        order = np.argsort(minimal.initial == 0, kind="stable")
        renumbered = np.append(np.argsort(order), NO_TARGET)
        names = tuple(minimal.state_names[state] for state in order)
        return NamedStates(names, minimal.alphabet, renumbered[minimal.successors[order, :-1]])

    def facts(self) -> dict[str, Any]:
        # `summary` loads scipy, which is slow, so it is imported only when it is needed.
        from fslm.languages.automata.summary import facts_of

        return facts_of(self.model)

    def arrays(self) -> dict[str, Any]:
        automaton = self.model
        arrays = {
            "alphabet": automaton.alphabet,
            "state_names": automaton.state_names,
            "initial": automaton.initial,
            "final": automaton.final,
        }
        for name, column in automaton.arcs._asdict().items():
            arrays[f"arcs/{name}"] = column
        if automaton.logits is not None:
            arrays["logits"] = automaton.logits
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any]) -> Self:
        automaton = Automaton(
            arrays["alphabet"],
            arrays["initial"],
            arrays["final"],
            [arrays[f"arcs/{name}"] for name in Arcs._fields],
            state_names=arrays["state_names"],
            logits=arrays.get("logits"),
        )
        return cls(automaton)


def mean_tokens(automaton: Automaton, max_length: int) -> float:
    """Return the mean number of tokens in a string that is cut at `max_length` tokens."""
    source, _, target, weight = automaton.arcs
    return float(visits_within(max_length, automaton.initial, source, target, weight).sum())
