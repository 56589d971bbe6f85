"""This module holds the plug-in learner that trains a user's torch module.

A *plug-in* is a learner whose code comes from a user's file. Every call into that code is made
inside `attribute_errors`, which adds the user's file and line to any error.
"""

from collections.abc import Collection, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from pydantic import Field, PrivateAttr, model_validator

from fslm.core import limits
from fslm.core.errors import FslmError
from fslm.core.strings import Strings
from fslm.learners.base import LearnedModel
from fslm.learners.neural.budget import BudgetedLearner
from fslm.learners.neural.settings import Backend
from fslm.learners.plugins.fingerprint import take_fingerprint
from fslm.learners.plugins.foreign import ForeignNetworkLearner
from fslm.learners.plugins.settings import HASHES, PluginSettings

if TYPE_CHECKING:
    from torch import nn

_WIDEST = 8_192  # the greatest width that a budget of parameters can pick
# A class that works at none of this many consecutive widths is taken to work at no width.
_WIDTHS_TRIED = 128


class ModuleLearner(PluginSettings, ForeignNetworkLearner, BudgetedLearner):
    """Your own torch module, which fslm trains like one of its own networks.

    Give its Python file as `path`. fslm builds `Class(vocabulary, hidden_size, **options)`. Its
    `forward(tokens)` returns logits [batch, time, vocabulary]: alone, first in a tuple or list, or
    under the key or attribute `logits`. It may be called on parts of a batch, to save padding. It
    is refused if it looks ahead, gives the wrong shape, or scores differently after saving and
    loading.
    """

    kind: Literal["module"] = "module"
    """The name that selects this learner."""
    parameters: int | None = Field(None, ge=1, le=limits.PARAMETERS)
    """A budget of parameters, for a class that takes the argument `width`. fslm passes it the width
    at which the network is nearest to this number, so leave `width` out of `options`. Widths at
    which the class raises an error are passed over. A budget that would be missed by more than 25%
    is refused. With null, only the `options` decide the size.
    """

    # Beside the plain reference loop, only the training loop called `torch` can train a user's
    # network. These are the settings of this class that it supports.
    fast_paths: ClassVar[Mapping[Backend, Collection[str]]] = {
        "torch": ("class_name", *HASHES, "options", "parameters")
    }
    saving_advice: ClassVar[str] = (
        "keep every tensor as a parameter or with register_buffer, and draw nothing at random "
        "once it is in eval mode"
    )
    # Version 1 kept any weights that the constructor loads.
    control_version: ClassVar[int] = 2

    # This is set once a budget has been replaced by a width.
    _width_is_from_budget: bool = PrivateAttr(False)

    @model_validator(mode="after")
    def _budget_or_width_option(self) -> Self:
        if self.parameters and "width" in self.options:
            raise FslmError("parameters picks options.width, so give only one of them")
        return self

    def for_alphabet(self, symbols: int) -> Self:
        """Return these settings unchanged, since planning must not run the user's code."""
        return self

    def for_training(self, symbols: int) -> Self:
        """Return these settings with the budget replaced by the width that comes nearest to it."""
        if not self.parameters:
            return self
        sized = super().for_alphabet(symbols)
        sized._width_is_from_budget = True
        return sized

    def sized_like(self, recipe: Mapping[str, Any], facts: Mapping[str, Any]) -> Self:
        sized = super().sized_like(recipe, facts)
        sized._width_is_from_budget = "width" in facts
        return sized

    def _fit_budget(self, vocabulary: int) -> Self:
        sized = cache(lambda width: self._at_usable_width(width, vocabulary))
        # Each width that is tried builds a network, so the search doubles its way up from the
        # smallest. It then never builds one that is many times larger than the budget.
        assert self.parameters
        widest = 1
        while widest < _WIDEST and sized(widest)._counted_size(vocabulary) < self.parameters:
            widest *= 2
        return self._nearest_to_budget(sized, range(max(1, widest // 2), widest + 1), vocabulary)

    def _at_width(self, width: int) -> Self:
        return self.model_copy(update={"options": {**self.options, "width": width}})

    def _at_usable_width(self, least: int, vocabulary: int) -> Self:
        """Return these settings at the first width from `least` on at which the class works.

        A class may need a multiple of its number of heads, for example.
        """
        errors = []
        for width in range(least, least + _WIDTHS_TRIED):
            sized = self._at_width(width)
            try:
                sized._counted_size(vocabulary)
            except FslmError as error:
                errors.append(error)
            else:
                return sized
        raise FslmError(
            f"parameters: no width from {least} to {width} works; at {width}, {errors[-1]}"
        )

    def _counted_size(self, vocabulary: int) -> int:
        """Build the network and call it once, and return its number of parameters."""
        import torch

        with torch.random.fork_rng(devices=[]), torch.no_grad(), self.attribute_errors():
            network = self.network(vocabulary).eval()
            # The call shows whether the width works, and gives a lazy layer its weights.
            network(torch.zeros(2, 2, dtype=torch.int64))
            return sum(parameter.numel() for parameter in network.parameters())

    @property
    def _picked_width(self) -> object:
        return self.options["width"]

    def model_facts(self, alphabet: Sequence[str]) -> dict[str, Any]:
        return {"width": self._picked_width} if self._width_is_from_budget else {}

    def network(self, vocabulary: int) -> "nn.Module":
        from torch import nn

        with self.attribute_errors():
            network = self.instance(vocabulary=vocabulary, hidden_size=self.hidden_size)
            if not isinstance(network, nn.Module):
                raise FslmError("it is not a torch.nn.Module; for other learners use kind: custom")
            sizes = (p.numel() for p in network.parameters() if not nn.parameter.is_lazy(p))
            limits.check("the number of parameters", sum(sizes), limits.PARAMETERS)
            return network

    def control_network(self, vocabulary: int, seed: int) -> "nn.Module":
        from fslm.learners.plugins.reinitialising import newly_initialised

        reads_files = self.files_sha256 is not None
        return newly_initialised(lambda: self.network(vocabulary), seed, reads_files)

    def check_restored(self, model: LearnedModel) -> None:
        import torch

        if model.fingerprint is None:
            # The oldest checkpoints (format 1) have no fingerprint. Such a model is instead
            # compared with a second copy, loaded with the random generator in another state.
            with torch.random.fork_rng(devices=[]):
                torch.rand(1)
                again = self.restore(model.alphabet, model.weights())
            strings = [[symbol] for symbol in model.alphabet] if model.alphabet else [[]]
            model.fingerprint = take_fingerprint(again, Strings.of(strings, model.alphabet))
        super().check_restored(model)
