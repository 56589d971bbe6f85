"""The published page rests on the published tables, and those on the shipped studies."""

import re
import shutil

import pandas as pd
import pytest

from findings.__main__ import DOCS, PAGES, rebuild
from findings.atlas.tables import best_on_validation
from findings.estimates import factor_per_doubling
from findings.markdown import factor
from findings.replication.published import Published
from fslm import FslmError
from fslm.atlas.cells import PUBLISHED_CELLS
from fslm.formats.tables import csv_bytes
from fslm.study.config import load_study
from fslm.study.plan import Plan
from fslm.study.stages import STAGES
from tests.support import ROOT

FOLDER = DOCS / "replication"
CALIBRATION = sorted(f"calibration/{path.stem}" for path in ROOT.glob("studies/calibration/*.yaml"))


@pytest.fixture(scope="module")
def atlas():
    return PAGES["atlas"].Published.read(DOCS / "atlas")


@pytest.mark.parametrize("name", PAGES)
@pytest.mark.slow
def test_one_command_rebuilds_every_table_and_figure(tmp_path, name):
    original = DOCS / name
    # A page may also read the plan, or another page's scores.
    folder = shutil.copytree(DOCS, tmp_path / "docs", ignore=shutil.ignore_patterns("*.png")) / name
    pages = {page: page.read_text() for page in folder.glob("*.md")}
    tables = 0
    for page, text in pages.items():
        emptied, count = re.subn(r"(?s)(<!-- \w+ -->\n).*?(<!-- end -->)", r"\1\2", text)
        page.write_text(emptied)
        tables += count
    assert tables == len(PAGES[name].TABLES)
    rebuild(folder)
    for page, text in pages.items():
        assert page.read_text() == text, "run make findings"
    shown = set(re.findall(r"\]\((\w+\.png)\)", "".join(pages.values())))
    for place in (folder, original):
        assert {picture.name for picture in place.glob("*.png")} == shown


def test_the_package_holds_the_cells_of_the_published_atlas(atlas):
    assert PUBLISHED_CELLS.read_bytes() == csv_bytes(atlas.cells.reset_index()), "run make findings"


def test_the_appendix_chooses_the_trials_that_the_workflow_chose(atlas):
    searches = [search for search in atlas.searches.values() if search.trials > 1]
    assert searches
    for search in searches:
        assert best_on_validation(search.errors.join(atlas.trials)).name == search.chosen.name


def test_the_regularised_networks_had_the_data_of_those_they_are_compared_with():
    converged, regularised = (
        pd.read_csv(DOCS / "atlas" / study / "results.csv").query("learner == 'oracle'")
        for study in ("converged", "regularised")
    )
    assert set(converged.kl_path) == set(regularised.kl_path)


def test_the_check_on_long_runs_scores_the_crasp_studys_models_as_its_page_says():
    sets = pd.read_csv(DOCS / "crasp/runs/sets.csv")
    assert set(sets.checkpoint_path) < set(pd.read_csv(DOCS / "crasp/trials.csv").checkpoint_path)
    assert sets.query("set == 'a long run'").accuracy.tolist() == [0] * 12
    assert sets.query("set == 'only short runs' and selected").accuracy.tolist() == [1]


def test_an_unfinished_study_is_refused(tmp_path):
    folder = shutil.copytree(FOLDER, tmp_path / FOLDER.name)
    path = folder / "disjoint/results.csv"
    pd.read_csv(path).iloc[1:].to_csv(path, index=False)
    with pytest.raises(FslmError, match=r"disjoint/results\.csv: some models are missing"):
        rebuild(folder)


@pytest.mark.parametrize(
    ("study", "parts"),
    [
        ("replication", ["replication/disjoint", "replication/independent"]),
        ("replication-lstm", ["replication/replication-lstm"]),
        ("causes", ["replication/causes"]),
        ("converged", ["atlas/converged"]),
        ("converged-rates", ["atlas/converged-rates"]),
        ("regularised", ["atlas/regularised"]),
    ],
)
@pytest.mark.slow
def test_the_shipped_studies_plan_exactly_the_published_models(study, parts):
    table = pd.concat(pd.read_csv(DOCS / part / "results.csv") for part in parts)
    narrowed = {"automata": {"replicates": 1}} if study == "replication" else {}
    plan = Plan(load_study([ROOT / f"studies/{study}.yaml"], narrowed))
    planned = [STAGES["evaluate"].relative_path(cell.evaluation.key) for cell in plan.cells]
    assert sorted(planned) == sorted(table.kl_path)


@pytest.mark.parametrize("study", ["atlas", "atlas-longer", "crasp", "crasp-runs", *CALIBRATION])
@pytest.mark.slow
def test_a_search_plans_exactly_the_published_models(study):
    folder = DOCS / {"atlas-longer": "atlas/longer", "crasp-runs": "crasp/runs"}.get(study, study)
    table = pd.concat(map(pd.read_csv, folder.glob("*.csv")))
    plan = Plan(load_study([ROOT / f"studies/{study}.yaml"]))
    planned = {(cell.learner, STAGES["train"].relative_path(cell.model)) for cell in plan.cells}
    assert planned == set(zip(table.learner, table.checkpoint_path, strict=True))


def test_no_published_network_is_beneath_its_floor():
    table = pd.concat(Published.read(FOLDER), ignore_index=True).query("floor_applies")
    assert ((table.capacity_floor > 0) == (table.hidden_size < table.least_hidden_size)).all()
    assert (table.kl + 3 * table.kl_se > table.capacity_floor).all()


def test_the_readme_repeats_only_figures_that_the_page_gives():
    findings = re.search(r"(?s)## Findings\n(.*?)\n## ", (ROOT / "README.md").read_text())[1]
    parts, figure = re.split(r"\n\n(?=\w)", findings), r"\d+(?:\.\d+)?[×%]?"
    assert len(parts) == 5
    for own in parts:
        # Each part begins with a link to its page.
        page = (ROOT / re.search(r"\]\((docs/.*?\.md)\)", own)[1]).read_text()
        assert set() < set(re.findall(figure, own)) <= set(re.findall(figure, page))


def test_the_atlas_compares_ranks_effect_with_the_replications_own_tables():
    converged, papers, causes = (
        pd.read_csv(DOCS / part / "results.csv", index_col="automaton").sort_index()
        for part in ("atlas/converged", "replication/independent", "replication/causes")
    )
    assert set(converged.automaton_path) == set(papers.automaton_path)
    samples = [own for _, own in causes.query("hidden_size == 64").groupby("learner")]
    for name in ("lstm", "transformer"):
        now, before = (table[table.learner == name] for table in (converged, papers))
        samples.append(now.assign(kl=now.kl / before.kl))
    assert len(samples) == 4
    page = (DOCS / "atlas/random-automata.md").read_text()
    for own in samples:
        assert factor(factor_per_doubling(own.topology, own["rank"], own.kl)) in page
