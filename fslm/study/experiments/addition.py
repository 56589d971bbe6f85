"""Learning Σa − Σb from inputs (a, b, 1) of up to five steps, and testing far beyond that."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fslm.study.experiments.settings import Addition
from fslm.study.experiments.trial import Row, Trial, over_replicates

if TYPE_CHECKING:
    import pandas as pd


def trials(settings: Addition, seed: int) -> list[Trial]:
    common = {"experiment": "addition", **settings.recipe(), "seed": seed}
    seconds = settings.replicates * (2 + settings.examples / 5000)
    return [Trial(f"noise={n:g}", {**common, "noise": n}, {}, seconds) for n in settings.noise]


def run(recipe: Mapping[str, Any], files: Mapping[str, Path]) -> list[Row]:
    from fslm.sequences.synthetic import addition

    return [
        {"noise": recipe["noise"], "replicate": replicate, **row}
        for replicate in range(recipe["replicates"])
        for row in addition(recipe, replicate)
    ]


def table(rows: "pd.DataFrame") -> "pd.DataFrame":
    return over_replicates(rows, ["noise", "method", "length"])
