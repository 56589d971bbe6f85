"""`make findings`: draw the page's figures, and rewrite the tables between its markers."""

import argparse
import sys
from pathlib import Path

from findings.figures import FIGURES
from findings.markdown import with_tables
from findings.published import FOLDER, Published
from findings.tables import TABLES
from fslm.core.atomic import write_atomically
from fslm.core.errors import FslmError, located
from fslm.core.text import read_text
from fslm.report.style import save_picture, styled


def rebuild(folder: Path) -> None:
    published, page = Published.read(folder), folder / "README.md"
    text, tables = read_text(page), {name: make(published) for name, make in TABLES.items()}
    with located(page):
        write_atomically(page, with_tables(text, tables).encode())
    with styled():
        for name, draw in FIGURES.items():
            save_picture(draw(published), folder / f"{name}.png")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m findings", description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=FOLDER)
    folder = parser.parse_args().folder
    try:
        rebuild(folder)
    except FslmError as error:
        sys.exit(f"findings: {error}")
    print(
        f"Rebuilt the tables and figures of {folder / 'README.md'}; check its prose against them."
    )
