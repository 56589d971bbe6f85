"""The plan against one listing of the store: what is left to make."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from fslm.store import stamps
from fslm.store.files import Store
from fslm.store.keys import STAGES, relative_path
from fslm.store.snapshots import Ends
from fslm.study.continuing import shortened
from fslm.study.plan import Plan
from fslm.study.tasks import Task

_STUDY_STAGES = tuple(stage for stage in STAGES if stage != "experiment")


class Progress:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.store = plan, Store(plan.study.results)
        self.existing = set().union(*(self.store.keys(stage) for stage in STAGES))
        # A missing file is needed only if a missing measure depends on it.
        needed = {task.key for task in self.measures()} - self.existing
        needed |= {parent for key in needed for parent in plan.tasks[key].parents.values()}
        self.missing: dict[str, list[Task]] = {stage: [] for stage in _STUDY_STAGES}
        self.present = dict.fromkeys(_STUDY_STAGES, 0)
        self.planned = dict.fromkeys(_STUDY_STAGES, 0)
        for task in plan.tasks.values():
            if task.stage in self.planned:
                self.planned[task.stage] += 1
                if task.key in self.existing:
                    self.present[task.stage] += 1
                elif task.key in needed:
                    self.missing[task.stage].append(task)
        networks = (task for task in self.missing["train"] if task.trains_network)
        ends = Ends(plan.study.results)
        self.continuing = {t.key: t for t in shortened(networks, ends, plan.study.execution)}
        self.missing["train"] = [self.continuing.get(t.key, t) for t in self.missing["train"]]

    def measures(self) -> Iterator[Task]:
        """The files that the report reads, in its order."""
        return (task for cell in self.plan.cells for task in cell.measures.values())

    def missing_measures(self) -> list[Task]:
        return self.missing["evaluate"] + self.missing["measure"]

    def tasks(self) -> Iterator[Task]:
        return (task for stage in _STUDY_STAGES for task in self.missing[stage])

    def report_is_current(self) -> bool:
        return self.is_current(self.plan.study.folder, self.plan.study.resolved(), self.measures())

    def is_current(self, folder: Path, settings: object, sources: Iterable[Task]) -> bool:
        """Whether `folder` was made from these files as they are now, and is itself unchanged."""
        sources = list(sources)
        paths = ((t.key, f"{self.store.results}/{relative_path(t.stage, t.key)}") for t in sources)
        complete = all(task.key in self.existing for task in sources)
        return complete and stamps.is_current(folder, settings, paths)

    def table(self, report_is_current: bool) -> str:
        lines = []
        for stage in filter(self.planned.get, _STUDY_STAGES):
            present, missing = self.present[stage], len(self.missing[stage])
            spare = self.planned[stage] - present - missing
            note = f" ({spare:,} absent but not needed)" if spare else ""
            if stage == "train" and self.continuing:
                note += f" ({len(self.continuing):,} will continue from a shorter run)"
            plural = STAGES[stage].plural
            lines.append(f"  {plural:<14}{present:>6,} exist, {missing:>8,} will be made{note}")
        study = self.plan.study
        heading = f"Study {study.name}: {len(self.plan.cells):,} models, in {study.results}/store"
        report = f"  The report {'is up to date' if report_is_current else 'will be made'}."
        return "\n".join([heading, *lines, report])
