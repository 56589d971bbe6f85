"""Learning a random linear 2-RNN from noisy examples, and testing it on longer sequences."""

from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fslm.study.experiments.settings import Random2RNN
from fslm.study.experiments.trial import Row, Trial

if TYPE_CHECKING:
    import pandas as pd


def trials(settings: Random2RNN, seed: int) -> list[Trial]:
    common = {"experiment": "random_2rnn", **settings.recipe(), "seed": seed}
    return [
        Trial(
            f"noise={noise:g} examples={examples}",
            {**common, "noise": noise, "examples": examples},
            {},
            settings.replicates * (1 + len(settings.ranks) * (1 + examples / 5000)),
        )
        for noise, examples in product(settings.noise, settings.examples)
    ]


def run(recipe: Mapping[str, Any], files: Mapping[str, Path]) -> list[Row]:
    cell = {"noise": recipe["noise"], "examples": recipe["examples"]}
    return [
        {**cell, "replicate": replicate, **row}
        for replicate in range(recipe["replicates"])
        for row in _replicate(recipe, replicate)
    ]


def _replicate(recipe: Mapping[str, Any], replicate: int) -> Iterator[Row]:
    from fslm.sequences.lstm_baseline import fit_lstm
    from fslm.sequences.refinement import Examples
    from fslm.sequences.synthetic import relative_mse, spectral_models
    from fslm.sequences.weighted import WeightedAutomaton

    # The target and its test set are drawn first, so they are the same at every size and noise.
    generator = np.random.default_rng([recipe["seed"], replicate])
    states, dimension, basis = recipe["states"], recipe["dimension"], recipe["basis_length"]
    target = WeightedAutomaton(
        generator.normal(size=states),
        generator.normal(0, recipe["weight_sd"], (states, dimension, states)),
        generator.normal(size=(states, recipe["outputs"])),
    )

    def draw(count: int, length: int, noise: float) -> Examples:
        inputs = generator.normal(size=(count, length, dimension))
        outputs = target(inputs)
        return Examples(inputs, outputs + noise * generator.normal(size=outputs.shape))

    test = draw(recipe["test_examples"], recipe["test_length"], 0)
    groups = [
        draw(recipe["examples"], n, recipe["noise"]) for n in (basis, 2 * basis, 2 * basis + 1)
    ]
    for rank in recipe["ranks"]:
        for method, model in spectral_models(groups, rank):
            error = relative_mse(model.predict, test)
            yield {"rank": rank, "states": model.states, "method": method, "relative_mse": error}
    lstm = fit_lstm(groups, recipe["lstm_steps"], int(generator.integers(2**32)))
    yield {"rank": None, "method": "lstm", "relative_mse": relative_mse(lstm, test)}


def table(rows: "pd.DataFrame") -> "pd.DataFrame":
    from fslm.sequences.synthetic import over_replicates

    keys = ["noise", "rank", "method", "examples"]
    rows = rows.astype({"rank": "Int64", "states": "Int64"})
    fewest = rows.groupby(keys, dropna=False)["states"].min()
    return over_replicates(rows, keys).assign(fewest_states=fewest.array)
