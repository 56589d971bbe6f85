"""The facts about an automaton that `fslm inspect` prints and a study records."""

from typing import Any

import numpy as np

from fslm.languages.automata import quantities
from fslm.languages.automata.minimise import minimise
from fslm.languages.automata.probabilistic import Automaton


def inspect(automaton: Automaton) -> dict[str, Any]:
    """Sizes, rank, entropy and expected length. A fact that is not defined is None."""
    deterministic, entropy = automaton.deterministic, quantities.entropy(automaton)
    pairs = automaton.arcs.source * len(automaton.alphabet) + automaton.arcs.symbol
    # Theorem 3.1 speaks of deterministic automata alone.
    centred = quantities.centred_rank(automaton) if deterministic else None
    rank = quantities.rank(automaton)
    return {
        "states": automaton.states,
        "symbols": len(automaton.alphabet),
        "arcs": len(pairs),
        "deterministic": deterministic,
        "nondeterminism": int(np.bincount(pairs).max(initial=1)),
        "reachable_states": int(automaton.reachable.sum()),
        "minimal_states": minimise(automaton).states if deterministic else None,
        "rank": rank,
        "least_hidden_size": centred,
        "theorem_hidden_size": rank + 1 if deterministic and rank is not None else None,
        "entropy": entropy.value,
        "entropy_se": entropy.se,
        "entropy_exact": entropy.exact,
        "expected_length": quantities.expected_length(automaton),
    }
