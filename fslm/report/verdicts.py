"""This module says in sentences what a study found, and what its reader should beware of.

A learner is a way to fit a model, such as an LSTM with its settings. Learners are ranked by the
headline score, which is usually KL, except for the baselines, which are shown only for reference. A
setting is swept if the config lists several values for it. A data seed decides which strings are
drawn, so models with the same language and data seed were trained on the same dataset.

Most functions take `cells`, the result of `comparison.average_seeds`. It has a row for each
language, learner and value of the swept settings, with the mean over seeds. Its column `label`
names the learner with its settings, and `loss` is the score with the sign that makes lower better.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from fslm.core.errors import clip_message
from fslm.report.comparison import BASELINES
from fslm.report.results import DATA_SIZE, LANGUAGE, Results, count_languages, settings_suffix
from fslm.report.score import KL, Headline
from fslm.report.tables import LONGEST_TEXT, four_decimals, in_sentence, number, span

_MOST_NAMED = 6  # names that one sentence lists
# Networks whose numbers of parameters differ by more than this factor get a caution.
_UNFAIR_SIZE_RATIO = 3
# Each combination of swept data settings gets a verdict. If there are more than this, none does.
_MOST_VERDICTS = 12
# If a learner's scores on two languages differ by more than this factor, its mean score mostly
# reflects the hard languages.
_MOST_SPREAD = 10
_TIED = 1e-12  # a difference that rounding alone can make
# A string that reaches `data.max_length` is cut there. KL is well defined for cut strings, so it
# needs a caution only if more than this fraction of the test strings were cut.
_KL_CUT_FRACTION = 0.5


def name_a_few(names: list[str]) -> str:
    """Return the first few names as a list in a sentence, and say if there are others."""
    others = ", among others" if len(names) > _MOST_NAMED else ""
    return join_with_and(names[:_MOST_NAMED]) + others


def join_with_and(names: list[str]) -> str:
    """Return `a, b and c`."""
    if len(names) == 1:
        return names[0]
    return f"{', '.join(names[:-1])} and {names[-1]}"


def name_languages(languages: pd.Index, total: int) -> str:
    """Name these languages, or only count them if their `total` in the comparison is large."""
    if total > _MOST_NAMED:
        return f"{len(languages):,} of {total:,} languages"
    return join_with_and([in_sentence(name) for name, _path in languages])


def _seeds_overlap(ranges: pd.Series) -> bool:
    """Return whether the seeds leave the lead on one language in doubt.

    `ranges` has an entry for each learner, the leader first. An entry maps each data seed to the
    least and the greatest loss of the learner's models, such as {0: (0.11, 0.14)}. The lead is in
    doubt if, for some data seed, a rival's best model does as well as the leader's worst. It is
    also in doubt if the learners do not all have models for the same data seeds.
    """
    leader, *rivals = ranges
    if any(rival.keys() != leader.keys() for rival in rivals):
        return True
    for rival in rivals:
        for data_seed, (_, worst_of_leader) in leader.items():
            best_of_rival, _ = rival[data_seed]
            if worst_of_leader >= best_of_rival:
                return True
    return False


def _learners_with_wide_spread(cells: pd.DataFrame, score: Headline) -> pd.DataFrame:
    """Return the `min` and `max` over languages of each learner whose mean would mislead."""
    extremes = cells.groupby("label", sort=False)[score.column].agg(["min", "max"])
    if score.scale != "log":
        # A ratio says nothing about a score such as accuracy.
        return extremes.head(0)
    return extremes[extremes["max"] > _MOST_SPREAD * extremes["min"]]


def _ties_with_first(scores: pd.Series) -> np.ndarray:
    return np.isclose(scores, scores.iloc[0], rtol=_TIED, atol=_TIED)


def _is_tied(scores: pd.Series) -> bool:
    """Return whether the first two of these sorted scores are equal."""
    return bool(_ties_with_first(scores)[1])


def _format_distinctly(first: float, second: float) -> tuple[str, str]:
    """Return two different numbers as text, with more digits if they would look equal."""
    texts = number(first), number(second)
    digits = 4
    while texts[0] == texts[1]:
        texts = f"{first:.{digits}g}", f"{second:.{digits}g}"
        digits += 1
    return texts


def _best_mean_sentence(means: pd.Series, name: str, score: Headline) -> str:
    """Compare the first two of the learners' `means`, which are sorted with the best first."""
    (first, best), (second, next_best) = means.head(2).items()
    if _is_tied(means):
        tied = [in_sentence(label) for label in means.index[_ties_with_first(means)]]
        names = join_with_and(tied) if len(tied) <= _MOST_NAMED else f"{len(tied):,} learners"
        return f"The {score.best} {name} is shared by {names}: {score.with_unit(number(best))}."
    amount, next_amount = _format_distinctly(best, next_best)
    return (
        f"The {score.best} {name} is that of {in_sentence(first)}: {score.with_unit(amount)}, "
        f"against {next_amount} for {in_sentence(second)}."
    )


def _leaders_sentence(leaders: pd.Series, languages: int, score: Headline) -> str:
    """Say which learner is the best on which languages.

    `leaders` maps each language to its best learner, but lacks the languages with a tie for first
    place. `languages` counts those too.
    """
    clauses = []
    for label in leaders.value_counts().index[:_MOST_NAMED]:
        where = name_languages(leaders.index[leaders == label], languages)
        clauses.append(f"{in_sentence(label)} on {where}")
    if leaders.nunique() > _MOST_NAMED:
        clauses.append("other learners on fewer or as many")
    if len(leaders) < languages:
        clauses.append(f"a tie on {languages - len(leaders):,} of {languages:,} languages")
    return f"{score.best.title()} {score.name} by language: {'; '.join(clauses)}."


def _seeds_sentence(ranked: pd.DataFrame, languages: int) -> str:
    """Say whether each language's best learner is the best for every seed.

    `ranked` holds cells, sorted with the best first.
    """
    if (ranked["seeds"] == 1).all():
        return "With one seed, a lead on one language may be luck."
    unclear = ranked.groupby(LANGUAGE)["ranges"].apply(_seeds_overlap)
    if unclear.any():
        names = name_languages(unclear.index[unclear], languages)
        return f"On {names}, seeds overlap or are missing: the lead is not clear."
    if ranked["seeds"].nunique() == 1:
        seeds = f"each of the {span(ranked['seeds'])} seeds that were run"
    else:
        seeds = f"each seed that was run, {span(ranked['seeds'])} for a learner"
    if (ranked["datasets"] == 1).all():
        return f"Each lead holds for {seeds}, but all were trained on the same strings."
    return f"Each lead holds for {seeds}."


def _verdict(cells: pd.DataFrame, score: Headline) -> str:
    """Compare learners that had the same data, on only the languages that all of them have."""
    learners = cells["label"].nunique()
    all_languages = count_languages(cells)
    # A language has one cell for each learner with a result, so this keeps the complete ones.
    cells = cells[cells.groupby(LANGUAGE)["loss"].transform("size") == learners]
    if cells.empty:
        return "No language has a result for every learner."
    means = cells.groupby("label")[score.column].mean().sort_values(ascending=score.sign > 0)
    languages = len(cells) // learners
    has_fair_mean = _learners_with_wide_spread(cells, score).empty
    name = f"mean {score.name}" if languages > 1 else score.name

    if learners == 1:
        learner = in_sentence(means.index[0])
        scores = cells[score.column]
        if has_fair_mean:
            return f"The {name} of {learner} is {score.with_unit(number(scores.mean()))}."
        return (
            f"The {score.name} of {learner} runs from {number(scores.min())} to "
            f"{score.with_unit(number(scores.max()))}, depending on the language."
        )

    ranked = cells.sort_values("loss", kind="stable")
    untied = ranked.groupby(LANGUAGE).filter(lambda rivals: not _is_tied(rivals["loss"]))
    sentences = []
    if languages < all_languages:
        sentences.append(
            f"Every learner has a result on only {languages:,} of {all_languages:,} languages, "
            "and only those are compared."
        )
    if languages > 1:
        leaders = untied.groupby(LANGUAGE)["label"].first()
        sentences.append(_leaders_sentence(leaders, languages, score))
    else:
        sentences.append(_best_mean_sentence(means, name, score))
    if not untied.empty:
        sentences.append(_seeds_sentence(untied, languages))
    if languages > 1 and has_fair_mean:
        sentences.append(_best_mean_sentence(means, name, score))
    return " ".join(sentences)


def answer(cells: pd.DataFrame, results: Results) -> Iterator[str]:
    """Yield a verdict, which says which learner did best, for each setting of the data.

    Baselines are left out, unless the study has nothing else.
    """
    is_baseline = cells["kind"].isin(BASELINES)
    if not is_baseline.all():
        cells = cells[~is_baseline]
    data = [
        ", ".join(f"{name}={swept[name]}" for name in results.data_settings)
        for swept in cells["swept"]
    ]
    learner_settings = results.learner_settings
    labels = [
        learner + settings_suffix(swept, learner_settings)
        for learner, swept in zip(cells["learner"], cells["swept"], strict=True)
    ]
    groups = cells.assign(data=data, label=labels).groupby("data", sort=False)
    if groups.ngroups > _MOST_VERDICTS:
        return
    for setting, rivals in groups:
        verdict = _verdict(rivals, results.score)
        if DATA_SIZE in results.data_settings:
            yield f"With {span(rivals['train_size'])} training strings ({setting}): {verdict}"
        elif setting:
            yield f"With {setting}: {verdict}"
        else:
            yield verdict


def summary(overview: pd.DataFrame, score: Headline, chosen: Sequence[str]) -> Iterator[str]:
    """Yield the terminal's lines: each learner's mean score, for each value of what is swept.

    `overview` has a row for each learner, as in overview.csv. `chosen` lists the settings whose
    values were chosen by validation loss.
    """
    if overview.empty:
        return
    heading = f"Mean {score.name}"
    if score.unit.startswith("per "):
        heading += f" {score.unit}"
    elif score.unit:
        heading += f", in {score.unit}"
    if score.chance:
        heading += " on the test strings"
    if chosen:
        heading += f", with {', '.join(chosen)} chosen on validation strings"
    yield f"{heading}:"
    # A label reads like "lstm, dropout=0.1". Only the part before the first comma is sorted on, so
    # the values of a sweep stay in the config's order.
    means = overview.sort_values(
        "learner", key=lambda labels: labels.str.split(", ").str[0], kind="stable"
    )
    width = min(max(map(len, means["learner"])), LONGEST_TEXT)
    for row in means.to_dict("records"):
        name, mean, models = row["learner"], row[score.column], row["models"]
        # Four decimals would show a small KL as 0, which is a perfect score.
        amount = f"{mean:8.2e}" if 0 < mean < 0.0001 else f"{four_decimals(mean):>8}"
        chance = f"chance: {row[score.chance]:.4f}, " if score.chance else ""
        label = clip_message(name, LONGEST_TEXT)
        yield f"  {label:<{width}}  {amount}  ({chance}models: {models:,})"


def cautions(results: Results, cells: pd.DataFrame, accounts_for_d: bool) -> Iterator[str]:
    """Yield a sentence or two for each way in which the study's numbers could mislead.

    The output size D is the width of a network's last layer before the logits. `accounts_for_d`
    says that the report has a regression with D as a predictor. The study is then meant to vary D,
    and gets no caution about it.
    """
    yield from _cut_string_cautions(results)
    yield from _swept_data_cautions(results)
    yield from _wide_spread_cautions(cells, results.score)
    if not accounts_for_d:
        yield from _output_size_cautions(results)
    yield from _network_size_cautions(results)
    # Means are never compared across objectives, so each objective's languages are counted apart.
    for _, table in results.table.groupby("label_objective", dropna=False, sort=False):
        yield from _missing_language_cautions(table, results.labels())
    yield from _validation_cautions(results)
    yield from _learner_cautions(results)
    if results.learner_settings:
        yield (
            f"Each value of {join_with_and(results.learner_settings)} is shown as a learner of "
            f"its own. Picking the best by its {results.score.name} flatters it: `select` picks "
            "on validation strings."
        )


def _cut_string_cautions(results: Results) -> Iterator[str]:
    """Warn of test strings that were longer than `data.max_length`, and so were cut."""
    datasets = results.table.assign(cut=results.builtin_column("test_cut_fraction").astype(float))
    datasets = datasets.drop_duplicates("dataset_path")
    if results.score == KL:
        cut = datasets[datasets["cut"] > _KL_CUT_FRACTION]
        effect = "KL says nothing of what comes after the cut"
    else:
        # Such a score is perplexity on a corpus, for example. Cutting a string then discards tokens
        # that the user gave, so even one cut string is reported.
        cut = datasets[datasets["cut"] > 0]
        effect = (
            f"{results.score.title} is that of the tokens before the cut, and not of the whole "
            "strings"
        )
        if datasets["cut"].isna().any():
            yield "A dataset's file cannot be read, so its test strings may have been cut unseen."
    if cut.empty:
        return
    worst = cut.sort_values("cut", ascending=False, kind="stable").drop_duplicates(LANGUAGE)
    counts = [
        f"{round(row.cut * row.test_size):,} of {row.test_size:,} for {in_sentence(row.automaton)}"
        for row in worst.head(_MOST_NAMED).itertuples()
    ]
    if len(worst) > _MOST_NAMED:
        counts.append(f"some for {len(worst) - _MOST_NAMED:,} more")
    at_worst = ", in the worst dataset of each language" if len(worst) < len(cut) else ""
    yield (
        f"Test strings were cut at data.max_length{at_worst}: {join_with_and(counts)}. {effect}. "
        "Unless the cut is meant, raise max_length to score them whole."
    )


def _swept_data_cautions(results: Results) -> Iterator[str]:
    """Warn of the side effects of sweeping a setting of the data.

    The numbers of all strings, of test strings and of validation strings each change how many are
    left for training. `max_length` also changes the strings that are scored.
    """
    for name in (DATA_SIZE, "test_strings", "validation_strings"):
        if name in results.data_settings and not results.table.empty:
            by_value = results.table.groupby(name)["train_size"]
            clauses = [f"{name}={value} leaves {span(sizes)}" for value, sizes in by_value]
            yield (
                "data.strings counts training, validation and test strings together. For "
                f"training, {join_with_and(clauses)}."
            )
    if "max_length" in results.data_settings:
        yield (
            f"max_length also cuts the strings that are scored, so the {results.score.name} at "
            "one value of it cannot be compared with that at another."
        )


def _wide_spread_cautions(cells: pd.DataFrame, score: Headline) -> Iterator[str]:
    """Warn if the hardest languages decide a mean, and name the learner with the widest spread."""
    extremes = _learners_with_wide_spread(cells[~cells["kind"].isin(BASELINES)], score)
    if extremes.empty:
        return
    label = (extremes["max"] / extremes["min"]).idxmax()
    low, high = map(number, extremes.loc[label])
    yield (
        f"A mean over these languages mostly reflects the hardest: the {score.name} of "
        f"{in_sentence(label)} runs from {low} to {high}. Compare learners language by language."
    )


def _is_network(results: Results) -> pd.Series:
    """Return, for each row of the results, whether its model is a neural network."""
    # The backend is the code that trained a model. It is "numpy" for every learner but a network.
    return results.table["backend"] != "numpy"


def _network_size_cautions(results: Results) -> Iterator[str]:
    """Warn if one learner's networks are all far larger than another's on the same language."""
    parameters = results.builtin_column("parameters").astype(float)
    networks = results.table.assign(size=parameters)[_is_network(results)]
    sizes = networks.dropna(subset="size").groupby(["automaton", "learner"])["size"]
    smallest, largest = sizes.min(), sizes.max()
    # A learner that sweeps its size is compared by the model that comes nearest to the other's.
    ratios = smallest.groupby("automaton").max() / largest.groupby("automaton").min()
    if not (ratios > _UNFAIR_SIZE_RATIO).any():
        return
    language = ratios.idxmax()
    big, small = smallest[language].idxmax(), largest[language].idxmin()
    yield (
        f"The networks differ in size: on {in_sentence(language)}, {in_sentence(big)} has "
        f"{smallest[language][big]:,.0f} parameters and {in_sentence(small)} has "
        f"{largest[language][small]:,.0f}. A lead may be due to size, and not to the architecture."
    )


def _output_size_cautions(results: Results) -> Iterator[str]:
    """Warn if a network's output size D differs between languages though it is not swept.

    This happens if the config's `hidden_sizes` has several values, since one of them is then drawn
    at random for each language.
    """
    networks = results.table[_is_network(results)]
    networks = networks.loc[["hidden_size" not in swept for swept in results.swept[networks.index]]]
    varying = networks[networks.groupby("learner")["hidden_size"].transform("nunique") > 1]
    if varying.empty:
        return
    by_language = varying.groupby("automaton", sort=False)["hidden_size"].unique()
    listing = ""
    if len(by_language) <= _MOST_NAMED:
        clauses = [
            f"{in_sentence(name)}: {', '.join(map(str, sorted(sizes)))}"
            for name, sizes in by_language.items()
        ]
        listing = f" ({'; '.join(clauses)})"
    yield (
        f"The languages drew different output sizes D{listing}, so one may look hard only because "
        "its D is small. To compare them, give hidden_sizes one value."
    )


def _missing_language_cautions(table: pd.DataFrame, labels: pd.Series) -> Iterator[str]:
    """Warn of learners that have results on only some of the languages."""
    languages = count_languages(table)
    pairs = table[LANGUAGE].assign(label=labels).drop_duplicates()
    counts = pairs["label"].value_counts(sort=False)
    clauses = [
        f"{in_sentence(label)} has {count:,}" for label, count in counts[counts < languages].items()
    ]
    if not clauses:
        return
    yield (
        f"Of {languages:,} languages, {name_a_few(clauses)}. Means over different languages cannot "
        "be compared."
    )


def _validation_cautions(results: Results) -> Iterator[str]:
    """Warn of learners that took their validation strings out of the training strings."""
    # Only a network that measured a validation loss during training records what stopped it.
    was_validated = results.builtin_column("stopped_by").notna()
    has_validation_set = results.builtin_column("validation_size").astype(float) > 0
    learners = results.table.loc[was_validated & ~has_validation_set, "learner"].unique()
    if len(learners) == 0:
        return
    names = name_a_few([in_sentence(name) for name in learners])
    yield (
        f"With no data.validation_strings, {names} set a tenth of the training strings aside, "
        "and so trained on fewer than train_size says."
    )


def _learner_cautions(results: Results) -> Iterator[str]:
    """Repeat what learners said of their own fits, such as that a search stopped at its limit."""
    table = results.table.assign(caution=results.builtin_column("learner_cautions"))
    for (learner, caution), own in table.explode("caution").groupby(["learner", "caution"]):
        languages = [in_sentence(name) for name in own["automaton"].unique()]
        models = (results.table["learner"] == learner).sum()
        which = "the model" if models == 1 else f"{len(own):,} of the {models:,} models"
        yield f"For {which} of {in_sentence(learner)}, on {name_a_few(languages)}, {caution}."
