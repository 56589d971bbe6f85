"""Studies of labels, from the config to the report."""

import json
import logging
import re
from collections import Counter

import numpy as np
import pandas as pd
import pytest

import fslm
from fslm.report.comparison_table import with_error
from fslm.report.tables import four_decimals, number
from fslm.study.config import Study
from fslm.study.plan import Plan
from tests.learners.kinds import PLUGINS
from tests.studies import make_here, reported
from tests.support import shared_data

LSTM = {"kind": "lstm", "width": 16, "embedding_size": 16, "hidden_size": 8, "epochs": 1}
DATA = {"strings": 900, "test_strings": 200, "validation_strings": 100, "lengths": "2-10"}


def study(tmp_path, languages="parity", learners=None, evaluation=None, **data):
    return {
        "results": str(tmp_path),
        "languages": languages if isinstance(languages, list) else [languages],
        "data": DATA | data,
        "learners": learners or {"merging": {}},
        "evaluation": {"strings": 60, **(evaluation or {})},
    }


def corpus_study(tmp_path, corpus, objective, learners=None, **data):
    values = study(tmp_path, {"family": "corpus", **corpus}, learners)
    return values | {"data": {"objective": objective, "test_strings": 10, **data}}


def table(tmp_path, name):
    return pd.read_csv(tmp_path / "study" / name)


def scores_of(values):
    """The headline file of each model, with no report."""
    make_here(plan := Plan(Study(values)))
    folder = plan.study.results / "store" / "measures"
    return [json.loads((folder / f"{c.evaluation.key}.json").read_text()) for c in plan.cells]


@pytest.mark.slow
def test_a_sweep_of_objectives_keeps_its_headlines_apart(tmp_path, caplog):
    evaluation = {"lengths": [[20, 30]], "sets": {"long": {"lengths": 25}}, "probe": True}
    learners = {"merging": {}, "ngram": {}, "lstm": LSTM | {"learning_rate": [1e-6, 0.01]}}
    values = study(
        tmp_path,
        [{"family": "group", "group": "Z3"}, "parity"],
        learners,
        evaluation,
        objective=["next_symbol", "answer", "state", "recognition"],
        blanks=True,
    )
    _, _, page, summary = reported(values | {"select": ["learning_rate"]})
    assert sum("'ngram' cannot be trained" in line for line in caplog.messages) == 1
    assert "the objective answer is left out on 'parity'" in caplog.text

    results = table(tmp_path, "results.csv")
    of_labels = results[results["objective"] != "next_symbol"]
    assert of_labels["kl"].isna().all()
    assert of_labels["accuracy_se"].notna().all()
    assert set(of_labels["learner"]) == {"merging", "lstm"}
    networks = of_labels[of_labels["learner"] == "lstm"]
    least = networks.groupby(["automaton", "objective"])["validation_loss"].transform("min")
    assert (networks["selected"] == (networks["validation_loss"] == least)).all()
    assert networks["probe_score"].notna().all()
    assert set(table(tmp_path, "comparison.csv")["objective"]) == {"next_symbol"}
    assert "Mean KL" in page
    assert "merging, objective=state" in summary.split("Mean accuracy")[1]
    comparison = table(tmp_path, "labels/comparison.csv")
    assert set(comparison["objective"]) == {"answer", "state", "recognition"}
    assert comparison[["accuracy_se", "chance", "token_accuracy"]].notna().all(axis=None)
    labels_page = (tmp_path / "study/labels/report.html").read_text().split("<h2>Settings")[0]
    text = "".join(line for line in labels_page.splitlines() if "base64" not in line)
    assert "KL" not in text
    assert "Accuracy against length" in text
    assert "compare learners only within one objective" in text
    assert "easy to reject" in text

    for name in ("lengths.csv", "sets.csv"):
        rows = table(tmp_path, name)
        has_answer = (rows["objective"] != "next_symbol") | (rows["family"] == "group")
        assert (rows["accuracy"].notna() == has_answer).all()
        assert (rows["kl"].notna() == (rows["objective"] == "next_symbol")).all()
        assert (rows.loc[has_answer & (rows["learner"] == "merging"), "accuracy"] > 0.9).all()
    scores = table(tmp_path, "scores.csv")
    assert {*scores.loc[scores["measure"] == "chance", "test_set"]} == {
        "test",
        "lengths 20-30",
        "set long",
    }


def test_a_bigram_is_at_chance_on_answers_although_every_forced_token_is_right(tmp_path):
    learners = {"bigram": {"kind": "ngram", "order": 2}, "oracle": {}, "uniform": {}}
    evaluation = {"strings": 500, "lengths": [[30, 40]]}
    values = study(tmp_path, "cycle_navigation", learners, evaluation, lengths=None)
    _, results, _, _ = reported(values)
    rows = table(tmp_path, "lengths.csv").set_index("learner")
    assert rows.loc["bigram", "forced_accuracy"] == 1
    assert rows.loc["bigram", "accuracy"] == pytest.approx(0.2, abs=0.06)
    assert rows.loc["uniform", "accuracy"] == pytest.approx(0.2)
    assert rows.loc["oracle", "accuracy"] == 1
    assert table(tmp_path, "comparison.csv")["accuracy"].notna().all()
    assert results.results["accuracy"].notna().all()
    # Turning the accuracy off leaves every other file as it is.
    keys = Plan(Study(values)).tasks
    values["evaluation"]["answer_accuracy"] = False
    assert set(Plan(Study(values)).tasks) < set(keys)


CURRENT_SYMBOL = """
from torch import nn

class CurrentSymbol(nn.Embedding):
    def __init__(self, vocabulary, hidden_size):
        super().__init__(vocabulary, vocabulary)
"""


@pytest.mark.parametrize(
    "data",
    [
        {"objective": "recognition"},
        {"objective": "state"},
        {"objective": "state", "blanks": True},
        {"objective": "answer"},
    ],
)
def test_a_network_that_sees_only_the_current_symbol_stays_at_chance(tmp_path, data):
    (tmp_path / "blind.py").write_text(CURRENT_SYMBOL)
    learner = {"kind": "module", "path": str(tmp_path / "blind.py"), "learning_rate": 0.1}
    language = {"family": "group", "group": "Z2"} if data["objective"] == "answer" else "parity"
    values = study(
        tmp_path,
        language,
        {"blind": learner},
        lengths="60-80",
        strings=1600,
        test_strings=800,
        **data,
    )
    [scores] = scores_of(values)
    assert scores["token_accuracy"] == pytest.approx(0.5, abs=0.05)


def test_a_budget_and_a_context_allow_for_labels_and_blanks(tmp_path):
    learners = {"transformer": {"parameters": 30_000, "layers": 1, "epochs": 1, "hidden_size": 64}}
    values = study(
        tmp_path,
        {"family": "group", "group": "A5"},
        learners,
        objective="state",
        blanks=True,
        max_length=12,
        strings=320,
    )
    [scores] = scores_of(values)
    assert scores["train"]["parameters"] == pytest.approx(30_000, rel=0.05)
    assert scores["provenance"]["parents"]["train"]["recipe"]["context"] == 23


@pytest.mark.parametrize(
    ("language", "data", "message"),
    [
        ("parity", {"objective": "answer"}, "on parity: it needs a language with an answer"),
        ("anbn", {"objective": "state"}, "it needs a deterministic automaton"),
        ("parity", {"blanks": True}, "only the objective state has blanks"),
        (
            {"family": "random_dpfsa", "states": 2, "symbols": 2},
            {"objective": "recognition"},
            "almost no negative",
        ),
        (
            {"family": "random_pfsa", "states": 3, "symbols": 2},
            {"objective": "state"},
            "not deterministic",
        ),
        (
            "marked_reversal",
            {"objective": "answer", "lengths": None, "max_length": 2},
            "almost no string has a target",
        ),
    ],
)
def test_an_objective_that_a_language_cannot_take_is_refused_in_planning(
    tmp_path, language, data, message
):
    with pytest.raises(fslm.FslmError, match=message):
        Plan(Study(study(tmp_path, language, **data)))


def test_a_study_in_which_no_learner_takes_the_objective_is_refused(tmp_path):
    learners = {
        "ngram": {},
        "mine": {"kind": "custom", "path": str(PLUGINS), "class_name": "Bigram"},
    }
    with pytest.raises(
        fslm.FslmError, match="'mine', 'ngram' cannot be trained on the objective state"
    ):
        Plan(Study(study(tmp_path, learners=learners, objective="state")))


def write_corpus(tmp_path):
    strings = [" ".join(f"{number:b}"[1:]) for number in range(1, 256)]
    lines = [f"{string}\t{string.count('1') % 2 == 1}\n" for string in strings]
    (tmp_path / "odd.txt").write_text("".join(lines))
    (tmp_path / "long.txt").write_text("1 " * 301 + "\tTRUE\n" + "1 " * 300 + "\tFALSE\n")
    return {
        "path": str(tmp_path / "odd.txt"),
        "test_path": str(tmp_path / "long.txt"),
        "format": "labelled",
    }


def test_a_labelled_corpus_keeps_its_negatives_only_under_recognition(tmp_path):
    values = corpus_study(tmp_path, write_corpus(tmp_path), ["next_symbol", "recognition"])
    _, results, _, _ = reported(values)
    rows = results.results.set_index("objective")
    assert rows["train_size"].to_dict() == {"next_symbol": 127, "recognition": 255}
    assert rows.loc["recognition", ["accuracy", "chance", "mean_length"]].tolist() == [
        1,
        0.5,
        300.5,
    ]
    assert results.strings(1).test.target_labels.tolist() == [1, 0]
    assert (np.exp(results.model(1).accept_log_probs(["1", "11"])) > 0.5).tolist() == [True, False]


def test_a_labelled_string_is_never_cut(tmp_path):
    with pytest.raises(fslm.FslmError, match=r"7 symbols.* raise data.max_length to 8"):
        Study(corpus_study(tmp_path, write_corpus(tmp_path), "recognition", max_length=7))


@pytest.mark.slow
def test_flares_majority_trains_and_scores_as_it_is(tmp_path, caplog):
    folder = shared_data("flare-recognition") / "majority"
    corpus = {
        f"{prefix}{key}": str(folder / part / name)
        for prefix, part in (("", "train"), ("test_", "test"))
        for key, name in (("path", "main.tok"), ("labels_path", "labels.txt"))
    }
    learners = {"lstm": LSTM | {"epochs": 3, "learning_rate": 0.01, "layers": 1, "dropout": 0}}
    with caplog.at_level(logging.WARNING):
        [scores] = scores_of(corpus_study(tmp_path, corpus, "recognition", learners))
    assert not caplog.messages
    assert (scores["dataset"]["train_size"], scores["dataset"]["test_size"]) == (10_000, 1_000)
    positives = (folder / "test/labels.txt").read_text().count("1")
    assert scores["chance"] == max(positives, 1_000 - positives) / 1_000
    assert scores["accuracy"] > 0.9


def test_an_accuracy_below_one_is_never_shown_as_one():
    assert [number(value) for value in (0.9996, 0.99999, 1.0)] == ["0.9996", "0.9999", "1"]
    assert list(map(four_decimals, (0.5, 0.99999, 1.0, None))) == [
        "0.5000",
        "0.9999",
        "1.0000",
        "–",
    ]
    assert with_error(0.9996, np.nan) == "0.9996"


def test_each_objective_has_files_of_its_own_and_blanks_change_only_those_of_state(tmp_path):
    objectives = ["next_symbol", "answer", "state", "recognition"]
    values = study(tmp_path, "cycle_navigation", objective=objectives, blanks=[False, True])
    models = Counter(cell.model for cell in Plan(Study(values)).cells)
    assert sorted(models.values()) == [1, 1, 2, 2, 2]


def test_the_report_warns_of_telling_lengths_and_of_leads_at_chance(tmp_path):
    idle = {name: LSTM | {"learning_rate": 1e-9, "seed": seed} for seed, name in enumerate("ab")}
    *_, summary = reported(study(tmp_path, ["anbn", "parity"], idle, objective="recognition"))
    assert re.search(r"length alone has an accuracy of 0\.[67]\d* on anbn\.", summary)
    assert "On anbn and parity, no learner's accuracy is clearly above chance" in summary


def test_the_report_warns_of_test_strings_that_a_model_can_remember(tmp_path):
    # Only 14 strings have 3 to 7 symbols, so a DFA is perfect there although none can copy.
    values = study(tmp_path, "marked_copy", objective="answer", lengths=["3-7", "61-71"])
    *_, summary = reported(values)
    results = table(tmp_path, "results.csv").set_index("lengths")
    assert results["test_seen"].to_dict() == {"3-7": 1, "61-71": 0}
    assert results.loc["3-7", "accuracy"] == 1
    assert "training strings too: up to 100% on marked_copy." in summary
    apart = study(tmp_path, "marked_copy", objective="answer", lengths="3-13", split="disjoint")
    assert [scores["test_seen"] for scores in scores_of(apart)] == [0]
