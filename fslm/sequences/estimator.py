"""This module holds the spectral learner for sequences of vectors, as a scikit-learn estimator.

A linear second-order RNN is a weighted automaton that reads vectors. Its output on a sequence of
length l is (x₁ ⊗ … ⊗ x_l) · H for a fixed tensor H, the *Hankel tensor* of that length. To
*recover* H is to estimate it from examples. An *unfolding* reshapes H into a matrix by cutting its
axes into two groups. A *tensor train* writes H as a chain of small tensors, called *cores*.
"""

import warnings
from collections.abc import Iterable, Mapping
from math import ceil
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field

from fslm.core import limits
from fslm.core.errors import FslmError, suggest_name
from fslm.core.settings import Settings
from fslm.sequences.alternating import learn_in_train_form
from fslm.sequences.inputs import by_length, real_array
from fslm.sequences.recovery import Measurements, free_parameters, recover
from fslm.sequences.refinement import Examples, refine, squared_error
from fslm.sequences.weighted import WeightedAutomaton

_REFINEMENT_STEPS = 500  # the most iterations of L-BFGS


class _Parameters(Settings):
    """The parameters of `SpectralRNN`, which are checked only by `fit`, as scikit-learn expects."""

    states: int = Field(ge=1)
    basis_length: int = Field(ge=1, le=100)
    recovery: Literal["least_squares", "nuclear_norm", "iht", "tiht", "tensor_train"]
    ridge: float = Field(ge=0)
    refine: bool
    seed: int = Field(ge=0)


class SpectralRNN:
    """A linear second-order RNN that is fitted to sequences of vectors by spectral learning.

    It needs examples of the lengths L, 2L and 2L + 1, where L is `basis_length`. It recovers a
    Hankel tensor from each of the three, and factorises them into a weighted automaton. Examples
    of other lengths serve only for refinement.

    Parameters
    ----------
    states : int
        The number of states. It is at most d^L, where d is the size of an input vector.
    basis_length : int
        The length L of the prefixes and suffixes that index the Hankel matrix.
    recovery : {"least_squares", "nuclear_norm", "iht", "tiht", "tensor_train"}
        How each Hankel tensor is found. ``"least_squares"`` needs d^l examples of the length l.
        ``"nuclear_norm"`` minimises the nuclear norm of the tensor's squarest unfolding. ``"iht"``
        is iterative hard thresholding of that unfolding, and ``"tiht"`` does the same at every cut
        of a tensor train. ``"tensor_train"`` is alternating least squares on the cores, and never
        makes a dense tensor.
    ridge : float
        The weight of a penalty on the tensor's squared norm, or for ``"nuclear_norm"`` on its
        nuclear norm. At 0, `fit` needs at least as many examples as the method has unknowns. Near
        that number, a model can fit its examples and still be wrong, so test it on others.
    refine : bool
        Whether to run L-BFGS afterwards on the examples of every length, with a tenth of them held
        out to decide when to stop. If the outputs are noisy, this is the setting that helps most.
    seed : int
        The seed that picks that tenth, and the first cores of ``"tensor_train"``.

    Attributes
    ----------
    automaton_ : WeightedAutomaton
        The fitted model.
    refined_ : bool
        Whether the result of refinement was kept.
    training_error_ : float
        The squared error on the examples, relative to that of predicting zero.

    Examples
    --------
    >>> import fslm
    >>> sequences = [[[2.0]], [[2.0], [3.0]], [[2.0], [3.0], [4.0]]]
    >>> products = [2.0, 6.0, 24.0]
    >>> model = fslm.SpectralRNN(states=1, basis_length=1).fit(sequences, products)
    >>> model.predict([[[1.0], [2.0], [3.0], [5.0]]]).round(6).tolist()
    [30.0]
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
        settings = ", ".join(f"{name}={value!r}" for name, value in self.get_params().items())
        return f"SpectralRNN({settings})"

    def __sklearn_tags__(self) -> Any:
        # Only scikit-learn calls this, so it is installed.
        from sklearn import utils  # type: ignore[import-not-found,unused-ignore]

        targets = utils.TargetTags(required=True, multi_output=True)
        return utils.Tags("regressor", targets, regressor_tags=utils.RegressorTags())

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the constructor's parameters.

        Parameters
        ----------
        deep : bool
            It has no effect, and is accepted because scikit-learn passes it.

        Returns
        -------
        dict
            Each parameter's value, by its name.

        Examples
        --------
        >>> import fslm
        >>> fslm.SpectralRNN(states=3).get_params()["states"]
        3
        """
        return {name: getattr(self, name) for name in _Parameters.model_fields}

    def set_params(self, **params: Any) -> Self:
        """Change some of the constructor's parameters, for the next `fit`.

        Parameters
        ----------
        **params
            The new values, by name.

        Returns
        -------
        SpectralRNN
            This estimator.

        Examples
        --------
        >>> import fslm
        >>> fslm.SpectralRNN().set_params(ridge=0.1).ridge
        0.1
        """
        unknown = params.keys() - self.get_params().keys()
        if unknown:
            name = next(iter(unknown))
            raise FslmError(f"{name}: unknown parameter; {suggest_name(name, self.get_params())}")
        vars(self).update(params)
        return self

    def fit(self, sequences: Iterable[Any], outputs: Any) -> Self:
        """Learn the model from examples.

        Parameters
        ----------
        sequences : iterable of arrays of shape (length, d)
            The N input sequences. Their lengths must include L, 2L and 2L + 1.
        outputs : array of shape (N,) or (N, p)
            The output for each sequence.

        Returns
        -------
        SpectralRNN
            This estimator, fitted.

        Examples
        --------
        >>> import fslm
        >>> sequences = [[[2.0]], [[2.0], [3.0]], [[2.0], [3.0], [4.0]]]
        >>> model = fslm.SpectralRNN(states=1, basis_length=1).fit(sequences, [2.0, 6.0, 24.0])
        >>> model.automaton_.states, round(model.training_error_, 6)
        (1, 0.0)
        """
        settings = _Parameters.parse(self.get_params())
        groups = by_length(sequences)
        targets = _checked_outputs(outputs, sum(len(group.indices) for group in groups.values()))
        table = targets.reshape(len(targets), -1)
        examples = {n: Examples(inputs, table[indices]) for n, (indices, inputs) in groups.items()}
        _check_feasible(settings, examples)
        start = automaton = _spectral_solution(settings, examples)
        if settings.refine:
            automaton = _refine_on_split(start, examples, settings.seed)
        self.refined_ = automaton is not start
        error = squared_error(automaton, list(examples.values()))
        self.training_error_ = error / float(np.sum(table**2))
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
        """Return the model's outputs for sequences of any length.

        Parameters
        ----------
        sequences : iterable of arrays of shape (length, d)
            The N input sequences.

        Returns
        -------
        array of shape (N,) or (N, p)
            The outputs, with as many axes as those that `fit` was given.

        Examples
        --------
        >>> import fslm
        >>> sequences = [[[2.0]], [[2.0], [3.0]], [[2.0], [3.0], [4.0]]]
        >>> model = fslm.SpectralRNN(states=1, basis_length=1).fit(sequences, [2.0, 6.0, 24.0])
        >>> model.predict([[[7.0]], [[5.0], [5.0]]]).round(6).tolist()
        [7.0, 25.0]
        """
        if not hasattr(self, "automaton_"):
            raise FslmError("this SpectralRNN is not fitted yet; call fit first")
        return self.automaton_(sequences)

    def score(self, sequences: Iterable[Any], outputs: Any) -> float:
        """Return the coefficient of determination R², averaged over the outputs.

        Parameters
        ----------
        sequences : iterable of arrays of shape (length, d)
            The N input sequences.
        outputs : array of shape (N,) or (N, p)
            The true output for each sequence.

        Returns
        -------
        float
            R², which is 1 for perfect predictions. An output that is constant scores 1 if it is
            predicted exactly, and otherwise 0.

        Examples
        --------
        >>> import fslm
        >>> sequences = [[[2.0]], [[2.0], [3.0]], [[2.0], [3.0], [4.0]]]
        >>> model = fslm.SpectralRNN(states=1, basis_length=1).fit(sequences, [2.0, 6.0, 24.0])
        >>> round(model.score([[[7.0]], [[5.0], [5.0]]], [7.0, 25.0]), 6)
        1.0
        """
        predicted = self.predict(sequences)
        targets = _checked_outputs(outputs, len(predicted)).reshape(len(predicted), -1)
        predicted = predicted.reshape(len(predicted), -1)
        if targets.shape != predicted.shape:
            raise FslmError(f"the model has {predicted.shape[1]} outputs, not {targets.shape[1]}")
        error = np.mean((targets - predicted) ** 2, axis=0)
        variance = targets.var(axis=0)
        # Rounding can leave a constant output with a tiny variance, so its range is tested too.
        varies = (variance > 0) & (np.ptp(targets, axis=0) > 0)
        # For a constant output the ratio is undefined, and the sign of the error stands in for it:
        # 0 for an exact prediction, and 1 for any other.
        unexplained = np.divide(error, variance, out=np.sign(error), where=varies)
        return float(1 - unexplained.mean())


def _checked_outputs(outputs: Any, count: int) -> np.ndarray:
    """Return the outputs as an array, after checking that they suit `count` sequences."""
    if not count:
        raise FslmError("there are no sequences")
    targets = real_array(outputs, "outputs")
    if targets.ndim not in (1, 2) or len(targets) != count or not targets.size:
        raise FslmError(
            f"outputs has the shape {targets.shape}; for {count} sequences it must be "
            f"[{count}] or [{count}, outputs]"
        )
    return targets


def needed_lengths(basis_length: int) -> tuple[int, int, int]:
    """Return the three lengths of example that spectral learning needs."""
    return basis_length, 2 * basis_length, 2 * basis_length + 1


def _check_feasible(settings: _Parameters, examples: Mapping[int, Examples]) -> None:
    """Refuse examples that cannot decide the model, and a problem that is past a size limit."""
    lengths = needed_lengths(settings.basis_length)
    method = settings.recovery
    missing = [length for length in lengths if length not in examples]
    if missing:
        possible = [n for n in examples if n > 0 and examples.keys() >= set(needed_lengths(n))]
        hint = f", or set basis_length to {possible[-1]}" if possible else ""
        raise FslmError(
            f"basis_length {lengths[0]} needs sequences of the lengths {list(lengths)}, and none "
            f"has length {' or '.join(map(str, missing))}; add some{hint}"
        )
    dimension = examples[lengths[0]].inputs.shape[2]
    outputs = examples[lengths[0]].outputs.shape[1]
    rows = dimension ** lengths[0]
    if settings.states > rows:
        raise FslmError(
            f"states: {settings.states} is above the Hankel matrix's rank, which is at most "
            f"{dimension}^{lengths[0]} = {rows}; ask for {rows} or fewer, or raise basis_length"
        )
    unknowns = dimension ** lengths[-1]
    count = len(examples[lengths[-1]].inputs)
    if method == "tensor_train":
        core = settings.states * max(dimension * settings.states, outputs)
        limits.check("the size of a core, states² × dimension,", core, limits.CORE_ENTRIES)
    elif unknowns * max(outputs, min(count, unknowns)) > limits.DENSE_ENTRIES:
        raise FslmError(
            f"the dense Hankel tensor has {dimension}^{lengths[-1]} entries an output, and "
            f"solving for it would take a matrix past the limit of {limits.DENSE_ENTRIES:,} "
            "entries; use recovery='tensor_train', or a lower basis_length"
        )
    # Each example gives one equation for each output, and there must be one for each unknown.
    for length in reversed(lengths):
        sizes = [dimension] * length + [outputs]
        count = len(examples[length].inputs)
        needed = ceil(free_parameters(method, sizes, settings.states) / outputs)
        if count < needed and settings.ridge == 0:
            fewest = ceil(free_parameters("tiht", sizes, settings.states) / outputs)
            hint = f", or use recovery='tiht', which needs {fewest}" if count >= fewest else ""
            raise FslmError(
                f"too few examples of length {length}: {method} needs at least {needed}, and "
                f"there are {count}; add more, or set ridge above 0{hint}"
            )
    if not examples[lengths[1]].outputs.any():
        raise FslmError(
            f"every output at length {lengths[1]} is zero: the Hankel matrix has rank 0"
        )


def _spectral_solution(
    settings: _Parameters, examples: Mapping[int, Examples]
) -> WeightedAutomaton:
    """Recover the three Hankel tensors, and return the automaton that they give."""
    length, states, ridge = settings.basis_length, settings.states, settings.ridge
    if settings.recovery == "tensor_train":
        return learn_in_train_form(examples, length, states, ridge, settings.seed)
    short, even, odd = (
        recover(settings.recovery, Measurements(*examples[n]), states, ridge)
        for n in needed_lengths(length)
    )
    return from_tensors(short, even, odd, states)


def from_tensors(
    short: np.ndarray, even: np.ndarray, odd: np.ndarray, states: int
) -> WeightedAutomaton:
    """Return the automaton of the Hankel tensors of the lengths L, 2L and 2L + 1.

    They are `short`, `even` and `odd`, each as a matrix [d^length, outputs]. For prefixes u and
    suffixes v of length L, `even` holds f(uv), `odd` holds f(uσv), and `short` holds both f(u) and
    f(v).
    """
    side, outputs = short.shape
    block = even.reshape(side, side, outputs)
    shifted = odd.reshape(side, -1, side, outputs)
    return WeightedAutomaton.from_hankel(block, shifted, short, short, states=states)


def _refine_on_split(
    start: WeightedAutomaton, examples: Mapping[int, Examples], seed: int
) -> WeightedAutomaton:
    """Refine `start`, with a tenth of the examples of each length held out to stop on."""
    generator = np.random.default_rng(seed)
    train, validation = [], []
    for group in examples.values():
        order = generator.permutation(len(group.inputs))
        held_out, kept = np.split(order, [len(order) // 10])
        train.append(group.take(kept))
        validation.append(group.take(held_out))
    # With under ten examples of every length none is held out, and no step could look like a gain.
    if not any(len(group.inputs) for group in validation):
        validation = train
    return refine(start, train, validation, _REFINEMENT_STEPS)
