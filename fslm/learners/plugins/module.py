"""A user's torch module, trained by fslm."""

from typing import TYPE_CHECKING, Literal

from fslm.core.errors import FslmError
from fslm.core.strings import Strings
from fslm.learners.neural.settings import NeuralLearner
from fslm.learners.plugins.settings import PluginSettings

if TYPE_CHECKING:
    from torch import nn


class ModuleLearner(PluginSettings, NeuralLearner):
    """Builds `Class(vocabulary, hidden_size, **options)`."""

    kind: Literal["module"] = "module"

    @property
    def output_size(self) -> None:
        return None  # nothing makes the module honour hidden_size

    def network(self, vocabulary: int) -> "nn.Module":
        from torch import nn

        with self.blamed():
            network = self.user_class()(vocabulary, self.hidden_size, **self.options)
            if not isinstance(network, nn.Module):
                raise FslmError("it is not a torch.nn.Module; for other learners use kind: custom")
            return network

    def start(self, strings: Strings, seed: int) -> "nn.Module":
        from fslm.learners.plugins.module_checks import check_network

        vocabulary = len(strings.alphabet) + 1
        network = self.network(vocabulary)
        with self.blamed():
            check_network(self.network(vocabulary), vocabulary, int(strings.token_counts.max()))
        return network

    def seconds(self, strings: int, tokens: float) -> float:
        return 4e-5 * self.epochs * tokens
