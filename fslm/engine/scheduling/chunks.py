"""This module packs the missing tasks into chunks, which are jobs that each make many files.

A task makes one stored file, and is identified by that file's key (a hash). A job is one process
that Snakemake starts. With one job for each file, Snakemake would take a minute just to plan a
large study. Each task belongs to a stage, such as `dataset` or `train`, which says what kind of job
(`JobKind`) does it. The site is where the jobs run: this machine or a cluster.

Networks are packed in special ways. A stack of models is a group of networks that train as one
batched computation. A pool is a list of networks that several jobs on one machine share, each
taking the next network that is free.

Nothing here knows a stage by name. Tasks are packed in order of their depth, which is the length of
the longest path of inputs behind them. So a job waits only for jobs of smaller depth, whatever the
stages are.
"""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import cycle, groupby

from fslm.engine.runs.folder import Job
from fslm.engine.scheduling.gpus import ANY_GPU
from fslm.engine.scheduling.resources import SHORTEST_JOB_SECONDS, ExecutionSite
from fslm.study.continuation import continuation_chains
from fslm.study.stages import STAGES
from fslm.study.stages.base import JobKind
from fslm.study.tasks import Task

# With less work than this for each core, the cores would finish before a GPU had got under way.
_MIN_SECONDS_FOR_GPU = 60
# A GPU batch is the set of networks that a job loads together, and then trains in stacks of models.
# It is unrelated to a minibatch of strings. These are the intended limits on its networks and on
# the tokens of their data. Each token takes 12 bytes of the host's memory.
_GPU_BATCH_MODELS = 1_000
_GPU_BATCH_TOKENS = 200_000_000
# GPU batches get equal numbers of networks, so their numbers of tokens vary. A batch that exceeds
# the limit on tokens by more than this factor is split again.
_GPU_BATCH_TOLERANCE = 1.5

Cost = Callable[[Task], float]


def _split_balanced(
    tasks: Sequence[Task], count: int, max_tasks: float, cost: Cost
) -> list[list[Task]]:
    """Split tasks into `count` chunks of similar total cost, with at most `max_tasks` in each.

    This is longest-processing-time-first scheduling: the most expensive remaining task goes to
    the chunk that has the least work so far.
    """
    chunks: list[list[Task]] = [[] for _ in range(count)]
    loads = [(0.0, index) for index in range(count)]  # a heap of the chunks that still have room
    for task in sorted(tasks, key=cost, reverse=True):
        load, index = heapq.heappop(loads)
        chunks[index].append(task)
        if len(chunks[index]) < max_tasks:
            heapq.heappush(loads, (load + cost(task), index))
    return chunks


def _split_in_order(tasks: Sequence[Task], count: int) -> list[list[Task]]:
    """Split tasks, in order, into `count` chunks whose lengths differ by at most one."""
    size = len(tasks)
    return [list(tasks[size * i // count : size * (i + 1) // count]) for i in range(count)]


def _split_by_cost(tasks: Sequence[Task], max_cost: float, cost: Cost) -> Iterator[list[Task]]:
    """Split tasks, in order, into chunks that each cost at most `max_cost`.

    A task that costs more than that gets a chunk to itself.
    """
    chunk: list[Task] = []
    load = 0.0
    for task in tasks:
        load += cost(task)
        if load > max_cost and chunk:
            yield chunk
            chunk = []
            load = cost(task)
        chunk.append(task)
    if chunk:
        yield chunk


def gpu_batches(tasks: Sequence[Task], gpu_count: int = 1) -> Iterator[list[Task]]:
    """Split networks into GPU batches, each of one kind (such as `lstm`) and small enough to load.

    Each kind is split into at least `gpu_count` batches, if it has that many networks, so that
    every GPU gets some of it.
    """
    max_tokens = _GPU_BATCH_TOLERANCE * _GPU_BATCH_TOKENS
    for _, group in groupby(sorted(tasks, key=_similarity_order), key=lambda task: task.kind):
        same_kind = list(group)
        needed_for_models = len(same_kind) / _GPU_BATCH_MODELS
        needed_for_tokens = sum(task.tokens for task in same_kind) / _GPU_BATCH_TOKENS
        count = math.ceil(max(gpu_count, needed_for_models, needed_for_tokens))
        for part in _split_in_order(same_kind, count):
            yield from _split_by_cost(part, max_tokens, lambda task: task.tokens)


def _similarity_order(task: Task) -> tuple[str, str, float]:
    """Return a sort key that puts similar networks together, for large, even stacks of models."""
    return task.kind, task.learner, task.seconds


class Packer:
    """The object that assigns tasks to jobs.

    Tasks can be added in several calls, and a task that already has a job keeps it. A chunk has a
    name such as `train-3`, where the part before the number selects its Snakemake rule. A job for a
    single file is named by that file's key.
    """

    def __init__(self, site: ExecutionSite) -> None:
        self.site = site
        self._auto_size = site.execution.chunk_size == "auto"
        self.jobs: dict[str, Job] = {}
        # This maps a task's key to the names of the jobs that may do it. Only a task in a pool has
        # several.
        self.makers: dict[str, tuple[str, ...]] = {}
        self._counts = Counter[str]()  # the number of chunks so far, by kind of job
        # A continuation chain is a list of trainings that differ only in where they stop.
        # It must stay in one job, so it is packed as its first task, with the cost of all of them.
        # This maps that first task's key to the chain.
        self._chains: dict[str, list[Task]] = {}

    def jobs_making(self, keys: Iterable[str]) -> list[str]:
        """Return the names of the jobs that may make any of these files, sorted."""
        makers = {self.makers.get(key, ()) for key in keys}
        return sorted({name for names in makers for name in names})

    def add_single(self, task: Task, after: Iterable[str] = ()) -> None:
        """Add a job for one file. If a chunk makes that file, the job only waits for the chunk.

        `after` names further jobs that the new job must wait for.
        """
        gpus = self.site.gpus
        kind = STAGES[task.stage].job_kind(task)
        gpu = None
        if gpus and kind.may_use_gpu:
            gpu = gpus[len(self.jobs) % len(gpus)]  # Jobs take the GPUs in turn.
        earlier = [*self.jobs_making([task.key, *task.inputs.values()]), *after]
        self.jobs[task.key] = self.site.job(kind, [task], earlier, gpu)
        self.makers.setdefault(task.key, (task.key,))

    def add_chunks(self, tasks: Sequence[Task]) -> None:
        """Pack into chunks all of these tasks that have no job yet."""
        # A level holds the tasks of one depth and one kind of job.
        levels: dict[tuple[int, JobKind], list[Task]] = defaultdict(list)
        for task in tasks:
            levels[task.depth, STAGES[task.stage].job_kind(task)].append(task)
        for (_, kind), level in sorted(levels.items()):
            unassigned = [task for task in level if task.key not in self.makers]
            if not unassigned:
                continue
            if kind.may_use_gpu:
                self._add_networks(kind, unassigned, self._scoring_tasks_of(unassigned, tasks))
            elif kind.balanced:
                self._add_balanced(kind, unassigned)
            else:
                self._add_in_order(kind, unassigned)

    def _scoring_tasks_of(self, networks: Sequence[Task], tasks: Sequence[Task]) -> list[Task]:
        """Return the tasks that could run in the same job as one of these networks, right after it.

        Such a task takes the network as its model, and its other inputs are stored or have jobs.
        """
        models = {task.key for task in networks}
        unassigned = {task.key for task in tasks} - self.makers.keys()
        scores = []
        for task in tasks:
            if task.key not in unassigned or task.inputs.get("model") not in models:
                continue
            if task.code or task.trains_network:  # A plug-in's code needs a process to itself.
                continue
            other_inputs = (key for role, key in task.inputs.items() if role != "model")
            if unassigned.isdisjoint(other_inputs):
                scores.append(task)
        return scores

    def _expand_chains(self, tasks: Sequence[Task]) -> list[Task]:
        """Return the tasks, with each one that stands for a continuation chain replaced by it."""
        return [member for task in tasks for member in self._chains.get(task.key, [task])]

    def _prerequisite_jobs(self, tasks: Sequence[Task]) -> list[str]:
        """Return the names of the jobs that make these tasks' inputs."""
        return self.jobs_making(key for task in tasks for key in task.inputs.values())

    def _register(self, kind: JobKind, job: Job) -> str:
        """Record a job under the next free name of its kind, and return that name."""
        self._counts[kind.name] += 1
        name = f"{kind.name}-{self._counts[kind.name]}"
        self.jobs[name] = job
        return name

    def _add(self, kind: JobKind, chunks: Iterable[list[Task]], gpus: Sequence[str] = ()) -> None:
        """Add a job for each chunk, or several if it would exceed the time limit.

        The jobs take the `gpus` in turn, if there are any.
        """
        cost = partial(self.site.timings.seconds, device="cuda" if gpus else "cpu")
        next_gpus = cycle(gpus)
        for chunk in chunks:
            for part in _split_by_cost(chunk, self.site.max_seconds, cost):
                gpu = next(next_gpus) if gpus else None
                job = self.site.job(
                    kind, self._expand_chains(part), self._prerequisite_jobs(part), gpu
                )
                name = self._register(kind, job)
                self.makers.update(dict.fromkeys(job.keys, (name,)))

    def _add_in_order(self, kind: JobKind, tasks: Sequence[Task]) -> None:
        """Add chunks of tasks that wait for the same jobs, so that each chunk waits for few.

        A task that can start at once never shares a chunk with a task that has to wait.
        """
        # Jobs are numbered in the order in which they were added.
        numbers = {name: number for number, name in enumerate(self.jobs)}

        def last_awaited(task: Task) -> int:
            """Return the number of the last job that the task waits for, or -1 if there is none."""
            awaited = (self.makers[key][0] for key in task.inputs.values() if key in self.makers)
            return max((numbers[name] for name in awaited), default=-1)

        awaits = {task.key: last_awaited(task) for task in tasks}
        ordered = sorted(tasks, key=lambda task: awaits[task.key])
        # There are at most two groups: the tasks that can start at once, and those that must wait.
        for _, group in groupby(ordered, key=lambda task: awaits[task.key] >= 0):
            members = list(group)
            self._add(kind, _split_in_order(members, self.site.job_count(kind, members)))

    def _add_balanced(self, kind: JobKind, tasks: Sequence[Task]) -> None:
        """Add chunks that take about equally long."""
        count = self.site.job_count(kind, tasks)
        size = self.site.execution.chunk_size
        max_tasks = math.inf if size == "auto" else size
        self._add(kind, _split_balanced(tasks, count, max_tasks, self.site.timings.seconds))

    def _add_networks(self, kind: JobKind, networks: list[Task], scores: list[Task]) -> None:
        """Add the jobs that train these networks.

        `scores` are the tasks that score the networks. They get jobs here only if a pool is formed.
        """
        site = self.site
        execution = site.execution
        cpu_kind = STAGES[networks[0].stage].job_kinds[0]  # the kind of job that asks for no GPU
        self._chains = {chain[0].key: chain for chain in continuation_chains(networks)}
        # From here on, each chain is one task, which carries the time of the whole chain.
        networks = []
        for first, *rest in self._chains.values():
            if rest:
                first = first._replace(seconds=first.seconds + sum(task.seconds for task in rest))
            networks.append(first)
        seconds = sum(map(site.timings.seconds, networks))
        too_little_for_gpu = (
            execution.device == "auto" and seconds < site.cores * _MIN_SECONDS_FOR_GPU
        )
        gpus = () if too_little_for_gpu and not site.on_cluster else site.gpus
        # Rounding in a stack of models depends on its members, and in a pool the members depend on
        # a race between jobs. So stacks on a CPU are never pooled, to keep them reproducible.
        stacks_on_cpu = not gpus and execution.backend == "stacked"
        # A pool is used only on this machine, and only if the config leaves `chunk_size` to fslm.
        if self._auto_size and not site.on_cluster and not stacks_on_cpu:
            self._add_pool(kind, cpu_kind if gpus else kind, networks, scores, gpus)
        elif gpus:
            self._add_on_gpus(kind, networks, gpus)
        elif site.on_cluster and not execution.may_use_gpu:
            self._add_balanced(cpu_kind, networks)
        else:
            self._add_balanced(kind, networks)

    def _add_on_gpus(self, kind: JobKind, tasks: Sequence[Task], gpus: Sequence[str]) -> None:
        """Add GPU jobs that each train similar networks, so that they stack well."""
        count = self.site.job_count(kind, tasks, "cuda")
        tasks = sorted(tasks, key=_similarity_order)
        if self._auto_size:
            cost = partial(self.site.timings.seconds, device="cuda")
            # Each chunk may hold an equal part of the total cost, plus the cost of the largest
            # task. Every closed chunk then holds at least its part, so `count` chunks are enough.
            max_cost = sum(map(cost, tasks)) / count + max(map(cost, tasks))
            self._add(kind, _split_by_cost(tasks, max_cost, cost), gpus)
        else:
            self._add(kind, _split_in_order(tasks, count), gpus)

    def _add_pool(
        self,
        gpu_kind: JobKind,
        cpu_kind: JobKind,
        networks: Sequence[Task],
        scores: Sequence[Task],
        gpus: Sequence[str],
    ) -> None:
        """Add a pool: a job for each core and each GPU, all of which share one list of networks.

        Each job claims the next network that no other job has claimed. So no device stands idle,
        however wrong the estimates are, and each job imports torch only once. A job on a core
        also scores what it has trained, so that a report of the unfinished run can include it.
        Each depth has a pool of its own, since a network may be the input of another.
        """
        site = self.site
        longest_first = self._expand_chains(
            sorted(networks, key=site.timings.seconds, reverse=True)
        )
        network_keys = {task.key for task in longest_first}
        # A GPU should not wait for inputs that only the scores need, such as a table of true
        # probabilities. So if there are GPUs, later chunks compute the scores that the pool leaves.
        after = self._prerequisite_jobs(networks if gpus else [*networks, *scores])
        all_work = site.job(cpu_kind, [*longest_first, *scores], after)
        cpu_jobs = min(
            site.cores, math.ceil(all_work.seconds / SHORTEST_JOB_SECONDS), len(networks)
        )
        if site.execution.device == "cuda":
            cpu_jobs = 0
        # Each job of the pool lists all the tasks, but is expected to take an equal part of the
        # time.
        pooled_job = all_work._replace(
            seconds=all_work.seconds / (cpu_jobs + len(gpus)), pool=f"pool-{networks[0].depth}"
        )
        names = []
        if gpus:
            megabytes = site.job(gpu_kind, longest_first, after, gpu=ANY_GPU).megabytes
            for gpu in gpus:
                gpu_job = pooled_job._replace(megabytes=megabytes, gpu=gpu)
                names.append(self._register(gpu_kind, gpu_job))
        for _ in range(cpu_jobs):
            names.append(self._register(cpu_kind, pooled_job))
        # With GPUs, the scores stay unassigned, so that `add_chunks` packs them into later chunks.
        assigned = network_keys if gpus else all_work.keys
        self.makers.update(dict.fromkeys(assigned, tuple(names)))
