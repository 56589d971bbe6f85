"""Exact scores for language models, on languages whose distribution is known.

The names in `__all__` are the public Python surface. Every submodule is private.
"""

from importlib import import_module as _import_module
from typing import Any as _Any

__version__ = "0.2.0"

# Imported on first use: every dry-run and cluster job pays for what is imported here.
_HOMES = {
    "Automaton": "automata.probabilistic",
    "FslmError": "errors",
    "LanguageModel": "automata.language_model",
    "SecondOrderRNN": "learners.networks.second_order",
    "SpectralRNN": "learners.vectors.estimator",
    "Strings": "automata.strings",
    "WeightedAutomaton": "automata.weighted",
    "capacity_floor": "evaluation.floor",
    "counterexample": "automata.equivalence",
    "inspect": "automata.summary",
    "kl": "evaluation.divergence",
    "learner": "learners.registry",
    "load": "formats.models",
    "minimise": "automata.minimise",
    "random_dpfsa": "automata.families.random_dpfsa",
    "random_pfsa": "automata.families.random_pfsa",
    "save": "formats.models",
    "snakefile": "workflow.project",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> _Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fslm' has no attribute {name!r}")
    return getattr(_import_module(f"fslm.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
