"""How to make one file of the store."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

WATCH = "during_training"


class Task(NamedTuple):
    stage: str
    key: str
    recipe: str  # canonical JSON
    parents: Mapping[str, str]  # stage: key
    subject: str  # the language, and
    learner: str = ""  # the learner, for messages
    kind: str = ""  # the learner's
    seconds: float = 0  # a guess, on one core
    tokens: float = 0  # a guess at the tokens that it holds in memory
    trains_network: bool = False
    source: Any = None  # how to find the user's data that it needs
    code: str | None = None  # the plug-in that it runs

    @property
    def label(self) -> str:
        return f"{self.learner} on {self.subject}" if self.learner else self.subject

    @property
    def values(self) -> dict[str, Any]:
        return json.loads(self.recipe)


def learner_recipe(train: Mapping[str, Any]) -> dict[str, Any]:
    """A training's recipe is its learner's, and how the true KL is measured on the way."""
    return {name: value for name, value in train.items() if name != WATCH}
