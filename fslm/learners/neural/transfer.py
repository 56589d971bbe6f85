"""This module copies a starting model's weights into a new network, whose alphabet may differ.

The starting model is the one that `init` or `pretrain` gives. A network's vocabulary is its
alphabet and one more token, which is BOS as an input and EOS as an output. Under an objective of
labels, the alphabet also has the labels and any blank. A token that both networks have keeps its
weights, wherever it stands in each vocabulary, and any other keeps those that it was just given.

Nothing here knows an architecture. The axes of a weight that run over the vocabulary are found by
building a network with one more token, and the result is checked against the starting model.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from fslm.core.errors import FslmError
from fslm.core.examples import Labelling, labelling_of
from fslm.core.strings import Strings
from fslm.learners.base import LearnedModel
from fslm.learners.neural.lazy import has_lazy_layers
from fslm.learners.neural.networks import build_with_weights, compute_logits

if TYPE_CHECKING:
    from fslm.learners.neural.settings import NeuralLearner

# The two networks are compared on this many random strings, of at most this many tokens.
_CHECKED_STRINGS = 32
_CHECKED_TOKENS = 8
_TOLERANCE = 1e-3  # for log-probabilities, whose sums are rounded in another order
_ADVICE = "start from a model with the same symbols, in the same order"


def _token_names(alphabet: Sequence[str], labelling: Labelling | None) -> list[tuple[str, str]]:
    """Return what each token of a vocabulary stands for, as its kind and its name.

    A label's kind is its objective, so a state called `accept` is not recognition's `accept`.
    """
    symbols = labelling.symbols if labelling else alphabet
    names = [("symbol", str(symbol)) for symbol in symbols]  # The number 0 is the symbol "0".
    # The labels of `answer` are symbols, and have no tokens of their own.
    if labelling and labelling.objective != "answer":
        names += [(labelling.objective, label) for label in labelling.labels]
    if labelling and labelling.blanks:
        names.append(("blank", ""))
    return [*names, ("boundary", "")]


def shared_tokens(start: LearnedModel, strings: Strings) -> tuple[list[int], list[int]]:
    """Return the tokens that both vocabularies have, as `start` and as `strings` number them.

    The last one is BOS and EOS, which every vocabulary has.
    """
    old_names = _token_names(start.alphabet, start.labelling)
    old_tokens = {name: token for token, name in enumerate(old_names)}
    new_names = _token_names(strings.alphabet, labelling_of(strings))
    shared = [token for token, name in enumerate(new_names) if name in old_tokens]
    return [old_tokens[new_names[token]] for token in shared], shared


def _weights_of(network: nn.Module) -> dict[str, Tensor]:
    """Return a network's `state_dict`, after calling it once if a lazy layer needs that."""
    if has_lazy_layers(network):
        network.eval()(torch.zeros(1, 1, dtype=torch.int64))
    return network.state_dict()


def _vocabulary_axes(name: str, shape: torch.Size, wider: torch.Size, vocabulary: int) -> list[int]:
    """Return the axes of a weight that run over the tokens, given its shape with one token more."""
    axes = [axis for axis, size in enumerate(shape) if size != wider[axis]]
    if any((shape[axis], wider[axis]) != (vocabulary, vocabulary + 1) for axis in axes):
        raise FslmError(
            f"the weight {name} grows with the alphabet, but does not have just one row for each "
            f"token, so its rows cannot be matched by name; {_ADVICE}"
        )
    return axes


def _rows(shape: torch.Size, axes: list[int], tokens: list[int]) -> tuple[np.ndarray, ...]:
    """Return the index of the part of a weight that belongs to these tokens."""
    return np.ix_(*(tokens if axis in axes else range(size) for axis, size in enumerate(shape)))


def _check_same_predictions(
    networks: Sequence[nn.Module], tokens: Sequence[list[int]], length: int
) -> None:
    """Refuse two networks that differ on strings of their shared tokens.

    `tokens` has each network's own numbers for them. A user's network may tie a token's weights to
    its number in a way that the shapes do not show, as with a vocabulary that is padded.
    """
    shared = len(tokens[0])
    drawn = np.random.default_rng(0).integers(max(1, shared - 1), size=(_CHECKED_STRINGS, length))
    drawn[:, 0] = shared - 1  # BOS
    predictions = []
    for network, own in zip(networks, map(torch.tensor, tokens), strict=True):
        logits = compute_logits(network.eval(), own[drawn])  # [strings, length, vocabulary]
        predictions.append(logits[..., own].log_softmax(-1))
    if not torch.allclose(predictions[0], predictions[1], rtol=_TOLERANCE, atol=_TOLERANCE):
        raise FslmError(
            "with its weights matched to this alphabet by name, the network does not predict as "
            f"the starting model does; {_ADVICE}"
        )


@torch.no_grad()
def copy_weights(
    start: LearnedModel, network: nn.Module, learner: "NeuralLearner", strings: Strings
) -> None:
    """Give a new network of `learner`, which will train on `strings`, the weights of `start`."""
    vocabulary, old_vocabulary = len(strings.alphabet) + 1, len(start.alphabet) + 1
    old_tokens, new_tokens = shared_tokens(start, strings)
    old_network = build_with_weights(lambda: learner.network(old_vocabulary), start.weights())
    old_weights = old_network.state_dict()
    if old_tokens == new_tokens and len(new_tokens) == vocabulary == old_vocabulary:
        network.load_state_dict(old_weights)
        return
    weights = _weights_of(network)
    wider = _weights_of(learner.network(vocabulary + 1))
    if not weights.keys() == wider.keys() == old_weights.keys():
        raise FslmError(f"the network has other weights for another alphabet; {_ADVICE}")
    for name, weight in weights.items():
        old = old_weights[name]
        axes = _vocabulary_axes(name, weight.shape, wider[name].shape, vocabulary)
        expected_shape = [
            old_vocabulary if axis in axes else size for axis, size in enumerate(weight.shape)
        ]
        if list(old.shape) != expected_shape:
            raise FslmError(f"the weight {name} has another shape for this alphabet; {_ADVICE}")
        if axes:
            weight[_rows(weight.shape, axes, new_tokens)] = old[_rows(old.shape, axes, old_tokens)]
        else:
            weight.copy_(old)
    length = min(_CHECKED_TOKENS, int(strings.token_counts.max()))
    _check_same_predictions((old_network, network), (old_tokens, new_tokens), length)
