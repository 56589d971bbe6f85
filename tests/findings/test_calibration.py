"""The calibration's verdicts follow the plan's rules."""

import pytest

from findings.calibration.claims import CANNOT_TELL, NOT_REPRODUCED, REPRODUCED, Claim, judge
from fslm.atlas.searches import searches_by_length
from tests.atlas.planted import write_search

FAILS = (0.5, 0.6, 0.7)
SEARCHES = {
    ("generalises", "S3"): [(0.0, 0.0, 0.0), FAILS],
    # One trial passes the test, but the validation strings choose the other.
    ("learns", "S3"): [(0.0, 0.0, 0.5), (0.0, 0.01, 0.0)],
    ("fails", "S3"): [FAILS, FAILS],
}


@pytest.mark.parametrize(
    ("learner", "succeeds", "control", "expected"),
    [
        ("generalises", True, None, REPRODUCED),
        ("generalises", False, None, NOT_REPRODUCED),
        ("learns", True, None, NOT_REPRODUCED),
        ("learns", False, None, REPRODUCED),
        ("fails", True, None, CANNOT_TELL),
        ("fails", False, None, CANNOT_TELL),
        ("fails", False, "generalises", REPRODUCED),
        ("fails", False, "learns", CANNOT_TELL),
    ],
)
def test_a_verdict_is_the_one_in_the_plans_table(tmp_path, learner, succeeds, control, expected):
    searches = searches_by_length(write_search(tmp_path, SEARCHES))
    assert judge(Claim("study", learner, "S3", succeeds, "", control), searches) == expected
