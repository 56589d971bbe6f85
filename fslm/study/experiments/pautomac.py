"""The spectral learner at its defaults, on a user's copy of the PAutomaC problems."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fslm.core.errors import FslmError, located
from fslm.learners.spectral.settings import Spectral
from fslm.study.experiments.settings import Pautomac
from fslm.study.experiments.trial import Row, Trial, trial_on_files

if TYPE_CHECKING:
    import pandas as pd

_ENDINGS = {"train": "pautomac.train", "test": "pautomac.test", "solution": "pautomac_solution.txt"}


def trials(settings: Pautomac, seed: int) -> list[Trial]:
    with located("experiments.pautomac.path"):
        if settings.path is None:
            raise FslmError("set this to a folder of PAutomaC files, such as 1.pautomac.train")
        folder = Path(settings.path).expanduser()
        if not folder.is_dir():
            raise FslmError(f"{folder}: there is no such folder")
        stems = [path.name.split(".")[0] for path in folder.glob(f"*.{_ENDINGS['train']}")]
        problems = settings.problems or sorted(int(stem) for stem in stems if stem.isdecimal())
        if not problems:
            raise FslmError(f"{folder}: it holds no file named like 1.pautomac.train")
        common = {"experiment": "pautomac", **settings.recipe(), "learner": Spectral().recipe()}
        del common["path"], common["problems"]
        return [
            trial_on_files(
                f"problem={problem}",
                {**common, "seed": seed, "problem": problem},
                {role: folder / f"{problem}.{ending}" for role, ending in _ENDINGS.items()},
                8.0,
            )
            for problem in problems
        ]


def run(recipe: Mapping[str, Any], files: Mapping[str, Path]) -> list[Row]:
    from fslm.evaluation.pautomac import pautomac_optimum, pautomac_score
    from fslm.formats.pautomac_solution import read_solution
    from fslm.formats.strings import read_strings

    train = read_strings(files["train"], "pautomac")
    test = read_strings(files["test"], "pautomac", train.alphabet)
    solution = read_solution(files["solution"])
    row: Row = {"problem": recipe["problem"], "optimum": pautomac_optimum(solution)}
    for name, refine in [("unrefined", False), ("refined", True)]:
        with located(files["train"]):
            model = Spectral.from_recipe({**recipe["learner"], "refine": refine}).fit(
                train, recipe["seed"]
            )
        with located(files["solution"]):
            row[f"score_{name}"] = pautomac_score(solution, model.log_probs(test))
        row[f"excess_{name}"] = row[f"score_{name}"] / row["optimum"] - 1
    facts = {name: model.facts[name] for name in ("rank", "basis", "floor_rate")}
    return [{**row, **facts, "refinement_kept": model.facts["refined"]}]


def table(rows: "pd.DataFrame") -> "pd.DataFrame":
    scores = ["optimum", "score_unrefined", "score_refined", "excess_unrefined", "excess_refined"]
    model = ["rank", "basis", "floor_rate", "refinement_kept"]
    return rows[["problem", *scores, *model]].sort_values("problem")
