"""Read a finished random search, and judge it by the rules that the manual's plan gives.

A search is all the trials of one network on one language. A model's error is the share of strings
in which it gets a label or the answer wrong. Where there is neither, it is the model's KL divided
by a baseline's.
"""

from pathlib import Path
from typing import NamedTuple

import pandas as pd

from fslm.core.errors import FslmError
from fslm.formats.config_yaml import read_config
from fslm.formats.tables import read_csv

THRESHOLD = 0.1  # A model passes if its error is below this.
_SEARCH = ["learner", "automaton"]
# A study's length ranges serve these purposes, from the shortest to the longest.
_PURPOSES = ("training", "validation", "test", "far")


class Search(NamedTuple):
    """The errors of one network's trials on one language."""

    errors: pd.DataFrame  # a row for each trial that did not diverge, and a column for each purpose
    chosen: pd.Series  # the chosen trial's row
    trials: int  # with those that diverged
    strings: int | None  # how many strings an accuracy was measured on; None for a KL

    def passing(self, purpose: str = "test") -> int:
        """Return the number of trials that pass on the strings for this purpose."""
        return int(passes(self.errors[purpose]).sum())

    @property
    def learns(self) -> bool:
        return self.passing("training") > 0

    @property
    def generalises(self) -> bool:
        return bool(passes(self.chosen["test"]))


def passes(errors: pd.Series, threshold: float = THRESHOLD) -> pd.Series:
    """Return whether each error is below the threshold. `errors` may also be one number."""
    # An accuracy of exactly 0.9 would otherwise pass, since 1 − 0.9 < 0.1 in floating point.
    return round(errors, 9) < threshold


def unfinished(table: Path) -> FslmError:
    """Return the error for a study with missing models, whose tables would mislead."""
    return FslmError(f"{table}: some models are missing; finish the study first")


def _trial_counts(folder: Path) -> pd.Series:
    """Return the number of trials in each search. Refuse a study in which some have not run."""
    trials = read_csv(folder / "trials.csv", _SEARCH)
    if (trials["outcome"] == "missing").any():
        raise unfinished(folder / "trials.csv")
    return trials.groupby(_SEARCH).size()


def searches_by_length(folder: Path) -> dict[tuple[str, str], Search]:
    """Return the searches of a study with length ranges, by learner and language."""
    path = folder / "lengths.csv"
    scores = read_csv(path, _SEARCH)
    bigram = scores[scores["learner"] == "bigram"].set_index(["automaton", "low"])["kl"]
    scores = scores.join(bigram.rename("bigram"), on=["automaton", "low"])
    # The whole language is judged one way, so that a KL never stands in for a missing accuracy.
    has_answers = scores.groupby("automaton")["accuracy"].transform("count") > 0
    scores["error"] = (1 - scores["accuracy"]).where(has_answers, scores["kl"] / scores["bigram"])
    purposes = dict(zip(sorted(scores["low"].unique()), _PURPOSES, strict=False))
    strings = read_config(folder / "config.yaml")["evaluation"]["strings"]

    # A learner with nothing to choose, such as a baseline, has no row in trials.csv.
    counts = dict.fromkeys(scores.groupby(_SEARCH).groups, 1) | _trial_counts(folder).to_dict()

    searches = {}
    for (learner, language), trials in counts.items():
        own = scores[(scores["learner"] == learner) & (scores["automaton"] == language)]
        errors = own.pivot(index="checkpoint_path", columns="low", values="error")
        errors = errors.reindex(columns=list(purposes)).rename(columns=purposes)
        if errors.empty or errors.isna().any(axis=None):
            raise unfinished(path)
        [chosen] = own.loc[own["selected"], "checkpoint_path"].unique()
        has_accuracy = own["accuracy"].notna().all()
        searches[learner, language] = Search(
            errors, errors.loc[chosen], trials, strings if has_accuracy else None
        )
    return searches


def searches_at_one_length(folder: Path, baseline: str) -> dict[tuple[str, str], Search]:
    """Return the searches of a study that tests on fresh strings of the training length.

    Its errors are KLs, divided by that of the learner `baseline` on the same language.
    """
    models = read_csv(folder / "results.csv", _SEARCH).set_index("checkpoint_path")
    baseline_kl = models[models["learner"] == baseline].set_index("automaton")["kl"]
    searches = {}
    for (learner, language), trials in _trial_counts(folder).items():
        own = models[(models["learner"] == learner) & (models["automaton"] == language)]
        error = own["kl"] / baseline_kl[language]
        errors = pd.DataFrame({"training": error, "test": error})
        [chosen] = own.index[own["selected"]]
        searches[learner, language] = Search(errors, errors.loc[chosen], trials, None)
    return searches
