"""Many independent models trained at once on one device, which one alone leaves idle."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice, pairwise

import numpy as np
import torch
from torch import Tensor, nn

from fslm.core.strings import offsets_of
from fslm.learners.neural.backends.graphs import Replayer
from fslm.learners.neural.backends.packing import lay_out
from fslm.learners.neural.backends.passes import plan_passes
from fslm.learners.neural.backends.stacking import OPTIMISER, batch_lengths, passes_of
from fslm.learners.neural.loop import State, Stepper
from fslm.learners.neural.schedule import Schedule, Stretch
from fslm.learners.neural.training import Training

_FORESEEN_STRETCHES = 16
_Pass = tuple[int, int, Tensor, Tensor]  # rows, width, members, plan


def _corner(shape: Sequence[int]) -> tuple[slice, ...]:
    return tuple(slice(size) for size in shape)


class Stack(Stepper):
    """Smaller alphabets and D are padded with zeros, whose gradients are zero too."""

    def __init__(
        self,
        trainings: Sequence[Training],
        networks: Sequence[nn.Module],
        device: str,
        memory: float = math.inf,
    ) -> None:
        self.trainings, self.networks, self.device = trainings, networks, device
        self.architecture = trainings[0].learner.stacked()

        own = [dict(network.named_parameters()) for network in networks]
        self.shapes = {
            name: torch.Size(np.max([parameters[name].shape for parameters in own], 0).tolist())
            for name in own[0]
        }
        flat = torch.zeros(len(own), sum(shape.numel() for shape in self.shapes.values()))
        for name, stacked in self.named(flat).items():
            for model, parameters in enumerate(own):
                stacked[model][_corner(parameters[name].shape)] = parameters[name].detach()
        self.weights = flat.to(device)
        self.mean, self.square = torch.zeros_like(self.weights), torch.zeros_like(self.weights)

        sizes = torch.tensor([training.vocabulary for training in trainings])
        self.unused = (torch.arange(int(sizes.max())) >= sizes[:, None]).to(device)
        self.token_offsets = offsets_of(np.array([len(t.strings.targets) for t in trainings]))
        self.tokens = torch.empty(2, self.token_offsets[-1], dtype=torch.int32, device=device)
        for training, span in zip(trainings, pairwise(self.token_offsets), strict=True):
            pair = np.stack([training.strings.inputs, training.strings.targets])
            self.tokens[:, slice(*span)] = torch.from_numpy(pair).to(device)
        self.passes = passes_of(trainings, memory)
        self.replayer = Replayer(enabled=device == "cuda")
        if self.replayer.enabled:
            self._record_the_largest()

    def _record_the_largest(self) -> None:
        """Graphs share one pool of memory, which is smallest if the largest shapes it."""
        ahead = islice(Schedule(self.trainings), _FORESEEN_STRETCHES)
        passes = (one for stretch in ahead for step in self.planned(stretch) for one in step)
        rows, width, members, plan = max(passes, key=lambda one: (one[0] * one[1], one[1]))
        keys = torch.zeros(len(self.trainings), dtype=torch.int32, device=self.device)
        self.replayer.run((rows, width), partial(self.backward, rows, width), members, plan, keys)

    def named(self, flat: Tensor) -> dict[str, Tensor]:
        parts = flat.split([shape.numel() for shape in self.shapes.values()], dim=1)
        return {
            name: part.unflatten(1, shape)
            for (name, shape), part in zip(self.shapes.items(), parts, strict=True)
        }

    def planned(self, stretch: Stretch) -> Iterator[list[_Pass]]:
        """Each step's passes. A plan is each string's start in the rows, length and offset."""
        lengths = batch_lengths(self.trainings, stretch)
        pairs = zip(self.trainings, stretch.batches.swapaxes(0, 1), strict=True)
        offsets = np.stack([t.strings.token_offsets[chosen] for t, chosen in pairs], axis=1)
        passes = plan_passes(lengths, self.passes)
        described = map(passes.gathered, (lengths, offsets + self.token_offsets[:-1, None]))
        plans = np.stack([passes.starts, *described], axis=3)
        members, plans_there = (
            torch.from_numpy(a).to(self.device) for a in (passes.members, plans)
        )
        for step in zip(
            passes.rows.tolist(), passes.widths.tolist(), members, plans_there, strict=True
        ):
            yield [one for one in zip(*step, strict=True) if one[0]]

    def _factors(self, stretch: Stretch) -> np.ndarray:
        """[steps, 7, models, 1]."""
        beta1, beta2, epsilon, decay = (
            np.array([getattr(training.learner, name) for training in self.trainings])
            for name in OPTIMISER
        )
        step, rate = stretch.numbers[:, None], stretch.rates
        size, correction = rate / (1 - beta1**step), 1 / np.sqrt(1 - beta2**step)
        factors = (1 - rate * decay, size, correction, epsilon, 1 - beta1, beta2, 1 - beta2)
        with np.errstate(over="ignore"):
            return np.stack(np.broadcast_arrays(*factors), axis=1)[..., None].astype(np.float32)

    def backward(
        self, rows: int, width: int, members: Tensor, plan: Tensor, keys: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The loss and flat gradient of each model of a pass."""
        own = members.clamp(max=len(self.trainings) - 1)
        batch = lay_out(self.tokens, plan, keys[own], rows, width)
        weights = self.weights[own].requires_grad_()
        losses = self.architecture.losses(self.named(weights), batch, self.unused[own])
        return losses.detach(), torch.autograd.grad(losses.sum(), weights)[0]

    def gradients(self, passes: Sequence[_Pass], keys: Tensor) -> tuple[Tensor, Tensor]:
        """Every model's loss and flat gradient."""
        models, size = self.weights.shape
        losses, gradient = (
            self.weights.new_zeros(models + 1),
            self.weights.new_zeros(models + 1, size),
        )
        for rows, width, members, plan in passes:
            backward = partial(self.backward, rows, width)
            losses[members], gradient[members] = self.replayer.run(
                (rows, width), backward, members, plan, keys
            )
        return losses[:-1], gradient[:-1]

    def step(self, passes: Sequence[_Pass], keys: Tensor, factors: Tensor) -> Tensor:
        losses, gradient = self.gradients(passes, keys)
        kept, size, correction, epsilon, new1, old2, new2 = factors
        self.mean.lerp_(gradient, new1)
        self.square.mul_(old2).addcmul_(gradient * new2, gradient)
        scale = self.square.sqrt().mul_(correction).add_(epsilon)
        self.weights.mul_(kept).addcdiv_(self.mean * size, scale, value=-1)
        return losses

    def take(self, stretch: Stretch, pause: Callable[[], bool]) -> np.ndarray:
        keys, factors = (
            torch.from_numpy(a).to(self.device) for a in (stretch.keys, self._factors(stretch))
        )
        losses = []
        for planned in zip(self.planned(stretch), keys, factors, strict=True):
            losses.append(self.step(*planned))
            if pause():
                break
        return torch.stack(losses).cpu().numpy()

    def state(self) -> State:
        return {name: getattr(self, name).cpu().numpy() for name in ("weights", "mean", "square")}

    def load(self, state: State) -> None:
        for name, array in state.items():
            getattr(self, name).copy_(torch.tensor(array))

    def put_back(self) -> None:
        trained = self.named(self.weights.cpu())
        for model, network in enumerate(self.networks):
            for name, parameter in network.named_parameters():
                parameter.detach().copy_(trained[name][model][_corner(parameter.shape)])
