"""A search is judged by the plan's rules, and the figure shows each verdict in its own cell."""

import itertools

import pandas as pd
import pytest
from matplotlib.patches import Rectangle

from fslm import FslmError
from fslm.atlas.cells import cells_of
from fslm.atlas.figure import draw_atlas
from fslm.atlas.layout import LANGUAGES, LEARNERS
from fslm.atlas.searches import searches_by_length
from fslm.report.style import figure_style
from tests.atlas.planted import write_search

SEARCHES = {
    # The trial that is best on validation strings fails the test, and two others pass it.
    ("lstm", "parity"): [(0.0, 0.01, 0.5), (0.0, 0.02, 0.03), (0.3, 0.4, 0.09), None],
    ("lstm", "S3"): [(0.0, 0.0, 0.1), (0.0, 0.5, 0.8)],
    ("gru", "S3"): [(0.2, 0.3, 0.8), (0.1, 0.5, 0.8)],
    ("merging", "S3"): [(0.0, 0.0, 0.098)],
}


def test_a_cell_reads_the_model_chosen_on_validation_and_counts_diverged_trials(tmp_path):
    cells = cells_of(searches_by_length(write_search(tmp_path, SEARCHES, with_answers=["S3"])))
    assert cells.loc["lstm", "parity"].tolist() == [0.5, 2, 4, True]
    assert cells.loc["merging", "S3"].tolist() == [0.098, 1, 1, True]


def test_an_accuracy_of_exactly_ninety_per_cent_does_not_pass(tmp_path):
    searches = searches_by_length(write_search(tmp_path, SEARCHES, with_answers=["S3"]))
    assert not searches["lstm", "S3"].generalises
    assert not searches["gru", "S3"].learns


def test_a_search_with_a_missing_model_or_score_is_refused(tmp_path):
    trials = pd.read_csv(write_search(tmp_path, SEARCHES) / "trials.csv")
    trials.replace("diverged", "missing").to_csv(tmp_path / "trials.csv", index=False)
    with pytest.raises(FslmError, match=r"trials\.csv: some models are missing"):
        searches_by_length(tmp_path)
    lengths = pd.read_csv(write_search(tmp_path, SEARCHES) / "lengths.csv")
    lengths.drop(index=4).to_csv(tmp_path / "lengths.csv", index=False)
    with pytest.raises(FslmError, match=r"lengths\.csv: some models are missing"):
        searches_by_length(tmp_path)


def test_the_figure_puts_each_reading_under_its_own_labels():
    index = pd.MultiIndex.from_tuples(
        itertools.product(["lstm", "mine", "gru"], LANGUAGES), names=["learner", "language"]
    )
    usual = {"error": float("inf"), "passing": 0, "trials": 16, "learns": True, "prediction": ""}
    cells = pd.DataFrame(usual, index)
    cells.loc[("mine", "anbn"), ["error", "passing"]] = 0.0, 5
    cells.loc[("gru", "Dyck"), "learns"] = False
    cells.loc[("lstm", "copying"), "prediction"] = "cannot"
    figure = draw_atlas(cells, {"yours": {"mine": "Mine"}}, ["A note."])
    axes = figure.axes[0]

    def labels_at(x, y):
        column = min(axes.get_xticklabels(), key=lambda label: abs(label.get_position()[0] - x))
        row = min(axes.get_yticklabels(), key=lambda label: abs(label.get_position()[1] - y))
        return column.get_text(), row.get_text()

    squares = [one for one in axes.patches if isinstance(one, Rectangle) and one.get_fill()]
    blue = [one for one in squares if one.get_facecolor()[2] > one.get_facecolor()[0]]
    assert len(squares) == len(cells)
    assert [labels_at(*one.get_center()) for one in blue] == [("Mine", "aⁿbⁿ")]
    assert [labels_at(*one.get_center()) for one in squares if one.get_hatch()] == [("GRU", "Dyck")]
    shares = [text for text in axes.texts if "/" in text.get_text()]
    assert [(text.get_text(), *labels_at(*text.get_position())) for text in shares] == [
        ("5/16", "Mine", "aⁿbⁿ")
    ]
    assert [labels_at(*line.get_xydata()[0]) for line in axes.lines] == [("LSTM", "copying")]
    assert "A note." in figure.get_supxlabel()


@pytest.mark.parametrize("columns", [1, 10, 11, 13])
def test_the_legend_fits_in_a_figure_of_any_width(columns):
    index = pd.MultiIndex.from_product(
        [list(LEARNERS)[:columns], LANGUAGES], names=["learner", "language"]
    )
    cells = pd.DataFrame({"error": 1.0, "passing": 0, "trials": 16, "learns": True}, index)
    with figure_style():
        figure = draw_atlas(cells)
        figure.draw_without_rendering()
    assert figure.legends[0].get_window_extent().width < figure.bbox.width


def test_a_kl_never_stands_in_for_a_missing_accuracy(tmp_path):
    path = write_search(tmp_path, SEARCHES, with_answers=["S3"]) / "lengths.csv"
    scores = pd.read_csv(path)
    scores.loc[(scores.learner == "gru") & (scores.low == 129), "accuracy"] = None
    scores.to_csv(path, index=False)
    with pytest.raises(FslmError, match="some models are missing"):
        searches_by_length(tmp_path)
