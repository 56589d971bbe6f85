"""Learning a random linear 2-RNN from noisy examples, and testing it on longer sequences."""

from collections.abc import Mapping
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fslm.study.experiments.settings import Random2RNN
from fslm.study.experiments.trial import Row, Trial, over_replicates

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
    from fslm.sequences.synthetic import random_2rnn

    cell = {"noise": recipe["noise"], "examples": recipe["examples"]}
    return [
        {**cell, "replicate": replicate, **row}
        for replicate in range(recipe["replicates"])
        for row in random_2rnn(recipe, replicate)
    ]


def table(rows: "pd.DataFrame") -> "pd.DataFrame":
    keys = ["noise", "rank", "method", "examples"]
    rows = rows.astype({"rank": "Int64", "states": "Int64"})
    fewest = rows.groupby(keys, dropna=False)["states"].min()
    return over_replicates(rows, keys).assign(fewest_states=fewest.array)
