"""The page docs/crasp."""

from findings.crasp.figure import accuracy_by_length
from findings.crasp.published import Published
from findings.crasp.tables import TABLES

FIGURES = {"accuracy": accuracy_by_length}

__all__ = ["FIGURES", "TABLES", "Published"]
