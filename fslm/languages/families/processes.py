"""This module defines the families of n-gram models and hidden Markov models.

These processes never end by themselves, so each is given the same probability of stopping in every
state, which `mean_length` sets.

A *family* is a kind of language that a config names, as in `family: mess3`. A *study* is one
experiment, and a *replicate* is one of a random family's independent draws under the study's seed.
"""

from abc import abstractmethod
from collections.abc import Iterator
from itertools import product

import numpy as np
from pydantic import Field

from fslm.core import limits
from fslm.languages.automata.hidden_markov import add_stopping, graph_of_hmm
from fslm.languages.automata.probabilistic import Arcs, Automaton
from fslm.languages.base import LanguageSummary, Member
from fslm.languages.families.named import NamedFamily, RandomNamedFamily, numerals
from fslm.languages.mean_length import check_mean_length

# Smaller probabilities are set to zero, so that no product of two underflows.
_SMALLEST_PROBABILITY = 1e-100


class _RandomProcess(RandomNamedFamily):
    """A process in which each distribution is drawn from a symmetric Dirichlet distribution."""

    symbols: int = Field(4, ge=1, le=100_000)
    """The size of the alphabet."""
    concentration: float = Field(1.0, ge=1e-3, le=1e6)
    """The parameter of the symmetric Dirichlet distribution from which each distribution is drawn.
    Small values give peaked distributions, and large values give nearly uniform ones."""

    @abstractmethod
    def draw(self, generator: np.random.Generator) -> Automaton:
        """Draw one automaton."""

    @abstractmethod
    def floor_rank(self) -> int:
        """Return a number of hidden units that, with an output bias, can give the true logits.

        The result is 0 if no such number is known. This method also refuses settings whose
        automaton would be too large.
        """

    def make(self, seed: int = 0, replicate: int = 0) -> Automaton:
        self.floor_rank()  # This checks the size before anything is drawn.
        return self.draw(np.random.default_rng([seed, replicate]))

    def members(self) -> Iterator[Member]:
        check_mean_length(self.mean_length, 0)
        # The summary counts a string's end as well as its symbols, hence the + 1.
        size = LanguageSummary(self.symbols, self.mean_length + 1, self.floor_rank())
        yield Member(values={}, name=self.title, group=self.title, size=size)

    def draw_distributions(
        self, generator: np.random.Generator, count: int, outcomes: int
    ) -> np.ndarray:
        """Draw `count` distributions, as the rows of a [count, outcomes] array."""
        rows = generator.dirichlet(np.full(outcomes, self.concentration), count)
        return np.where(rows < _SMALLEST_PROBABILITY, 0, rows)


class RandomNgram(_RandomProcess):
    """An n-gram model with a random distribution for each context.

    The model is drawn from the study's seed and the replicate. It stops with the same probability
    in every context, which `mean_length` sets.
    """

    family: str = "random_ngram"
    order: int = Field(3, ge=1, le=24)
    """The n of the n-gram model: a symbol depends on the n − 1 symbols before it."""

    def floor_rank(self) -> int:
        states = sum(self.symbols**length for length in range(self.order))
        limits.check("the number of contexts", states, limits.EXPLORED_STATES)
        limits.check("contexts × symbols", states * self.symbols, limits.EXPLORED_ARCS)
        return min(states - 1, self.symbols)

    def draw(self, generator: np.random.Generator) -> Automaton:
        alphabet = numerals(self.symbols)
        # Each context is a state. The short ones occur at the start of a string.
        contexts: list[tuple[str, ...]] = []
        for length in range(self.order):
            contexts += product(alphabet, repeat=length)
        state_of = {context: state for state, context in enumerate(contexts)}
        targets = []
        for context in contexts:
            # A context of the full length drops its oldest symbol when it gains a new one.
            forgotten = 1 if len(context) == self.order - 1 else 0
            targets += [state_of[(*context, symbol)[forgotten:]] for symbol in alphabet]
        weight = self.draw_distributions(generator, len(contexts), self.symbols).ravel()
        source, symbol = np.divmod(np.arange(len(targets)), self.symbols)
        arcs = Arcs(source, symbol, np.array(targets), weight)
        names = [" ".join(context) if context else "start" for context in contexts]
        initial = np.eye(1, len(names))[0]
        return add_stopping(alphabet, initial, arcs, self.mean_length, names).automaton()


class RandomHMM(_RandomProcess):
    """A hidden Markov model with random start, transitions and emissions.

    The model is drawn from the study's seed and the replicate. It stops with the same probability
    in every state, which `mean_length` sets.
    """

    family: str = "random_hmm"
    states: int = Field(4, ge=1, le=100_000)
    """The number of hidden states."""

    def floor_rank(self) -> int:
        limits.check("states² × symbols", self.states**2 * self.symbols, limits.EXPLORED_ARCS)
        return 0

    def draw(self, generator: np.random.Generator) -> Automaton:
        over_states = self.draw_distributions(generator, 1 + self.states, self.states)
        initial, transitions = over_states[0], over_states[1:]
        emissions = self.draw_distributions(generator, self.states, self.symbols)
        alphabet = numerals(self.symbols)
        return graph_of_hmm(alphabet, initial, transitions, emissions, self.mean_length).automaton()


class Mess3(NamedFamily):
    """A hidden Markov model with three states, whose beliefs form a fractal.

    The symbol s takes state i to state j with the weight (1 − 2x if i = j, else x) times
    (a if j = s, else (1 − a) / 2). The model stops with the same probability in every state, which
    `mean_length` sets.
    """

    family: str = "mess3"
    x: float = Field(0.15, ge=0, le=0.5)
    """The probability of moving to each of the two other states."""
    a: float = Field(0.6, ge=0, le=1)
    """The probability that the symbol is the number of the state that is entered."""

    def make(self) -> Automaton:
        source, symbol, target = np.indices((3, 3, 3)).reshape(3, -1)
        weight = np.where(source == target, 1 - 2 * self.x, self.x)
        weight *= np.where(target == symbol, self.a, (1 - self.a) / 2)
        arcs = Arcs(source, symbol, target, weight)
        return add_stopping(numerals(3), np.full(3, 1 / 3), arcs, self.mean_length).automaton()
