"""Training one model through torch, without padding strings to the batch's longest."""

import numpy as np
import torch
from torch import Tensor, nn

from fslm.core.strings import Strings
from fslm.learners.neural.architectures.lstm.network import LSTMNetwork
from fslm.learners.neural.architectures.transformer.settings import Transformer
from fslm.learners.neural.backends import masks, stacked_networks
from fslm.learners.neural.backends.packing import first_fit, lay_out
from fslm.learners.neural.backends.reference import ReferenceStepper
from fslm.learners.neural.loop import Training
from fslm.learners.neural.model import padded

# Each call of torch's LSTM has a fixed cost, so a shorter span is not worth a call.
_SHORTEST_SPAN = 12


class UnpaddedStepper(ReferenceStepper):
    def __init__(self, training: Training, network: nn.Module, device: str = "cpu") -> None:
        super().__init__(training, network, device)
        self.settings = training.learner
        self.keys = torch.from_numpy(masks.step_keys(training.dropout_seed, training.steps))

    def loss(self, batch: Strings, number: int) -> Tensor:
        key = self.keys[number : number + 1].to(self.device)
        if isinstance(self.settings, Transformer):
            return self._packed_loss(self.settings, batch, key)
        assert isinstance(self.network, LSTMNetwork)
        return self._shrinking_loss(self.network, batch, key)

    def _packed_loss(self, settings: Transformer, batch: Strings, key: Tensor) -> Tensor:
        """A stack of one model."""
        counts, width = batch.token_counts, int(batch.token_counts.max())
        [starts] = first_fit(counts[None], width)
        plan = torch.tensor(np.stack([starts, counts, batch.token_offsets[:-1]])[None])
        tokens = torch.tensor(np.stack([batch.inputs, batch.targets]), device=self.device)
        rows = -(-int((starts + counts).max()) // width)
        packed = lay_out(tokens, plan.to(self.device), key, rows, width)
        weights = {name: value[None] for name, value in self.network.named_parameters()}
        unused = torch.zeros(1, 1, dtype=torch.bool, device=self.device)
        return stacked_networks.losses(settings, weights, packed, unused)[0]

    def _shrinking_loss(self, network: LSTMNetwork, batch: Strings, key: Tensor) -> Tensor:
        """Run in spans of time, dropping the strings that have ended after each."""
        order = np.argsort(-batch.token_counts, kind="stable")
        batch, strings = batch.take(order), torch.tensor(order, device=self.device)
        inputs, real = padded(batch, self.device)
        targets = torch.zeros_like(inputs)
        targets[real] = torch.tensor(batch.targets, dtype=torch.int64, device=self.device)
        time = inputs.shape[1]
        keys = masks.token_keys(key, strings[:, None], torch.arange(time, device=self.device))
        states: dict[int, tuple[Tensor, ...]] = {}
        outputs, wanted, start = [], [], 0
        while start < time:
            alive = int((batch.token_counts > start).sum())
            stop = max(int(batch.token_counts[alive // 3]), start + _SHORTEST_SPAN)
            span = (slice(alive), slice(start, stop))
            x = network.embedding(inputs[span])
            for depth, layer in enumerate(network.layers):
                x = masks.dropout(x, keys[span], depth - 1, network.dropout.p) if depth else x
                state = tuple(part[:, :alive].contiguous() for part in states.get(depth, ()))
                x, states[depth] = layer(x, state or None)
            outputs.append(x[real[span]])
            wanted.append(targets[span][real[span]])
            start = stop
        return nn.functional.cross_entropy(network.head(torch.cat(outputs)), torch.cat(wanted))
