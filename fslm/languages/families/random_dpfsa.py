"""The paper's random deterministic automata of rank R."""

from collections.abc import Iterator, Mapping
from itertools import product
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from fslm.core import limits
from fslm.core.errors import FslmError
from fslm.core.settings import Sizes, as_list
from fslm.languages.automata.probabilistic import Automaton
from fslm.languages.base import Family, Spec

_GRID = [2, 4, 8, 16, 32]
_PREVIEWED_ARCS = 2_048


def random_dpfsa(
    states: int,
    symbols: int,
    rank: int | None = None,
    *,
    seed: int = 0,
    replicate: int = 0,
    logit_sd: float = 2.0,
) -> Automaton:
    """One random successor for each state and symbol, and normal logits cut to `rank` by SVD.

    Automata that differ only in rank share their topology and their uncut logits.
    """
    most = min(states, symbols)
    rank = most if rank is None else rank
    if not 1 <= rank <= most:
        raise FslmError(f"rank must lie between 1 and min(states, symbols) = {most}, got {rank}")
    limits.check("states × symbols", states * symbols, limits.STATES_TIMES_SYMBOLS)
    generator = np.random.default_rng([seed, states, symbols, replicate])
    targets = generator.integers(states, size=states * symbols)
    uncut = generator.normal(0, logit_sd, (symbols + 1, states))
    left, values, right = np.linalg.svd(uncut, full_matrices=False)
    logits = (left[:, :rank] * values[:rank]) @ right[:rank]
    weights = np.exp(logits - logits.max(axis=0))
    weights /= weights.sum(axis=0)
    source, symbol = np.divmod(np.arange(states * symbols), symbols)
    arcs = (source, symbol, targets, weights[symbol, source])
    alphabet = [str(number) for number in range(symbols)]
    return Automaton(alphabet, np.eye(1, states)[0], weights[-1], arcs, logits=logits)


def _all_or_list(value: object) -> object:
    return "all" if isinstance(value, str) and value.lower() == "all" else as_list(value)


class RandomDPFSA(Family):
    family: str = "random_dpfsa"
    states: Sizes = _GRID
    symbols: Sizes = _GRID
    ranks: Annotated[Sizes | Literal["all"], BeforeValidator(_all_or_list)] = "all"
    replicates: int = Field(81, ge=1)
    logit_sd: float = Field(2.0, gt=0, le=20)

    @model_validator(mode="after")
    def _check_grid(self) -> Self:
        largest = max(self.states) * max(self.symbols)
        limits.check("states × symbols", largest, limits.STATES_TIMES_SYMBOLS)
        limits.check("the number of cells", len(self.states) * len(self.symbols), limits.AUTOMATA)
        most = min(max(self.states), max(self.symbols))
        if self.ranks != "all" and max(self.ranks) > most:
            raise FslmError(
                f"ranks: no cell allows rank {max(self.ranks)}; a rank is at most "
                f"min(states, symbols), which reaches {most}"
            )
        return self

    def _cells(self) -> Iterator[dict[str, int]]:
        for states, symbols in product(self.states, self.symbols):
            most = min(states, symbols)
            powers = [2**exponent for exponent in range(most.bit_length())]
            for rank in powers if self.ranks == "all" else self.ranks:
                if rank <= most:
                    yield {"states": states, "symbols": symbols, "rank": rank}

    def count(self) -> int:
        return self.replicates * sum(1 for _ in self._cells())

    def specs(self, seed: int) -> Iterator[Spec]:
        cells = [(cell, " ".join(f"{k}={v}" for k, v in cell.items())) for cell in self._cells()]
        spread = "" if self.logit_sd == 2 else f" logit_sd={self.logit_sd:g}"
        # Not itertools.product, which would list the replicates before their limit is checked.
        for replicate, (cell, name) in (
            (r, cell) for r in range(self.replicates) for cell in cells
        ):
            recipe = {"family": self.family, **cell, "replicate": replicate, "seed": seed}
            recipe["logit_sd"] = self.logit_sd
            group = f"{cell['states']}x{cell['symbols']}#{replicate}"
            length = 5 + 1.5 * cell["symbols"]
            yield Spec(f"{name}{spread} replicate={replicate}", recipe, replicate, group, length)

    def preview(self, spec: Spec) -> Automaton | None:
        small = spec.recipe["states"] * spec.recipe["symbols"] <= _PREVIEWED_ARCS
        return self.generate(spec.recipe) if small else None

    @classmethod
    def generate(cls, recipe: Mapping[str, Any], source: str | None = None) -> Automaton:
        return random_dpfsa(**{name: value for name, value in recipe.items() if name != "family"})
