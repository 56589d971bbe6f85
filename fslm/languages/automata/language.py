"""An automaton as a study's language."""

from collections.abc import Mapping
from typing import Any, Self

from fslm.languages.automata.probabilistic import Arcs, Automaton
from fslm.languages.automata.visits import visits_within
from fslm.languages.base import Language


class AutomatonLanguage(Language):
    def __init__(self, automaton: Automaton) -> None:
        self._automaton = automaton

    @property
    def model(self) -> Automaton:
        return self._automaton

    def facts(self) -> dict[str, Any]:
        from fslm.languages.automata.summary import facts_of  # it imports scipy; planning must not

        return facts_of(self.model)

    def arrays(self) -> dict[str, Any]:
        automaton = self.model
        return {
            "alphabet": automaton.alphabet,
            "state_names": automaton.state_names,
            "initial": automaton.initial,
            "final": automaton.final,
            **{f"arcs/{name}": column for name, column in automaton.arcs._asdict().items()},
            **({} if automaton.logits is None else {"logits": automaton.logits}),
        }

    @classmethod
    def restored(cls, arrays: Mapping[str, Any]) -> Self:
        alphabet, initial, final = (arrays[name] for name in ("alphabet", "initial", "final"))
        arcs = [arrays[f"arcs/{name}"] for name in Arcs._fields]
        names, logits = arrays["state_names"], arrays.get("logits")
        return cls(Automaton(alphabet, initial, final, arcs, state_names=names, logits=logits))


def mean_tokens(automaton: Automaton, max_length: int) -> float:
    source, _, target, weight = automaton.arcs
    return float(visits_within(max_length, automaton.initial, source, target, weight).sum())
