"""Pack the missing files into jobs. One job for each file would take a minute just to plan."""

import heapq
import math
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from fslm.engine.runs import Job
from fslm.study.tasks import Task

# A job starts Python and imports torch; on a cluster it also waits in the queue.
_LEAST_SECONDS = {False: 20, True: 300}
_MOST_JOBS = {"automaton": 8, "dataset": 16, "train": 120, "train_cpu": 60, "evaluate": 60}
# Jobs take turns on one GPU, so few large ones are best.
_LOCAL_GPU_MODELS = 1_000


class Sizing(NamedTuple):
    chunk_size: int | Literal["auto"]
    cores: int
    on_cluster: bool
    has_gpu: bool

    def job_count(self, group: str, tasks: Sequence[Task]) -> int:
        if self.chunk_size != "auto":
            return math.ceil(len(tasks) / self.chunk_size)
        if group == "train" and self.has_gpu and not self.on_cluster:
            return math.ceil(len(tasks) / _LOCAL_GPU_MODELS)
        seconds = sum(task.seconds for task in tasks)
        wanted = math.ceil(seconds / _LEAST_SECONDS[self.on_cluster])
        if self.on_cluster:
            return max(1, min(wanted, _MOST_JOBS[group], len(tasks)))
        if self.cores == 1 and seconds < 3_600:
            return 1  # there is nothing to balance
        # Whole rounds of the cores, and several of them if there is time, so that none idles.
        wanted = min(wanted, max(8 * self.cores, _MOST_JOBS[group] if seconds > 1e5 else 0))
        rounded = math.ceil(wanted / self.cores) * self.cores
        return max(1, min(rounded, math.ceil(seconds / 2), len(tasks)))


def _balanced(tasks: Sequence[Task], count: int, most: float) -> list[list[Task]]:
    """The dearest first, each to the chunk with least work that has fewer than `most` tasks."""
    chunks: list[list[Task]] = [[] for _ in range(count)]
    loads = [(0.0, number) for number in range(count)]
    for task in sorted(tasks, key=lambda task: -task.seconds):
        load, number = heapq.heappop(loads)
        chunks[number].append(task)
        if len(chunks[number]) < most:
            heapq.heappush(loads, (load + task.seconds, number))
    return chunks


def _consecutive(tasks: Sequence[Task], count: int) -> list[list[Task]]:
    return [
        list(tasks[len(tasks) * i // count : len(tasks) * (i + 1) // count]) for i in range(count)
    ]


def _by_cost(tasks: Sequence[Task], count: int) -> list[list[Task]]:
    """Consecutive tasks, in chunks of equal cost."""
    chunks: list[list[Task]] = [[] for _ in range(count)]
    total, done = sum(task.seconds for task in tasks), 0.0
    for task in tasks:
        chunks[min(int(done / total * count), count - 1)].append(task)
        done += task.seconds
    return chunks


def _split(
    group: str, tasks: list[Task], sizing: Sizing, maker: Mapping[str, str]
) -> list[list[Task]]:
    count = sizing.job_count(group, tasks)
    if group == "train" and sizing.has_gpu:
        # Neighbours by learner and cost make large, even stacks.
        tasks = sorted(tasks, key=lambda task: (task.learner, task.seconds))
        by_cost = sizing.on_cluster and sizing.chunk_size == "auto"
        return _by_cost(tasks, count) if by_cost else _consecutive(tasks, count)
    if group.startswith("train"):
        return _balanced(
            tasks, count, math.inf if sizing.chunk_size == "auto" else sizing.chunk_size
        )
    # What can start now does not share a chunk with what must wait; the rest is ordered by
    # the job that it waits for, so that a chunk waits for few.
    ready = [task for task in tasks if task.parents.get("train") not in maker]
    later = [task for task in tasks if task.parents.get("train") in maker]
    later.sort(key=lambda task: maker[task.parents["train"]])
    parts = filter(None, (ready, later))
    return [chunk for part in parts for chunk in _consecutive(part, sizing.job_count(group, part))]


def pack(missing: Mapping[str, list[Task]], sizing: Sizing, may_use_gpu: bool) -> dict[str, Job]:
    """Jobs by name, such as `train-3`; the part before the number picks the rule."""
    groups = {
        "automaton": missing["automaton"],
        "dataset": missing["dataset"],
        "train": [task for task in missing["train"] if task.trains_network and may_use_gpu],
        "train_cpu": [
            task for task in missing["train"] if not (task.trains_network and may_use_gpu)
        ],
        "evaluate": missing["evaluate"] + missing["measure"],
    }
    jobs: dict[str, Job] = {}
    maker: dict[str, str] = {}
    for group, tasks in groups.items():
        chunks = _split(group, tasks, sizing, maker) if tasks else []
        for number, chunk in enumerate(filter(None, chunks), start=1):
            name = f"{group}-{number}"
            after = {maker.get(key) for task in chunk for key in task.parents.values()}
            jobs[name] = job_of(chunk, sorted(filter(None, after)))
            maker.update(dict.fromkeys(jobs[name].keys, name))
    return jobs


def job_of(tasks: Sequence[Task], after: list[str]) -> Job:
    seconds, tokens = sum(task.seconds for task in tasks), max(task.tokens for task in tasks)
    return Job(seconds, tokens, after, [task.key for task in tasks])
