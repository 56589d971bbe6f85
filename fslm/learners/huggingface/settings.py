"""This module holds the settings of the learner `huggingface`.

Planning loads this file, and must not import torch, which the configs of `transformers` do. So only
what needs no such import is checked here. configs.py checks the rest before a model is trained.
The client of the hub is imported only for a learner that has a `model`.
"""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, JsonValue, PrivateAttr, field_validator, model_validator

from fslm.core import limits
from fslm.core.errors import FslmError, error_context, format_names, short_repr
from fslm.core.examples import Objective, plain_strings
from fslm.core.settings import as_text
from fslm.core.strings import Strings, format_count
from fslm.learners.base import LearnedModel, LearnerCapability
from fslm.learners.neural.settings import Backend, Loss
from fslm.learners.plugins.fingerprint import FingerprintedLearner, take_fingerprint
from fslm.learners.plugins.foreign import ForeignNetworkLearner

if TYPE_CHECKING:
    from torch import nn

    from fslm.learners.huggingface.pretrained import PretrainedNetwork
    from fslm.learners.huggingface.source import Source
    from fslm.learners.neural.model import NeuralModel

_FROM_THE_ALPHABET = "fslm sets it from the language's alphabet"
_ONLY_LOGITS = "fslm decides what the model returns, and trains on its cross-entropy alone"
# A config may not give these keys, each for the reason beside it.
_REFUSED_KEYS = {
    **dict.fromkeys(
        ("vocab_size", "bos_token_id", "eos_token_id", "pad_token_id"), _FROM_THE_ALPHABET
    ),
    **dict.fromkeys(
        ("use_cache", "return_dict", "output_hidden_states", "output_router_logits"), _ONLY_LOGITS
    ),
    "router_aux_loss_coef": _ONLY_LOGITS,
    **dict.fromkeys(("dtype", "torch_dtype"), "fslm trains every network in float32"),
    **dict.fromkeys(("auto_map", "trust_remote_code"), "fslm never runs remote code"),
    **dict.fromkeys(("architectures", "transformers_version"), "it would have no effect"),
}
_NO_OTHER_START = (
    "a pretrained model starts from its own weights, so model does not go with init or pretrain"
)

# These rough costs are those of a model with about 100 million parameters, on one core.
_TRAINING_SECONDS_PER_TOKEN = 1e-2
_TOKENS_AS_COSTLY_AS_A_CALL = 40
_MEGABYTES_PER_PARAMETER = 4e-6  # in float32
# A job holds the model, and the file that it was read from. Fine-tuning adds the gradients, Adam's
# two moments, the best weights so far and a checkpoint's bytes.
_COPIES_TO_SCORE = 2
_COPIES_TO_FINE_TUNE = 7
# A pretrained model's fingerprint has two strings of at most this many tokens, since it is scored
# each time that the checkpoint is opened.
_FINGERPRINT_TOKENS = 8


class HuggingFaceLearner(FingerprintedLearner, ForeignNetworkLearner):
    """A causal language model of Hugging Face's `transformers`, newly initialised or pretrained.

    It needs the extra `fslm[huggingface]`. With `config`, the model's vocabulary is the language's
    alphabet, nothing is downloaded, and fslm trains it like one of its own networks. With `model`,
    it is pretrained: `epochs: 0` scores it as it is, and more epochs fine-tune it. Either way it
    has no output size D, and takes no `hidden_size` outside `config`.
    """

    kind: Literal["huggingface"] = "huggingface"
    """The name that selects this learner."""
    config: dict[str, JsonValue] | None = None
    """The `model_type`, such as `llama`, and any settings of that architecture's config class. A
    setting that is left out has its default in `transformers`, which is usually that of a very
    large model. A list sweeps a setting, which `select` calls `config.NAME`. To give a list as one
    value, as for `layer_types`, wrap it in another list. Give either this or `model`.
    """
    model: str | None = Field(None, min_length=1)
    """A pretrained model: its name on the Hugging Face hub, or a folder. Only safetensors are
    loaded, and none of its code is run. A folder counts by its content, so moving it recomputes
    nothing. Such a learner takes the objectives `next_symbol` and `answer`.
    """
    revision: str | None = Field(None, min_length=1)
    """The branch, tag or commit of a `model` on the hub. Null means `main`. A study keeps the
    commit that this stood for when it was first planned, in `results/revisions.json`.
    """
    examples: int | Literal["all"] = 0
    """How many training strings a pretrained `model` reads before each string that it scores. They
    are the first of the training set, and `all` is the whole of it.
    """
    tokens: dict[str, str] = {}  # noqa: RUF012
    """Other names for symbols, such as `{push: x}`. A pretrained `model` reads a symbol as the
    token for a space and its name, so that must be one token.
    """

    neutral: ClassVar[Mapping[str, object]] = {
        "config": None,
        "model": None,
        "revision": None,
        "examples": 0,
        "tokens": {},
    }
    # Declaring the inherited setting as a class variable removes it from this learner's settings.
    hidden_size: ClassVar[None] = None  # type: ignore[misc]
    fast_paths: ClassVar[Mapping[Backend, Collection[str]]] = {"torch": ("config",)}
    libraries: ClassVar[tuple[str, ...]] = ("transformers",)
    saving_advice: ClassVar[str] = (
        "use the version of transformers that trained it, which the checkpoint's facts record"
    )

    @classmethod
    def _hint(cls, unknown: str) -> str:
        return f"the architecture's own settings go under config; {super()._hint(unknown)}"

    @classmethod
    def parse(cls, values: object, place: str = "") -> Any:
        """Return validated settings, which are a `PretrainedLearner` if they have a `model`."""
        has_model = isinstance(values, Mapping) and values.get("model") is not None
        if has_model and cls is HuggingFaceLearner:
            return PretrainedLearner.parse(values, place)
        return super().parse(values, place)

    @field_validator("model", mode="before")
    @classmethod
    def _path_as_text(cls, model: object) -> object:
        return os.fspath(model) if isinstance(model, os.PathLike) else model

    @field_validator("examples", mode="before")
    @classmethod
    def _all_or_a_count(cls, value: object) -> object:
        if value != "all" and not str(value).isdecimal():
            raise FslmError(f"must be all or a whole number from 0, got {short_repr(value)}")
        return value

    @field_validator("tokens", mode="before")
    @classmethod
    def _names_as_text(cls, tokens: object) -> object:
        """Keep a number's spelling, since YAML reads the symbol 0 as a number."""
        if not isinstance(tokens, Mapping):
            return tokens
        return {as_text(symbol): as_text(name) for symbol, name in tokens.items()}

    @model_validator(mode="after")
    def _config_or_model(self) -> Self:
        if (self.config is None) == (self.model is None):
            raise FslmError(
                "give either model, as in model: distilbert/distilgpt2, or config, as in "
                "config: {model_type: llama}"
            )
        for name in ("revision", "examples", "tokens"):
            if self.model is None and getattr(self, name):
                raise FslmError(f"{name} is a setting of a pretrained model, and not of a config")
        if self.model is not None and (self.init or self.pretrain):
            raise FslmError(_NO_OTHER_START)
        return self

    @field_validator("config")
    @classmethod
    def _check_keys(cls, config: dict[str, JsonValue] | None) -> dict[str, JsonValue] | None:
        if config is None:
            return None
        if not isinstance(config.get("model_type"), str):
            raise FslmError("name the architecture, as in model_type: llama")
        for key in config:
            if key in _REFUSED_KEYS:
                raise FslmError(f"leave out {key}, since {_REFUSED_KEYS[key]}")
        return config

    @model_validator(mode="after")
    def _require_transformers(self) -> Self:
        if find_spec("transformers") is None:
            raise FslmError(
                "kind huggingface needs the package transformers; install it with "
                "pip install 'fslm[huggingface]'"
            )
        return self

    def sized_like(self, recipe: Mapping[str, Any], facts: Mapping[str, Any]) -> Self:
        if self.model is not None or "model" in recipe:
            raise FslmError(_NO_OTHER_START)
        return super().sized_like(recipe, facts)

    def undecided(self) -> set[str]:
        """Return no settings, since there is no output size D for a study to draw."""
        return set()

    def check_size(self, symbols: int) -> None:
        """Do nothing, since the parameters are counted when the network is built."""

    def network(self, vocabulary: int) -> "nn.Module":
        from fslm.learners.huggingface.configs import make_config
        from fslm.learners.huggingface.network import CausalNetwork, new_model

        assert self.config is not None
        return CausalNetwork(new_model(make_config(self.config, vocabulary)))

    @classmethod
    def cautions(cls, recipe: Mapping[str, Any], facts: Mapping[str, Any]) -> Iterator[str]:
        yield from super().cautions(recipe, facts)
        if recipe.get("examples") and recipe["epochs"]:
            yield (
                "it was fine-tuned as well as given examples, and its training steps read no "
                "examples; set epochs: 0 to measure in-context learning alone"
            )
        if facts.get("unknown_tokens"):
            names = format_names(facts["unknown_tokens"])
            yield f"tokens had no effect on {names}, since the alphabet has no such symbol"

    def model_facts(self, alphabet: Sequence[str]) -> dict[str, Any]:
        # A model that is trained outside a study has no provenance, so the version is a fact too.
        return {"transformers": metadata.version("transformers")}


class PretrainedLearner(HuggingFaceLearner):
    """The learner that `HuggingFaceLearner.parse` returns for settings that have a `model`."""

    model: str = Field(min_length=1)

    capabilities: ClassVar[LearnerCapability] = (
        HuggingFaceLearner.capabilities | LearnerCapability.OWN_VOCABULARY
    )
    # The labels of the other objectives are never read, so no example could show them.
    objectives: ClassVar[frozenset[Objective]] = frozenset({"next_symbol", "answer"})
    fast_paths: ClassVar[Mapping[Backend, Collection[str]]] = {
        "torch": ("model", "revision", "examples", "tokens")
    }

    # This is `model` with a folder's path replaced by the hash of its content. `pinned` sets it.
    _fixed_model: str | None = PrivateAttr(None)

    @property
    def source(self) -> "Source":
        """The model's files. The settings must be pinned, or come from a recipe."""
        from fslm.learners.huggingface.source import Source

        return Source(self._fixed_model or self.model, self.revision)

    def pinned(self, results: Path | None) -> Self:
        from fslm.learners.huggingface.source import Source, read_config

        with error_context("model"):
            source = Source.resolve(self.model, self.revision, results)
            folder = source.folder_at_hand()
            if folder:
                with error_context(self.model):
                    read_config(folder)
        pinned = self.model_copy(update={"revision": source.commit})
        pinned._fixed_model = source.model
        # A setting that the user left out must stay so, or a sweep of models would seem to sweep
        # their commits too.
        pinned.model_fields_set.intersection_update(self.model_fields_set)
        return pinned

    def recipe(self) -> dict[str, Any]:
        return super().recipe() | {"model": self._fixed_model or self.model}

    def pins(self) -> dict[str, Any]:
        return {"model": self.source.model, "revision": self.source.commit}

    def _examples_in(self, training: Strings) -> Strings:
        count = len(training) if self.examples == "all" else self.examples
        if count > len(training):
            raise FslmError(
                f"examples is {count:,}, but the data has only "
                f"{format_count(len(training), 'training string')}"
            )
        return plain_strings(training).take(np.arange(count))

    def check_strings(self, training: Strings, longest: int, cause: str) -> None:
        from fslm.learners.huggingface.source import context_size, read_config
        from fslm.learners.huggingface.vocabulary import token_ids

        examples = self._examples_in(training)
        folder = self.source.folder_at_hand()
        if folder is None:
            return
        token_ids(folder, training.alphabet, self.tokens)
        limit = context_size(read_config(folder))
        if limit is None:
            return
        reads = f"the model reads at most {limit:,} tokens"
        if longest > limit:
            raise FslmError(f"{reads}, but with {cause} a string may take {longest:,}")
        taken = np.cumsum(examples.lengths + 1)  # Each example ends with a newline.
        fitting = np.count_nonzero(taken + longest <= limit)
        if fitting < len(examples):
            raise FslmError(
                f"{reads}, but its examples take {taken[-1]:,}, and with {cause} a string may take "
                f"{longest:,} more; {fitting:,} of the {len(examples):,} examples would fit"
            )

    def network(self, vocabulary: int) -> "PretrainedNetwork":
        from fslm.learners.huggingface.pretrained import PretrainedNetwork

        with error_context("model"):
            return PretrainedNetwork.of(self.source, fine_tuned=self.epochs > 0)

    def start(self, strings: Strings, seed: int) -> "nn.Module":
        from fslm.learners.huggingface.vocabulary import token_ids

        with error_context("model"):
            folder = self.source.folder()
        # Planning has checked this, unless it lacked the files or could not draw the strings.
        self.check_strings(strings, int(strings.token_counts.max()), "these training strings")
        network = self.network(len(strings.alphabet) + 1)
        if self.epochs > 0:
            parameters = sum(parameter.numel() for parameter in network.parameters())
            limits.check("the number of parameters to fine-tune", parameters, limits.PARAMETERS)
        ids = token_ids(folder, strings.alphabet, self.tokens)
        with error_context("model"):
            network.set_context(ids, self._examples_in(strings))
        return network

    def unpadded_loss(self, network: "nn.Module", strings: Strings) -> Loss:
        from fslm.learners.plugins.grouping import Costs, grouped_loss

        # The costs are not measured, since that would take a second copy of the weights.
        costs = Costs(call=_TOKENS_AS_COSTLY_AS_A_CALL, time_step=0, token=1)
        return partial(grouped_loss, network, costs)

    def seconds(self, strings: int, tokens: float) -> float:
        # The cost of scoring is derived from this, so it is not zero even with no epochs.
        return _TRAINING_SECONDS_PER_TOKEN * max(1, self.epochs) * tokens

    def megabytes(self) -> float:
        from fslm.learners.huggingface.source import read_config, rough_parameters

        folder = self.source.folder_at_hand()
        if folder is None:
            return 0
        copies = _COPIES_TO_FINE_TUNE if self.epochs > 0 else _COPIES_TO_SCORE
        return copies * _MEGABYTES_PER_PARAMETER * rough_parameters(read_config(folder))

    def check_round_trip(self, model: LearnedModel, strings: Strings) -> None:
        # A copy is not restored here, since the weights can be large and fslm itself saves them.
        model.fingerprint = take_fingerprint(model, strings.cut_at(_FINGERPRINT_TOKENS), count=1)

    def model_facts(self, alphabet: Sequence[str]) -> dict[str, Any]:
        facts = super().model_facts(alphabet)
        # Such a name is not refused, since a study's languages share one `tokens`.
        unknown = sorted(self.tokens.keys() - set(map(str, alphabet)))
        if unknown:
            facts["unknown_tokens"] = unknown
        return facts

    def model_class(self) -> type["NeuralModel"]:
        from fslm.learners.huggingface.pretrained import PretrainedModel

        return PretrainedModel
