"""The learners that a config or a checkpoint can name."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from fslm.errors import FslmError, suggestion
from fslm.learners.base import Learner

# Each kind is the module of that name, and this class in it.
KINDS = {
    "lstm": "LSTM",
    "transformer": "Transformer",
    "spectral": "Spectral",
    "second_order_rnn": "SecondOrderRNNLearner",
    "uniform": "Uniform",
    "ngram": "NGram",
    "oracle": "Oracle",
    "module": "ModuleLearner",
    "custom": "CustomLearner",
}


def learner_class(kind: object, place: str = "") -> type[Learner]:
    if not isinstance(kind, str) or kind not in KINDS:
        key = f"{place}.kind" if place else "kind"
        cause = "this key is required" if kind is None else f"unknown learner {kind!r}"
        raise FslmError(f"{key}: {cause}; {suggestion(kind, KINDS)}")
    return getattr(import_module(f"fslm.learners.{kind}"), KINDS[kind])


def parse_learner(values: Mapping[str, Any], place: str = "") -> Learner:
    return learner_class(values.get("kind"), place).parse(values, place)


def learner(kind: str, **settings: Any) -> Learner:
    """A learner by its config name: `fslm.learner("lstm", epochs=1).fit(strings)`."""
    return parse_learner({"kind": kind, **settings})
