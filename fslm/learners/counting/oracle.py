"""This module holds the oracle, a baseline that is told the arcs and estimates their weights.

The arcs are those of `truth`, the automaton from which the training strings were drawn. Only a
*study*, which draws its own data as a config describes, can pass that automaton to a learner. A
*token* is a symbol or the end of the string (EOS).
"""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from fslm.core.errors import FslmError
from fslm.core.language_model import LanguageModel
from fslm.core.strings import Strings, concatenated_ranges, offsets_of
from fslm.languages.automata.probabilistic import Automaton
from fslm.languages.base import Capability
from fslm.learners.automata.model import AutomatonLearner, AutomatonModel
from fslm.learners.base import LearnedModel, check_trainable
from fslm.learners.counting import costs

_Counts = tuple[np.ndarray, np.ndarray, np.ndarray]  # initial [states], final [states], arcs [arcs]
# The backward pass needs one number for each pair of a token and an arc that can read it. Strings
# are taken in groups, so that about this many numbers are in memory at once.
_KEPT_FLOWS = 4_000_000
_TINY = 1e-300  # a guard against division by zero
# EM starts from random counts below this size, or else states that look alike would stay alike.
_STARTING_NOISE = 0.1


def _observed_counts(automaton: Automaton, strings: Strings) -> _Counts:
    """Count how often the strings use each weight of a deterministic automaton."""
    counts = np.zeros(automaton.emissions.shape)
    np.add.at(counts, (automaton.states_before(strings), strings.targets), 1)
    return automaton.initial, counts[:, -1], counts[automaton.arcs.source, automaton.arcs.symbol]


def _expected_counts(automaton: Automaton, strings: Strings) -> _Counts:
    """Return the expected number of uses of each weight, by the forward-backward algorithm.

    The work goes arc by arc, so a sparse automaton costs no more than it has arcs. A *move* is an
    arc, or a final weight seen as an arc on EOS.
    """
    states, arcs, moves = automaton.states, automaton.arcs, automaton.moves
    # The moves that read the symbol x are the `sizes[x]` entries of `by_symbol` from `first[x]` on.
    by_symbol = np.argsort(moves.symbol, kind="stable")
    sizes = np.bincount(moves.symbol)
    first = offsets_of(sizes)
    initial = np.zeros(states)
    used = np.zeros(len(moves.weight))
    for indices in strings.groups(_KEPT_FLOWS // int(sizes.max())):
        group = strings.take(indices)

        # The forward pass carries the belief, which is P(state | prefix) for each string. A
        # move's flow is the probability that it read the latest token, given the prefix.
        belief = np.tile(automaton.initial, len(group))  # [strings × states]
        steps = []
        for _, tokens in group.steps():
            symbols = group.targets[tokens]
            # There is one entry for each string (`row`) and each move that can read its token.
            move = by_symbol[concatenated_ranges(first[symbols], sizes[symbols])]
            row = np.repeat(np.arange(len(tokens)), sizes[symbols])
            source = row * states + moves.source[move]
            target = row * states + moves.target[move]
            flow = belief[source] * moves.weight[move]
            flow /= np.maximum(np.bincount(row, flow), _TINY)[row]
            belief = np.bincount(target, flow, len(tokens) * states).astype(np.float64)
            steps.append((move, source, target, flow, belief))

        # The backward pass carries the posterior, which is P(state | whole string).
        posterior = np.zeros(0)
        for move, source, target, flow, belief in reversed(steps):
            # A string that ends here has no later evidence, so its posterior is its belief.
            posterior = np.concatenate([posterior, belief[len(posterior) :]])
            taken = flow / np.maximum(belief[target], _TINY) * posterior[target]
            used += np.bincount(move, taken, len(used))
            posterior = np.bincount(source, taken, len(belief)).astype(np.float64)
        initial += posterior.reshape(-1, states).sum(axis=0)
    # `moves` lists the arcs first, and then the final weights that are not zero.
    final = np.zeros(states)
    final[automaton.final > 0] = used[len(arcs.weight) :]
    return initial, final, used[: len(arcs.weight)]


class Oracle(AutomatonLearner):
    """A baseline that knows the true automaton's arcs, and counts how often each is used.

    Its KL shows what having only a finite sample costs. On a nondeterministic automaton it runs
    expectation-maximisation (EM), which may stop short of the best fit. It works only in a study,
    and only on automata.
    """

    kind: Literal["oracle"] = "oracle"
    """The name that selects this learner."""
    smoothing: float = Field(0.5, gt=0, le=1e6)
    """The pseudocount that is added to every arc and final weight that the automaton has."""
    iterations: int = Field(30, ge=1, le=10_000)
    """The number of EM iterations on a nondeterministic automaton, whose paths are hidden."""

    needs: ClassVar[Capability] = Capability.STATES

    def _fit(self, strings: Strings, seed: int, validation: Strings | None) -> LearnedModel:
        raise FslmError("the oracle needs the automaton, so it can only be a learner of a study")

    def fit_with_truth(self, truth: LanguageModel, strings: Strings, seed: int) -> LearnedModel:
        if not isinstance(truth, Automaton):
            raise FslmError("the oracle knows an automaton's arcs, and this language has none")
        check_trainable(strings)
        if truth.deterministic:
            return AutomatonModel(self, self._with_weights(truth, _observed_counts(truth, strings)))
        sizes = (truth.states, truth.states, len(truth.arcs.weight))
        initial, final, arcs = (
            np.random.default_rng(seed).random(size) * _STARTING_NOISE for size in sizes
        )
        estimate = self._with_weights(truth, (initial, final, arcs))
        for _ in range(self.iterations):
            estimate = self._with_weights(truth, _expected_counts(estimate, strings))
        return AutomatonModel(self, estimate)

    def _with_weights(self, topology: Automaton, counts: _Counts) -> Automaton:
        """Return an automaton with the arcs of `topology`, weighted by the smoothed counts."""
        initial, final, arcs = (count + self.smoothing for count in counts)
        return Automaton(
            topology.alphabet,
            np.where(topology.initial > 0, initial, 0),
            np.where(topology.final > 0, final, 0),
            topology.arcs._replace(weight=arcs),
            normalize=True,
        )

    def seconds(self, strings: int, tokens: float) -> float:
        return costs.FIXED_SECONDS + costs.SECONDS_PER_TOKEN * tokens
