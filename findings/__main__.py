"""`make findings`: draw each page's figures, and rewrite the tables between its markers."""

import argparse
import sys
from pathlib import Path

from findings import atlas, calibration, crasp, replication
from findings.markdown import with_tables
from fslm.atlas.cells import PUBLISHED_CELLS
from fslm.core.atomic import write_atomically
from fslm.core.errors import FslmError, error_context
from fslm.core.text import read_text
from fslm.formats.tables import csv_bytes
from fslm.report.style import figure_style, save_picture

DOCS = Path(__file__).parents[1] / "docs"
PAGES = {"atlas": atlas, "calibration": calibration, "crasp": crasp, "replication": replication}


def rebuild(folder: Path) -> None:
    """Rebuild the pages in `folder`, which must have the name that it has in docs/."""
    if folder.name not in PAGES:
        raise FslmError(f"{folder}: the pages are {', '.join(PAGES)}")
    own = PAGES[folder.name]
    published = own.Published.read(folder)
    tables = {name: make(published) for name, make in own.TABLES.items()}
    # An appendix takes the tables whose markers it has, and the main page must take the rest.
    main_page = folder / "README.md"
    for page in [*sorted(set(folder.glob("*.md")) - {main_page}), main_page]:
        text = read_text(page)
        names = [name for name in tables if page == main_page or f"<!-- {name} -->" in text]
        with error_context(page):
            text = with_tables(text, {name: tables.pop(name) for name in names})
        write_atomically(page, text.encode())
    with figure_style():
        for name, draw in own.FIGURES.items():
            save_picture(draw(published), folder / f"{name}.png")
    # The package has its own copy of the atlas's cells, to which `fslm atlas` adds a column.
    if folder.resolve() == DOCS / "atlas":
        write_atomically(PUBLISHED_CELLS, csv_bytes(published.cells.reset_index()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m findings", description=__doc__)
    pages = [DOCS / name for name in PAGES]
    parser.add_argument("folder", nargs="*", type=Path, default=pages)
    for folder in parser.parse_args().folder:
        try:
            rebuild(folder)
        except FslmError as error:
            sys.exit(f"findings: {error}")
        print(f"Rebuilt the tables and figures of {folder}; check the prose beside them.")
