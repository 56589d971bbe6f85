"""Pack the missing files into jobs. One job for each file would take a minute just to plan."""

import heapq
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import cycle, groupby

from fslm.engine.runs import Job
from fslm.engine.timings import Timings
from fslm.study.config import Execution
from fslm.study.continuing import lines
from fslm.study.tasks import Task

# A job starts Python; on a cluster it also waits in the queue; and a GPU needs a large stack.
_LEAST_SECONDS = {"here": 20, "cpu": 300, "cuda": 900}
_MOST_JOBS = {
    "automaton": 8,
    "dataset": 16,
    "truth": 16,
    "train": 120,
    "train_cpu": 60,
    "evaluate": 60,
}
# With less work than this for each core, the cores have finished before a GPU is under way.
_LEAST_SECONDS_FOR_GPU = 60
# How much a job loads before stacking it; a token takes 12 bytes of the host's memory.
_WINDOW_MODELS, WINDOW_TOKENS = 1_000, 200_000_000
# A request is this many times the estimate, since nodes differ and a worker may lack the kernels.
_SAFETY = 3
# One more than `retries` in profiles/slurm.
CLUSTER_TRIES = 3

Cost = Callable[[Task], float]


def _start_minutes(max_minutes: int) -> float:
    return min(10, max_minutes / 4)


def minutes_to_ask(seconds: float, attempt: int, max_minutes: int) -> int:
    return min(
        max_minutes, attempt * math.ceil(_start_minutes(max_minutes) + _SAFETY * seconds / 60)
    )


@dataclass
class Site:
    """Where jobs run."""

    execution: Execution
    on_cluster: bool
    cores: int = 1
    # This machine's GPUs; on a cluster, [""] if training jobs ask for one.
    gpus: Sequence[str] = ()
    timings: Timings = field(default_factory=Timings)

    @property
    def most_seconds(self) -> float:
        """Of work in one job, so that its request is within `max_minutes`."""
        minutes = self.execution.max_minutes - _start_minutes(self.execution.max_minutes)
        return 60 * minutes / _SAFETY if self.on_cluster else math.inf

    def job_count(self, group: str, tasks: Sequence[Task], device: str = "cpu") -> int:
        if self.execution.chunk_size != "auto":
            return math.ceil(len(tasks) / self.execution.chunk_size)
        seconds = sum(self.timings.seconds(task, device) for task in tasks)
        wanted = math.ceil(seconds / _LEAST_SECONDS[device if self.on_cluster else "here"])
        if self.on_cluster:
            fitting = math.ceil(1.1 * seconds / self.most_seconds)
            return max(1, min(max(min(wanted, _MOST_JOBS[group]), fitting), len(tasks)))
        if self.cores == 1 and seconds < 3_600:
            return 1  # there is nothing to balance
        # Whole rounds of the cores, and several of them if there is time, so that none idles.
        wanted = min(wanted, max(8 * self.cores, _MOST_JOBS[group] if seconds > 1e5 else 0))
        rounded = math.ceil(wanted / self.cores) * self.cores
        return max(1, min(rounded, math.ceil(seconds / 2), len(tasks)))


def _balanced(tasks: Sequence[Task], count: int, most: float, cost: Cost) -> list[list[Task]]:
    """The dearest first, each to the chunk with least work that has fewer than `most` tasks."""
    chunks: list[list[Task]] = [[] for _ in range(count)]
    loads = [(0.0, number) for number in range(count)]
    for task in sorted(tasks, key=cost, reverse=True):
        load, number = heapq.heappop(loads)
        chunks[number].append(task)
        if len(chunks[number]) < most:
            heapq.heappush(loads, (load + cost(task), number))
    return chunks


def _consecutive(tasks: Sequence[Task], count: int) -> list[list[Task]]:
    return [
        list(tasks[len(tasks) * i // count : len(tasks) * (i + 1) // count]) for i in range(count)
    ]


def _filled(tasks: Sequence[Task], most: float, cost: Cost) -> Iterator[list[Task]]:
    """Consecutive tasks that cost at most this much together, or a single one."""
    chunk, load = list[Task](), 0.0
    for task in tasks:
        if (load := load + cost(task)) > most and chunk:
            yield chunk
            chunk, load = [], cost(task)
        chunk.append(task)
    if chunk:
        yield chunk


def windows(tasks: Sequence[Task], shares: int = 1) -> Iterator[list[Task]]:
    """The networks that a job loads together, to stack them; `shares` GPUs each get some."""
    for _, group in groupby(sorted(tasks, key=_as_neighbours), key=lambda task: task.kind):
        alike = list(group)
        by_tokens = sum(task.tokens for task in alike) / WINDOW_TOKENS
        count = math.ceil(max(shares, len(alike) / _WINDOW_MODELS, by_tokens))
        for part in _consecutive(alike, count):
            yield from _filled(part, 1.5 * WINDOW_TOKENS, lambda task: task.tokens)


def _as_neighbours(task: Task) -> tuple[str, str, float]:
    """Neighbours by learner and cost make large, even stacks."""
    return task.kind, task.learner, task.seconds


class _Packer:
    def __init__(self, site: Site) -> None:
        self.site, self.auto = site, site.execution.chunk_size == "auto"
        self.jobs: dict[str, Job] = {}
        self.makers: dict[str, tuple[str, ...]] = {}  # by key, the jobs that may make it
        self.measured: set[str] = set()  # by the pool; one job only makes sure of them
        self.counts = dict.fromkeys(_MOST_JOBS, 0)
        # A sweep of epochs stays in one job, and is packed as its first task at the cost of all.
        self.lines: dict[str, list[Task]] = {}

    def _whole(self, tasks: Sequence[Task]) -> list[Task]:
        return [one for task in tasks for one in self.lines.get(task.key, [task])]

    def _name(self, group: str) -> str:
        self.counts[group] += 1
        return f"{group}-{self.counts[group]}"

    def _after(self, tasks: Sequence[Task]) -> list[str]:
        makers = {self.makers.get(key, ()) for task in tasks for key in task.parents.values()}
        return sorted({name for names in makers for name in names})

    def add(self, group: str, chunks: Sequence[Sequence[Task]], gpus: Sequence[str] = ()) -> None:
        cost = partial(self.site.timings.seconds, device="cuda" if gpus else "cpu")
        parts = (part for chunk in chunks for part in _filled(chunk, self.site.most_seconds, cost))
        for part, gpu in zip(parts, cycle(gpus or [None]), strict=False):
            job = job_of(self._whole(part), self._after(part), cost)._replace(gpu=gpu)
            self.jobs[name := self._name(group)] = job
            self.makers.update(dict.fromkeys(job.keys, (name,)))

    def add_in_order(self, group: str, tasks: Sequence[Task], most_jobs: float = math.inf) -> None:
        if tasks:
            self.add(
                group, _consecutive(tasks, int(min(most_jobs, self.site.job_count(group, tasks))))
            )

    def add_balanced(self, group: str, tasks: Sequence[Task]) -> None:
        if tasks:
            count, size = self.site.job_count(group, tasks), self.site.execution.chunk_size
            most = math.inf if size == "auto" else size
            self.add(group, _balanced(tasks, count, most, self.site.timings.seconds))

    def add_on_gpus(self, tasks: Sequence[Task], gpus: Sequence[str]) -> None:
        tasks, count = (
            sorted(tasks, key=_as_neighbours),
            self.site.job_count("train", tasks, "cuda"),
        )
        cost = partial(self.site.timings.seconds, device="cuda")
        even = _filled(tasks, sum(map(cost, tasks)) / count + max(map(cost, tasks)), cost)
        self.add("train", list(even) if self.auto else _consecutive(tasks, count), gpus)

    def add_pool(
        self, networks: Sequence[Task], measures: Sequence[Task], gpus: Sequence[str]
    ) -> None:
        """A job for each core and GPU, which takes the next network that no other has.

        So none idles, whatever the guesses and the devices turn out to be worth, and each imports
        torch once. A core also measures what it has trained, so that a report has it early.
        """
        site, keys = self.site, {task.key for task in self._whole(networks)}
        following = [
            task for task in measures if task.parents.get("train") in keys and not task.code
        ]
        dearest = self._whole(sorted(networks, key=site.timings.seconds, reverse=True))
        # A measure whose truth table is late is left to the end of the run; but no GPU waits.
        after = self._after(networks if gpus else [*networks, *following])
        whole = job_of([*dearest, *following], after, site.timings.seconds)
        cores = min(site.cores, math.ceil(whole.seconds / 2), len(networks))
        cores *= site.execution.device != "cuda"
        share = whole._replace(seconds=whole.seconds / (cores + len(gpus)), pooled=True)
        pool = {self._name("train"): share._replace(gpu=gpu) for gpu in gpus}
        pool |= {self._name("train_cpu" if gpus else "train"): share for _ in range(cores)}
        self.jobs |= pool
        self.measured = set() if gpus else {task.key for task in following}
        self.makers.update(dict.fromkeys(keys, tuple(pool)))

    def add_networks(self, networks: Sequence[Task], measures: Sequence[Task]) -> None:
        site, execution = self.site, self.site.execution
        self.lines = {line[0].key: line for line in lines(networks)}
        networks = [
            first._replace(seconds=first.seconds + sum(t.seconds for t in rest)) if rest else first
            for first, *rest in self.lines.values()
        ]
        seconds = sum(map(site.timings.seconds, networks))
        too_small = execution.device == "auto" and seconds < site.cores * _LEAST_SECONDS_FOR_GPU
        gpus = () if too_small and not site.on_cluster else site.gpus
        # A stack's rounding depends on its members, so a CPU's are never left to a race.
        if self.auto and not site.on_cluster and (gpus or execution.backend != "stacked"):
            self.add_pool(networks, measures, gpus)
        elif gpus:
            self.add_on_gpus(networks, gpus)
        else:
            self.add_balanced(
                "train" if execution.may_use_gpu or not site.on_cluster else "train_cpu", networks
            )

    def add_measures(self, measures: Sequence[Task]) -> None:
        # What can start now does not share a chunk with what must wait; the rest is ordered by
        # the job that it waits for, so that a chunk waits for few.
        ready = [task for task in measures if task.parents.get("train") not in self.makers]
        later = [task for task in measures if task.parents.get("train") in self.makers]
        later.sort(key=lambda task: self.makers[task.parents["train"]][0])
        self.add_in_order("evaluate", ready)
        self.add_in_order("evaluate", [task for task in later if task.key not in self.measured])
        self.add_in_order(
            "evaluate", [task for task in later if task.key in self.measured], most_jobs=1
        )


def pack(missing: Mapping[str, list[Task]], site: Site) -> dict[str, Job]:
    """Jobs by name, such as `train-3`; the part before the number picks the rule."""
    packer, measures = _Packer(site), missing["evaluate"] + missing["measure"]
    packer.add_in_order("automaton", missing["automaton"])
    packer.add_in_order("dataset", missing["dataset"])
    packer.add_in_order("truth", missing["truth"])
    if networks := [task for task in missing["train"] if task.trains_network]:
        packer.add_networks(networks, measures)
    packer.add_balanced("train_cpu", [task for task in missing["train"] if not task.trains_network])
    packer.add_measures(measures)
    return packer.jobs


def job_of(tasks: Sequence[Task], after: list[str], cost: Cost = lambda task: task.seconds) -> Job:
    seconds, tokens = sum(map(cost, tasks)), max(task.tokens for task in tasks)
    return Job(seconds, tokens, after, [task.key for task in tasks])


def job_for_one(task: Task, site: Site, number: int) -> Job:
    """Such jobs take the GPUs in turn."""
    gpu = site.gpus[number % len(site.gpus)] if site.gpus and task.trains_network else None
    return job_of([task], [], site.timings.seconds)._replace(gpu=gpu)


def report_job(models: int) -> Job:
    return Job(60 + 0.01 * models, 200.0 * models, [], [])


def megabytes_to_ask(job: Job, attempt: int, trains: bool) -> int:
    """Training has room for CUDA's libraries, and on a GPU for a stack's data and snapshot."""
    stacks = 4_000 + min(12_000, 20 * len(job.keys))
    return attempt * math.ceil(
        2_000 + job.tokens * 2e-4 + trains * (4_000 if job.gpu is None else stacks)
    )
