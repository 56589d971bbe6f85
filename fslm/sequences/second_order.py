"""This module defines second-order RNNs. Without an activation, one is a weighted automaton."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from fslm.core import limits
from fslm.core.arguments import Count, as_real_array, check_arguments
from fslm.core.errors import FslmError
from fslm.sequences.weighted import WeightedAutomaton

Activation = Callable[[Tensor], Tensor]


class SecondOrderRNN(nn.Module):
    """A second-order RNN, as a torch module.

    The state h starts at `initial`, and each input x updates it by
    h ← activation(Σᵢ xᵢ · h · transitions[:, i, :]). The output is h · `final` after the last
    input. The inputs are vectors of shape (batch, time, dimension), or symbols as integers of shape
    (batch, time).

    Parameters
    ----------
    states : int
        The size of the state.
    dimension : int
        The size of an input vector, or the number of symbols.
    outputs : int
        The size of the output.
    activation : callable, optional
        The function applied to each new state, such as ``torch.tanh``. Without one, the network
        is linear, and is a weighted automaton.

    Examples
    --------
    >>> import fslm
    >>> import torch
    >>> network = fslm.SecondOrderRNN(states=4, dimension=3, outputs=2, activation=torch.tanh)
    >>> network(torch.ones(5, 7, 3)).shape
    torch.Size([5, 2])
    """

    @check_arguments
    def __init__(
        self,
        states: Count,
        dimension: Count,
        outputs: Count = 1,
        activation: Activation | None = None,
    ) -> None:
        super().__init__()
        limits.check(
            "the number of parameters", states * (states * dimension + outputs), limits.PARAMETERS
        )
        # With this spread, a step on inputs of unit variance keeps the state at about the same
        # size.
        spread = max(states, 1) ** -0.5
        self.initial = nn.Parameter(torch.randn(states) * spread)
        transitions = torch.randn(states, dimension, states) * spread / max(dimension, 1) ** 0.5
        self.transitions = nn.Parameter(transitions)
        self.final = nn.Parameter(torch.randn(states, outputs) * spread)
        self.activation = activation
        self.alphabet: Sequence[str] | None = None

    @classmethod
    @check_arguments
    def from_automaton(
        cls, automaton: WeightedAutomaton, activation: Activation | None = None
    ) -> "SecondOrderRNN":
        """Return the network that has a weighted automaton's weights.

        Parameters
        ----------
        automaton : WeightedAutomaton
            The automaton whose weights are copied.
        activation : callable, optional
            The function applied to each new state. Without one, the network computes the same
            function as the automaton.

        Returns
        -------
        SecondOrderRNN
            A network with float64 parameters.

        Examples
        --------
        >>> import fslm
        >>> doubling = fslm.WeightedAutomaton([1], [[[2]]], [1], alphabet="a")
        >>> fslm.SecondOrderRNN.from_automaton(doubling)([[0, 0, 0]]).tolist()
        [8.0]
        """
        # The random weights are replaced at once, so drawing them must not move the caller's
        # generator.
        with torch.random.fork_rng(devices=[]):
            network = cls(automaton.states, automaton.dimension, activation=activation)
        for name in ("initial", "transitions", "final"):
            setattr(network, name, nn.Parameter(torch.tensor(getattr(automaton, name))))
        network.alphabet = automaton.alphabet
        return network

    def to_automaton(self) -> WeightedAutomaton:
        """Return the weighted automaton that this network is. It must have no activation.

        Returns
        -------
        WeightedAutomaton
            An automaton with a copy of the network's weights.

        Examples
        --------
        >>> import fslm
        >>> fslm.SecondOrderRNN(states=4, dimension=3).to_automaton().transitions.shape
        (4, 3, 4)
        """
        if self.activation is not None:
            raise FslmError("only a network with no activation is a weighted automaton")
        initial, transitions, final = (
            weights.detach().cpu().double().numpy()
            for weights in (self.initial, self.transitions, self.final)
        )
        return WeightedAutomaton(initial, transitions, final, self.alphabet)

    def states(self, inputs: Tensor) -> Tensor:
        """Return every state that the network passes through.

        Parameters
        ----------
        inputs : Tensor
            Vectors of shape (batch, time, dimension), or integers of shape (batch, time).

        Returns
        -------
        Tensor of shape (batch, time + 1, states)
            The initial state, and then the state after each input.

        Examples
        --------
        >>> import fslm
        >>> doubling = fslm.WeightedAutomaton([1], [[[2]]], [1], alphabet="a")
        >>> fslm.SecondOrderRNN.from_automaton(doubling).states([[0, 0]]).tolist()
        [[[1.0], [2.0], [4.0]]]
        """
        if not isinstance(inputs, Tensor):
            inputs = torch.tensor(as_real_array(inputs, "inputs"), device=self.initial.device)
        if _holds_symbols(inputs):
            inputs = inputs.long()
            last_symbol = self.transitions.shape[1] - 1
            if ((inputs < 0) | (inputs > last_symbol)).any():
                raise FslmError(f"inputs: each symbol must be between 0 and {last_symbol}")
        return unroll(self.initial, self.transitions, inputs, self.activation)

    def forward(self, inputs: Tensor) -> Tensor:
        """Return the output after the last input."""
        return self.states(inputs)[:, -1] @ self.final


def _holds_symbols(inputs: Tensor) -> bool:
    """Return whether the inputs are symbols' indices [batch, time], and not vectors."""
    return inputs.ndim == 2 and not inputs.is_floating_point()


def unroll(
    initial: Tensor, transitions: Tensor, inputs: Tensor, activation: Activation | None
) -> Tensor:
    """Run the recurrence, and return all the states: [batch, time + 1, states]."""
    size, dimension, _ = transitions.shape
    symbolic = _holds_symbols(inputs)
    if not symbolic and (inputs.ndim != 3 or inputs.shape[2] != dimension):
        raise FslmError(
            f"inputs must be vectors [batch, time, {dimension}] or integers [batch, time], "
            f"not {inputs.dtype} of shape {list(inputs.shape)}"
        )
    matrices = transitions.transpose(0, 1).reshape(dimension, size * size)
    states = [initial.expand(len(inputs), size)]
    for step in inputs.unbind(1):
        # Each sequence gets its own transition matrix A(x): [batch, states × states].
        chosen = matrices.index_select(0, step) if symbolic else step.to(matrices) @ matrices
        state = torch.bmm(states[-1][:, None], chosen.view(len(inputs), size, size))[:, 0]
        states.append(state if activation is None else activation(state))
    return torch.stack(states, 1)
