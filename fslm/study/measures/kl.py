"""The KL. Its file repeats its parents' facts, so that a report needs none of them."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from pydantic import Field

from fslm.core import limits
from fslm.core.errors import FslmError
from fslm.study.measures.base import Measure
from fslm.study.measures.floor import floor_for_kl_file

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from fslm.report.panels import Picture
    from fslm.study.inputs import Inputs

_CURVE_POINTS = 40


class KL(Measure):
    strings: int = Field(2_000, ge=2, le=limits.STRINGS)

    stage: ClassVar[str] = "evaluate"
    columns: ClassVar[tuple[str, ...]] = (
        *("kl", "kl_se", "kl_per_token", "kl_test", "kl_test_se"),
        *("test_entropy", "test_cross_entropy", "mean_length", "capacity_floor"),
    )
    unlisted: ClassVar[tuple[str, ...]] = (
        *("loss_curve", "training_steps", "kl_by_position", "tokens_by_position"),
    )

    def cost(self, seconds_per_string: float, length: float, test: int) -> tuple[float, float]:
        scored = self.strings + test
        return 0.1 + 0.2 * seconds_per_string * scored, length * scored

    @classmethod
    def compute(cls, recipe: Mapping[str, Any], inputs: "Inputs") -> dict[str, Any]:
        from fslm.evaluation.scores import score_model

        truth, model, longest = inputs.language.model, inputs.model, recipe["max_length"]
        fresh = truth.sample(recipe["strings"], inputs.seed_for("evaluation"), longest)
        values = score_model(truth, model, fresh, inputs.dataset.test)
        if not np.isfinite([values["kl"], values["kl_test"] or 0]).all():
            raise FslmError(
                "the KL is infinite: the model gives no probability to a possible symbol"
            )
        return {
            **values,
            "capacity_floor": floor_for_kl_file(truth, model.learner, longest),
            "loss_curve": _thinned(model.loss_curve),
            "training_steps": len(model.loss_curve),
            **{stage: parent.record["facts"] for stage, parent in inputs.parents.items()},
        }

    @classmethod
    def row(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        backend = values["train"].get("backend", "numpy")
        return {
            **values["automaton"],
            **values["dataset"],
            **super().row(values),
            "backend": backend,
        }

    @classmethod
    def pictures(cls, table: "pd.DataFrame") -> Iterator["Picture"]:
        from fslm.report.panels import Picture

        caption = (
            "The mean KL of one prediction, over all automata. A rising line suggests that the "
            "learner loses track of the state. Late positions come only from automata with long "
            "strings, so compare learners more than positions."
        )
        yield Picture("positions", "KL by position", caption, _positions(table))


def _thinned(curve: np.ndarray) -> list[float]:
    parts = np.array_split(curve, min(_CURVE_POINTS, len(curve))) if len(curve) else []
    return [float(f"{part.mean():.5g}") for part in parts]


def _positions(table: "pd.DataFrame") -> "Figure":
    import pandas as pd

    from fslm.report import panels

    figure, [axes] = panels.grid(1, 1, 5.2, 3.3)
    drawn = []
    for _, models, look in panels.by_series(table):
        kl, tokens = (
            pd.DataFrame(models[column].tolist())
            for column in ("kl_by_position", "tokens_by_position")
        )
        drawn.append((kl * tokens).sum() / tokens.sum())
        axes.plot(drawn[-1], markersize=4, **look)
    bins = range(max(map(len, drawn)))
    names = [f"{2**b}" if b < 2 else f"{2 ** (b - 1) + 1}–{2**b}" for b in bins]
    axes.set_xticks(bins, names, rotation=45 if len(bins) > 8 else 0)
    axes.set(xlabel="position in the string", ylabel="KL (nats per token)")
    panels.log_scale(axes, "y", pd.concat(drawn))
    panels.legend(figure, table)
    return figure
