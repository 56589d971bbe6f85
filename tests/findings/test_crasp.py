"""The C-RASP page's tests follow the plan, and its languages are those that the plan drew."""

import itertools
import math
import re

import numpy as np
import pandas as pd
import pytest
import yaml

import fslm
from findings.crasp import TABLES, Published
from findings.crasp.languages import canonical_form, count_strings, deciding_suffix, draw_patterns
from findings.crasp.published import NETWORKS
from findings.crasp.tables import fisher_p
from fslm import FslmError
from fslm.study.config import Study
from tests.atlas.planted import write_search
from tests.support import ROOT

STUDY = yaml.safe_load((ROOT / "studies/crasp.yaml").read_text())
# The first eight are R-trivial, and the last eight are outside C-RASP.
PATTERNS = [entry["pattern"] for entry in STUDY["languages"]]
RANGES = ((1, 40), (41, 80), (81, 160), (161, 512))
# These are a trial's errors in those ranges.
ALWAYS, NOT_FAR, ONLY_LEARNS, NEVER = (0, 0, 0, 0), (0, 0, 0, 1), (0, 0, 1, 1), (1, 1, 1, 1)
PLANTED = {
    "transformer without positions": [ALWAYS] * 8 + [NOT_FAR] * 8 + [ONLY_LEARNS] * 8,
    "rotary transformer": [ALWAYS] * 8 + [ONLY_LEARNS] * 16,
    "mamba2": [ALWAYS] * 20 + [NEVER] * 4,
    "gated deltanet": [ONLY_LEARNS] * 16 + [ALWAYS] * 8,
}


def write_study(folder, planted):
    searches = {
        (network, pattern): [errors, NEVER]
        for network, own in planted.items()
        for pattern, errors in zip(PATTERNS, own, strict=False)
    }
    write_search(folder, searches, with_answers=PATTERNS, ranges=RANGES)
    # A constant guess passes on the first language, and just fails on the second.
    scores = pd.read_csv(folder / "lengths.csv")
    chance = scores.automaton.map({PATTERNS[0]: 0.95, PATTERNS[1]: 0.9}).fillna(0)
    scores.assign(chance=chance).to_csv(folder / "lengths.csv", index=False)
    (folder / "config.yaml").write_text(yaml.safe_dump(Study(STUDY).resolved()))
    return folder


def test_the_tables_give_the_verdicts_that_were_planted(tmp_path):
    published = Published.read(write_study(tmp_path, PLANTED))
    answers, repeats = (list(TABLES[name](published))[1:] for name in ("answers", "repeats"))
    verdicts = ["yes, sharply", "yes, sharply", "yes, but not sharply", "not significantly"]
    assert [row[-1] for row in answers] == verdicts
    assert answers[1][3] == f"{math.comb(16, 8) / math.comb(24, 8):.3f}"
    assert repeats[2][2:4] == ("8 of 16", "0 of 8")
    # The second network succeeds only where that is easy, and the third fails only to learn.
    assert repeats[4][2:] == ("0 of 8", "0 of 8", "1.000", "not significantly")
    assert repeats[6][2:] == ("16 of 16", "4 of 4", "1.000", "not significantly")


def test_the_unplanned_tests_leave_out_the_languages_that_they_name(tmp_path):
    rows = list(TABLES["unplanned"](Published.read(write_study(tmp_path, PLANTED))))[1:4]
    expected = [("15 of 15", "0 of 8"), ("8 of 8", "0 of 8"), ("16 of 16", "0 of 4")]
    assert [row[2:4] for row in rows] == expected


def test_a_study_that_lacks_a_language_is_refused(tmp_path):
    write_study(tmp_path, PLANTED | {"mamba2": [ALWAYS] * 23})
    with pytest.raises(FslmError, match="some models are missing"):
        Published.read(tmp_path)


def test_the_page_has_the_networks_of_the_study():
    assert set(NETWORKS) == set(STUDY["learners"])


@pytest.mark.parametrize("seed", range(5))
def test_the_p_value_is_the_share_of_splits_with_as_many_successes_inside(seed):
    succeeds = np.random.default_rng(seed).random(9) < 0.6
    splits = [sum(inside) >= succeeds[:6].sum() for inside in itertools.combinations(succeeds, 6)]
    p = fisher_p(pd.Series(succeeds[:6]), pd.Series(succeeds[6:]))
    assert p == pytest.approx(np.mean(splits))


@pytest.mark.parametrize("pattern", PATTERNS)
def test_the_deciding_suffix_is_the_one_that_listing_prefixes_finds(pattern):
    automaton = fslm.language("regex", pattern=pattern)
    newest = {(): int(automaton.initial.argmax())}
    states = {}
    for _ in range(11):
        newest = {
            (*prefix, symbol): target
            for prefix, state in newest.items()
            for source, symbol, target, _ in zip(*automaton.arcs, strict=True)
            if source == state
        }
        states |= newest

    def decides(length):
        long_enough = (prefix for prefix in states if len(prefix) >= length)
        pairs = {(prefix[-length:], states[prefix]) for prefix in long_enough}
        return len(pairs) == len(dict(pairs))

    assert deciding_suffix(automaton) == next(filter(decides, range(1, 7)), None)


@pytest.mark.parametrize("pattern", PATTERNS)
def test_the_strings_are_as_many_as_pythons_re_matches(pattern):
    texts = ("".join(text) for n in (4, 5, 6) for text in itertools.product("abc", repeat=n))
    matches = sum(re.fullmatch(pattern, text) is not None for text in texts)
    assert count_strings(fslm.language("regex", pattern=pattern), 4, 6) == matches


def test_languages_are_the_same_only_if_renaming_symbols_makes_them_so():
    first, renamed, other = (
        canonical_form(fslm.language("regex", pattern=pattern))
        for pattern in ("a(bc)*", "c(ab)*", "a(ba)*c")
    )
    assert first == renamed != other


@pytest.mark.slow
def test_the_study_has_the_languages_that_the_draw_gives():
    drawn = [pattern for own in draw_patterns().values() for pattern in own]
    assert drawn == PATTERNS
