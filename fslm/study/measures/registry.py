"""The measures of a study. A later one's columns replace an earlier one's."""

from collections.abc import Mapping
from typing import Any

from pydantic import create_model

from fslm.core.settings import Settings
from fslm.learners.base import Learner
from fslm.study.measures import floor, kl, theory
from fslm.study.measures.base import Draw, Measure

MEASURES: dict[str, type[Measure]] = {
    "kl": kl.KL,
    "floor": floor.Floor,
    "theory": theory.Theory,
}


def evaluation_settings() -> type[Settings]:
    """The `evaluation` section of a config: every measure's settings, side by side."""
    fields = [field for kind in MEASURES.values() for field in kind.model_fields.items()]
    definitions: dict[str, Any] = {name: (field.annotation, field) for name, field in fields}
    assert len(definitions) == len(fields), "two measures have a setting of the same name"
    return create_model("Evaluation", __base__=Settings, **definitions)


def measures_of(evaluation: Settings) -> dict[str, Measure]:
    return {
        name: kind.parse(evaluation.model_dump(include=set(kind.model_fields)), "evaluation")
        for name, kind in MEASURES.items()
    }


def recipe_of(name: str, measure: Measure, learner: Learner, draw: Draw) -> dict[str, Any]:
    """The KL has a stage to itself, and its keys hold no name."""
    named = {} if name == "kl" else {"measure": name}
    return {**named, **measure.recipe(), **measure.particulars(learner, draw)}


def measure_of(recipe: Mapping[str, Any]) -> type[Measure]:
    return MEASURES[recipe.get("measure", "kl")]
