"""The facts about an automaton that `fslm inspect` prints and a study records."""

from contextlib import suppress
from typing import Any

import numpy as np

from fslm.core.errors import UncomputableError
from fslm.languages.automata import quantities
from fslm.languages.automata.minimise import minimise
from fslm.languages.automata.probabilistic import Automaton


def facts_of(automaton: Automaton) -> dict[str, Any]:
    """Sizes, rank, entropy and expected length. None is not defined, or cannot be computed."""
    deterministic, entropy, length = automaton.deterministic, None, None
    with suppress(UncomputableError):
        length = quantities.expected_length(automaton)
        entropy = quantities.entropy(automaton)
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
        "entropy": entropy and entropy.value,
        "entropy_se": entropy and entropy.se,
        "entropy_exact": bool(entropy and entropy.exact),
        "expected_length": length,
    }
