"""This module defines the settings and the interface that all neural learners share.

A learner is an architecture together with its settings. A backend is the code that takes the
training steps. `reference` is plain torch, `compiled` is a C kernel, `torch` is torch with little
padding, and `stacked` trains a stack of models, which are independent networks that take their
steps together on a GPU. The head is a network's output layer: it projects the state to
`hidden_size` numbers, called the output size D, and maps those to logits.

A learner's recipe is the dict of its settings, by which the stored models are known. A setting's
neutral value is the one at which the setting has no effect, and a setting at that value is left out
of the recipe.
"""

import math
import os
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, field_validator

from fslm.core import limits
from fslm.core.errors import FslmError, short_repr
from fslm.core.examples import OBJECTIVES, Objective
from fslm.core.strings import Strings
from fslm.learners.base import Capacity, Device, LearnedModel, Learner, LearnerCapability
from fslm.learners.neural.kernels import library
from fslm.learners.neural.kernels.calls import Kernel
from fslm.learners.neural.pretraining import Pretraining

if TYPE_CHECKING:
    from torch import Tensor, nn

    from fslm.learners.neural.backends.stacked_layers import StackedNetwork
    from fslm.learners.neural.model import NeuralModel

Backend = Literal["auto", "compiled", "torch", "stacked", "reference"]
# This maps each parameter's name to its shape.
Shapes = dict[str, tuple[int, ...]]
# A loss function takes a batch and the step's dropout key, which is the hash that its dropout masks
# are derived from (see masks.py). It returns the mean loss per target.
Loss = Callable[[Strings, "Tensor"], "Tensor"]

# Every backend honours these settings. If a model's recipe has a setting that is neither here nor
# in its architecture's `fast_paths`, the model trains on the reference backend. A setting at its
# neutral value is not in the recipe.
_SUPPORTED_EVERYWHERE = frozenset(
    {"kind", "hidden_size", "epochs", "batch_size", "learning_rate", "seed"}
    | {"beta1", "beta2", "epsilon", "weight_decay"}
    | {"patience", "schedule", "warmup", "clip", "check_every", "average"}
)
# These give a rough cost of training on one core. A multiply-add is two operations, and each
# parameter takes part in one going forward and two going back.
_OPERATIONS_PER_PARAMETER = 6
_CPU_OPERATIONS_PER_SECOND = 50e9
_STEP_OVERHEAD_TOKENS = 30  # a step's fixed cost, as the number of tokens that cost as much


def is_checkpoint_name(init: object) -> bool:
    """Return whether a value of `init` is a file's name."""
    return str(init).lower().endswith(".safetensors")


def _check_same_settings(own: Mapping[str, Any], theirs: Mapping[str, Any]) -> None:
    """Refuse a learner's `own` settings if they differ from those of its starting model."""
    for name, value in own.items():
        other = theirs.get(name)
        if isinstance(value, Mapping) and isinstance(other, Mapping):
            # The entries that the user left out of `options` or `config` follow the start too.
            _check_same_settings(
                {f"{name}.{key}": entry for key, entry in value.items()},
                {f"{name}.{key}": entry for key, entry in other.items()},
            )
        elif value != other and (name == "class_name" or name.endswith("sha256")):
            raise FslmError(
                "it was made by another plug-in, or another version of its code or files"
            )
        elif value != other:
            raise FslmError(
                f"its {name} is {short_repr(other)}, but this learner's is {short_repr(value)}; "
                f"leave {name} out, and it follows the starting model"
            )


class NeuralLearner(Learner):
    """A neural network that is trained with AdamW to predict the next symbol, or labels.

    The network is a torch module that maps tokens [batch, time] to logits [batch, time,
    vocabulary]. The vocabulary is the alphabet and one more index, which is BOS as an input and EOS
    as an output.
    """

    hidden_size: int = Field(64, ge=1, le=limits.HIDDEN_SIZE)
    """The output size D: the network's state is projected to this many numbers before the output
    matrix. If it is left out, a study uses the D that it drew for the language.
    """
    epochs: int = Field(2, ge=0, le=100_000)
    """The number of passes over the training strings, or the most if `patience` is set. Raising it
    continues from the shorter run, unless `schedule` is `cosine`. With 0, no step is taken, and
    the model that training would start from is scored.
    """
    batch_size: int = Field(32, ge=1, le=65_536)
    """The number of strings in each training step."""
    learning_rate: float = Field(1e-3, gt=0, le=1e30)
    """Adam's learning rate, before `warmup` and `schedule` scale it."""
    beta1: float = Field(0.9, ge=0, lt=1)
    """The decay of Adam's running mean of the gradient."""
    beta2: float = Field(0.999, ge=0, lt=1)
    """The decay of Adam's running mean of the squared gradient."""
    epsilon: float = Field(1e-8, ge=1e-30, le=1)
    """The number that Adam adds to the denominator of its update."""
    weight_decay: float = Field(0.0, ge=0, le=1e6)
    """Decoupled weight decay, as in AdamW. At zero the optimiser is plain Adam."""
    seed: int = Field(0, ge=0)
    """Another value gives other initial weights, batch orders and dropout masks, on the same data.
    """
    patience: int | None = Field(None, ge=1, le=1_000_000)
    """Stop after this many validation steps without improvement, and keep the best one's weights.
    If no validation strings are set aside, a tenth of the training strings are held out. With null,
    training runs for all its `epochs` and keeps the last weights.
    """
    schedule: Literal["constant", "plateau", "cosine"] = "constant"
    """How the learning rate changes. `plateau` halves it after half of `patience` validation steps
    without improvement, or after five if `patience` is null. `cosine` lowers it to zero over
    `epochs`.
    """
    warmup: int = Field(0, ge=0, le=10**12)
    """The number of steps over which the learning rate rises linearly from zero."""
    clip: float | None = Field(None, gt=0, le=1e30)
    """The greatest norm of the gradient; a larger one is scaled down. Null means no clipping."""
    check_every: int | None = Field(None, ge=1, le=10**12)
    """The number of training strings between validation steps. Null means 10,000, or an epoch if
    that is sooner, but at least four times the number of validation strings.
    """
    average: float = Field(0.0, ge=0, lt=1)
    """The decay of a running average of the weights, such as 0.99, which spans about 1 / (1 −
    `average`) steps. The average is what is validated and kept, while the steps go on from the
    latest weights. The initial weights have no part in it. At zero the latest weights are kept.
    """
    init: str | None = None
    """A checkpoint to start from, in place of random weights. Only its content counts, so nothing
    is recomputed if the file is moved. It must be of the same kind, and any size that you leave out
    is taken from it. A symbol that both alphabets have keeps its embedding and its output row.
    """
    pretrain: Pretraining | None = None
    """Strings to train on first, such as `{language: parity, strings: 10000, epochs: 2}`. The
    pretrained model is stored, and is shared by all the languages and learners that start from it.
    A list sweeps it, with null as the control.
    """

    neutral: ClassVar[Mapping[str, object]] = {
        "seed": 0,
        "patience": None,
        "schedule": "constant",
        "warmup": 0,
        "clip": None,
        "check_every": None,
        "average": 0.0,
        "init": None,
        "pretrain": None,
    }
    capabilities: ClassVar[LearnerCapability] = (
        LearnerCapability.GRADIENT_STEPS | LearnerCapability.HIDDEN_STATES
    )
    objectives: ClassVar[frozenset[Objective]] = OBJECTIVES
    # A fast path is a backend other than `reference`. This lists the ones that an architecture has,
    # each with the architecture's settings that it honours. It is never inherited, because a
    # subclass may be a different network.
    fast_paths: ClassVar[Mapping[Backend, Collection[str]]] = {}
    # Weight decay leaves alone the parameters whose names end in one of these. The backend
    # `stacked` does not honour this, so an architecture that has that backend must list none.
    undecayed: ClassVar[tuple[str, ...]] = ()
    # These values of `init` name a way to start, and not a file.
    named_inits: ClassVar[tuple[str, ...]] = ("random",)
    # An architecture's settings must be those of its starting model, except for these, which do not
    # change what the weights mean.
    free_after_start: ClassVar[tuple[str, ...]] = ("dropout",)

    @field_validator("init", mode="before")
    @classmethod
    def _check_init(cls, init: object) -> object:
        if isinstance(init, LearnedModel):
            raise FslmError("give the model to fit, as in fit(strings, init=model)")
        if init is None or init == "random":
            return cls.model_fields["init"].default
        if isinstance(init, os.PathLike):
            init = os.fspath(init)
        if init not in cls.named_inits and not is_checkpoint_name(init):
            raise FslmError(
                f"must be {', '.join(cls.named_inits)} or a checkpoint's file, whose name ends in "
                f".safetensors; got {short_repr(init)}"
            )
        return init

    @field_validator("pretrain", mode="before")
    @classmethod
    def _check_pretrain(cls, given: object) -> Pretraining | None:
        if given is None or isinstance(given, Pretraining):
            return given
        if not isinstance(given, Mapping):
            raise FslmError(
                f"give null, or keys as in {{language: parity}}; got {short_repr(given)}"
            )
        return Pretraining.parse(given)

    @property
    def init_file(self) -> str | None:
        """The path of the checkpoint that training starts from, if `init` names one."""
        return None if self.init in self.named_inits else self.init

    def recipe(self) -> dict[str, Any]:
        """Return the recipe without the starting model, which a study adds to the key."""
        init = type(self).model_fields["init"].default if self.init_file else self.init
        plain = self.model_copy(update={"init": init, "pretrain": None})
        return super(NeuralLearner, plain).recipe()

    def architecture(self) -> dict[str, Any]:
        """Return the settings that a network must share with the model that it starts from."""
        training = NeuralLearner.model_fields.keys() - {"hidden_size"}
        others = {*training, *self.free_after_start}
        return {name: value for name, value in self if name not in others}

    def sized_like(self, recipe: Mapping[str, Any], facts: Mapping[str, Any]) -> Self:
        """Return these settings with a starting model's architecture, and no start of their own.

        `recipe` and `facts` are that model's. A size that the user left out follows it, and one
        that the user gave must agree with it.
        """
        if recipe["kind"] != self.kind:
            raise FslmError(
                f"it is of kind {recipe['kind']}, but this learner is of kind {self.kind}"
            )
        given = self.model_fields_set - self.undecided()
        own = {name: value for name, value in self.architecture().items() if name in given}
        theirs = self.from_recipe(recipe).architecture()
        _check_same_settings(own, theirs)
        no_start = {"init": type(self).model_fields["init"].default, "pretrain": None}
        return self.model_copy(update=theirs | no_start)

    def for_pretraining(self, pretraining: Pretraining) -> Self:
        """Return the settings of the training that comes before this one."""
        kept = ("kind", "hidden_size", "seed", "init")
        fields = type(self).model_fields
        values = {
            name: fields[name].default for name in NeuralLearner.model_fields if name not in kept
        }
        for name in pretraining.training_settings:
            values[name] = getattr(pretraining, name) or values[name]
        return self.during_training().model_copy(update=values)

    @classmethod
    def cautions(cls, recipe: Mapping[str, Any], facts: Mapping[str, Any]) -> Iterator[str]:
        if facts.get("started_from"):
            yield (
                f"training started from {facts['started_from']}, whose own steps and strings are "
                "not counted here"
            )
        if facts.get("new_tokens"):
            yield (
                "the starting model lacked some of the symbols or labels, so their embeddings and "
                "output rows started at random"
            )

    @abstractmethod
    def network(self, vocabulary: int) -> "nn.Module":
        """Return a new network, initialised from torch's global generator."""

    @abstractmethod
    def parameter_shapes(self, vocabulary: int) -> Shapes:
        """Return each parameter's shape, in the network's order, without building the network."""

    def count_parameters(self, vocabulary: int) -> int:
        return sum(map(math.prod, self.parameter_shapes(vocabulary).values()))

    @property
    def needs_validation(self) -> bool:
        return self.patience is not None or self.schedule == "plateau"

    def during_training(self) -> Self:
        """Return the settings that hold while the model trains, if scoring it uses others."""
        return self

    def without_dropout(self) -> Self:
        """Return these settings with dropout turned off, as it is for scoring."""
        return self.model_copy(update={"dropout": 0.0}) if hasattr(self, "dropout") else self

    def gpu_launches(self, longest: int) -> int:
        """Estimate the GPU kernels that one step launches, if its longest string has this length.

        The estimate is 0 for a network whose time is not dominated by launching kernels.
        """
        return 0

    @property
    def head_input_size(self) -> int | None:
        """The number of dimensions in which the head's input can vary, or None if it is unknown."""
        return None

    def kernel(self) -> Kernel:
        """Return the description of the C kernel that trains this network (backend `compiled`)."""
        raise NotImplementedError

    def stacked(self) -> "StackedNetwork":
        """Return this network written for a stack of models (backends `stacked` and `torch`)."""
        raise NotImplementedError

    def unpadded_loss(self, network: "nn.Module", strings: Strings) -> Loss:
        """Return the loss function that the backend `torch` uses on batches of these strings."""
        return partial(self.stacked().single_model_loss, network)

    @classmethod
    def own_fast_paths(cls) -> Mapping[Backend, Collection[str]]:
        """Return the `fast_paths` that this very class declares, ignoring its base classes'."""
        return vars(cls).get("fast_paths", {})

    def backend_obstacle(self, backend: Backend) -> str | None:
        """Return the reason that `backend` cannot train exactly this model, or None if it can."""
        if backend not in self.own_fast_paths():
            return f"kind {self.kind} has no backend {backend}"
        # A recipe may also hold a "version", which is not a setting.
        supported = {*_SUPPORTED_EVERYWHERE, *self.own_fast_paths()[backend], "version"}
        unsupported = sorted(self.recipe().keys() - supported)
        if unsupported:
            return f"backend {backend} does not know {', '.join(unsupported)}"
        if backend != "compiled":
            return None
        if not library.runnable():
            return "the kernels are not built"
        return self.kernel().backend_obstacle()

    def check_size(self, symbols: int) -> None:
        what = f"with {symbols:,} symbols and D = {self.hidden_size}, the number of parameters"
        limits.check(what, self.count_parameters(symbols + 1), limits.PARAMETERS)

    def _head_shapes(self, width: int, vocabulary: int) -> Shapes:
        """Return the shapes of the head's parameters, for a state of `width` numbers."""
        return {
            "head.projection.weight": (self.hidden_size, width),
            "head.projection.bias": (self.hidden_size,),
            "head.output.weight": (vocabulary, self.hidden_size),
        }

    def attribute_errors(self) -> AbstractContextManager[None]:
        """Return the context in which every call into the network is made.

        The learner for a user's own network overrides this, to attribute errors to the user's code.
        """
        return nullcontext()

    def check_round_trip(self, model: LearnedModel, strings: Strings) -> None:
        """Refuse a trained model that would change if it were saved and loaded again.

        fslm's own networks need no such check, so this does nothing unless it is overridden.
        """

    def for_training(self, symbols: int) -> Self:
        """Return these settings, completed for an alphabet just before training.

        Unlike `for_alphabet`, which planning calls too, this may build networks.
        """
        return self.for_alphabet(symbols)

    def model_facts(self, alphabet: Sequence[str]) -> dict[str, Any]:
        """Return any facts of this learner's own, to be stored with each of its trained models."""
        return {}

    def start(self, strings: Strings, seed: int) -> "nn.Module":
        """Return the network that training begins from, unless a starting model is copied in."""
        return self.network(len(strings.alphabet) + 1)

    def control_network(self, vocabulary: int, seed: int) -> "nn.Module":
        """Return a network that has learned nothing, as a probe's control. It reseeds torch."""
        import torch

        torch.default_generator.manual_seed(seed)
        network = self.network(vocabulary).eval()
        # A lazy layer has no weights until its first call.
        network(torch.zeros(1, 1, dtype=torch.int64))
        return network

    def _training_seconds(self, parameters: int, strings: int, tokens: float) -> float:
        """Estimate the seconds of training on one core, if each token uses so many parameters."""
        tokens_per_epoch = tokens + _STEP_OVERHEAD_TOKENS * strings / self.batch_size
        # With no epochs the estimate must still be positive, since jobs divide by it, and the cost
        # of scoring is derived from it.
        epochs = max(1, self.epochs)
        operations = epochs * parameters * tokens_per_epoch * _OPERATIONS_PER_PARAMETER
        return operations / _CPU_OPERATIONS_PER_SECOND

    def _fit(self, strings: Strings, seed: int, validation: Strings | None) -> LearnedModel:
        return self._fit_on("auto", strings, seed, validation)

    def _fit_on(
        self,
        device: Device,
        strings: Strings,
        seed: int,
        validation: Strings | None,
        init: LearnedModel | None = None,
    ) -> LearnedModel:
        from fslm.learners.neural.dispatch import train
        from fslm.learners.neural.training import Training

        return train(Training(self, strings, seed, validation, start_model=init), device=device)

    @property
    def capacity(self) -> Capacity | None:
        """The subspace that the logits lie in, whatever the weights, or None if it is unknown."""
        if self.head_input_size is None:
            return None
        # The head is affine. If the state is narrower than D, the state's size limits the logits,
        # and the projection's bias then acts as a bias on them.
        narrow = self.head_input_size < self.hidden_size
        return Capacity(min(self.head_input_size, self.hidden_size), with_bias=narrow)

    def undecided(self) -> set[str]:
        """Return the settings that the user left out, and that are chosen for each language."""
        open_sizes = self.architecture().keys() if self.init_file else {"hidden_size"}
        return open_sizes - self.model_fields_set

    def model_class(self) -> type["NeuralModel"]:
        """Return the class of this learner's trained models."""
        from fslm.learners.neural.model import NeuralModel

        return NeuralModel

    def restore(self, alphabet: Sequence[str], weights: Mapping[str, np.ndarray]) -> LearnedModel:
        return self.model_class().from_arrays(self, alphabet, weights)
