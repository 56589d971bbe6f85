"""What a study found, and what to beware of, in sentences."""

from collections.abc import Iterator

import pandas as pd

from fslm.report.comparison import YARDSTICKS
from fslm.report.results import LANGUAGE, Results, count_languages, label_ending
from fslm.report.score import Score
from fslm.report.tables import number, text

_MOST_NAMED = 6


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _languages(names: pd.Index, of: int) -> str:
    if of > _MOST_NAMED:
        return f"{len(names):,} of {of:,} languages"
    return _listed([text(name) for name, _ in names])


def _overlap(ranges: pd.Series) -> bool:
    """Whether, on some draw of the data, a rival does as well as the first."""
    first, *rivals = ranges
    return any(first[d][1] >= rival[d][0] for rival in rivals for d in first.keys() & rival.keys())


def _verdict(cells: pd.DataFrame, score: Score) -> str:
    """Of rivals on the same data, and only on the languages that all of them have."""
    labels, every = cells["label"].nunique(), count_languages(cells)
    cells = cells[cells.groupby(LANGUAGE)["kl"].transform("size") == labels]
    if cells.empty:
        return "No language has a result for every learner."
    means = cells.groupby("label")["kl"].mean().sort_values()
    languages = len(cells) // labels
    mean = "mean " * (languages > 1) + score.name
    if labels == 1:
        return f"The {mean} of {text(means.index[0])} is {number(means.iloc[0])} {score.unit}."
    (first, low), (second, next_low) = means.head(2).items()
    shared = f"Every learner has a result on only {languages:,} of {every:,} languages. There, the"
    sentences = [
        f"{shared if languages < every else 'The'} lowest {mean} is that of {text(first)}: "
        f"{number(low)} {score.unit}, against {number(next_low)} for {text(second)}."
    ]
    ranked = cells.sort_values("kl", kind="stable").set_index(LANGUAGE)
    place = ranked.groupby(LANGUAGE).cumcount()
    winners = ranked[place == 0].sort_index()
    if languages > 1:
        wins = winners["label"].value_counts().index[:_MOST_NAMED]
        where = (_languages(winners.index[winners["label"] == n], languages) for n in wins)
        pairs = (f"{text(label)} on {names}" for label, names in zip(wins, where, strict=True))
        sentences.append(f"The best is {'; '.join(pairs)}.")
    if (cells["seeds"] == 1).all():
        sentences.append("With one seed, a lead on one language may be luck.")
    elif (unclear := ranked.groupby(LANGUAGE)["ranges"].apply(_overlap)).any():
        names = _languages(winners.index[unclear], languages)
        sentences.append(f"On {names}, seeds overlap: the lead is not clear.")
    else:
        sentences.append("Each lead holds for every seed.")
    return " ".join(sentences)


def answer(cells: pd.DataFrame, results: Results) -> Iterator[str]:
    """A verdict for each kind of data."""
    if not (yardstick := cells["kind"].isin(YARDSTICKS)).all():
        cells = cells[~yardstick]
    data = [", ".join(f"{name}={own[name]}" for name in results.of_data) for own in cells["swept"]]
    own = results.of_learners
    labels = [
        learner + label_ending(swept, own)
        for learner, swept in zip(cells["learner"], cells["swept"], strict=True)
    ]
    groups = cells.assign(data=data, label=labels).groupby("data", sort=False)
    if groups.ngroups <= 2 * _MOST_NAMED:
        for setting, rivals in groups:
            yield f"With {setting}: " * bool(setting) + _verdict(rivals, results.score)


def _different_sizes(results: Results) -> str | None:
    networks = results.table[results.table["backend"] != "numpy"]
    networks = networks.loc[["hidden_size" not in own for own in results.swept[networks.index]]]
    drawn = networks[networks.groupby("learner")["hidden_size"].transform("nunique") > 1]
    if drawn.empty:
        return None
    sizes = drawn.groupby("automaton", sort=False)["hidden_size"].unique()
    named = "; ".join(f"{text(n)}: {', '.join(map(str, sorted(own)))}" for n, own in sizes.items())
    which = f" ({named})" if len(sizes) <= _MOST_NAMED else ""
    return (
        f"The languages drew different output sizes D{which}, so one may look hard only because "
        "its D is small. To compare them, give hidden_sizes one value."
    )


def cautions(results: Results, regressed: bool) -> Iterator[str]:
    """A regression has D as a term, and so is meant to vary it."""
    if not regressed and (sizes := _different_sizes(results)):
        yield sizes
    languages = count_languages(results.table)
    covered = results.table[LANGUAGE].assign(label=results.labels()).drop_duplicates()["label"]
    counts = covered.value_counts(sort=False)
    if fewer := [f"{text(n)} has {c:,}" for n, c in counts[counts < languages].items()]:
        yield (
            f"Of {languages:,} languages, {_listed(fewer[:_MOST_NAMED])}"
            f"{', among others' * (len(fewer) > _MOST_NAMED)}. Means over different languages "
            "cannot be compared."
        )
    held_out = results.own("stopped_by").notna() & ~(
        results.own("validation_size").astype(float) > 0
    )
    if held_out.any():
        names = _listed([*map(text, results.table.loc[held_out, "learner"].unique()[:_MOST_NAMED])])
        yield (
            f"With no data.validation_strings, {names} set a tenth of the training strings aside, "
            "and so trained on fewer than train_size says."
        )
    if own := results.of_learners:
        yield (
            f"Each value of {_listed(own)} is shown as a learner of its own. Picking the best by "
            f"its {results.score.name} flatters it: `select` picks on validation strings."
        )
