"""Measure an automaton's theoretical properties. All models of a language share this file."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from fslm.core.examples import Objective
from fslm.languages.automata.probabilistic import Automaton
from fslm.languages.base import Capability, LanguageSummary
from fslm.learners.base import Learner
from fslm.study.measures.base import Measure, SamplingSeed

if TYPE_CHECKING:
    from fslm.study.inputs import Inputs


class Theory(Measure):
    """This measure gives the properties of an automaton that may explain how hard it is to learn.

    They are the size of its syntactic monoid, whether that is aperiodic or solvable, whether the
    language is R-trivial or in C-RASP, and its local entropies. A local entropy is that of the next
    token, given only the last few symbols.
    """

    theory: bool = False
    """Whether the paper's random automata get the theory columns too: `monoid_size`, `aperiodic`,
    `solvable`, `r_trivial`, `crasp` and `local_entropy_2` to `local_entropy_5`. Named automata and
    those from files always have them.
    """

    version: ClassVar[int] = 2  # The files of version 1 lack `r_trivial` and `crasp`.
    needs: ClassVar[str] = "an automaton"
    inputs: ClassVar[tuple[str, ...]] = ("language",)
    columns: ClassVar[tuple[str, ...]] = (
        "monoid_size",
        "aperiodic",
        "solvable",
        "r_trivial",
        "crasp",
        *(f"local_entropy_{window}" for window in range(2, 6)),
    )

    def recipe(self) -> dict[str, Any]:
        # The recipe is the settings that decide the stored file. `theory` decides only which
        # languages get a file, so it is left out.
        return {name: value for name, value in super().recipe().items() if name != "theory"}

    def takes(self, objective: Objective, language: LanguageSummary) -> bool:
        return True

    def applies(self, language: LanguageSummary, learner: Learner) -> bool:
        # `drawn` is true for the paper's random automata, which are measured only on request.
        return Capability.STATES in language.capabilities and (self.theory or not language.drawn)

    def recipe_extras(self, learner: Learner, sampling: SamplingSeed) -> dict[str, Any]:
        return {}

    @classmethod
    def compute(cls, recipe: Mapping[str, Any], inputs: "Inputs") -> dict[str, Any]:
        from fslm.languages.automata.theory import theory

        automaton = inputs.language.model
        assert isinstance(automaton, Automaton)
        facts = theory(automaton)
        windows = facts.pop("local_entropy")
        return facts | {f"local_entropy_{window}": value for window, value in windows.items()}
