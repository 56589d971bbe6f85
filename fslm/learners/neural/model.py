"""This module wraps a trained network as a language model.

If the C kernels cover the network, they score its strings, and torch is never imported.

The kernels are fslm's own C implementations of the networks, for a CPU. A learner is an
architecture together with its settings. A token is a symbol of a string, or the string's end (EOS).
The vocabulary is the alphabet and one more index, the last, which is BOS (beginning of string) as
an input and EOS as an output.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from fslm.core.errors import NoHiddenStatesError
from fslm.core.examples import count_targets, plain_strings, reads_bos_or_blank
from fslm.core.language_model import Follower, GivenStrings, tokens_per_group
from fslm.core.strings import NO_TARGET, Strings, as_strings
from fslm.learners.base import LearnedModel
from fslm.learners.neural.kernels import calls

if TYPE_CHECKING:
    from torch import nn

    from fslm.learners.neural.settings import NeuralLearner

# While strings are read one token at a time, their states may hold this many floats (1 GiB).
_MAX_STATE_FLOATS = 2**28
# The kernels keep every activation of a string in memory, even when they only score it. So a string
# with more tokens than this is scored by torch.
_LONGEST_COMPILED = 4_096


def loss_per_target(log_probs: Callable[[Strings], np.ndarray], strings: Strings) -> float:
    """Return the mean cross-entropy at the targets of these strings, which may be labelled.

    `log_probs` gives a network's log-probabilities [tokens, vocabulary] on plain strings.
    """
    total = 0.0
    # A diverged model scores NaN, which the callers handle, so numpy need not warn of it.
    with np.errstate(invalid="ignore"):
        for indices in strings.groups(tokens_per_group(strings.alphabet)):
            group = strings.take(indices)
            asked = np.flatnonzero(group.targets != NO_TARGET)
            total += log_probs(plain_strings(group))[asked, group.targets[asked]].sum()
    return -float(total) / max(1, count_targets(strings))


def weights_as_arrays(network: "nn.Module") -> dict[str, np.ndarray]:
    """Return a copy of a network's `state_dict`, as arrays."""
    return {name: value.cpu().numpy().copy() for name, value in network.state_dict().items()}


class NeuralModel(LearnedModel):
    """A language model that holds a network's weights, and builds its torch module on demand."""

    learner: "NeuralLearner"

    def __init__(
        self, learner: "NeuralLearner", alphabet: Sequence[str], weights: Mapping[str, np.ndarray]
    ) -> None:
        super().__init__(learner, alphabet)
        self._weights = dict(weights)
        # This is the token count of the longest string that the kernels score, or 0 if they cannot
        # be used. `backend_obstacle` returns the reason that they cannot, or None if they can.
        self._longest_compiled = 0
        if not learner.backend_obstacle("compiled"):
            shapes = {name: array.shape for name, array in weights.items()}
            calls.check_shapes(learner.parameter_shapes(len(self.alphabet) + 1), shapes)
            most_tokens = learner.kernel().most_tokens
            self._longest_compiled = _LONGEST_COMPILED if most_tokens is None else most_tokens

    @classmethod
    def trained(
        cls, learner: "NeuralLearner", alphabet: Sequence[str], network: "nn.Module"
    ) -> "NeuralModel":
        """Return the model of a torch network, which is moved to the CPU and put in eval mode."""
        model = cls(learner, alphabet, weights_as_arrays(network.cpu().eval()))
        model.network = network
        return model

    @classmethod
    def from_arrays(
        cls, learner: "NeuralLearner", alphabet: Sequence[str], weights: Mapping[str, np.ndarray]
    ) -> "NeuralModel":
        """Return the model that has these stored weights, refusing any that do not fit."""
        model = cls(learner, alphabet, weights)
        if not model._longest_compiled:
            # The constructor checks the shapes only if the kernels can be used. Otherwise the
            # network is built now, so that weights that do not fit are reported at once.
            model.network = model._build_network()
        return model

    @cached_property
    def network(self) -> "nn.Module":
        """The torch module that has this model's weights."""
        return self._build_network()

    def _build_network(self) -> "nn.Module":
        from fslm.learners.neural.networks import build_with_weights

        with self.learner.attribute_errors():
            return build_with_weights(
                lambda: self.learner.network(len(self.alphabet) + 1), self._weights
            )

    def weights(self) -> dict[str, np.ndarray]:
        return dict(self._weights)

    def _next_log_probs(self, strings: Strings) -> np.ndarray:
        if 0 < strings.token_counts.max(initial=0) <= self._longest_compiled:
            return calls.log_probs(self.learner, self._weights, strings)
        from fslm.learners.neural.networks import log_probs

        with self.learner.attribute_errors():
            return log_probs(self.network, strings)

    def hidden_states(self, strings: GivenStrings) -> list[np.ndarray]:
        """Return each layer's activations as an array [tokens, width], string after string.

        A model that was trained with blanks reads them here too, and gives its states at them.
        """
        from fslm.learners.neural.networks import hidden_states

        strings = as_strings(strings, self.alphabet)
        asked: np.ndarray | slice = slice(None)
        if self.labelling and self.labelling.blanks:
            strings = self.labelling.as_inputs(strings)
            asked = reads_bos_or_blank(strings)
        if not callable(getattr(self.network, "hidden_states", None)):
            raise NoHiddenStatesError("the module has no method hidden_states(tokens)")
        with self.learner.attribute_errors():
            return [layer[asked] for layer in hidden_states(self.network, strings)]

    def untrained(self, seed: int) -> "NeuralModel":
        """Return a model of the same architecture and size, with newly initialised weights."""
        import torch

        with torch.random.fork_rng(devices=[]), self.learner.attribute_errors():
            network = self.learner.control_network(len(self.alphabet) + 1, seed % 2**63)
            model = self.trained(self.learner, self.alphabet, network)
        model.labelling = self.labelling
        return model

    def _strings_per_sampling_batch(self, longest: int) -> int:
        """Return how many strings can be read token by token at once, within the memory limit."""
        from fslm.learners.neural.networks import StatefulNetwork

        most = super()._strings_per_sampling_batch(longest)
        if not isinstance(self.network, StatefulNetwork):
            return most
        return max(1, min(most, _MAX_STATE_FLOATS // self.network.floats_per_string(longest)))

    def _follow(self, count: int) -> Follower:
        """Return a generator that predicts `count` strings as they grow, one token at a time.

        `follow` in networks.py says what the generator yields and what it is sent.
        """
        from fslm.learners.neural.networks import StatefulNetwork, follow

        if not isinstance(self.network, StatefulNetwork):
            return super()._follow(count)
        bos = np.full(count, len(self.alphabet))
        return follow(self.network, bos)
