"""The pages in docs/atlas."""

from findings.atlas import converged, regularised, tables
from findings.atlas.published import Published
from fslm.atlas.figure import draw_atlas

TABLES = tables.TABLES | converged.TABLES | regularised.TABLES
FIGURES = {"atlas": lambda published: draw_atlas(published.cells)}

__all__ = ["FIGURES", "TABLES", "Published"]
