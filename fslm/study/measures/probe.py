"""Measure with linear probes whether a network's layers encode the language's state.

A probe is a linear map from a layer's activations to the state of the true automaton. Its control
is the same probe on a newly initialised network, even if training started from another model.
`Measure`, in `base.py`, explains the methods that this measure overrides, and
`fslm.evaluation.probes` fits the probes.
"""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from fslm.core.errors import NoHiddenStatesError, UncomputableError
from fslm.core.examples import Objective
from fslm.languages.automata.probabilistic import Automaton
from fslm.languages.base import Capability, LanguageSummary
from fslm.learners.base import Learner, LearnerCapability
from fslm.study.measures.base import Measure, SamplingMeasure, SamplingSeed, Workload

if TYPE_CHECKING:
    import pandas as pd

    from fslm.report.panels import Section
    from fslm.report.results import Results
    from fslm.study.inputs import Inputs


_SECONDS = 8  # a rough time for one model


class Probe(SamplingMeasure):
    """This measure fits a linear probe for the automaton's state on each layer of a network.

    A high score with a high KL means that the network has the states but gets the probabilities
    wrong. A score near that of the untrained control means that it lacks the states.
    """

    probe: bool = False
    """Whether to probe each network that is trained on an automaton. No model is trained again.
    This adds `probes.csv` and the columns `probe_score` and `probe_layer` (of the best layer),
    `probe_control` (the untrained network's best), `probe_chance`, `probe_measure` and
    `kl_share_with_state`.
    """

    needs: ClassVar[str] = "a network and an automaton"
    inputs: ClassVar[tuple[str, ...]] = ("language", "model")
    columns: ClassVar[tuple[str, ...]] = (
        "probe_score",
        "probe_control",
        "probe_chance",
        "probe_layer",
        "probe_measure",
        "kl_share_with_state",
    )
    unlisted: ClassVar[tuple[str, ...]] = ("probe_layers", "probe_note")
    test_sets: ClassVar = {"probe_score": "fresh", "probe_control": "fresh"}

    def parts(self, evaluation: Any) -> Mapping[str, Measure]:
        return {"": self.with_string_count(evaluation)} if self.probe else {}

    def takes(self, objective: Objective, language: LanguageSummary) -> bool:
        return True

    def applies(self, language: LanguageSummary, learner: Learner) -> bool:
        return (
            Capability.STATES in language.capabilities
            and LearnerCapability.HIDDEN_STATES in learner.capabilities
        )

    def recipe_extras(self, learner: Learner, sampling: SamplingSeed) -> dict[str, Any]:
        extras = super().recipe_extras(learner, sampling)
        if learner.control_version > 1:
            extras["control_version"] = learner.control_version
        return extras

    def cost(self, workload: Workload) -> tuple[float, float]:
        tokens_in_memory = workload.length * self._strings
        return _SECONDS, tokens_in_memory

    @classmethod
    def compute(cls, recipe: Mapping[str, Any], inputs: "Inputs") -> dict[str, Any]:
        from fslm.evaluation.probes import fit_probes

        strings, language = inputs.scored_strings(recipe)
        assert isinstance(language, Automaton)
        try:
            found = fit_probes(language, inputs.model, strings, inputs.seed_for("control"))
        except (NoHiddenStatesError, UncomputableError) as error:
            return {"probe_note": str(error)}
        best = max(found.layers, key=lambda layer: layer["score"])
        return {
            "probe_score": best["score"],
            "probe_control": max(layer["control"] for layer in found.layers),
            "probe_chance": found.chance,
            "probe_layer": best["layer"],
            "probe_measure": found.measure,
            "kl_share_with_state": found.kl_share_with_state,
            "probe_layers": found.layers,
        }

    @classmethod
    def sections(cls, results: "Results", shown_rows: "pd.DataFrame") -> Iterator["Section"]:
        from fslm.report.probes_and_extraction import probe_sections

        return probe_sections(results, shown_rows)
