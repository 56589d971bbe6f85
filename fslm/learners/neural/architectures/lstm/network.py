"""The paper's LSTM, written plainly: the reference for the fast backends."""

from typing import TYPE_CHECKING

from torch import Tensor, nn

from fslm.learners.neural.head import Head
from fslm.learners.neural.networks import Stateful

if TYPE_CHECKING:
    from fslm.learners.neural.architectures.lstm.settings import LSTM


class LSTMNetwork(Stateful):
    def __init__(self, settings: "LSTM", vocabulary: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocabulary, settings.embedding_size)
        sizes = [settings.embedding_size] + [settings.width] * (settings.layers - 1)
        self.layers = nn.ModuleList(nn.LSTM(n, settings.width, batch_first=True) for n in sizes)
        self.dropout = nn.Dropout(settings.dropout)
        self.head = Head(settings.width, settings.hidden_size, vocabulary)

    def forward(self, tokens: Tensor) -> Tensor:  # [batch, time]
        x = self.embedding(tokens)  # [batch, time, embedding]
        for depth, layer in enumerate(self.layers):
            x, _ = layer(self.dropout(x) if depth else x)  # [batch, time, width]
        return self.head(x)  # [batch, time, vocabulary]

    def advance(self, tokens: Tensor, state: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        x, after = self.embedding(tokens)[:, None], []
        for depth, layer in enumerate(self.layers):
            before = tuple(part[None] for part in state[2 * depth : 2 * depth + 2])
            x, (hidden, cell) = layer(x, before or None)
            after += [hidden[0], cell[0]]
        return self.head(x[:, 0]), after

    def floats_per_string(self, length: int) -> int:
        return 12 * len(self.layers) * self.head.projection.in_features
