"""Measure the capacity floor: the least KL that any model of the same size could reach.

The output size D is the width of a network's last layer before the logits. The floor for D is
stored in the same file as the model's KL (see `kl.py`), where the first release put it. A network
whose state is narrower than D has a higher floor. That higher floor gets a file of its own, so that
no KL or checkpoint has to be recomputed for it.

A learner's `capacity` is the space that its logits must lie in: `size` is its dimension, and
`with_bias` says that a bias can shift it, as it can when a narrow state is the limit. A language's
`floor_rank` is the dimension from which its floor is zero.
"""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from fslm.languages.automata.probabilistic import Automaton
from fslm.languages.base import Capability, LanguageSummary
from fslm.learners.base import Learner
from fslm.study.measures.base import Measure, SamplingSeed

if TYPE_CHECKING:
    import pandas as pd

    from fslm.report.panels import Section
    from fslm.report.results import Results
    from fslm.study.inputs import Inputs


class Floor(Measure):
    """This measure gives the least KL that a network could reach, given how narrow it is."""

    inputs: ClassVar[tuple[str, ...]] = ("language",)
    columns: ClassVar[tuple[str, ...]] = ("capacity_floor", "floor_applies")
    unlisted: ClassVar[tuple[str, ...]] = ("floor_of_state",)

    def applies(self, language: LanguageSummary, learner: Learner) -> bool:
        capacity = learner.capacity
        return capacity is not None and capacity.with_bias and capacity.size < language.floor_rank

    def recipe_extras(self, learner: Learner, sampling: SamplingSeed) -> dict[str, Any]:
        assert learner.capacity
        return {"size": learner.capacity.size, "max_length": sampling.max_length}

    @classmethod
    def compute(cls, recipe: Mapping[str, Any], inputs: "Inputs") -> dict[str, Any]:
        from fslm.evaluation.floor import compute_floor

        truth = inputs.language.model
        assert isinstance(truth, Automaton)
        floor = compute_floor(
            truth, recipe["size"], recipe["max_length"], recipe.get("with_bias", True)
        )
        return {"capacity_floor": floor}

    @classmethod
    def for_kl_file(cls, inputs: "Inputs", max_length: int) -> dict[str, Any]:
        """Return the floor to store beside a model's KL.

        Its value is None if the model has no floor, or if the floor belongs in a file of its own.
        """
        from fslm.evaluation.floor import floor_is_zero

        capacity = inputs.model.learner.capacity
        if capacity and Capability.STATES in inputs.language.capabilities:
            truth = inputs.language.model
            assert isinstance(truth, Automaton)
            # A narrow state's floor is stored here only if it is zero. Otherwise it has a file of
            # its own.
            if not capacity.with_bias or floor_is_zero(
                truth, capacity.size, max_length, with_bias=True
            ):
                return cls.compute({**capacity._asdict(), "max_length": max_length}, inputs)
        return {"capacity_floor": None}

    @classmethod
    def row(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        # Only a network with a narrow state has this measure's own file, so its row is marked.
        return {"capacity_floor": values.get("capacity_floor"), "floor_of_state": True}

    @classmethod
    def complete(cls, table: "pd.DataFrame") -> None:
        """Give each model with no floor that of the others with its language, max_length and D.

        Such a model can then be compared with the floor, though it is not bound by it. The column
        `floor_applies` is true only for the models that had a floor of their own.
        """
        table["floor_applies"] = table["capacity_floor"].notna()
        # A floor that comes from a narrow state belongs to that network alone, and is not shared.
        from_output_size = table["floor_of_state"].isna()
        names = ("automaton_path", "hidden_size", "max_length")
        groups = [table[name] for name in names if name in table]
        shared = table["capacity_floor"].where(from_output_size).groupby(groups).transform("min")
        shared = shared.where(table["label_objective"].isna())  # A model of labels has no KL.
        table["capacity_floor"] = shared.where(from_output_size, table["capacity_floor"])

    @classmethod
    def sections(cls, results: "Results", shown_rows: "pd.DataFrame") -> Iterator["Section"]:
        from fslm.report.kl_breakdown import floor_sections

        return floor_sections(shown_rows)
