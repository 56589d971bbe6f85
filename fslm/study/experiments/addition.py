"""Learning Σa − Σb from inputs (a, b, 1) of up to five steps, and testing far beyond that."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fslm.study.experiments.settings import Addition
from fslm.study.experiments.trial import Row, Trial

if TYPE_CHECKING:
    import pandas as pd

_STATES, _LENGTHS = 2, (2, 4, 5)


def trials(settings: Addition, seed: int) -> list[Trial]:
    common = {"experiment": "addition", **settings.recipe(), "seed": seed}
    seconds = settings.replicates * (2 + settings.examples / 5000)
    return [Trial(f"noise={n:g}", {**common, "noise": n}, {}, seconds) for n in settings.noise]


def run(recipe: Mapping[str, Any], files: Mapping[str, Path]) -> list[Row]:
    return [
        {"noise": recipe["noise"], "replicate": replicate, **row}
        for replicate in range(recipe["replicates"])
        for row in _replicate(recipe, replicate)
    ]


def _replicate(recipe: Mapping[str, Any], replicate: int) -> Iterator[Row]:
    from fslm.sequences.lstm_baseline import fit_lstm
    from fslm.sequences.refinement import Examples
    from fslm.sequences.synthetic import Predictor, relative_mse, spectral_models

    generator = np.random.default_rng([recipe["seed"], replicate])

    def draw(count: int, length: int, noise: float) -> Examples:
        a, b = generator.normal(size=(2, count, length))
        outputs = (a - b).sum(axis=1, keepdims=True) + noise * generator.normal(size=(count, 1))
        return Examples(np.stack([a, b, np.ones_like(a)], axis=-1), outputs)

    groups = [draw(recipe["examples"], length, recipe["noise"]) for length in _LENGTHS]
    predictors: dict[str, Predictor] = {
        method: model.predict for method, model in spectral_models(groups, _STATES)
    }
    predictors["lstm"] = fit_lstm(groups, recipe["lstm_steps"], int(generator.integers(2**32)))
    for length in recipe["test_lengths"]:
        test = draw(recipe["test_examples"], length, 0)
        for method, predict in predictors.items():
            yield {"method": method, "length": length, "relative_mse": relative_mse(predict, test)}


def table(rows: "pd.DataFrame") -> "pd.DataFrame":
    from fslm.sequences.synthetic import over_replicates

    return over_replicates(rows, ["noise", "method", "length"])
