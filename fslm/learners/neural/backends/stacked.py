"""Many independent models trained at once on one device, which one alone leaves idle."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from fslm.core.strings import offsets_of
from fslm.learners.neural.backends.graphs import Replayer
from fslm.learners.neural.backends.packing import first_fit, lay_out
from fslm.learners.neural.loop import Stepper
from fslm.learners.neural.schedule import Stretch
from fslm.learners.neural.training import Training

_OPTIMISER = ("beta1", "beta2", "epsilon", "weight_decay")
# Models in one stack may differ in these, and in their alphabets and data.
_OWN_SETTINGS = {*_OPTIMISER, "learning_rate", "hidden_size", "seed", "epochs"}
_MOST_MODELS = 1024


def _corner(shape: Sequence[int]) -> tuple[slice, ...]:
    return tuple(slice(size) for size in shape)


class Stack(Stepper):
    """Smaller alphabets and D are padded with zeros, whose gradients are zero too."""

    def __init__(
        self, trainings: Sequence[Training], networks: Sequence[nn.Module], device: str
    ) -> None:
        self.trainings, self.networks, self.device = trainings, networks, device
        self.architecture = trainings[0].learner.stacked()
        self.width = max(int(training.strings.token_counts.max()) for training in trainings)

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
        self.replayer = Replayer(enabled=device == "cuda")

    def named(self, flat: Tensor) -> dict[str, Tensor]:
        parts = flat.split([shape.numel() for shape in self.shapes.values()], dim=1)
        return {
            name: part.unflatten(1, shape)
            for (name, shape), part in zip(self.shapes.items(), parts, strict=True)
        }

    def planned(self, stretch: Stretch) -> Iterator[tuple[int, Tensor, Tensor, Tensor]]:
        """For each step: the rows it needs, its plan, its dropout keys and its AdamW factors."""
        steps, models, size = stretch.batches.shape
        plans = np.zeros((steps, models, 3, size), np.int64)
        for model, training in enumerate(self.trainings):
            chosen = stretch.batches[:, model]
            plans[:, model, 1] = training.strings.token_counts[chosen] * (chosen >= 0)
            plans[:, model, 2] = training.strings.token_offsets[chosen]
        plans[:, :, 2] += self.token_offsets[:-1, None]
        starts = first_fit(plans[:, :, 1].reshape(-1, size), self.width)
        plans[:, :, 0] = starts.reshape(steps, models, size)
        rows = -(-(plans[:, :, 0] + plans[:, :, 1]).max(axis=(1, 2)) // self.width)
        arrays = (plans, stretch.keys, self._factors(stretch))
        on_device = (torch.from_numpy(array).to(self.device) for array in arrays)
        return zip(rows.clip(min=1).tolist(), *on_device, strict=True)

    def _factors(self, stretch: Stretch) -> np.ndarray:
        """[steps, 7, models, 1]."""
        beta1, beta2, epsilon, decay = (
            np.array([getattr(training.learner, name) for training in self.trainings])
            for name in _OPTIMISER
        )
        step, rate = stretch.numbers[:, None], stretch.rates
        size, correction = rate / (1 - beta1**step), 1 / np.sqrt(1 - beta2**step)
        factors = (1 - rate * decay, size, correction, epsilon, 1 - beta1, beta2, 1 - beta2)
        with np.errstate(over="ignore"):
            return np.stack(np.broadcast_arrays(*factors), axis=1)[..., None].astype(np.float32)

    def backward(self, rows: int, plan: Tensor, keys: Tensor) -> tuple[Tensor, Tensor]:
        """Each model's loss and flat gradient."""
        batch = lay_out(self.tokens, plan, keys, rows, self.width)
        weights = self.weights.detach().requires_grad_()
        losses = self.architecture.losses(self.named(weights), batch, self.unused)
        return losses.detach(), torch.autograd.grad(losses.sum(), weights)[0]

    def step(self, rows: int, plan: Tensor, keys: Tensor, factors: Tensor) -> Tensor:
        losses, gradient = self.replayer.run(rows, partial(self.backward, rows), plan, keys)
        kept, size, correction, epsilon, new1, old2, new2 = factors
        self.mean.lerp_(gradient, new1)
        self.square.mul_(old2).addcmul_(gradient * new2, gradient)
        scale = self.square.sqrt().mul_(correction).add_(epsilon)
        self.weights.mul_(kept).addcdiv_(self.mean * size, scale, value=-1)
        return losses.clone()

    def take(self, stretch: Stretch) -> np.ndarray:
        return torch.stack([self.step(*planned) for planned in self.planned(stretch)]).cpu().numpy()

    def put_back(self) -> None:
        trained = self.named(self.weights.cpu())
        for model, network in enumerate(self.networks):
            for name, parameter in network.named_parameters():
                parameter.detach().copy_(trained[name][model][_corner(parameter.shape)])


def _batch_tokens(training: Training) -> float:
    """The tokens in one of the larger batches."""
    counts = training.strings.token_counts
    size = min(training.learner.batch_size, len(counts))
    return float(min(size * counts.mean() + 5 * np.sqrt(size) * counts.std(), size * counts.max()))


def _bytes_per_model(members: Sequence[Training]) -> float:
    """For a stack whose last member has the largest batches."""
    settings = members[-1].learner
    width = max(int(member.strings.token_counts.max()) for member in members)
    vocabulary = max(member.vocabulary for member in members)
    places = 1.2 * _batch_tokens(members[-1]) + width
    parameters, head = (
        settings.count_parameters(vocabulary),
        6 * vocabulary + 2 * settings.hidden_size,
    )
    activations = places * (settings.stacked().floats_per_place(width) + head)
    return 4 * (activations + 10 * parameters + 2 * len(members[-1].strings.targets))


def plan_stacks(trainings: Sequence[Training], memory: float) -> list[list[int]]:
    """Indices that share an architecture, have batches of like size, and fit in `memory` bytes."""
    by_architecture: dict[object, list[int]] = {}
    sizes = [_batch_tokens(training) for training in trainings]
    for index in np.argsort(sizes, kind="stable").tolist():
        learner = trainings[index].learner
        architecture = (type(learner), learner.model_dump_json(exclude=_OWN_SETTINGS))
        by_architecture.setdefault(architecture, []).append(index)
    stacks: list[list[int]] = []
    for indices in by_architecture.values():
        stacks.append([indices[0]])
        for index in indices[1:]:
            grown = [*stacks[-1], index]
            needed = len(grown) * _bytes_per_model([trainings[i] for i in grown])
            wasted = sum(sizes[index] - sizes[i] for i in grown)
            wasteful = wasted > trainings[index].learner.stacked().most_waste
            if needed > memory or wasteful or len(grown) > _MOST_MODELS:
                stacks.append([index])
            else:
                stacks[-1] = grown
    return stacks
