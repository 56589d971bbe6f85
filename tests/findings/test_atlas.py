"""The atlas's measures, on made-up results whose answers are known."""

import itertools
import shutil

import pandas as pd
import pytest
import yaml

from findings.__main__ import DOCS, rebuild
from findings.atlas.published import LEARNERS, LONG, SHORT, Published
from findings.atlas.tables import TABLES
from findings.atlas.theory import LANGUAGES
from fslm import FslmError
from tests.support import ROOT


@pytest.fixture
def folder(tmp_path):
    """The LSTM keeps parity and Dyck with two seeds and S3 with one, and guesses A5's answer."""
    good = {"parity": (0, 2), "Dyck": (0, 1), "S3": (1,), "A5": (0, 1, 2)}
    cells = itertools.product([*LEARNERS, "bigram"], LANGUAGES, range(3), (SHORT, LONG))
    bands = pd.DataFrame(cells, columns=["learner", "automaton", "data_seed", "low"])
    bands["kl"] = [
        (1 + seed) * (0.07 if learner == "lstm" and seed in good.get(language, ()) else 1)
        for learner, language, seed, _ in bands.to_numpy()
    ]
    bands["forced_accuracy"] = bands.automaton.map({"S3": 1, "A5": 0.5})
    bands = pd.concat([bands.assign(selected=True), bands.assign(selected=False, kl=0.0)])
    bands.to_csv(tmp_path / "lengths.csv", index=False)
    trained = {"stopped_by": "patience", "learning_rate": 0.004, "parameters": 24000}
    models = bands.query("low == 0 and learner == 'lstm'").assign(**trained)
    models.to_csv(tmp_path / "results.csv", index=False)
    shutil.copy(DOCS / "atlas/plan.md", tmp_path)
    (tmp_path / "README.md").write_text("".join(f"<!-- {t} -->\n<!-- end -->\n" for t in TABLES))
    return tmp_path


def test_a_language_is_kept_when_most_seeds_are_under_the_threshold(folder):
    published = Published.read(folder)
    kept = published.holds(LONG)
    assert set(kept.index[kept]) == {("lstm", "parity"), ("lstm", "Dyck")}
    assert not published.holds(LONG, 0.05).any()
    assert list(kept.index[kept != published.holds(LONG, measure="share")]) == [("lstm", "A5")]
    rebuild(folder)
    row = next(r for r in (folder / "README.md").read_text().splitlines() if "| LSTM | 2" in r)
    _, _, learns, keeps, missed, surprising, _ = (cell.strip() for cell in row.split("|"))
    assert (learns, keeps, surprising) == ("2 (0 to 3)", "2 (0 to 3)", "Dyck†")
    assert set(missed.split(", ")) == {"S3†", *LANGUAGES} - {"S3", "parity", "Dyck", "reversal"}
    assert (folder / "atlas.png").exists()


def test_an_unfinished_atlas_is_refused(folder):
    pd.read_csv(folder / "lengths.csv").iloc[1:].to_csv(folder / "lengths.csv", index=False)
    with pytest.raises(FslmError, match=r"lengths\.csv: some models are missing"):
        rebuild(folder)


def test_the_plan_and_the_figure_name_what_the_study_runs(folder):
    study = yaml.safe_load((ROOT / "studies/atlas.yaml").read_text())
    names = [one if isinstance(one, str) else one["name"] for one in study["languages"]]
    assert names == LANGUAGES
    assert set(study["learners"]) == {*LEARNERS, "bigram", "oracle"}
    assert set(Published.read(folder).predictions.index) == set(itertools.product(LEARNERS, names))
