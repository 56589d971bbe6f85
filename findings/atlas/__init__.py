"""The page docs/atlas."""

from findings.atlas import converged, tables
from findings.atlas.figures import FIGURES
from findings.atlas.published import Published

TABLES = tables.TABLES | converged.TABLES

__all__ = ["FIGURES", "TABLES", "Published"]
