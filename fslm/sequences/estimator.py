"""The spectral learner for sequences of vectors, with scikit-learn's habits."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field

from fslm.core import limits
from fslm.core.errors import FslmError, suggestion
from fslm.core.settings import Settings
from fslm.sequences.alternating import learn_in_train_form
from fslm.sequences.inputs import by_length, real_array
from fslm.sequences.recovery import Measurements, free_parameters, recover
from fslm.sequences.refinement import Examples, refine, squared_error
from fslm.sequences.weighted import WeightedAutomaton

_REFINEMENT_STEPS = 500


class _Parameters(Settings):
    states: int = Field(ge=1)
    basis_length: int = Field(ge=1, le=100)
    recovery: Literal["least_squares", "nuclear_norm", "iht", "tiht", "tensor_train"]
    ridge: float = Field(ge=0)
    refine: bool
    seed: int = Field(ge=0)


class SpectralRNN:
    """A linear second-order RNN, from examples of the lengths L, 2L and 2L + 1.

    L is `basis_length`. Examples of other lengths serve refinement only. After `fit`,
    `automaton_` is the model, `refined_` says whether refinement was kept, and
    `training_error_` is the squared error on the examples, relative to that of predicting zero.
    """

    def __init__(
        self,
        states: int = 5,
        basis_length: int = 2,
        recovery: str = "least_squares",
        ridge: float = 0.0,
        refine: bool = False,
        seed: int = 0,
    ) -> None:
        self.states = states
        self.basis_length = basis_length
        self.recovery = recovery
        self.ridge = ridge
        self.refine = refine
        self.seed = seed

    def __repr__(self) -> str:
        return f"SpectralRNN({', '.join(f'{k}={v!r}' for k, v in self.get_params().items())})"

    def __sklearn_tags__(self) -> Any:
        # Only scikit-learn calls this, so it is installed.
        from sklearn import utils  # type: ignore[import-not-found,unused-ignore]

        targets = utils.TargetTags(required=True, multi_output=True)
        return utils.Tags("regressor", targets, regressor_tags=utils.RegressorTags())

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _Parameters.model_fields}

    def set_params(self, **params: Any) -> Self:
        for name in params.keys() - self.get_params().keys():
            raise FslmError(f"{name}: unknown parameter; {suggestion(name, self.get_params())}")
        vars(self).update(params)
        return self

    def fit(self, sequences: Iterable[Any], outputs: Any) -> Self:
        """`sequences` holds arrays [length, dimension]; `outputs` is [N] or [N, outputs]."""
        settings = _Parameters.parse(self.get_params())
        groups = by_length(sequences)
        targets = _checked_outputs(outputs, sum(len(group.indices) for group in groups.values()))
        table = targets.reshape(len(targets), -1)
        examples = {n: Examples(inputs, table[indices]) for n, (indices, inputs) in groups.items()}
        _check_feasible(settings, examples)
        start = automaton = _spectral_solution(settings, examples)
        if settings.refine:
            automaton = _refined(start, examples, settings.seed)
        self.refined_ = automaton is not start
        self.training_error_ = squared_error(automaton, list(examples.values())) / float(
            np.sum(table**2)
        )
        if self.training_error_ >= 1:
            warnings.warn(
                "the model fits its examples no better than predicting zero (relative error "
                f"{self.training_error_:.3g}); try more examples, fewer states, ridge or refine",
                stacklevel=2,
            )
        final = automaton.final.reshape(automaton.states, *targets.shape[1:])
        self.automaton_ = WeightedAutomaton(automaton.initial, automaton.transitions, final)
        return self

    def predict(self, sequences: Iterable[Any]) -> np.ndarray:
        """At any length; shaped as the outputs given to `fit` were."""
        if not hasattr(self, "automaton_"):
            raise FslmError("this SpectralRNN is not fitted yet; call fit first")
        return self.automaton_(sequences)

    def score(self, sequences: Iterable[Any], outputs: Any) -> float:
        """R², averaged over the outputs. A constant output scores 1 if it is met, and else 0."""
        predicted = self.predict(sequences)
        targets = _checked_outputs(outputs, len(predicted)).reshape(len(predicted), -1)
        predicted = predicted.reshape(len(predicted), -1)
        if targets.shape != predicted.shape:
            raise FslmError(f"the model has {predicted.shape[1]} outputs, not {targets.shape[1]}")
        error, spread = np.mean((targets - predicted) ** 2, axis=0), targets.var(axis=0)
        unexplained = np.divide(error, spread, out=np.sign(error), where=spread > 0)
        return float(1 - unexplained.mean())


def _checked_outputs(outputs: Any, count: int) -> np.ndarray:
    if not count:
        raise FslmError("there are no sequences")
    targets = real_array(outputs, "outputs")
    if targets.ndim not in (1, 2) or len(targets) != count or not targets.size:
        raise FslmError(
            f"outputs has the shape {targets.shape}; for {count} sequences it must be "
            f"[{count}] or [{count}, outputs]"
        )
    return targets


def _lengths(basis_length: int) -> tuple[int, int, int]:
    return basis_length, 2 * basis_length, 2 * basis_length + 1


def _check_feasible(settings: _Parameters, examples: Mapping[int, Examples]) -> None:
    lengths, method = _lengths(settings.basis_length), settings.recovery
    if missing := [length for length in lengths if length not in examples]:
        possible = [n for n in examples if n and all(m in examples for m in _lengths(n))]
        raise FslmError(
            f"basis_length {lengths[0]} needs sequences of the lengths {list(lengths)}, and none "
            f"has length {' or '.join(map(str, missing))}; add some"
            + (f", or set basis_length to {possible[-1]}" if possible else "")
        )
    dimension, outputs = examples[lengths[0]].inputs.shape[2], examples[lengths[0]].outputs.shape[1]
    if settings.states > (rows := dimension ** lengths[0]):
        raise FslmError(
            f"states: {settings.states} is above the Hankel matrix's rank, which is at most "
            f"{dimension}^{lengths[0]} = {rows}; ask for {rows} or fewer, or raise basis_length"
        )
    unknowns, count = dimension ** lengths[-1], len(examples[lengths[-1]].inputs)
    if method == "tensor_train":
        core = settings.states * max(dimension * settings.states, outputs)
        limits.check("the size of a core, states² × dimension,", core, limits.CORE_ENTRIES)
    elif unknowns * max(outputs, min(count, unknowns)) > limits.DENSE_ENTRIES:
        raise FslmError(
            f"the dense Hankel tensor has {dimension}^{lengths[-1]} entries an output, and "
            f"solving for it would take a matrix past the limit of {limits.DENSE_ENTRIES:,} "
            "entries; use recovery='tensor_train', or a lower basis_length"
        )
    for length in reversed(lengths):
        sizes, count = [dimension] * length + [outputs], len(examples[length].inputs)
        needed, fewest = (
            -(-free_parameters(name, sizes, settings.states) // outputs)
            for name in (method, "tiht")
        )
        if count < needed and not settings.ridge:
            raise FslmError(
                f"too few examples of length {length}: {method} needs at least {needed}, and "
                f"there are {count}; add more, or set ridge above 0"
                + (f", or use recovery='tiht', which needs {fewest}" if count >= fewest else "")
            )
    if not examples[lengths[1]].outputs.any():
        raise FslmError(
            f"every output at length {lengths[1]} is zero: the Hankel matrix has rank 0"
        )


def _spectral_solution(
    settings: _Parameters, examples: Mapping[int, Examples]
) -> WeightedAutomaton:
    length, states, ridge = settings.basis_length, settings.states, settings.ridge
    if settings.recovery == "tensor_train":
        return learn_in_train_form(examples, length, states, ridge, settings.seed)
    short, even, odd = (
        recover(settings.recovery, Measurements(*examples[n]), states, ridge)
        for n in _lengths(length)
    )
    return from_tensors(short, even, odd, states)


def from_tensors(
    short: np.ndarray, even: np.ndarray, odd: np.ndarray, states: int
) -> WeightedAutomaton:
    """From H(L), H(2L) and H(2L+1), each as [entries, outputs]."""
    side, outputs = short.shape
    block, shifted = even.reshape(side, side, outputs), odd.reshape(side, -1, side, outputs)
    return WeightedAutomaton.from_hankel(block, shifted, short, short, states=states)


def _refined(
    start: WeightedAutomaton, examples: Mapping[int, Examples], seed: int
) -> WeightedAutomaton:
    generator = np.random.default_rng(seed)
    train, validation = [], []
    for group in examples.values():
        held_out, kept = np.split(
            generator.permutation(len(group.inputs)), [len(group.inputs) // 10]
        )
        train.append(group.take(kept))
        validation.append(group.take(held_out))
    return refine(start, train, validation, _REFINEMENT_STEPS)
