"""This module reports every trial of a random search: trials.csv, search.csv and their figures.

The rest of the report shows only the trial that `select` chose, which says how well a learner can
do. This part shows how often it does well.

A trial is one combination of the selected settings, and has a model for each seed. A search is all
the trials of one learner on one language. A `label` names the learner with the values of the
settings that are swept but not selected, and a `choice` is a trial's settings as text.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fslm.report import panels
from fslm.report.panels import Picture, Section
from fslm.report.results import LANGUAGE, Results
from fslm.report.score import Headline
from fslm.report.style import COLOURS, escape_label
from fslm.report.tables import Table, four_decimals

_SEARCH = [*LANGUAGE, "label"]
# The headline score and the validation loss come from these sets of strings, and are shown already.
_USUAL_TEST_SETS = ("fresh", "test", "validation")
_MOST_LANGUAGES = 12  # rows of a figure
_MOST_TEST_SETS = 5  # columns of a figure
_MOST_LABELS = 24  # lines of a panel
_LONGEST_LABEL = 45  # characters
_FORCED = Headline(
    "forced_accuracy", "forced accuracy", "forced accuracy", "", best="highest", scale="linear"
)


class Planned(NamedTuple):
    """Every model that a study planned, even if it has no score. The scored ones come first."""

    results: Results
    trials: Sequence[int | None]  # each model's trial, or None if it is not to be shown
    outcomes: Sequence[str]  # "finished", "diverged" or "missing"


class _TestScore(NamedTuple):
    """One score of the trials, on one set of test strings."""

    score: Headline
    test_set: str  # such as "lengths 41-128", or empty for the headline score's own strings

    @property
    def column(self) -> str:
        """Its column in trials.csv."""
        return f"{self.score.column} on {self.test_set}" if self.test_set else self.score.column

    @property
    def heading(self) -> str:
        return f"{self.score.title}, {self.test_set}" if self.test_set else self.score.title


def _test_scores(results: Results, headline: Headline) -> dict[_TestScore, pd.Series]:
    """Return the models' headline scores, and their like on each further set of test strings."""
    per_token = f"{headline.name} per token"
    # Strings of different lengths are compared by the token, where a measure offers that.
    by_token = headline._replace(column=f"{headline.column}_per_token", name=per_token)
    test_scores = {_TestScore(headline, ""): results.table[headline.column].astype(float)}
    scores = results.scores
    further = scores[~scores["test_set"].isin(_USUAL_TEST_SETS)]
    for test_set, in_set in further.groupby("test_set", sort=False):
        values = {measure: own["value"] for measure, own in in_set.groupby("measure")}
        main = by_token if by_token.column in values else headline
        for score in (main, _FORCED):
            if score.column in values:
                test_scores[_TestScore(score, str(test_set))] = values[score.column]
    return test_scores


def _models(
    planned: Planned, whole: Results, test_scores: dict[_TestScore, pd.Series]
) -> pd.DataFrame:
    """Return a row for each model of a search, with its trial, its outcome and its scores."""
    results = planned.results
    index = results.table.index
    models = results.table[LANGUAGE].assign(
        label=results.labels(),
        choice=results.settings_text(results.chosen).str.removeprefix(", "),
        trial=pd.Series(planned.trials, index, dtype="Int64"),
        outcome=planned.outcomes,
        selected=whole.builtin_column("selected").astype(bool).reindex(index, fill_value=False),
        validation_loss=results.builtin_column("validation_loss").astype(float),
        parameters=results.builtin_column("parameters").astype(float),
        **{test_score.column: values for test_score, values in test_scores.items()},
    )
    return models[models["trial"].notna()]


def _average_seeds(models: pd.DataFrame, test_scores: Sequence[_TestScore]) -> pd.DataFrame:
    """Return a row for each trial, with its means over the seeds that have a score."""
    counted = models.assign(
        finished=models["outcome"] == "finished", diverged=models["outcome"] == "diverged"
    )
    averaged = ["validation_loss", "parameters", *(test_score.column for test_score in test_scores)]
    trials = counted.groupby([*_SEARCH, "trial"]).agg(
        choice=("choice", "first"),
        selected=("selected", "any"),
        seeds=("outcome", "size"),
        finished=("finished", "sum"),
        diverged=("diverged", "sum"),
        **{column: (column, "mean") for column in averaged},
    )
    return trials.reset_index()


def _outcome_text(trial: pd.Series) -> str:
    """Return the words that say how a trial ended."""
    words = ["chosen"] if trial["selected"] else []
    missing = trial["seeds"] - trial["finished"] - trial["diverged"]
    for word, models in (("diverged", trial["diverged"]), ("missing", missing)):
        if models == trial["seeds"]:
            words.append(word)
        elif models:
            words.append(f"{models} of {trial['seeds']} {word}")
    return ", ".join(words)


def _trials_table(
    planned: Planned, models: pd.DataFrame, trials: pd.DataFrame, test_scores: Sequence[_TestScore]
) -> Table:
    """Return a table that shows each trial, and whose CSV file has each model."""
    columns = [
        "trial",
        "outcome",
        "validation_loss",
        *(test_score.column for test_score in test_scores),
    ]
    data = planned.results.with_model_names(models[columns])
    selected = planned.results.builtin_column("selected").name
    data[selected] = models["selected"].to_numpy()
    names = {
        "Language": trials["automaton"],
        "Learner": trials["label"],
        "Trial": trials["trial"],
        "Settings": trials["choice"],
        "Outcome": trials.apply(_outcome_text, axis=1),
    }
    numbers = {"Parameters": trials["parameters"], "Validation loss": trials["validation_loss"]}
    numbers |= {test_score.heading: trials[test_score.column] for test_score in test_scores}
    return Table.of(data, names, numbers, {"Validation loss": four_decimals})


def _summary_table(trials: pd.DataFrame, test_scores: Sequence[_TestScore]) -> Table:
    """Return the chosen, the median and the best trial's score, for each search and test score."""
    rows = []
    for (language, path, label), search in trials.groupby(_SEARCH, sort=False):
        diverged = search["diverged"] > 0
        for test_score in test_scores:
            values = search[test_score.column]
            if values.isna().all() and not diverged.all():
                continue
            # A diverged trial counts as worse than any other, so that it cannot lift the median.
            counted = values.mask(diverged, test_score.score.sign * math.inf).dropna()
            best = counted.min() if test_score.score.best == "lowest" else counted.max()
            rows.append(
                {
                    "learner": label,
                    "automaton": language,
                    "test_set": test_score.test_set,
                    "measure": test_score.score.column,
                    "trials": len(counted),
                    "diverged": int(diverged.sum()),
                    "chosen": values[search["selected"]].mean(),
                    "median": math.nan if 2 * diverged.sum() >= len(counted) else counted.median(),
                    "best": math.nan if diverged.all() else best,
                    "automaton_path": path,
                    "heading": test_score.heading,
                }
            )
    data = pd.DataFrame(rows)
    names = {"Language": data["automaton"], "Learner": data["learner"], "Score": data["heading"]}
    numbers = {
        column.capitalize(): data[column]
        for column in ("trials", "diverged", "chosen", "median", "best")
    }
    return Table.of(data.drop(columns="heading"), names, numbers)


def _draw_panel(
    axes: Axes, trials: pd.DataFrame, test_score: _TestScore, labels: list[str]
) -> None:
    """Draw a dot for each trial of one language, on a line for each learner."""
    score = test_score.score
    values = trials[test_score.column]
    if score.scale == "log":
        values = values.clip(lower=panels.LEAST_DRAWN)
    # The trials of a learner are spread out vertically, so that equal scores stay apart.
    spread = (trials["trial"] - 0.5) / trials.groupby("label")["trial"].transform("max") - 0.5
    lines = trials["label"].map(labels.index)
    heights = (lines + 0.7 * spread).astype(float)
    colours = lines.map(lambda line: COLOURS[line % len(COLOURS)])
    has_dot = np.isfinite(values) & (trials["diverged"] == 0)
    axes.scatter(values[has_dot], heights[has_dot], 13, colours[has_dot].tolist(), alpha=0.8, lw=0)
    chosen = np.isfinite(values) & trials["selected"]
    axes.scatter(values[chosen], heights[chosen], 60, "none", edgecolors="black", lw=0.9)

    # A trial with no finite score is marked just outside the panel, on the side of the worst.
    edge = 1.03 if score.best == "lowest" else -0.03
    outside: dict[str, Any] = {"transform": axes.get_yaxis_transform(), "clip_on": False, "ls": ""}
    diverged = trials["diverged"] > 0
    for marker, rows in (("x", diverged), (r"$\infty$", np.isinf(values) & ~diverged)):
        if rows.any():
            axes.plot(
                [edge] * rows.sum(), heights[rows], marker=marker, ms=4.5, color="0.2", **outside
            )

    for line in range(1, len(labels)):
        axes.axhline(line - 0.5, color="0.9", lw=0.6, zorder=0)
    axes.locator_params(axis="x", nbins=4)  # More ticks would overlap, if the scores are close.
    if score.scale == "log":
        panels.log_scale(axes, "x", values[has_dot | chosen])
    elif values.dropna().between(0, 1).all():
        axes.set_xlim(panels.SHARE_LIMITS)  # The score is a fraction, such as an accuracy.
    axes.set(ylim=(len(labels) - 0.5, -0.5), yticks=[])
    # A headline score's label may name its own test strings, so further sets get its plain name.
    axes.set_xlabel(score.name if test_score.test_set else score.label)


def _figure(trials: pd.DataFrame, test_scores: Sequence[_TestScore]) -> Figure | None:
    """Draw every trial, with a row of panels for each language and a column for each test score."""
    if not test_scores:
        return None
    # The last length ranges are the longest, so it is the middle ones that are left out.
    test_scores = [test_scores[0], *test_scores[1:][1 - _MOST_TEST_SETS :]]
    labels = trials["label"].unique().tolist()[:_MOST_LABELS]
    columns = [test_score.column for test_score in test_scores]
    by_language = trials[trials["label"].isin(labels)].groupby(LANGUAGE, sort=False)
    languages = [(name, own) for name, own in by_language if own[columns].notna().any(axis=None)]
    if not languages:
        return None
    languages = panels.evenly_spaced(languages, _MOST_LANGUAGES)
    ticks = [escape_label(label[:_LONGEST_LABEL]) for label in labels]
    width = 0.8 + panels.LETTER_WIDTH * max(map(len, ticks)) + 2.9 * len(test_scores)
    figure = Figure(figsize=(width, len(languages) * (1.0 + 0.42 * len(labels))))
    grid = figure.subplots(len(languages), len(test_scores), squeeze=False)
    for row, ((language, _path), own_trials) in zip(grid, languages, strict=True):
        for axes, test_score in zip(row, test_scores, strict=True):
            _draw_panel(axes, own_trials, test_score, labels)
            lines = [panels.panel_title(line) for line in (language, test_score.test_set) if line]
            axes.set_title("\n".join(lines))
        row[0].set_yticks(range(len(labels)), ticks)
        row[0].tick_params(axis="y", length=0, pad=10)
    return figure


def sections(planned: Planned, whole: Results, shown: pd.DataFrame) -> Iterator[Section]:
    """Yield the section on a random search.

    `whole` holds all the study's results, and `shown` has a row for each model on the page.
    """
    headline = whole.with_headline_score().score
    values = _test_scores(planned.results, headline)
    models = _models(planned, whole, values)
    if not (models["outcome"] == "finished").any():
        return
    test_scores = list(values)
    trials = _average_seeds(models, test_scores)
    caption = (
        "A dot is one trial, averaged over seeds, and the ring marks the one that was chosen on "
        "validation strings. A cross beside the panel is a trial that diverged for some seed. At "
        f"most {_MOST_LANGUAGES} languages, {_MOST_LABELS} learners and {_MOST_TEST_SETS} sets of "
        "test strings are drawn; trials.csv has all."
    )
    main = [test_score for test_score in test_scores if test_score.score != _FORCED]
    forced = [test_score for test_score in test_scores if test_score.score == _FORCED]
    pictures = [
        Picture("trials", "Every trial", caption, _figure(trials, main), pooled=()),
        Picture("trials_forced", "Forced choices", caption, _figure(trials, forced), pooled=()),
    ]
    summary_caption = (
        "Chosen is the score of the trial that did best on validation strings, and is the one to "
        "quote. Best is picked by the test score itself, so it shows only that a good recipe "
        "exists. A trial that diverged for any seed counts as the worst, and the median is blank "
        "if half did."
    )
    trials_caption = "Means over the seeds that have a score. The CSV file has each model."
    tables = {
        "search": (_summary_table(trials, test_scores), summary_caption),
        "trials": (_trials_table(planned, models, trials, test_scores), trials_caption),
    }
    words = [
        "Each trial is a combination of the selected settings, drawn at random. The comparison "
        "above uses only the chosen trial. The others show how often a learner does as well."
    ]
    yield Section("The search", pictures, words, tables)
