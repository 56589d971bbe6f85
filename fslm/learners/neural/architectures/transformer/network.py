"""GPT-2, written plainly: the reference for the fast backends."""

import math
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from fslm.learners.neural.head import Head
from fslm.learners.neural.networks import SCORING_TOKENS, Stateful

if TYPE_CHECKING:
    from fslm.learners.neural.architectures.transformer.settings import Transformer


def _linear(inputs: int, outputs: int, deviation: float = 0.02) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.normal_(layer.weight, std=deviation)
    nn.init.zeros_(layer.bias)
    return layer


class Block(nn.Module):
    def __init__(self, settings: "Transformer") -> None:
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
        time, (query, key, value) = x.shape[1], self._split(x)
        if self.training:
            scores = query @ key.mT / math.sqrt(query.shape[-1])  # [batch, heads, time, time]
            future = torch.ones(time, time, dtype=torch.bool, device=x.device).triu(1)
            attended = self.dropout(scores.masked_fill(future, -math.inf).softmax(-1)) @ value
        else:  # the same without dropout, and much faster
            attended = nn.functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        return self._merge(x, attended)

    def advance(self, x: Tensor, past: Tensor | None) -> tuple[Tensor, Tensor]:
        """For one more token. `past` holds the keys and values: [batch, 2, heads, time, size]."""
        mixed = self._split(x)
        seen = mixed[1:].transpose(0, 1)
        seen = seen if past is None else torch.cat([past, seen], dim=3)
        attended = nn.functional.scaled_dot_product_attention(mixed[0], seen[:, 0], seen[:, 1])
        return self._merge(x, attended), seen

    def _split(self, x: Tensor) -> Tensor:  # query, key and value, each [batch, heads, time, size]
        mixed = self.query_key_value(self.attention_norm(x))
        return mixed.view(*x.shape[:2], 3, self.heads, -1).permute(2, 0, 3, 1, 4)

    def _merge(self, x: Tensor, attended: Tensor) -> Tensor:
        x = x + self.dropout(self.attention_output(attended.transpose(1, 2).reshape(x.shape)))
        hidden = nn.functional.gelu(self.expand(self.feed_forward_norm(x)), approximate="tanh")
        return x + self.dropout(self.contract(hidden))


class TransformerNetwork(Stateful):
    def __init__(self, settings: "Transformer", vocabulary: int) -> None:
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

    def advance(self, tokens: Tensor, state: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        """The state is the tokens in view, then each block's keys and values."""
        seen = torch.cat([*state[:1], tokens[:, None]], dim=1)
        if seen.shape[1] > self.context:  # every position has moved, so no key still holds
            seen = seen[:, 1:]
            parts = seen.split(max(1, SCORING_TOKENS // self.context))
            return torch.cat([self._within_context(p)[:, -1].clone() for p in parts]), [seen]
        x, after = self.embedding(tokens)[:, None] + self.position.weight[seen.shape[1] - 1], [seen]
        for depth, block in enumerate(self.blocks, start=1):
            assert isinstance(block, Block)
            x, keys_and_values = block.advance(x, state[depth] if state else None)
            after.append(keys_and_values)
        return self.head(self.norm(x[:, 0])), after

    def floats_per_string(self, length: int) -> int:
        return 2 * len(self.blocks) * self.embedding.embedding_dim * (min(length, self.context) + 8)
