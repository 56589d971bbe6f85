"""Chosen training strings and named test sets, in whole studies."""

import csv
import json
import logging

import numpy as np
import pytest

import fslm
from fslm.core.errors import FslmError
from fslm.study.config import Study
from fslm.study.overrides import merge_settings
from fslm.study.plan import Plan
from fslm.study.sharing.exporting import export_study
from fslm.study.stages import open_store, read_inputs
from tests.studies import fslm_command, make_here, reported

BASE = {
    "languages": ["parity"],
    "data": {"strings": 300, "test_strings": 40},
    "learners": {"ngram": {}},
    "evaluation": {"strings": 60},
}
ONES = "1 1 1 1"
GRAMMAR = {"family": "dyck", "depth": None}


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def config(sets=None, **changes):
    return merge_settings(merge_settings(BASE, {"evaluation": {"sets": sets}}), changes)


def plan(sets=None, **changes):
    return Plan(Study(config(sets, **changes)))


def rows_of(name):
    with open(f"results/study/{name}.csv", newline="") as file:
        return list(csv.DictReader(file))


def test_equal_choices_have_equal_keys():
    first = plan({"a": {"containing": "1 1", "lengths": "5-5"}}, data={"avoiding": "0 0 1"})
    second = plan({"b c": {"containing": 11, "lengths": 5}}, data={"avoiding": "001"})
    assert first.tasks.keys() == second.tasks.keys()
    as_set = plan({"long": {"lengths": "41-80", "language": "parity"}})
    assert as_set.tasks.keys() == plan(evaluation={"lengths": [[41, 80]]}).tasks.keys()


def test_a_length_range_keeps_the_recipes_of_the_release_before_sets():
    evaluation = {"lengths": [[3, 9]], "answer_accuracy": False}
    tasks = plan(languages=["anbn"], evaluation=evaluation).tasks.values()
    drawn = {"high": 9, "low": 3, "replicate": 0, "seed": 0, "strings": 60}
    recipes = {task.stage: task.values for task in tasks if "low" in task.values}
    assert recipes == {"truth": drawn, "measure": {**drawn, "measure": "lengths"}}


def test_changing_a_set_trains_nothing_and_renaming_it_makes_nothing():
    make_here(plan())
    made = make_here(plan({"unseen": {"containing": ONES}}))
    assert [task.stage for task in made] == ["measure"]
    made = make_here(plan({"unseen": {"language": {"family": "parity", "mean_length": 5}}}))
    assert [task.stage for task in made] == ["automaton", "measure"]
    assert make_here(plan({"new name": {"containing": ONES}})) == []


@pytest.mark.parametrize("trained_depth", [2, None])  # an automaton, and a grammar with a truth
@pytest.mark.parametrize("tested_depth", [5, None])
def test_a_set_is_scored_against_its_own_language(trained_depth, tested_depth):
    tested = {"family": "dyck", "depth": tested_depth, "mean_length": 12}
    planned = plan(
        {"deeper": {"language": tested, "containing": "(0 (0 (0", "lengths": "1-14"}},
        languages=[{"family": "dyck", "depth": trained_depth}],
    )
    make_here(planned)
    task = planned.cells[0].measures["sets deeper"]
    store = open_store(planned.study.results)
    inputs = read_inputs(store, task)
    strings, _ = inputs.scored_strings(task.values)
    assert all("(0 (0 (0" in " ".join(string) for string in strings)
    assert set(strings.lengths) == {6, 8, 10, 12, 14}
    language = fslm.language("dyck", depth=tested_depth, mean_length=12)
    p = np.exp(language.next_log_probs(strings))
    q = np.exp(inputs.model.next_log_probs(strings))
    expected = np.sum(p[p > 0] * np.log(p[p > 0] / q[p > 0])) / len(strings)
    assert json.loads(store.read(task.stage, task.key).content)["kl"] == pytest.approx(expected)


@pytest.mark.slow
def test_the_report_has_each_model_and_set_and_says_what_to_beware_of(caplog):
    sets = {"unseen": {"containing": ONES, "lengths": "8-30"}, "<b>": {"language": "anbn"}}
    data = {"lengths": "1-20", "validation_lengths": "21-25", "avoiding": [None, ONES]}
    with caplog.at_level(logging.WARNING, "fslm"):
        _, _, page, summary = reported(config(sets, data=data, evaluation={"lengths": [[26, 40]]}))
    assert "never had as a symbol" in caplog.text
    overlap = "data.validation_lengths (21-25) overlaps the set unseen (8-30). "
    assert overlap in caplog.text
    assert overlap in page
    assert "do not follow the language's own distribution" in summary
    assert "/lengths.csv" in summary and "/sets.csv" in summary
    assert "<b> " not in page.replace("</b> ", "")

    rows = {(row["avoiding"], row["set"]): row for row in rows_of("sets")}
    assert rows.keys() == {(run, name) for run in ("null", ONES) for name in sets}
    assert float(rows[ONES, "unseen"]["kl"]) > float(rows["null", "unseen"]["kl"])
    assert rows["null", "<b>"]["kl"] == ""
    assert "'a', 'b'" in rows["null", "<b>"]["note"]
    scores = [r for r in rows_of("scores") if (r["test_set"], r["measure"]) == ("set unseen", "kl")]
    assert {r["value"] for r in scores} == {rows[run, "unseen"]["kl"] for run in ("null", ONES)}
    assert {row["value"] for row in rows_of("sweep_avoiding")} == {"null", ONES}
    assert {row["training_length"] for row in rows_of("lengths")} == {"20"}
    assert {row["kl_test"] for row in rows_of("results")} == {""}


@pytest.mark.slow
def test_a_set_s_file_travels_with_an_exported_study(tmp_path):
    fslm_command("language", "parity", "-o", "short.yaml", cwd=tmp_path)
    planned = plan({"short": {"language": {"family": "file", "path": "short.yaml"}}})
    make_here(planned)
    export_study(planned, tmp_path / "study.zip", scores_only=True)
    (tmp_path / "short.yaml").unlink()
    (tmp_path / "other").mkdir()
    fslm_command("import", tmp_path / "study.zip", cwd=tmp_path / "other")
    [imported] = (tmp_path / "other").rglob("config.yaml")
    fslm_command("report", "--configfile", imported, cwd=tmp_path / "other")
    [table] = (tmp_path / "other").rglob("sets.csv")
    assert float(next(csv.DictReader(table.read_text().splitlines()))["kl"]) > 0


def test_a_transformer_s_context_and_the_costs_follow_the_chosen_lengths():
    def training(**data):
        tasks = plan(data=data, learners={"transformer": {}}).tasks.values()
        return next(t for t in tasks if t.stage == "train" and t.kind == "transformer")

    assert training(lengths="1-40", validation_lengths="41-600").values["context"] == 601
    assert training(lengths="500-600").values["context"] == 601
    assert training(lengths="500-600").seconds > 5 * training(lengths="1-40").seconds
    with pytest.raises(FslmError, match="chosen lengths of up to 600: context is 64"):
        plan(data={"lengths": "1-600"}, learners={"transformer": {"context": 64}})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data": {"lengths": [1, 40]}}, "a list is a sweep.*write 1-40 for the range"),
        ({"data": {"lengths": "40-1"}}, "data.lengths: the shortest length comes first"),
        ({"data": {"avoiding": "2"}}, "on parity: avoiding: '2' is not among the language's 2"),
        ({"data": {"avoiding": "1, 0"}}, "no commas"),
        ({"data": {"avoiding": "1", "containing": "1 1"}}, "has no string with avoiding: 1, cont"),
        ({"data": {"containing": ONES, "lengths": "1-3"}}, "has no string with lengths: 1-3"),
        ({"data": {"containing": "1" * 30}}, "almost no string has"),
        ({"data": {"validation_lengths": 9, "validation_strings": 0}}, "validation_strings is 0"),
        ({"languages": ["anbn"], "data": {"lengths": 7}}, "on anbn: the language has no string"),
        ({"languages": ["anbn"], "data": {"validation_lengths": 7}}, "validation_lengths, on anbn"),
        ({"languages": ["anbn"], "data": {"avoiding": "a a", "lengths": "1-8"}}, "gave 'a b'"),
        (
            {"languages": [GRAMMAR], "data": {"avoiding": "(0", "lengths": "2-40"}},
            r"almost no string has .* sampled strings of \d+ symbols",
        ),
        ({"sets": {"x": {"containing": "2"}}}, "evaluation.sets.x, on parity: containing"),
        ({"sets": {"x": {"contains": "1"}}}, "x.contains: unknown key; did you mean 'containing'"),
        ({"sets": {"containing": "1"}}, "must stand under the name of a set"),
        ({"sets": [{"containing": "1"}]}, "give each set under a name"),
        ({"sets": {"x": {"language": {"family": "dyck", "depth": [2, 3]}}}}, "must be one lang"),
    ],
)
def test_planning_refuses_a_choice_that_cannot_be_met(changes, message):
    with pytest.raises(FslmError, match=message):
        plan(**changes)


def test_a_list_of_single_symbols_is_a_sweep_and_gets_a_warning(caplog):
    with caplog.at_level(logging.WARNING, "fslm"):
        assert len(plan(data={"containing": [0, 1]}).cells) == 2
    assert "data.containing: a list is a sweep" in caplog.text


def test_a_sweep_of_validation_lengths_trains_on_as_many_strings_and_can_be_written_down():
    study = Study(config(data={"validation_lengths": [None, "41-80"]}))
    assert [data.training_strings for data, _ in study.data] == [220, 220]
    assert Plan(Study(study.resolved())).tasks.keys() == Plan(study).tasks.keys()


def test_another_language_s_states_are_scored_only_if_they_are_the_model_s():
    sets = {
        "longer": {"family": "dyck", "depth": 2, "mean_length": 40},
        "shallower": {"family": "dyck", "depth": 1},
        "deeper": {"family": "dyck", "depth": 4},
        "grammar": GRAMMAR,
        "other symbols": "parity",
    }
    values = config(
        {name: {"language": language} for name, language in sets.items()},
        languages=[{"family": "dyck", "depth": 2}],
        data={"objective": "state"},
    )
    make_here(planned := Plan(Study(values | {"learners": {"merging": {}}})))
    store = open_store(planned.study.results)
    found = {
        name.partition(" set ")[2]: json.loads(store.read(task.stage, task.key).content)
        for name, task in planned.cells[0].measures.items()
    }
    assert found["longer"]["accuracy"] == found["shallower"]["accuracy"] == 1
    assert "not those that the model learned" in found["deeper"]["note"]
    assert "has no states" in found["grammar"]["note"]
    assert "outside the model's alphabet" in found["other symbols"]["note"]


@pytest.mark.parametrize("objective", ["recognition", ["next_symbol", "recognition"]])
def test_planning_warns_once_of_a_sets_new_symbols_under_any_objective(caplog, objective):
    values = config({"other": {"language": "anbn"}}, data={"objective": objective})
    Plan(Study(values | {"learners": {"merging": {}}}))
    assert caplog.text.count("never had as a symbol") == 1
