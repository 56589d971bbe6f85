"""Second-order RNNs. With no non-linearity, one is a weighted automaton."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from fslm.core import limits
from fslm.core.arguments import Count, checked, numbers
from fslm.core.errors import FslmError
from fslm.sequences.weighted import WeightedAutomaton

Activation = Callable[[Tensor], Tensor]


class SecondOrderRNN(nn.Module):
    """h ← activation(Σᵢ xᵢ · h · transitions[:, i, :]), from `initial`; the output is h · `final`.

    Inputs are vectors [batch, time, dimension], or symbols as integers [batch, time].
    """

    @checked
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
        spread = max(states, 1) ** -0.5
        self.initial = nn.Parameter(torch.randn(states) * spread)
        transitions = torch.randn(states, dimension, states) * spread / max(dimension, 1) ** 0.5
        self.transitions = nn.Parameter(transitions)
        self.final = nn.Parameter(torch.randn(states, outputs) * spread)
        self.activation = activation
        self.alphabet: Sequence[str] | None = None

    @classmethod
    @checked
    def from_automaton(
        cls, automaton: WeightedAutomaton, activation: Activation | None = None
    ) -> "SecondOrderRNN":
        """With the automaton's weights, in float64."""
        with torch.random.fork_rng(devices=[]):
            network = cls(automaton.states, automaton.dimension, activation=activation)
        for name in ("initial", "transitions", "final"):
            setattr(network, name, nn.Parameter(torch.tensor(getattr(automaton, name))))
        network.alphabet = automaton.alphabet
        return network

    def to_automaton(self) -> WeightedAutomaton:
        if self.activation is not None:
            raise FslmError("only a network with no activation is a weighted automaton")
        initial, transitions, final = (
            weights.detach().cpu().double().numpy()
            for weights in (self.initial, self.transitions, self.final)
        )
        return WeightedAutomaton(initial, transitions, final, self.alphabet)

    def states(self, inputs: Tensor) -> Tensor:
        """[batch, time + 1, states]: the initial state, then the one after each input."""
        if not isinstance(inputs, Tensor):
            inputs = torch.tensor(numbers(inputs, "inputs"), device=self.initial.device)
        return unroll(self.initial, self.transitions, inputs, self.activation)

    def forward(self, inputs: Tensor) -> Tensor:
        """The output after the last input."""
        return self.states(inputs)[:, -1] @ self.final


def unroll(
    initial: Tensor, transitions: Tensor, inputs: Tensor, activation: Activation | None
) -> Tensor:
    size, dimension, _ = transitions.shape
    symbolic = inputs.ndim == 2 and not inputs.is_floating_point()
    if not symbolic and (inputs.ndim != 3 or inputs.shape[2] != dimension):
        raise FslmError(
            f"inputs must be vectors [batch, time, {dimension}] or integers [batch, time], "
            f"not {inputs.dtype} of shape {list(inputs.shape)}"
        )
    matrices = transitions.transpose(0, 1).reshape(dimension, size * size)
    states = [initial.expand(len(inputs), size)]
    for step in inputs.unbind(1):
        chosen = matrices.index_select(0, step) if symbolic else step.to(matrices) @ matrices
        state = torch.bmm(states[-1][:, None], chosen.view(len(inputs), size, size))[:, 0]
        states.append(state if activation is None else activation(state))
    return torch.stack(states, 1)
