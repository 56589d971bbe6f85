"""GPT-2, written plainly: the reference for the fast backends."""

import math

import torch
from torch import Tensor, nn

from fslm.learners.neural.architectures.transformer.settings import Transformer
from fslm.learners.neural.head import Head


def _linear(inputs: int, outputs: int, deviation: float = 0.02) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.normal_(layer.weight, std=deviation)
    nn.init.zeros_(layer.bias)
    return layer


class Block(nn.Module):
    def __init__(self, settings: Transformer) -> None:
        super().__init__()
        width, residual_deviation = settings.width, 0.02 / math.sqrt(2 * settings.layers)
        self.heads = settings.heads
        self.attention_norm = nn.LayerNorm(width)
        self.query_key_value = _linear(width, 3 * width)
        self.attention_output = _linear(width, width, residual_deviation)
        self.feed_forward_norm = nn.LayerNorm(width)
        self.expand = _linear(width, settings.feed_forward)
        self.contract = _linear(settings.feed_forward, width, residual_deviation)
        self.dropout = nn.Dropout(settings.dropout)

    def forward(self, x: Tensor) -> Tensor:  # [batch, time, width]
        batch, time, width = x.shape
        mixed = self.query_key_value(self.attention_norm(x)).view(batch, time, 3, self.heads, -1)
        query, key, value = mixed.permute(2, 0, 3, 1, 4)  # each [batch, heads, time, size]
        if self.training:
            scores = query @ key.mT / math.sqrt(query.shape[-1])  # [batch, heads, time, time]
            future = torch.ones(time, time, dtype=torch.bool, device=x.device).triu(1)
            attended = self.dropout(scores.masked_fill(future, -math.inf).softmax(-1)) @ value
        else:  # the same without dropout, and much faster
            attended = nn.functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        attended = attended.transpose(1, 2).reshape(batch, time, width)
        x = x + self.dropout(self.attention_output(attended))
        hidden = nn.functional.gelu(self.expand(self.feed_forward_norm(x)), approximate="tanh")
        return x + self.dropout(self.contract(hidden))


class TransformerNetwork(nn.Module):
    def __init__(self, settings: Transformer, vocabulary: int) -> None:
        super().__init__()
        self.context = settings.context
        self.embedding = nn.Embedding(vocabulary, settings.width)
        self.position = nn.Embedding(settings.context, settings.width)
        nn.init.normal_(self.embedding.weight, std=0.02)
        nn.init.normal_(self.position.weight, std=0.02)
        self.dropout = nn.Dropout(settings.dropout)
        self.blocks = nn.Sequential(*(Block(settings) for _ in range(settings.layers)))
        self.norm = nn.LayerNorm(settings.width)
        self.head = Head(settings.width, settings.hidden_size, vocabulary)

    def forward(self, tokens: Tensor) -> Tensor:  # [batch, time] -> [batch, time, vocabulary]
        logits = [self._within_context(tokens[:, : self.context])]
        # Past its context, the model sees the latest tokens alone.
        for stop in range(self.context + 1, tokens.shape[1] + 1):
            logits.append(
                self._within_context(tokens[:, stop - self.context : stop])[:, -1:].clone()
            )
        return torch.cat(logits, dim=1)

    def _within_context(self, tokens: Tensor) -> Tensor:
        x = self.dropout(self.embedding(tokens) + self.position.weight[: tokens.shape[1]])
        return self.head(self.norm(self.blocks(x)))
