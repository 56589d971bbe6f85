"""This module defines weighted automata, which have real weights and read symbols or vectors.

The *Hankel matrix* of a function f has a row for each prefix u and a column for each suffix v, and
holds f(uv). Its rank is the fewest states with which a weighted automaton can compute f.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from fslm.core import limits
from fslm.core.arguments import as_item_list, as_names, check_arguments
from fslm.core.errors import FslmError
from fslm.core.strings import Strings, as_strings
from fslm.languages.automata.probabilistic import Automaton
from fslm.sequences.hankel import invariant_span, pseudo_inverses
from fslm.sequences.inputs import by_length, real_array

# When `minimal` keeps only the states that prefixes reach, an output's final weights may shrink. If
# less than this fraction of their norm is left, it is rounding error and the output counts as zero.
_ROUNDING = 1e-14


def advance(states: np.ndarray, transitions: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    """Return the next states [batch, m] from states [batch, n] and inputs [batch, d].

    `transitions` is [n, d, m].
    """
    before, dimension, after = transitions.shape
    moved = states @ transitions.reshape(before, dimension * after)
    return np.einsum("bd,bdm->bm", inputs, moved.reshape(len(states), dimension, after))


class WeightedAutomaton:
    """An automaton with any real weights, which is the same as a linear second-order RNN.

    It computes f(x₁ … x_k) = initial · A(x₁) ⋯ A(x_k) · final, where
    A(x) = Σᵢ xᵢ transitions[:, i, :]. Call it on a list of sequences to get their values.

    Parameters
    ----------
    initial : array of shape (n,)
        The initial weight of each of the n states.
    transitions : array of shape (n, d, n)
        The weights from state to state, for each of the d symbols or input dimensions.
    final : array of shape (n,) or (n, p)
        The final weights, for one output or for p outputs.
    alphabet : sequence of str, optional
        The names of the d symbols. With them, the automaton reads strings, and each symbol is its
        one-hot vector. Without them, it reads arrays of shape (length, d).

    Examples
    --------
    This automaton counts the a's in a string.

    >>> import fslm
    >>> transitions = [[[1, 1], [1, 0]], [[0, 1], [0, 1]]]
    >>> count = fslm.WeightedAutomaton([1, 0], transitions, [0, 1], alphabet="ab")
    >>> count(["abba", "b"]).tolist()
    [2.0, 0.0]
    """

    def __init__(
        self, initial: Any, transitions: Any, final: Any, alphabet: Sequence[str] | None = None
    ) -> None:
        self.initial = real_array(initial, "initial")
        self.transitions = real_array(transitions, "transitions")
        self.final = real_array(final, "final")
        self.alphabet = None if alphabet is None else as_names(alphabet, "alphabet")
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
    @check_arguments
    def from_automaton(cls, automaton: Automaton) -> "WeightedAutomaton":
        """Return the weighted automaton whose value on a string is that string's probability.

        Parameters
        ----------
        automaton : Automaton
            A probabilistic automaton.

        Returns
        -------
        WeightedAutomaton
            An automaton with the same states, weights and alphabet.

        Examples
        --------
        >>> import fslm
        >>> language = fslm.random_dpfsa(3, 2)
        >>> weighted = fslm.WeightedAutomaton.from_automaton(language)
        >>> weighted.states, weighted.alphabet == language.alphabet
        (3, True)
        """
        shape = (automaton.states, len(automaton.alphabet), automaton.states)
        limits.check("states² × symbols", shape[0] * shape[1] * shape[2], limits.PARAMETERS)
        transitions = np.zeros(shape)
        arcs = automaton.arcs
        transitions[arcs.source, arcs.symbol, arcs.target] = arcs.weight
        return cls(automaton.initial, transitions, automaton.final, automaton.alphabet)

    @classmethod
    @check_arguments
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
        """Return the spectral solution for a function f, from blocks of its Hankel matrix.

        The blocks range over P prefixes u, S suffixes v and d symbols σ, as `hankel_blocks`
        returns them. If f has several outputs, each block has one more axis at the end.

        Parameters
        ----------
        block : array of shape (P, S)
            The values f(uv).
        shifted : array of shape (P, d, S)
            The values f(uσv).
        on_prefixes : array of shape (P,)
            The values f(u).
        on_suffixes : array of shape (S,)
            The values f(v).
        states : int, optional
            The number of states. By default it is the rank of `block`, which it cannot exceed.
        alphabet : sequence of str, optional
            The names of the symbols, for an automaton that reads strings.

        Returns
        -------
        WeightedAutomaton
            If the blocks are exact and have the full rank of f, it computes f and is minimal.

        Examples
        --------
        >>> import fslm
        >>> transitions = [[[1, 1], [1, 0]], [[0, 1], [0, 1]]]
        >>> count = fslm.WeightedAutomaton([1, 0], transitions, [0, 1], alphabet="ab")
        >>> blocks = count.hankel_blocks(["", "a"], ["", "a"])
        >>> learned = fslm.WeightedAutomaton.from_hankel(*blocks, alphabet="ab")
        >>> learned(["ababa"]).round(6).tolist()
        [3.0]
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
        # With `block` factorised as PS, `left` is P⁺ and `right` is S⁺. The matrix of the symbol σ
        # is P⁺ · shifted[:, σ] · S⁺.
        left, right = pseudo_inverses(block.reshape(len(block), columns), states)
        moved = shifted.reshape(*shifted.shape[:2], columns) @ right
        transitions = np.tensordot(left, moved, 1)
        return cls(on_suffixes.ravel() @ right, transitions, left @ on_prefixes, alphabet)

    def __call__(self, sequences: Iterable[Any]) -> np.ndarray:
        """Return the value of each sequence, as [sequences] or [sequences, outputs]."""
        return self._states_after(sequences) @ self.final

    def hankel_blocks(
        self, prefixes: Iterable[Any], suffixes: Iterable[Any]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Return the blocks of the Hankel matrix that `from_hankel` takes.

        Parameters
        ----------
        prefixes : iterable of sequences
            The P prefixes u, which index the rows.
        suffixes : iterable of sequences
            The S suffixes v, which index the columns.

        Returns
        -------
        tuple of four arrays
            These are f(uv) of shape (P, S), f(uσv) of shape (P, d, S), f(u) of shape (P,) and f(v)
            of shape (S,). With several outputs, each has one more axis at the end.

        Examples
        --------
        >>> import fslm
        >>> doubling = fslm.WeightedAutomaton([1], [[[2]]], [1], alphabet="a")
        >>> doubling.hankel_blocks(["", "a"], ["", "a"])[0].tolist()
        [[1.0, 2.0], [2.0, 4.0]]
        """
        forward = self._states_after(prefixes)
        suffixes = as_item_list(suffixes, "suffixes")
        self._states_after(suffixes)  # This call only checks that each suffix is a sequence.
        mirrored = [list(suffix)[::-1] for suffix in suffixes]
        outputs = self._outputs.shape[1]
        entries = len(forward) * self.dimension * len(mirrored) * outputs
        limits.check("the size of the Hankel blocks", entries, limits.PARAMETERS)
        # The backward weights of a suffix are the forward weights of its mirror image, in the
        # automaton that runs from one output's final weights to the initial ones.
        columns = []
        for final in self._outputs.T:
            reverse = WeightedAutomaton(final, self.transitions.T, self.initial, self.alphabet)
            columns.append(reverse._states_after(mirrored))
        backward = np.array(columns).T.reshape(self.states, len(mirrored), *self.final.shape[1:])
        return (
            np.tensordot(forward, backward, 1),
            np.tensordot(np.tensordot(forward, self.transitions, 1), backward, 1),
            forward @ self.final,
            np.tensordot(self.initial, backward, 1),
        )

    def hankel_rank(self) -> int:
        """Return the rank of the whole, infinite Hankel matrix, to the precision of `minimal`.

        Returns
        -------
        int
            The fewest states with which a weighted automaton can compute the same function.

        Examples
        --------
        >>> import fslm
        >>> twins = fslm.WeightedAutomaton([1, 1], [[[2, 0]], [[0, 2]]], [1, 1], alphabet="a")
        >>> twins.states, twins.hankel_rank()
        (2, 1)
        """
        return self.minimal().states

    def minimal(self) -> "WeightedAutomaton":
        """Return an equivalent automaton with the fewest states.

        A part of the weights that is under about 1e-10 of the largest is taken for rounding error,
        and dropped. So the result can differ if the states' weights span ten orders of magnitude.

        Returns
        -------
        WeightedAutomaton
            An automaton with `hankel_rank()` states that computes the same function.

        Examples
        --------
        >>> import fslm
        >>> twins = fslm.WeightedAutomaton([1, 1], [[[2, 0]], [[0, 2]]], [1, 1], alphabet="a")
        >>> smallest = twins.minimal()
        >>> smallest.states, smallest(["aa"]).round(6).tolist()
        (1, [8.0])
        """
        if self.states == 0:
            return self
        # The states are first cut down to the span that prefixes reach, and then to the span that
        # can affect an output.
        reached = self._project_on(
            invariant_span(self.initial[None], self.transitions.swapaxes(0, 1))
        )
        sizes = np.linalg.norm(self._outputs, axis=0)
        live = reached._outputs.T[np.linalg.norm(reached._outputs, axis=0) > _ROUNDING * sizes]
        return reached._project_on(invariant_span(live, reached.transitions.transpose(1, 2, 0)))

    @property
    def _outputs(self) -> np.ndarray:
        """The final weights as [states, outputs], even if there is only one output."""
        return self.final if self.final.ndim == 2 else self.final[:, None]

    def _project_on(self, basis: np.ndarray) -> "WeightedAutomaton":
        """Return this automaton, projected on the span of the orthonormal rows of `basis`."""
        transitions = np.tensordot(basis, self.transitions @ basis.T, 1)
        return WeightedAutomaton(
            basis @ self.initial, transitions, basis @ self.final, self.alphabet
        )

    def _states_after(self, sequences: Iterable[Any]) -> np.ndarray:
        """Return the state vector after each sequence: [sequences, states]."""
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
            # The token for a string's end has the number `dimension`, and leaves the state as it
            # is.
            for symbol in np.unique(symbols[symbols < self.dimension]):
                rows = owners[symbols == symbol]
                states[rows] = states[rows] @ self.transitions[:, symbol]
        return states
