"""A user's torch module, trained by fslm."""

from collections.abc import Collection, Mapping
from functools import partial
from typing import TYPE_CHECKING, ClassVar, Literal

from fslm.core import limits
from fslm.core.errors import FslmError
from fslm.core.strings import Strings
from fslm.learners.base import LearnedModel
from fslm.learners.neural.settings import Backend, Loss, NeuralLearner, Shapes
from fslm.learners.plugins.probe import take_probe
from fslm.learners.plugins.settings import PluginSettings

if TYPE_CHECKING:
    from torch import nn


class ModuleLearner(PluginSettings, NeuralLearner):
    """Builds `Class(vocabulary, hidden_size, **options)`."""

    kind: Literal["module"] = "module"

    fast_paths: ClassVar[Mapping[Backend, Collection[str]]] = {
        "torch": ("class_name", "source_sha256", "imports_sha256", "options")
    }
    saving_advice: ClassVar[str] = (
        "keep every tensor as a parameter or with register_buffer, and draw nothing at random "
        "once it is in eval mode"
    )

    def parameter_shapes(self, vocabulary: int) -> Shapes:
        return {}  # planning runs no code, so `network` counts them

    def network(self, vocabulary: int) -> "nn.Module":
        from torch import nn

        with self.blamed():
            network = self.instance(vocabulary=vocabulary, hidden_size=self.hidden_size)
            if not isinstance(network, nn.Module):
                raise FslmError("it is not a torch.nn.Module; for other learners use kind: custom")
            sizes = (p.numel() for p in network.parameters() if not nn.parameter.is_lazy(p))
            limits.check("the number of parameters", sum(sizes), limits.PARAMETERS)
            return network

    def start(self, strings: Strings, seed: int) -> "nn.Module":
        from fslm.learners.plugins.module_checks import check_network

        vocabulary = len(strings.alphabet) + 1
        network = self.network(vocabulary)
        with self.blamed():
            check_network(self.network(vocabulary), vocabulary, int(strings.token_counts.max()))
        return network

    def unpadded_loss(self, network: "nn.Module", strings: Strings) -> Loss:
        import torch

        from fslm.learners.plugins.grouping import costs_of, grouped_loss

        vocabulary, longest = len(strings.alphabet) + 1, int(strings.token_counts.max())
        with torch.random.fork_rng(devices=[]), self.blamed():
            torch.default_generator.manual_seed(0)
            costs = costs_of(self.network(vocabulary).train(), vocabulary, longest)
        return partial(grouped_loss, network, costs)

    def check_restored(self, model: LearnedModel) -> None:
        import torch

        if model.probe is None:  # format 1 has none, so load it again, under other random draws
            with torch.random.fork_rng(devices=[]):
                torch.rand(1)
                again = self.restore(model.alphabet, model.weights())
            model.probe = take_probe(
                again, Strings.of([[a] for a in model.alphabet] or [[]], model.alphabet)
            )
        super().check_restored(model)

    def seconds(self, strings: int, tokens: float) -> float:
        return 4e-5 * self.epochs * tokens
