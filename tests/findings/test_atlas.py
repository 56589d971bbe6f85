"""The atlas's tables, on made-up results whose answers are known."""

import itertools
import shutil

import numpy as np
import pandas as pd
import pytest
import yaml

import fslm
from findings.__main__ import DOCS, rebuild
from findings.atlas import TABLES, Published
from findings.atlas.theory import predictions
from findings.crasp.languages import OUTSIDE, class_of
from fslm import FslmError
from fslm.atlas.layout import LANGUAGES, LEARNERS
from tests.atlas.planted import write_search
from tests.support import ROOT

STUDY = yaml.safe_load((ROOT / "studies/atlas.yaml").read_text())
# These are a trial's errors at the training, the validation and the test lengths.
FAILS = (0.5, 0.6, 0.7)
LSTM_TRIALS = {
    # The chosen trial passes, but not at the strict threshold.
    "parity": [(0.01, 0.02, 0.07), (0.0, 0.3, 0.9)],
    # Only the test would pick the trial that passes.
    "S3": [(0.0, 0.01, 0.5), (0.01, 0.02, 0.0)],
    # Only an extra trial passes.
    "anbn": [*[FAILS] * 12, (0.0, 0.0, 0.0)],
    # Theory says that an LSTM cannot do this.
    "copying": [(0.0, 0.5, 0.15), FAILS],
}


def planted_grid():
    """On the paper's automata, with laws that the tables must find again."""
    grid = pd.read_csv(DOCS / "replication/independent/results.csv").query("learner == 'oracle'")
    # Entropy here is independent of rank, and is all that the SSM's KL depends on.
    entropy = np.random.default_rng(0).normal(size=len(grid))
    doublings = np.log2(grid["rank"])
    laws = {
        **{"lstm": 0.04 * 2**doublings, "transformer": 0.12 * 2**doublings},
        **{
            "ssm": 0.1 * np.exp(entropy),
            "merging": 0.01 * 0.5**doublings,
            "oracle": 1e-4 * grid.states,
        },
    }
    probes = {"probe_score": np.where(doublings > 2, 0.5, 0.99), "probe_control": 0.25}
    grid = grid.assign(local_entropy_3=entropy, kl_share_with_state=0.4, **probes)
    grid["minimal_states"] = grid["states"]
    grid.loc[grid["rank"].idxmin(), ["minimal_states", "probe_score"]] = 1, np.nan
    models = pd.concat(grid.assign(learner=n, kl=kl, kl_per_token=kl) for n, kl in laws.items())
    models = models.assign(selected=True, stopped_by="patience").sample(frac=1, random_state=0)
    return pd.concat([models, models.assign(selected=False, kl=9.0)])


@pytest.fixture
def folder(tmp_path):
    searches = {("lstm", name): LSTM_TRIALS.get(name, [FAILS, FAILS]) for name in LANGUAGES}
    searches |= {("merging", name): [(0.0, 0.0, 0.0)] for name in LANGUAGES}
    folder = write_search(tmp_path / "atlas", searches)
    (folder / "converged").mkdir()
    grid = planted_grid()
    grid.to_csv(folder / "converged/results.csv", index=False)
    tuned = grid.query("selected and learner in ('lstm', 'transformer')")
    # The higher rate doubles the LSTM's KL, and halves the Transformer's.
    gains = tuned.learner == "transformer"
    higher = tuned.assign(learning_rate=0.008, selected=gains, kl=tuned.kl * (2 - 1.5 * gains))
    tuned = pd.concat([tuned.assign(learning_rate=0.002, selected=~gains), higher])
    (folder / "converged-rates").mkdir()
    tuned.to_csv(folder / "converged-rates/results.csv", index=False)
    # Regularising quarters the LSTM's KL, and the second-order RNN is near the oracle.
    lstm, oracle = (grid.query(f"selected and learner == '{name}'") for name in ("lstm", "oracle"))
    regularised = [
        lstm.assign(learner="regularised lstm", kl=lstm.kl / 4),
        oracle.assign(learner="second-order rnn", kl=oracle.kl * 1.5),
        oracle.assign(learner="second-order rnn", kl=9.0, selected=False),
    ]
    (folder / "regularised").mkdir()
    pd.concat(regularised).to_csv(folder / "regularised/results.csv", index=False)
    shutil.copy(DOCS / "plan.md", tmp_path)
    shutil.copytree(DOCS / "atlas/longer", folder / "longer")
    (folder / "README.md").write_text("".join(f"<!-- {t} -->\n<!-- end -->\n" for t in TABLES))
    return folder


def test_the_tables_count_what_was_planted(folder):
    published = Published.read(folder)
    learners, agreement, choices = (
        list(TABLES[name](published))[1:] for name in ("learners", "agreement", "choices")
    )
    assert learners[0][:4] == ("LSTM", "4 (4, 4)", "2 (1, 3)", "3 of 47")
    assert "S3" in learners[0][4]
    assert "parity" not in learners[0][4]
    # State merging is no network, so it counts in neither of the other tables.
    assert agreement[0][2:5] == ("3 of 13", "2 of 13", "2 of 3")
    assert [row[3] for row in agreement[3:6]] == ["0 of 3", "0 of 3", "1 of 3"]
    assert choices == [("LSTM", 2, 1, 1, 3, "1.1"), ("All", 2, 1, 1, 3, "1.1")]


def test_the_laws_planted_on_the_grid_are_found(folder):
    published = Published.read(folder)
    rank, rivals, rates, states, predictors = (
        list(TABLES[name](published))[1:]
        for name in ("rank", "architectures", "rates", "states", "predictors")
    )
    assert [float(cell.split("×")[0]) for cell in rank[0][1:4]] == [2, 2, 4]
    assert (rank[0][5], rank[3][5]) == ("2.00× to 2.00×", "0.50× to 0.50×")
    assert rank[3][:2] == ("state merging", "0.50× (0.50 to 0.50)")
    assert rivals[0][2:] == ("80 of 80", "3.0× (3.0 to 3.0)")
    assert [float(row[4].split("×")[0]) for row in rates] == [3, 0.75, 1.5]
    # The LSTM's KL passes 0.1 from rank 4 on, and its probe fails from rank 8 on.
    ranks = published.random_automata.models_of("lstm")["rank"]
    assert states[0][2] == f"{(ranks == 4).sum()} of {(ranks >= 4).sum()}"
    probed = (ranks < 4).sum() - 1  # a language of one state has none to find
    assert states[1][2:4] == (f"{probed} of {probed}", "100%")
    assert (predictors[0][3], predictors[4][4]) == ("1.00", "1.00")
    assert predictors[0][5].high < 0 < predictors[4][5].low


def test_the_gains_planted_for_the_regularised_networks_are_found(folder):
    published = Published.read(folder)
    gap, rivals, sizes = (list(TABLES[name](published))[1:] for name in ("gap", "rivals", "sizes"))
    assert gap[2][2:4] == ("1.50× (1.50 to 1.50)", "80 of 80")
    assert gap[1][3] == "0 of 80"
    assert [row[-1] for row in gap] == ["2.00× to 2.00×"] * 2 + ["1.00× to 1.00×"]
    assert rivals[0][2:] == ("80 of 80", "4.0× (4.0 to 4.0)")
    assert {row[-1] for row in sizes} == {"1.50× (1.50 to 1.50)"}
    assert [row[1] for row in sizes] == [10, 14, 17, 19, 20]
    assert [row[2] for row in rivals[3:]] == ["0 of 80", "0 of 24", "0 of 56"]


@pytest.mark.parametrize(
    "table",
    [
        "lengths.csv",
        "converged/results.csv",
        "converged-rates/results.csv",
        "regularised/results.csv",
    ],
)
def test_an_unfinished_atlas_is_refused(folder, table):
    pd.read_csv(folder / table).iloc[1:].to_csv(folder / table, index=False)
    with pytest.raises(FslmError, match=f"{table}: some models are missing"):
        rebuild(folder)


def test_the_plan_and_the_figure_name_what_the_study_runs():
    names = [one if isinstance(one, str) else one["name"] for one in STUDY["languages"]]
    assert names == LANGUAGES
    assert set(STUDY["learners"]) == {*LEARNERS, "bigram", "oracle"}
    assert set(predictions(DOCS / "plan.md").index) == set(itertools.product(LEARNERS, names))


def test_the_transformers_predictions_on_regular_languages_are_those_of_crasp():
    predicted = predictions(DOCS / "plan.md")["transformer"]
    regular = LANGUAGES[: LANGUAGES.index("anbn")]
    for name, entry in zip(regular, STUDY["languages"], strict=False):
        settings = {"family": entry} if isinstance(entry, str) else dict(entry)
        settings.pop("name", None)
        is_inside = class_of(fslm.language(settings.pop("family"), **settings)) != OUTSIDE
        assert predicted[name] == ("can" if is_inside else "cannot"), name
