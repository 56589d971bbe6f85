"""KL in bands of length, through a study."""

import numpy as np
import pandas as pd
import pytest

import fslm
from fslm import FslmError, Strings
from fslm.evaluation.scores import score_length_range
from fslm.report import lengths
from fslm.study.config import Study
from fslm.study.outline import Outline
from fslm.study.plan import Plan
from fslm.study.report_writer import write_report
from tests.studies import TINY, make_here, reported
from tests.support import figure_one


def study(tmp_path, lengths, languages=("anbn", "repeat_01"), **learners):
    evaluation = {"strings": 30, "lengths": lengths, "answer_accuracy": False}
    own = {"automata": list(languages), "learners": learners or {"uniform": None}}
    return {**TINY, **own, "evaluation": evaluation, "results": str(tmp_path)}


@pytest.mark.figures
def test_uniforms_kl_is_its_closed_form_and_an_empty_band_says_why(tmp_path):
    _, results, page, _ = reported(study(tmp_path, [[40, 40], [7, 7], [10, 31]]))
    table = results.lengths.set_index(["automaton", "low"])
    go = 10 / 11  # both go on with this chance, for a mean of ten pairs
    free = np.log(3) + go * np.log(go) + (1 - go) * np.log(1 - go)
    for language in ("anbn", "repeat_01"):
        for low in (10, 40):  # n pairs have n + 1 free choices, and n that are forced
            row = table.loc[language, low]
            pairs = row.mean_length / 2
            assert row.kl == pytest.approx((pairs + 1) * free + pairs * np.log(3))
            assert row.kl_per_token == pytest.approx(row.kl / (2 * pairs + 1))
            assert (row.forced_accuracy, row.training_length) == (0, 16)
        assert table.loc[language, 40].mean_length == 40
        assert table.loc[language, 7][["kl", "kl_se", "forced_accuracy"]].isna().all()
        assert table.loc[language, 7].note == "the language has no string of 7 symbols"
    assert "no string of 7 symbols" in page
    assert "figures/lengths.pdf" in page
    assert {*results.lengths.checkpoint_path} == {*results.results.checkpoint_path}


def test_a_new_band_makes_only_its_own_files(tmp_path):
    lstm = {"width": 4, "embedding_size": 4, "seed": [0, 1]}
    make_here(Plan(Study(study(tmp_path, [], lstm=lstm))))
    for bands in ([[0, 8]], [[20, 30], [0, 8]]):
        made, results, _, _ = reported(study(tmp_path, bands, lstm=lstm))
        assert sorted(task.stage for task in made) == ["measure"] * 4 + ["truth"]
        assert len(results.lengths) == 4 * len(bands)
    assert results.lengths.seed.tolist() == [0, 0, 1, 1] * 2
    plan = Plan(Study(study(tmp_path, [[0, 8], [9, 10]], lstm=lstm)))
    assert write_report(Outline.of(plan)).missing == 4
    page = (plan.study.folder / "report.html").read_text()
    assert "4 of its models have their KL" in page
    assert "models are missing" not in page


def test_what_cannot_be_drawn_by_length_is_blank_and_learned_positions_are_flagged(
    tmp_path, caplog
):
    (tmp_path / "c.txt").write_text("a b\nb\n" * 100)
    languages = ["parity", {"family": "corpus", "path": str(tmp_path / "c.txt")}]
    small = {"layers": 1, "width": 16, "heads": 1, "positions": ["learned", "alibi"]}
    table = reported(study(tmp_path, [[20, 22]], languages, transformer=small))[1].lengths
    assert "cannot draw a corpus" in caplog.text
    assert table.kl.notna().tolist() == [True, True, False, False]
    assert table.forced_accuracy.isna().all()
    notes = dict(zip(table.positions[:2], table.note[:2].fillna(""), strict=True))
    assert (notes["alibi"], "never trained" in notes["learned"]) == ("", True)


def test_forced_accuracy_counts_strings_with_no_mistake_where_there_is_no_choice():
    language = fslm.language("repeat_01")
    strings = Strings.of(["", "01", "0101", "010101"])

    class Tiring(fslm.LanguageModel):
        alphabet = language.alphabet

        def next_log_probs(self, strings):
            rows = np.where(strings.positions[:, None] < 3, [0.3, 0.6, 0.1], [0.6, 0.3, 0.1])
            return np.log(rows)

    assert score_length_range(language, Tiring(), strings)["forced_accuracy"] == 0.5
    assert score_length_range(language, language, strings)["forced_accuracy"] == 1
    assert score_length_range(figure_one(), figure_one(), Strings.of(["b"], "ab"))["kl"] == 0


@pytest.mark.parametrize(
    ("bands", "cause"),
    [
        ([0, 40], "two whole numbers in a list of its own"),
        ("long", "two whole numbers"),
        ("40-0", "0 ≤ low ≤ high"),
        ([[1, 2, 3]], "two whole numbers"),
        ([[0, 4.5]], "two whole numbers"),
        ([[9, 3]], "low ≤ high"),
        ([[0, 10**9]], "past the limit"),
    ],
)
def test_a_wrong_band_is_named(tmp_path, bands, cause):
    with pytest.raises(FslmError, match=f"evaluation.lengths: .*{cause}"):
        Study(study(tmp_path, bands))


def test_a_band_past_a_limit_is_refused_in_planning(tmp_path):
    (path := tmp_path / "g.pcfg").write_text("S -> S S [0.3] | 'a' [0.7]")
    ambiguous = {"family": "file", "path": str(path)}
    for language, band in [(ambiguous, [6_000, 6_001]), ("anbn", [99_000, 99_001])]:
        with pytest.raises(FslmError, match=rf"lengths: \[{band[0]}, .* past the limit"):
            Plan(Study(study(tmp_path, [band], [language])))


def test_the_figure_hides_no_infinite_seed_and_pools_no_training_lengths():
    rows = [
        {
            "data": f", max_length={cut}",
            "low": low,
            "high": low,
            "mean_length": low,
            "kl_per_token": kl,
        }
        for cut in (10, 30)
        for low, kl in [(50, 0.1), (50, np.inf), (5, 0.2), (5, 0.4)]
    ]
    bands = pd.DataFrame(rows).assign(
        automaton="a", automaton_path="", series="s", training_length=9
    )
    every = lengths._figure(bands, "kl_per_token").axes
    assert [axes.get_title() for axes in every] == ["a\nmax_length=10", "a\nmax_length=30"]
    means, infinite, _ = every[0].lines
    assert (means.get_xydata().tolist(), [*infinite.get_xdata()]) == (
        [[5, pytest.approx(0.3)]],
        [50],
    )
    assert every[0].get_xlim()[1] > 50


def test_the_training_length_is_what_training_saw_and_a_budget_buys_no_position_past_it(tmp_path):
    short = {"family": "parity", "mean_length": 1.2}
    budget = {"layers": 1, "parameters": 3_000}
    results = reported(study(tmp_path, [[12, 14]], [short], transformer=budget))[1]
    [row] = results.lengths.itertuples()
    assert row.training_length == results.strings(0).train.token_counts.max() < 12
    assert "never trained" in row.note
    assert results.model(0).learner.context == 16


def test_a_range_may_be_written_as_data_writes_it():
    def ranges(given):
        return Study({"languages": ["parity"], "evaluation": {"lengths": given}}).evaluation.lengths

    assert ranges(["41-100", [0, 40], "0..40"]) == [[0, 40], [41, 100]]
    assert ranges("41-100") == [[41, 100]]


@pytest.mark.parametrize(("weights", "accuracy"), [((0.3, 0.6), 0), ((0.6, 0.3), 1)])
def test_a_symbol_that_the_language_lacks_can_beat_a_forced_one(weights, accuracy):
    language = fslm.Automaton.of({"p": 1}, [("p", "a", "q", 1)], {"q": 1})
    arcs = [("p", "a", "q", weights[0]), ("p", "b", "q", weights[1])]
    model = fslm.Automaton.of({"p": 1}, arcs, {"p": 0.1, "q": 1})
    assert score_length_range(language, model, language.sample(3))["forced_accuracy"] == accuracy


def test_the_figures_do_not_claim_to_pool_the_values_of_a_setting(tmp_path, monkeypatch):
    sections = []
    draw = lengths.sections

    def recorded(*arguments):
        sections.extend(draw(*arguments))
        return iter(())

    monkeypatch.setattr(lengths, "sections", recorded)
    reported(study(tmp_path, [[0, 8]], ["repeat_01"]))
    assert {picture.pooled for picture in sections[0].pictures} == {()}
