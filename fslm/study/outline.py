"""All that a report needs of a plan. A run freezes it, since users' files may change meanwhile."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from fslm.languages.base import Size, Spec
from fslm.study.plan import Cell, Plan
from fslm.study.tasks import Task


class Outline(NamedTuple):
    name: str
    results: Path
    settings: dict[str, Any]  # the config as resolved
    cells: list[Cell]

    @classmethod
    def of(cls, plan: Plan) -> "Outline":
        return cls(plan.study.name, plan.study.results, plan.study.resolved(), plan.cells)

    @property
    def folder(self) -> Path:
        return self.results / self.name

    def encoded(self) -> bytes:
        return json.dumps(self, default=str).encode()

    @classmethod
    def decoded(cls, content: bytes) -> "Outline":
        name, results, settings, rows = json.loads(content)
        cells = []
        for cell in map(Cell._make, rows):
            spec = Spec._make(cell.spec)
            measures = {measure: Task._make(task) for measure, task in cell.measures.items()}
            cells.append(
                cell._replace(spec=spec._replace(size=Size(*spec.size)), measures=measures)
            )
        return cls(name, Path(results), settings, cells)
