"""The output layer that every network shares."""

from torch import Tensor, nn


class Head(nn.Module):
    """A projection to D numbers, then an output matrix with no bias, so Theorem 3.1 binds."""

    def __init__(self, width: int, hidden_size: int, vocabulary: int) -> None:
        super().__init__()
        self.projection = nn.Linear(width, hidden_size)
        self.output = nn.Linear(hidden_size, vocabulary, bias=False)

    def forward(self, states: Tensor) -> Tensor:
        return self.output(self.projection(states))
