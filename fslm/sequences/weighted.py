"""Weighted automata: any real weights, over symbols or vectors, with one output or several."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from fslm.core import limits
from fslm.core.arguments import checked, items_of, names
from fslm.core.errors import FslmError
from fslm.core.strings import Strings, as_strings
from fslm.languages.automata.probabilistic import Automaton
from fslm.sequences.hankel import invariant_span, pseudo_inverses
from fslm.sequences.inputs import by_length, real_array


def advance(states: np.ndarray, transitions: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """One step of a batch: [batch, n] through [n, d, m] on [batch, d] gives [batch, m]."""
    before, dimension, after = transitions.shape
    moved = states @ transitions.reshape(before, dimension * after)
    return np.einsum("bd,bdm->bm", inputs, moved.reshape(len(states), dimension, after))


class WeightedAutomaton:
    """f(x₁ … x_k) = initial · A(x₁) ⋯ A(x_k) · final, where A(x) = Σᵢ xᵢ transitions[:, i, :].

    `final` is [states] for one output, or [states, outputs]. With an `alphabet`, it reads
    strings, each symbol as its one-hot vector; without, arrays of shape [length, dimension].
    """

    def __init__(
        self, initial: Any, transitions: Any, final: Any, alphabet: Sequence[str] | None = None
    ) -> None:
        self.initial = real_array(initial, "initial")
        self.transitions = real_array(transitions, "transitions")
        self.final = real_array(final, "final")
        self.alphabet = None if alphabet is None else names(alphabet, "alphabet")
        self.states = self.initial.size
        if (
            (self.initial.ndim, self.transitions.ndim) != (1, 3)
            or self.transitions.shape[::2] != (self.states, self.states)
            or self.final.ndim not in (1, 2)
            or len(self.final) != self.states
        ):
            raise FslmError(
                "initial, transitions and final must have the shapes [n], [n, d, n] and [n] or "
                f"[n, p], not {self.initial.shape}, {self.transitions.shape} and {self.final.shape}"
            )
        self.dimension = self.transitions.shape[1]
        if self.alphabet is not None and not (
            len(set(self.alphabet)) == len(self.alphabet) == self.dimension
        ):
            raise FslmError(f"the alphabet must name {self.dimension} distinct symbols")

    @classmethod
    @checked
    def from_automaton(cls, automaton: Automaton) -> "WeightedAutomaton":
        """The one whose value on a string is that string's probability."""
        shape = (automaton.states, len(automaton.alphabet), automaton.states)
        limits.check("states² × symbols", shape[0] * shape[1] * shape[2], limits.PARAMETERS)
        transitions = np.zeros(shape)
        transitions[automaton.arcs[:3]] = automaton.arcs.weight
        return cls(automaton.initial, transitions, automaton.final, automaton.alphabet)

    @classmethod
    @checked
    def from_hankel(
        cls,
        block: Any,
        shifted: Any,
        on_prefixes: Any,
        on_suffixes: Any,
        *,
        states: int | None = None,
        alphabet: Any = None,
    ) -> "WeightedAutomaton":
        """The spectral solution, from f(uv), f(uσv), f(u) and f(v), as `hankel_blocks` gives them.

        If the blocks are exact and have the full rank of f, it computes f and is minimal.
        """
        block, shifted = real_array(block, "block"), real_array(shifted, "shifted")
        on_prefixes = real_array(on_prefixes, "on_prefixes")
        on_suffixes = real_array(on_suffixes, "on_suffixes")
        if (
            block.ndim not in (2, 3)
            or shifted.shape[:1] + shifted.shape[2:] != block.shape
            or on_prefixes.shape != block.shape[:1] + block.shape[2:]
            or on_suffixes.shape != block.shape[1:]
        ):
            raise FslmError(
                "the blocks must have the shapes [P, S], [P, d, S], [P] and [S], "
                "each with a last axis more if there are several outputs"
            )
        columns = on_suffixes.size
        left, right = pseudo_inverses(block.reshape(len(block), columns), states)
        moved = shifted.reshape(*shifted.shape[:2], columns) @ right
        transitions = np.tensordot(left, moved, 1)
        return cls(on_suffixes.ravel() @ right, transitions, left @ on_prefixes, alphabet)

    def __call__(self, sequences: Iterable[Any]) -> np.ndarray:
        """The values [sequences] or [sequences, outputs]."""
        return self._states_after(sequences) @ self.final

    def hankel_blocks(
        self, prefixes: Iterable[Any], suffixes: Iterable[Any]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """f(uv) as [P, S], f(uσv) as [P, d, S], f(u) and f(v). Several outputs add a last axis."""
        forward = self._states_after(prefixes)
        suffixes = items_of(suffixes, "suffixes")
        self._states_after(suffixes)  # refuses what is no sequence
        mirrored = [list(suffix)[::-1] for suffix in suffixes]
        outputs = self._outputs.shape[1]
        entries = len(forward) * self.dimension * len(mirrored) * outputs
        limits.check("the size of the Hankel blocks", entries, limits.PARAMETERS)
        columns = [
            WeightedAutomaton(final, self.transitions.T, self.initial, self.alphabet)._states_after(
                mirrored
            )
            for final in self._outputs.T
        ]
        backward = np.array(columns).T.reshape(self.states, len(mirrored), *self.final.shape[1:])
        return (
            np.tensordot(forward, backward, 1),
            np.tensordot(np.tensordot(forward, self.transitions, 1), backward, 1),
            forward @ self.final,
            np.tensordot(self.initial, backward, 1),
        )

    def hankel_rank(self) -> int:
        """The rank of the whole, infinite Hankel matrix: the fewest states that can compute f."""
        return self.minimal().states

    def minimal(self) -> "WeightedAutomaton":
        """An equivalent automaton with the fewest states."""
        if not self.states:
            return self
        reached = self._within(invariant_span(self.initial[None], self.transitions.swapaxes(0, 1)))
        # What is left of an output that no reachable state has is rounding.
        sizes = np.linalg.norm(self._outputs, axis=0)
        live = reached._outputs.T[np.linalg.norm(reached._outputs, axis=0) > 1e-14 * sizes]
        return reached._within(invariant_span(live, reached.transitions.transpose(1, 2, 0)))

    @property
    def _outputs(self) -> np.ndarray:
        return self.final if self.final.ndim == 2 else self.final[:, None]

    def _within(self, basis: np.ndarray) -> "WeightedAutomaton":
        transitions = np.tensordot(basis, self.transitions @ basis.T, 1)
        return WeightedAutomaton(
            basis @ self.initial, transitions, basis @ self.final, self.alphabet
        )

    def _states_after(self, sequences: Iterable[Any]) -> np.ndarray:
        if self.alphabet is not None:
            return self._states_after_strings(as_strings(sequences, self.alphabet))
        groups = by_length(sequences, self.dimension).values()
        result = np.empty((sum(len(group.indices) for group in groups), self.states))
        for indices, inputs in groups:
            states = np.tile(self.initial, (len(indices), 1))
            for step in inputs.swapaxes(0, 1):
                states = advance(states, self.transitions, step)
            result[indices] = states
        return result

    def _states_after_strings(self, strings: Strings) -> np.ndarray:
        states = np.tile(self.initial, (len(strings), 1))
        for owners, tokens in strings.steps():
            symbols = strings.targets[tokens]
            for symbol in np.unique(symbols[symbols < self.dimension]):
                rows = owners[symbols == symbol]
                states[rows] = states[rows] @ self.transitions[:, symbol]
        return states
