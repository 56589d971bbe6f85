"""This module says which measures and learners of a config do not apply to some of its models.

A measure is something that a study computes for each model, such as `probe` or `lengths`. A cell is
one model of the study, with the measures that apply to it.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from fslm.core.errors import format_names
from fslm.learners.registry import learner_class
from fslm.study.measures.kl import can_score_during_training
from fslm.study.measures.registry import MEASURES
from fslm.study.plan import Cell
from fslm.study.tasks import DURING_TRAINING


def skipped_measure_notes(cells: Sequence[Cell], settings: Mapping[str, Any]) -> Iterator[str]:
    """Yield a sentence for each measure or learner that was asked for and is left out."""
    evaluation = settings["evaluation"]
    of_labels = [cell for cell in cells if cell.objective != "next_symbol"]
    for name, measure in MEASURES.items():
        # A measure with `needs` is turned on by the setting of its own name.
        if measure.needs and evaluation[name]:
            without = [cell for cell in cells if not _has_measure(cell, name)]
            needs = measure.needs
            if name == "extract" and of_labels:
                needs = f"the objective next_symbol, and {needs}"
            yield from _not_measured(name, needs, without, cells)
    if evaluation[DURING_TRAINING]:
        without = [cell for cell in cells if not _has_kl_during_training(cell)]
        needs = "a network, and a language that is not a corpus"
        if of_labels:
            needs = f"the objective next_symbol, {needs}"
        yield from _not_measured(DURING_TRAINING, needs, without, cells)
    # A run that an earlier release began has no such setting.
    if evaluation.get("steps"):
        without = [cell for cell in cells if not cell.steps]
        yield from _not_measured("steps", "a network", without, cells)
    trained = {cell.learner for cell in cells}
    absent = [name for name in settings["learners"] if name not in trained]
    if absent and len(of_labels) == len(cells):
        objectives = " or ".join(sorted({cell.objective for cell in cells}))
        yield f"There are no models of {format_names(absent)}, which cannot learn {objectives}."
    elif absent:
        yield f"There are no models of {format_names(absent)}: an oracle needs an automaton."


def _has_measure(cell: Cell, name: str) -> bool:
    """Return whether the model gets this measure, or a part of it such as `lengths 41 128`."""
    # A model with no KL is scored in a length range or on a set by another measure, whose part has
    # a name such as `further_accuracy set unseen`.
    label = {"lengths": "lengths", "sets": "set"}.get(name)
    for part in cell.measures:
        measure, *words = part.split()
        if measure == name or (measure.startswith("further_") and words[0] == label):
            return True
    return False


def _has_kl_during_training(cell: Cell) -> bool:
    """Return whether the model's KL can be measured during its training."""
    return can_score_during_training(cell.spec.size, learner_class(cell.kind), cell.objective)


def _not_measured(
    setting: str, needs: str, without: Sequence[Cell], cells: Sequence[Cell]
) -> Iterator[str]:
    """Yield a sentence on the models `without` a measure, if there are any among `cells`.

    It names the languages on which no model has the measure, and then the learners that lack it
    on the other languages.
    """
    if not without:
        return
    lacking = Counter(cell.spec.name for cell in without)
    models = Counter(cell.spec.name for cell in cells)
    languages = [name for name, count in lacking.items() if count == models[name]]
    partly_measured = set(lacking) - set(languages)
    learners = list(
        dict.fromkeys(cell.learner for cell in without if cell.spec.name in partly_measured)
    )
    places = []
    if languages:
        places.append(f"on {format_names(languages)}")
    if learners:
        places.append(f"for {format_names(learners)}")
    yield f"evaluation.{setting} was not measured {', or '.join(places)}: it needs {needs}."
