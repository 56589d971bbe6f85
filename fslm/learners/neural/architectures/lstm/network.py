"""The paper's LSTM, written plainly: the reference for the fast backends."""

from torch import Tensor, nn

from fslm.learners.neural.architectures.lstm.settings import LSTM
from fslm.learners.neural.head import Head


class LSTMNetwork(nn.Module):
    def __init__(self, settings: LSTM, vocabulary: int) -> None:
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
