"""The spectral learner's settings."""

from collections.abc import Mapping, Sequence
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from fslm.core import limits
from fslm.core.strings import Strings
from fslm.learners.base import LearnedModel, Learner


class Spectral(Learner):
    kind: Literal["spectral"] = "spectral"
    statistics: Literal["substring", "prefix", "suffix", "string"] = "substring"
    # Each of these three is chosen on held-out training strings, unless it is given.
    basis: int | None = Field(None, ge=1, le=5000)
    rank: int | None = Field(None, ge=1, le=1000)
    floor: float | None = Field(None, ge=1e-12, le=1)
    refine: bool = True
    steps: int = Field(500, ge=1, le=1_000_000)
    learning_rate: float = Field(0.005, gt=0, le=1)
    seed: int = Field(0, ge=0)

    neutral: ClassVar[Mapping[str, object]] = {"seed": 0}

    def check_size(self, symbols: int) -> None:
        limits.check(
            "for spectral learning, the number of symbols", symbols, limits.SPECTRAL_SYMBOLS
        )
        limits.check("symbols × rank²", symbols * (self.rank or 1) ** 2, limits.SPECTRAL_WEIGHTS)

    def _fit(self, strings: Strings, seed: int, validation: Strings | None) -> LearnedModel:
        from fslm.learners.spectral.fitting import fit

        return fit(self, strings, seed, validation)

    def restore(self, alphabet: Sequence[str], weights: Mapping[str, np.ndarray]) -> LearnedModel:
        from fslm.learners.spectral.model import SpectralModel

        return SpectralModel.restored(self, alphabet, weights)

    def seconds(self, strings: int, tokens: float) -> float:
        return 0.5 + tokens * 5e-6 + self.refine * self.steps * min(tokens, 6_000) * 1.2e-6
