"""This module averages a study's scores over seeds, and builds tables that compare learners.

A learner is a way to fit a model, such as an LSTM with its settings. Learners are ranked by the
headline score, which is usually KL. A setting is swept if the config lists several values for it.
The config's `select` names the swept settings whose best value is chosen by validation loss.

A cell is the mean over seeds for one language, one learner and one value of each swept setting.
Functions call the cells `candidates` if they include those that `select` rejected. Every table
starts from cells, except that of a sweep.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from pandas.api.typing import SeriesGroupBy

from fslm.report.results import DATA_SIZE, LANGUAGE, Results, whole_numbers
from fslm.report.score import ACCURACY_COLUMNS, KL, Headline
from fslm.report.tables import Table, four_decimals, in_sentence, span

# These kinds of learner are shown for reference, and are never ranked against the others. The
# oracle is given the automaton's arcs and estimates only their probabilities, and the uniform model
# learns nothing.
BASELINES = ("oracle", "uniform")


def _averaged_columns(score: Headline) -> list[str]:
    """Return the columns whose means over seeds are listed after the headline score's."""
    beside = [column for column, _heading in score.beside]
    return [*beside, "validation_loss", "parameters"]


def average_seeds(results: Results) -> pd.DataFrame:
    """Return the cells: a row for each language, learner and value of its swept settings.

    Beside the means, a cell has these columns:

    - `label`: the learner's name, with the swept settings that `select` does not choose.
    - `choice`: the settings that `select` chooses, as text.
    - `loss`: the headline score, negated if the highest is the best.
    - `seeds`, `datasets`: the number of models, and of different datasets among them.
    - `ranges`: for each data seed, the least and the greatest loss of the models. The data seed
      decides which strings are drawn, so these models had the same dataset.
    - `floor`: the capacity floor, which is the least KL that a network of this size can reach.
    - `sampling_error`: the mean standard error of one model's score.
    - `swept`: a dict of the swept settings and their values, from the cell's first model.
    """
    table, score = results.table, results.score
    averaged = [score.column, *_averaged_columns(score), "train_size", *ACCURACY_COLUMNS]
    averaged = list(dict.fromkeys(averaged))
    models = table[[*LANGUAGE, "learner", "kind"]].assign(
        label=results.labels(),
        choice=results.settings_text(results.chosen),
        floor=results.binding_floor,
        swept=results.swept,
        selected=results.builtin_column("selected"),
        dataset=table["dataset_path"],
        sampling_error=table.get(f"{score.column}_se", np.nan),
        **{name: results.builtin_column(name).astype(float) for name in averaged},
    )
    models = models.astype({"sampling_error": float})
    grouped = models.groupby([*LANGUAGE, "label", "choice"], sort=False)
    cells = grouped.agg(
        **{name: (name, "first") for name in ("learner", "kind", "swept", "selected")},
        **{name: (name, "mean") for name in (*averaged, "floor", "sampling_error")},
        datasets=("dataset", "nunique"),
        seeds=("dataset", "size"),
    )
    by_seed = grouped[score.column]
    cells[f"{score.column}_sd"] = by_seed.std()
    cells[f"{score.column}_best"] = by_seed.min() if score.best == "lowest" else by_seed.max()
    cells["loss"] = score.sign * cells[score.column]

    data_seeds = table["data_seed"] if "data_seed" in results.sweeps else [0] * len(table)
    # This has a dict for each cell. `ngroup` gives each model the position of its cell.
    ranges: list[dict[int, tuple[float, float]]] = [{} for _ in range(len(cells))]
    losses = score.sign * models[score.column]
    for cell, data_seed, loss in zip(grouped.ngroup(), data_seeds, losses, strict=True):
        low, high = ranges[cell].get(data_seed, (loss, loss))
        ranges[cell][data_seed] = min(low, loss), max(high, loss)
    cells["ranges"] = ranges
    return cells.reset_index()


def _with_settings(cells: pd.DataFrame, results: Results, columns: Sequence[str]) -> pd.DataFrame:
    """Return these columns of `cells`, with a column for each swept setting after the first two."""
    data = cells[list(columns)].copy()
    for position, name in enumerate([*results.conditions, *results.chosen], start=2):
        values = pd.Series([swept.get(name) for swept in cells["swept"]], cells.index, dtype=object)
        data.insert(position, f"learner_{name}" if name in columns else name, values)
    return data


def comparison_data(cells: pd.DataFrame, results: Results) -> pd.DataFrame:
    """Return the contents of comparison.csv."""
    score = results.score.column
    columns = ["learner", "automaton", score, f"{score}_sd", f"{score}_best", "seeds"]
    columns += [*_averaged_columns(results.score), "automaton_path", "train_size"]
    if cells["accuracy"].notna().any():
        # Here a standard error is that of one model's score, averaged over the seeds.
        columns += [name for name in ACCURACY_COLUMNS if name not in columns]
    data = _with_settings(cells, results, columns)
    for name in ("parameters", "train_size"):
        data[name] = whole_numbers(data[name])
    return data


def overview(cells: pd.DataFrame, score: Headline) -> Table:
    """Return each learner's means over languages."""
    learners = cells.groupby("label", sort=False)
    scores = learners[score.column]
    # Each column's name in the CSV file maps to its heading on the page and its values.
    columns = {
        "languages": ("Languages", scores.size()),
        "models": ("Models", learners["seeds"].sum()),
        score.column: (f"Mean {score.name}", scores.mean()),
        f"{score.column}_se": ("± SE", scores.sem()),
        f"{score.column}_median": (f"Median {score.name}", scores.median()),
    }
    for name, heading in score.beside:
        columns[name] = (heading, learners[name].mean())
    if score == KL:
        columns["capacity_floor"] = ("Capacity floor", learners["floor"].mean())
    data = pd.DataFrame({name: values for name, (_, values) in columns.items()})
    data = data.rename_axis("learner").reset_index()
    shown = {heading: values for heading, values in columns.values() if values.notna().any()}
    return Table.of(data, {"Learner": data["learner"]}, shown)


def selection(candidates: pd.DataFrame, results: Results) -> Table:
    """Return what `select` chose. The CSV file has every candidate, and the page each winner."""
    # A learner that sweeps none of the chosen settings had no choice, and is left out.
    candidates = candidates[candidates["choice"] != ""]
    score = results.score.column
    columns = ["learner", "automaton", "selected", "validation_loss", score, f"{score}_sd", "seeds"]
    winners = candidates[candidates["selected"]]
    names = {
        "Language": winners["automaton"],
        "Learner": winners["label"],
        "Chosen": winners["choice"].str.removeprefix(", "),
    }
    numbers = {"Validation loss": winners["validation_loss"], results.score.title: winners[score]}
    data = _with_settings(candidates, results, columns)
    return Table.of(data, names, numbers, {"Validation loss": four_decimals})


def choices_at_an_edge(candidates: pd.DataFrame, results: Results) -> Iterator[str]:
    """Say where `select` chose a sweep's lowest or highest value, as a better may lie beyond."""
    if results.is_random_search:
        return  # The values that were drawn need not reach the ends of their lists.
    for name in filter(results.is_numeric, results.chosen):
        values = [swept.get(name, np.nan) for swept in candidates["swept"]]
        sweeping = candidates.assign(value=values).dropna(subset="value")
        for edge, aggregate in (("lowest", "min"), ("highest", "max")):
            clauses = []
            for learner, rows in sweeping.groupby("learner", sort=False):
                chosen = rows.loc[rows["selected"], "value"]
                edge_value = rows["value"].agg(aggregate)
                count = (chosen == edge_value).sum()
                # Nothing lies beyond a setting of 0, such as no dropout.
                if edge_value != 0 and count > 0:
                    clauses.append(
                        f"{in_sentence(learner)} ({edge_value:g}, in {count:,} of {len(chosen):,})"
                    )
            if clauses:
                yield f"The {edge} {name} was chosen for {'; '.join(clauses)}."


def sweep_table(results: Results, column: str) -> Table:
    """Return each learner's mean score at each value of `column`.

    The column is a swept setting, or a property of the languages such as `nondeterminism`.
    """
    table = results.view(column).table
    score = results.score.column
    if column in results.sweeps:
        table = table.loc[[column in swept for swept in results.swept]]
    groups = table.dropna(subset=column).groupby(["series", column], sort=False)
    means = groups[score].agg(["mean", "size"]).reset_index()
    means.columns = pd.Index(["learner", "value", score, "models"])
    if column == DATA_SIZE:
        return _by_training_strings(means, groups["train_size"], results.score)
    wide = means.pivot_table(score, "learner", "value", sort=False)
    if results.is_numeric(column):
        wide = wide.sort_index(axis=1)
        numbers = {f"{value:.10g}": wide[value] for value in wide.columns}
    else:
        numbers = {str(value): wide[value] for value in wide.columns}
    names = {f"Mean {results.score.name} at {column} =": wide.index.to_series()}
    return Table.of(means, names, numbers)


def _by_training_strings(means: pd.DataFrame, sizes: SeriesGroupBy, score: Headline) -> Table:
    """Return the table of a sweep of `data.strings`, headed by the numbers of training strings.

    `sizes` has a group for each row of `means`, with the number of training strings of each model.
    A heading can be a range, such as "900 to 1,000". That is because a language can end up with
    fewer strings if it is a corpus, or if its test strings must differ from its training strings.
    """
    means = means.assign(train_size=whole_numbers(sizes.mean().reset_index(drop=True)))
    headed = means.assign(heading=[span(group) for _, group in sizes]).sort_values("train_size")
    wide = headed.pivot_table(score.column, "learner", "heading").reindex(means["learner"].unique())
    numbers = {heading: wide[heading] for heading in headed["heading"].unique()}
    names = {f"Mean {score.name} at training strings =": wide.index.to_series()}
    return Table.of(means, names, numbers)
