"""This module defines `Automaton`, a probabilistic automaton whose arcs are stored sparsely.

A string's *tokens* are its symbols and then EOS, the end of the string, whose index is
`len(alphabet)`. A string that is *cut* at a maximum length has only its first symbols, and no EOS.
`Strings` is a batch of strings, and its `targets` are the tokens of all of them, concatenated.

Modules that need scipy are imported inside the methods that use them. That keeps the slow import
out of *planning*, in which fslm only lists what an experiment has to compute.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

from fslm.core import limits
from fslm.core.arguments import Count, as_item_list, as_names, as_real_array, check_arguments
from fslm.core.errors import FslmError, UncomputableError
from fslm.core.language_model import (
    TOKENS_WITHOUT_TABLE,
    check_sample_size,
    strings_from_steps,
    tokens_per_group,
)
from fslm.core.strings import (
    Strings,
    concatenated_ranges,
    format_alphabet,
    format_count,
    joint_alphabet,
    offsets_of,
    symbol_indices,
)
from fslm.languages.automata.by_length import AutomatonSampler
from fslm.languages.importance_sampling import Choices
from fslm.languages.length_sampling import DrawnByLength
from fslm.languages.sums import check_no_underflow, log

# Weights whose sum is this close to one are not rescaled, so that saving an automaton and loading
# it again changes no bit.
_ROUNDING = 1e-12
# After this many steps, sampling checks whether its unfinished strings can end within the limits.
_LONG_WALK = 5_000


class Arcs(NamedTuple):
    """An automaton's arcs, as four arrays of equal length. States and symbols are numbers."""

    source: np.ndarray
    symbol: np.ndarray
    target: np.ndarray
    weight: np.ndarray


class Automaton(DrawnByLength):
    """A probabilistic finite automaton, deterministic or not, that stops with probability one.

    A string's probability is the sum, over its paths, of the initial weight times the arcs' weights
    times the final weight. An automaton is a `LanguageModel`, so it can score and sample strings.
    The constructor takes arrays; `Automaton.of` takes names, and is easier to write by hand.

    Parameters
    ----------
    alphabet : sequence of str
        The names of the symbols, without EOS.
    initial : array of shape (states,)
        The probability of starting in each state.
    final : array of shape (states,)
        The probability of stopping in each state. Each state's final weight and arcs sum to one.
    arcs : four arrays of shape (arcs,)
        The source, symbol, target and weight of each arc, with states and symbols as indices.
        Repeated arcs are added up, and arcs of weight zero are dropped.
    state_names : sequence of str, optional
        The names of the states, which are "0", "1", … by default.
    logits : array of shape (symbols + 1, states), optional
        The matrix from which a generator made the weights, with EOS last. `inspect` gives its rank.
    normalize : bool, default False
        Whether to rescale the initial weights, and each state's weights, whatever they sum to.
    tolerance : float, default 1e-6
        How far from one such a sum may be without `normalize`.

    Attributes
    ----------
    states : int
        The number of states.
    state_names : tuple of str
        The names of the states.
    initial, final : ndarray of shape (states,)
        The probabilities of starting and of stopping in each state.
    arcs : named tuple of ndarray
        The arrays `source`, `symbol`, `target` and `weight`, sorted by the first three.
    deterministic : bool
        Whether there is one initial state, and no reachable state has two arcs with one symbol.

    Examples
    --------
    >>> import fslm
    >>> coin = fslm.Automaton(["h", "t"], [1], [0.2], ([0, 0], [0, 1], [0, 0], [0.5, 0.3]))
    >>> coin.states, coin.deterministic
    (1, True)
    >>> coin.log_probs([["h"], []]).round(3).tolist()
    [-2.303, -1.609]
    """

    @check_arguments
    def __init__(
        self,
        alphabet: Any,
        initial: Any,
        final: Any,
        arcs: Any,
        *,
        state_names: Any = None,
        logits: Any = None,
        normalize: bool = False,
        tolerance: Annotated[float, Field(ge=0)] = 1e-6,
    ) -> None:
        self.alphabet = as_names(alphabet, "alphabet")
        self.initial = as_real_array(initial, "initial").astype(np.float64)
        self.final = as_real_array(final, "final").astype(np.float64)
        self.states = self.initial.size
        self.state_names = () if state_names is None else as_names(state_names, "state_names")
        if not self.state_names:
            self.state_names = tuple(map(str, range(self.states)))
        self.logits = None if logits is None else as_real_array(logits, "logits")
        self._check_shapes()
        self.arcs = self._tidy(arcs)
        self._check_weights(np.inf if normalize else tolerance)

    @classmethod
    @check_arguments
    def of(
        cls,
        initial: Mapping[Any, float],
        arcs: Any,
        final: Mapping[Any, float],
        *,
        normalize: bool = False,
    ) -> "Automaton":
        """Build an automaton from the names of its states and symbols.

        Parameters
        ----------
        initial : mapping from state to float
            The probability of starting in each state; zero for a state that is left out.
        arcs : iterable of tuple
            Each arc as (source, symbol, target, probability).
        final : mapping from state to float
            The probability of stopping in each state; zero for a state that is left out.
        normalize : bool, default False
            Whether to rescale the initial weights, and each state's weights, to sum to one.

        Returns
        -------
        Automaton
            The automaton, with its states and its alphabet sorted by name.

        Examples
        --------
        >>> import fslm
        >>> arcs = [("even", "a", "odd", 0.5), ("odd", "a", "even", 1.0)]
        >>> automaton = fslm.Automaton.of({"even": 1.0}, arcs, {"even": 0.5})
        >>> automaton.log_probs([["a", "a"], ["a"]]).round(3).tolist()
        [-1.386, -inf]
        """
        rows = as_item_list(arcs, "arcs")
        try:
            rows = [(*names, float(weight)) for *names, weight in rows]
            ends = {state for source, _, target, _ in rows for state in (source, target)}
            symbols = {symbol for _, symbol, _, _ in rows}
        except (TypeError, ValueError):
            raise FslmError("arcs: each must be (from, symbol, to, probability)") from None
        try:
            states, alphabet = sorted({*initial, *final, *ends}), sorted(symbols)
        except TypeError:
            raise FslmError(
                "the states' names must be of one type, such as all text, and so must the symbols"
            ) from None
        state_index = {name: number for number, name in enumerate(states)}
        symbol_index = {name: number for number, name in enumerate(alphabet)}
        table = [
            (state_index[source], symbol_index[symbol], state_index[target], weight)
            for source, symbol, target, weight in rows
        ]
        return cls(
            alphabet,
            np.array([initial.get(name, 0.0) for name in states]),
            np.array([final.get(name, 0.0) for name in states]),
            list(np.array(table).reshape(-1, 4).T),
            state_names=states,
            normalize=normalize,
        )

    def __repr__(self) -> str:
        kind = "deterministic" if self.deterministic else "nondeterministic"
        sizes = format_count(self.states, "state"), format_count(len(self.arcs.source), "arc")
        return f"<Automaton, {kind}: {', '.join(sizes)}, {format_alphabet(self.alphabet)}>"

    def _check_shapes(self) -> None:
        size = len(self.alphabet)
        limits.check("states × symbols", self.states * size, limits.STATES_TIMES_SYMBOLS)
        if not self.initial.shape == self.final.shape == (len(self.state_names),):
            raise FslmError("initial weights, final weights and state names differ in number")
        if len(set(self.alphabet)) < size or len(set(self.state_names)) < self.states:
            raise FslmError("a symbol or a state is named twice")
        if self.logits is not None and self.logits.shape != (size + 1, self.states):
            raise FslmError(f"logits must have the shape {(size + 1, self.states)}")

    def _tidy(self, arcs: Sequence[np.ndarray]) -> Arcs:
        """Check the arcs, and return them sorted, with repeats added up and zeros dropped."""
        columns = [as_real_array(column, "arcs") for column in as_item_list(arcs, "arcs")]
        if len(columns) != len(Arcs._fields):
            raise FslmError("arcs: must be four arrays: source, symbol, target and weight")
        if any((column != np.floor(column)).any() for column in columns[:3]):
            raise FslmError("arcs: each source, symbol and target must be a whole number")
        source, symbol, target = (column.astype(np.int64) for column in columns[:3])
        weight = columns[3].astype(np.float64)
        if not source.shape == symbol.shape == target.shape == weight.shape == (weight.size,):
            raise FslmError("the arcs' sources, symbols, targets and weights differ in number")
        limits.check("the number of arcs", len(weight), limits.ARCS)
        symbols = len(self.alphabet)
        for column, size in [(source, self.states), (symbol, symbols), (target, self.states)]:
            if ((column < 0) | (column >= size)).any():
                raise FslmError("an arc names a state or a symbol that does not exist")
        # Each kind of weight is paired with the states that it belongs to, for the error message.
        every = np.arange(self.states)
        for states, weights in [(every, self.initial), (every, self.final), (source, weight)]:
            wrong = np.flatnonzero(~np.isfinite(weights) | (weights < 0))
            if len(wrong):
                name = self.state_names[states[wrong[0]]]
                raise FslmError(f"state {name!r}: {weights[wrong[0]]} is not a probability")
        kept = np.flatnonzero(weight > 0)
        # Each (source, symbol, target) becomes one integer, which sorts the arcs and finds repeats.
        codes = ((source * symbols + symbol) * self.states + target)[kept]
        _, first, merged = np.unique(codes, return_index=True, return_inverse=True)
        sums = np.bincount(merged, weight[kept]).astype(np.float64)
        return Arcs(source[kept[first]], symbol[kept[first]], target[kept[first]], sums)

    def _check_weights(self, tolerance: float) -> None:
        """Make the weights sum to one, and check that every string ends."""
        self._normalize(tolerance)
        self._check_stops()

    def _normalize(self, tolerance: float) -> None:
        """Rescale the weights to sum to one; refuse a sum that is further off than `tolerance`."""
        advice = "not 1; normalize=True rescales each state's weights alone"
        total = self.initial.sum()
        if total == 0:
            raise FslmError("no state has an initial weight")
        if abs(total - 1) > tolerance:
            raise FslmError(f"the initial weights sum to {total:.10g}, {advice}")
        if abs(total - 1) > _ROUNDING:
            self.initial = divide_weights(self.initial, total)
        totals = self.final + np.bincount(self.arcs.source, self.arcs.weight, self.states)
        wrong = np.flatnonzero((totals == 0) | (abs(totals - 1) > tolerance))
        if len(wrong):
            state = wrong[0]
            name = self.state_names[state]
            if totals[state] == 0:
                raise FslmError(f"state {name!r} has no arc and no final weight")
            raise FslmError(
                f"state {name!r}: its arcs and final weight sum to {totals[state]:.10g}, {advice}"
            )
        totals[abs(totals - 1) <= _ROUNDING] = 1
        self.final = divide_weights(self.final, totals)
        weight = divide_weights(self.arcs.weight, totals[self.arcs.source])
        self.arcs = self.arcs._replace(weight=weight)

    def _check_stops(self) -> None:
        """Raise an error if some reachable state has no path to a final one."""
        # Targets and sources are swapped, so the search runs backwards from the final states.
        can_stop = distances(self.final > 0, self.arcs.target, self.arcs.source) >= 0
        trapped = np.flatnonzero(self.reachable & ~can_stop)
        if len(trapped):
            raise FslmError(
                f"state {self.state_names[trapped[0]]!r} leads to no final weight, "
                "so the automaton can run forever"
            )

    @cached_property
    def reachable(self) -> np.ndarray:
        """Return, for each state, whether some prefix leads to it."""
        return distances(self.initial > 0, self.arcs.source, self.arcs.target) >= 0

    @cached_property
    def deterministic(self) -> bool:
        """Return whether every prefix has at most one path."""
        used = self.reachable[self.arcs.source]
        # The arcs are sorted, so two with the same source and symbol would be adjacent.
        pairs = (self.arcs.source * len(self.alphabet) + self.arcs.symbol)[used]
        return bool(np.count_nonzero(self.initial) == 1 and np.diff(pairs).all())

    @cached_property
    def moves(self) -> Arcs:
        """Return the arcs, followed by each final weight as a loop that reads EOS."""
        ends = np.flatnonzero(self.final)
        stops = Arcs(ends, np.full(len(ends), len(self.alphabet)), ends, self.final[ends])
        return Arcs._make(np.concatenate(pair) for pair in zip(self.arcs, stops, strict=True))

    @cached_property
    def emissions(self) -> np.ndarray:
        """Return each state's next-symbol distribution, as [states, symbols + 1] with EOS last."""
        table = np.zeros((self.states, len(self.alphabet) + 1))
        np.add.at(table, (self.arcs.source, self.arcs.symbol), self.arcs.weight)
        table[:, -1] = self.final
        return table

    @cached_property
    def successors(self) -> np.ndarray:
        """Return a deterministic automaton's transition table, as [states + 1, symbols + 1].

        The extra state is the dead state, to which EOS and every missing arc lead.
        """
        table = np.full((self.states + 1, len(self.alphabet) + 1), self.states)
        table[self.arcs.source, self.arcs.symbol] = self.arcs.target
        return table

    @cached_property
    def log_emissions(self) -> np.ndarray:
        """Return the logarithms of `emissions`, with a last row of -inf for the dead state."""
        return log(np.pad(self.emissions, ((0, 1), (0, 0))))

    def states_before(self, strings: Strings) -> np.ndarray:
        """Return the state that a deterministic automaton is in before each token, as [tokens]."""
        before = np.empty(len(strings.targets), np.int64)
        current = np.full(len(strings), self.initial.argmax())
        # Each step is one position. It gives the strings that have a token there, and the indices
        # of those tokens in `strings.targets`.
        for active, tokens in strings.steps():
            # The longest strings come first, so those that have ended are the last.
            current = current[: len(active)]
            before[tokens] = current
            current = self.successors[current, strings.targets[tokens]]
        return before

    def _next_log_probs(self, strings: Strings) -> np.ndarray:
        """Return each prefix's next-symbol log-probabilities; all -inf if it is impossible."""
        if self.deterministic:
            return self.log_emissions[self.states_before(strings)]
        from fslm.languages.automata.forward import next_log_probs

        return next_log_probs(self.initial, self.moves, self.emissions, strings)

    def _tokens_per_scoring_batch(self) -> int:
        """Return how many tokens to score at once.

        Scoring holds a row over the states for each token, and none over the alphabet.
        """
        by_states = min(TOKENS_WITHOUT_TABLE, tokens_per_group(self.state_names))
        return max(super()._tokens_per_scoring_batch(), by_states)

    def _target_log_probs(self, strings: Strings) -> np.ndarray:
        """Return each token's log-probability given its prefix, with shape [tokens]."""
        if self.deterministic:
            return self.log_emissions[self.states_before(strings), strings.targets]
        from fslm.languages.automata.forward import target_log_probs

        return target_log_probs(self.initial, self.moves, strings)

    @check_arguments
    def sample(self, count: Count, seed: Count = 0, max_length: Count | None = None) -> Strings:
        """Draw strings in parallel; with `max_length`, cut them at that many tokens."""
        limits.check("the number of strings", count, limits.STRINGS)
        generator = np.random.default_rng(seed)
        # With the moves sorted by source, each state owns one interval of their cumulative weights.
        # A uniform point in that interval picks one of the state's moves.
        moves = self.moves
        order = np.argsort(moves.source, kind="stable")
        symbol = moves.symbol[order].astype(np.int32)
        target = moves.target[order]
        cumulative = np.concatenate([[0], np.cumsum(moves.weight[order])])
        first_move = offsets_of(np.bincount(moves.source, minlength=self.states))
        last_move = first_move[1:] - 1
        low = cumulative[first_move[:-1]]
        width = np.diff(cumulative[first_move])

        active = np.arange(count, dtype=np.int32)  # the strings that have not ended
        state = generator.choice(self.states, count, p=self.initial)
        # Each step records the strings that drew a symbol, those symbols, and the position.
        steps: list[tuple[np.ndarray, np.ndarray, int]] = []
        symbols_drawn = 0
        while len(active) and len(steps) != max_length:
            points = low[state] + generator.random(len(active)) * width[state]
            move = np.searchsorted(cumulative, points, side="right") - 1
            # Rounding can push a point past its interval.
            move = np.minimum(move, last_move[state])
            continues = symbol[move] < len(self.alphabet)  # The move did not read EOS.
            active, move = active[continues], move[continues]
            state = target[move]
            steps.append((active, symbol[move], len(steps)))
            symbols_drawn += len(active)
            check_sample_size(symbols_drawn, len(steps) - 1)
            if len(steps) == _LONG_WALK and len(active) and max_length is None:
                self._check_remaining_length(state)
        return strings_from_steps(self.alphabet, count, steps, cut=active)

    def _length_sampler(self, longest: int) -> AutomatonSampler:
        return AutomatonSampler(self, longest)

    def _check_length(self, longest: int) -> None:
        limits.check("the length × states", longest * self.states, limits.LENGTH_ENTRIES)
        limits.check("the length × arcs", longest * len(self.arcs.weight), limits.LENGTH_WORK)

    def _check_remaining_length(self, states: np.ndarray) -> None:
        """Raise an error now if strings in these states are expected to outgrow the limits."""
        try:
            tokens = self._visits(np.bincount(states, minlength=self.states).astype(float)).sum()
            check_sample_size(tokens, tokens / len(states))
        except FslmError as error:
            raise FslmError(f"{error}; cut the strings with --max-length (max_length=)") from None

    def _visits(self, initial: np.ndarray | None = None, discount: float = 1) -> np.ndarray:
        """Return how many of a string's tokens each state is expected to emit.

        `initial` replaces the initial weights. Each token counts `discount` times as much as the
        one before it, as if the string also stopped with probability 1 - discount at each step.
        """
        from fslm.languages.automata.chains import solve_visits

        if initial is None:
            initial = self.initial
        arcs = self.arcs
        reachable = self.reachable
        # Only the reachable states are sure to stop, so they are renumbered and solved alone.
        new_state = np.cumsum(reachable) - 1
        used = reachable[arcs.source]
        counts = np.zeros(self.states)
        counts[reachable] = solve_visits(
            initial[reachable],
            self.final[reachable] * discount + (1 - discount),
            new_state[arcs.source[used]],
            new_state[arcs.target[used]],
            arcs.weight[used] * discount,
        )
        return counts

    def _mean_token_counts(self) -> tuple[float, float]:
        """Return two means of a string's number of tokens L: E[L], and E[L²] / E[L].

        The second is the mean length of the string that a randomly picked token lies in. Both are
        infinite if stopping is too rare to compute with.
        """
        try:
            counts = self._visits()
            # This is the expected number of tokens from a random token to the end of its string.
            remaining = self._visits(counts / counts.sum()).sum()
        except UncomputableError:
            return np.inf, np.inf
        # On average as many tokens come before as after, and the token itself counts once.
        return float(counts.sum()), float(2 * remaining - 1)

    def _all_choices(self, discount: float) -> Choices:
        """Return the choices of a first state, of an arc and of a stop, for importance sampling.

        `Choices` views the automaton as a grammar: a choice replaces a *node* by a sequence of
        *parts*. Node 0 is the start, state q is node q + 1, and the symbol a is written as ~a,
        which is negative. A start has one part (its state), an arc has two (its symbol and its
        target), and a stop has none. `discount` is as in `_visits`.
        """
        source, symbol, target, weight = self.arcs
        starts = np.flatnonzero(self.initial)
        ends = np.flatnonzero(self.final)
        left = np.concatenate([np.zeros_like(starts), source + 1, ends + 1])
        weight = np.concatenate([self.initial[starts], weight, self.final[ends]])
        sizes = np.repeat([1, 2, 0], [len(starts), len(source), len(ends)])
        parts = np.append(starts + 1, np.column_stack([~symbol, target + 1]))
        # A choice's expected count is its node's visits times its weight. Node 0 is visited once.
        uses = np.append(1, self._visits(discount=discount))[left] * weight
        return Choices(self.alphabet, left, weight, sizes, parts, uses, discount)

    def _with_alphabet(self, alphabet: Sequence[str]) -> "Automaton":
        """Return the same automaton over `alphabet`, which must contain all of its symbols."""
        arcs = self.arcs._replace(symbol=symbol_indices(self.alphabet, alphabet)[self.arcs.symbol])
        names = tuple(map(str, self.state_names))
        return Automaton(alphabet, self.initial, self.final, arcs, state_names=names)


def divide_weights(weights: np.ndarray, totals: np.ndarray | float) -> np.ndarray:
    """Return `weights / totals`, or refuse if that makes a weight underflow."""
    quotients = weights / totals
    check_no_underflow(quotients[quotients < weights])
    return quotients


def over_one_alphabet(p: Automaton, q: Automaton) -> tuple[Automaton, Automaton]:
    """Return both automata over the union of their alphabets, with p's symbols first."""
    alphabet = joint_alphabet(p.alphabet, q.alphabet)
    return p._with_alphabet(alphabet), q._with_alphabet(alphabet)


def every_string(alphabet: Sequence[str]) -> Automaton:
    """Return the automaton with one state, in which every symbol and EOS are equally likely."""
    size = len(alphabet)
    weight = 1 / (size + 1)
    state = np.zeros(size)
    arcs = Arcs(state, np.arange(size), state, np.full(size, weight))
    return Automaton(alphabet, [1], [weight], arcs)


def neighbours(
    sources: np.ndarray, targets: np.ndarray, states: int
) -> Callable[[np.ndarray | list[int]], np.ndarray]:
    """Return a function that maps some states to the targets of all their arcs, with repeats."""
    ordered = targets[np.argsort(sources, kind="stable")]
    degree = np.bincount(sources, minlength=states)
    first = offsets_of(degree)
    return lambda chosen: ordered[concatenated_ranges(first[chosen], degree[chosen])]


def distances(is_start: np.ndarray, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the fewest arcs that lead to each state from one in `is_start`; -1 if none do."""
    successors_of = neighbours(sources, targets, len(is_start))
    distance = np.where(is_start, 0, -1)
    frontier = np.flatnonzero(is_start)
    steps = 0
    while len(frontier):
        steps += 1
        found = successors_of(frontier)
        frontier = np.unique(found[distance[found] < 0])
        distance[frontier] = steps
    return distance
