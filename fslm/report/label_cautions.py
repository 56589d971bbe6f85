"""This module says what the reader of a study of labels should beware of.

Such a study ranks learners by accuracy. `cells` has the mean over seeds for each language, learner
and swept setting, as in `verdicts.py`. Chance is the accuracy of the best constant guess.
"""

from collections.abc import Iterator

import pandas as pd

from fslm.report.results import LANGUAGE, Results, settings_suffix
from fslm.report.tables import in_sentence, number
from fslm.report.verdicts import name_a_few

# An accuracy counts as above chance only if it is so by this many standard errors.
_STANDARD_ERRORS = 3
_GREATEST_STD = 0.5  # No outcome that is either 0 or 1 has a greater standard deviation.
# A guess from the length alone is worth a caution if it beats chance by this much.
_NOTABLE_GAIN = 0.05
# Test strings that are training strings too are worth a caution from this share on.
_NOTABLE_SEEN = 0.1


def _chance_cautions(results: Results, cells: pd.DataFrame) -> Iterator[str]:
    """Warn where no learner beats chance, since the verdict still names the best of them."""
    margin = _STANDARD_ERRORS * cells["accuracy_se"].fillna(0)
    tasks = cells.assign(
        beats_chance=cells["accuracy"] - margin > cells["chance"],
        data=[settings_suffix(swept, results.data_settings) for swept in cells["swept"]],
    )
    learned = tasks.groupby([*LANGUAGE, "data"], sort=False)["beats_chance"].any()
    names = [in_sentence(name + data) for name, _path, data in learned.index[~learned]]
    if names:
        yield (
            f"On {name_a_few(names)}, no learner's accuracy is clearly above chance, so a lead "
            "there means little."
        )


def _length_cautions(results: Results) -> Iterator[str]:
    """Warn where a string's length says much about whether it is in the language."""
    guess, chance = (results.builtin_column(n).astype(float) for n in ("length_guess", "chance"))
    table = results.table[LANGUAGE].assign(guess=guess)
    # The gain must also be more than a lucky sample of test strings would give.
    noise = _STANDARD_ERRORS * _GREATEST_STD / results.table["test_size"].astype(float) ** 0.5
    telling = table[guess - chance > noise.clip(lower=_NOTABLE_GAIN)]
    best = telling.groupby(LANGUAGE, sort=False)["guess"].max()
    clauses = [f"{number(value)} on {in_sentence(name)}" for (name, _path), value in best.items()]
    if clauses:
        yield (
            f"A guess from a string's length alone has an accuracy of {name_a_few(clauses)}. A "
            "model must beat that, and not only chance, to show that it reads the symbols."
        )


def _memory_cautions(results: Results) -> Iterator[str]:
    """Warn where a model could get many test strings right by remembering its training strings."""
    table = results.table[LANGUAGE].assign(seen=results.builtin_column("test_seen").astype(float))
    by_language = table[table["seen"] >= _NOTABLE_SEEN].groupby(LANGUAGE, sort=False)
    most = by_language["seen"].max().sort_values(ascending=False, kind="stable")
    clauses = [f"{share:.0%} on {in_sentence(name)}" for (name, _path), share in most.items()]
    if clauses:
        yield (
            f"Some test strings are training strings too: up to {name_a_few(clauses)}. A model can "
            "get those right from memory, so judge it on longer strings, or set data.split to "
            "disjoint."
        )


def label_cautions(results: Results, cells: pd.DataFrame) -> Iterator[str]:
    """Yield the cautions of a report that ranks by accuracy, and none for any other report."""
    if not results.score.chance or cells.empty:
        return
    if results.table["label_objective"].nunique() > 1:
        yield (
            "Each objective asks another question, with another chance, so compare learners only "
            "within one objective."
        )
    table = results.table
    if ((table["label_objective"] == "recognition") & (table["family"] != "corpus")).any():
        yield (
            "In recognition, many negative strings are far from the language and easy to reject. "
            "So a high accuracy, even one of 1, need not mean that a model has the whole rule."
        )
    yield from _memory_cautions(results)
    yield from _chance_cautions(results, cells)
    yield from _length_cautions(results)
