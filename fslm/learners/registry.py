"""The learners that a config or a checkpoint can name."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from fslm.core.errors import FslmError, brief, suggestion
from fslm.learners.base import Learner
from fslm.learners.plugins.settings import PluginSettings, hashed
from fslm.learners.plugins.source import Source

# Each kind's class, from this package. It is imported when a config names it.
KINDS = {
    "lstm": "neural.architectures.lstm.settings.LSTM",
    "transformer": "neural.architectures.transformer.settings.Transformer",
    "spectral": "spectral.settings.Spectral",
    "second_order_rnn": "neural.architectures.second_order_rnn.settings.SecondOrderRNNLearner",
    "uniform": "counting.uniform.Uniform",
    "ngram": "counting.ngram.NGram",
    "oracle": "counting.oracle.Oracle",
    "module": "plugins.module.ModuleLearner",
    "custom": "plugins.custom.CustomLearner",
}


def learner_class(kind: object, place: str = "") -> type[Learner]:
    if not isinstance(kind, str) or kind not in KINDS:
        key = f"{place}.kind" if place else "kind"
        cause = "this key is required" if kind is None else f"unknown learner {brief(kind)}"
        raise FslmError(f"{key}: {cause}; {suggestion(kind, KINDS)}")
    module, _, name = KINDS[kind].rpartition(".")
    return getattr(import_module(f"fslm.learners.{module}"), name)


def learner_of(recipe: Mapping[str, Any], code: Source | None, place: str = "") -> Learner:
    """From a key's or a checkpoint's recipe. A plug-in needs `code`: a recipe names none."""
    found = learner_class(recipe.get("kind"), place).from_recipe(recipe, place)
    return found.with_source(code) if isinstance(found, PluginSettings) else found


def learner(kind: str, **settings: Any) -> Learner:
    """A learner by its config name: `fslm.learner("lstm", epochs=1).fit(strings)`."""
    chosen, values = learner_class(kind), {"kind": kind, **settings}
    if not issubclass(chosen, PluginSettings):
        return chosen.parse(values)
    values, source = hashed(values)
    return chosen.parse(values).with_source(source)
