"""Read the calibration's results, as the workflow wrote them into a folder for each study."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd

from findings import crasp
from fslm.atlas.searches import Search, searches_at_one_length, searches_by_length
from fslm.formats.tables import read_csv


class Published(NamedTuple):
    searches: dict[str, dict[tuple[str, str], Search]]  # by study, then by learner and language
    regbench: pd.DataFrame  # a row for each baseline, by its name
    crasp: crasp.Published  # That study has a page and a folder of its own.

    @classmethod
    def read(cls, folder: Path) -> "Published":
        searches = {
            table.parent.name: searches_by_length(table.parent)
            for table in sorted(folder.glob("*/lengths.csv"))
        }
        searches["induction"] = searches_at_one_length(folder / "induction", "in-context unigram")
        regbench = read_csv(folder / "regbench/results.csv", ["learner"]).set_index("learner")
        return cls(searches, regbench, crasp.Published.read(folder.parent / "crasp"))
