"""Define the task, which makes one stored file from others. A study is a graph of tasks.

A stage is a kind of task, such as `dataset` or `train`. A task's recipe is the settings that decide
its file, and its key is the hash that names the file. Each input has a role, which says what the
task uses it as. The roles are `language`, `dataset`, `model`, `truth` (stored true probabilities),
`test_language` (a test set's own language), `start` (a pretrained model), and `step_model` and
`final_model` (one network, at a listed step and at the end of its training).
"""

import json
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

# This is the name of the setting that asks for the KL from the language to be measured during
# training. A training recipe then has an entry of the same name, which holds the KL's settings.
DURING_TRAINING = "during_training"
# The recipe of a network at one of `evaluation.steps` holds that step under this name.
UNTIL_STEP = "until_step"
# The recipe of a training that starts from a user's checkpoint holds that file's hash by this name.
INIT_SHA256 = "init_sha256"


class Task(NamedTuple):
    """The description of one stored file: what decides its content, and what it costs to make."""

    stage: str  # the name of its stage, in `study.stages`
    key: str  # the hash of its stage's version, its recipe and its inputs' keys
    recipe: str  # the settings that decide the file, as canonical JSON
    inputs: Mapping[str, str]  # the key of each input file, by role
    depth: int  # the length of the longest chain of inputs behind it
    subject: str  # the language's or the trial's name, for messages
    learner: str = ""  # the learner's label, for messages
    kind: str = ""  # the learner's kind
    seconds: float = 0  # an estimate of its time on one core
    tokens: float = 0  # an estimate of the tokens that it holds in memory
    trains_network: bool = False
    source: Any = None  # the location of any user's data that it needs
    code: str | None = None  # the path of any plug-in (a user's learner) that it runs
    # In a random search, a training that diverges has not failed: its file records that outcome.
    may_diverge: bool = False
    declared_files: Sequence[str] = ()  # the paths that its plug-in lists under `files`
    init_file: str | None = None  # the path of any checkpoint that its training starts from
    megabytes: float = 0  # an estimate of the memory for its model, if a job's own may not hold it
    # For a network at one of `evaluation.steps`, and for its scores, this is the final model's key.
    final_model: str | None = None

    @property
    def label(self) -> str:
        return f"{self.learner} on {self.subject}" if self.learner else self.subject

    @property
    def values(self) -> dict[str, Any]:
        """The recipe, as a dictionary."""
        return json.loads(self.recipe)


def with_ancestors(
    graph: Mapping[str, Task], targets: Iterable[Task], existing: Container[str] = ()
) -> list[Task]:
    """Return the targets and all that they are made from, inputs first.

    A file in `existing` is left out, and so is whatever only that file needs. `graph` holds
    every task by its key, with inputs before the tasks that take them.
    """
    wanted = {task.key for task in targets}
    found = []
    for key, task in reversed(list(graph.items())):
        if key in wanted and key not in existing:
            found.append(task)
            wanted.update(task.inputs.values())
    return found[::-1]


def learner_recipe(train: Mapping[str, Any]) -> dict[str, Any]:
    """Return the learner's part of a training recipe, without the true KL, a step or a start."""
    others = (DURING_TRAINING, UNTIL_STEP, INIT_SHA256)
    return {name: value for name, value in train.items() if name not in others}
