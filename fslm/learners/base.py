"""This module defines what every learner and every learned model must provide.

A *learner* is a learning method with its settings, such as an n-gram of order 3. Fitting it to
strings gives a *model*, which is saved in a file called a checkpoint. A *plug-in* is a learner that
runs a user's own class. A *token* is a symbol or the end of a string.

A learner can also be fitted to `Examples`, which are strings with labels, if their objective is
among its `objectives`. The result is a *model of labels*, which is not a language model.

A *study* trains many learners on many languages, as one config describes. *Planning* is the study's
first phase, which checks the settings and divides the work among jobs but trains nothing.
"""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from enum import Flag, auto
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from fslm.core.arguments import Count, check_arguments
from fslm.core.errors import FslmError, error_context, warn
from fslm.core.examples import (
    Examples,
    Labelling,
    Objective,
    count_targets,
    labelling_of,
    objective_of,
)
from fslm.core.language_model import (
    BuiltinLanguageModel,
    GivenStrings,
    LanguageModel,
    tokens_per_group,
)
from fslm.core.settings import Settings
from fslm.core.strings import Strings, as_strings, format_alphabet, joint_alphabet, with_symbols_of
from fslm.languages.automata.probabilistic import Automaton, every_string
from fslm.languages.base import Capability

Device = Literal["auto", "cpu", "cuda"]


class LearnedModel(BuiltinLanguageModel):
    """A language model that its learner can rebuild from plain arrays."""

    # A model with large integer arrays sets this, so that its checkpoint compresses them.
    packed: ClassVar[bool] = False

    def __init__(self, learner: "Learner", alphabet: Sequence[str]) -> None:
        self.learner = learner
        self.alphabet = tuple(alphabet)
        # This is the loss after each training step, in nats per token. It stays empty if the
        # learner takes no steps.
        self.loss_curve = np.zeros(0, np.float32)
        # This has one entry for each time that the model was validated during training, with the
        # fields `step`, `training_loss`, `validation_loss` and `kl`.
        self.checks: list[dict[str, Any]] = []
        # The facts are what training found out, such as a rank that it chose. They are JSON values
        # and are saved in the checkpoint. They hold no timings, because repeating a training must
        # give the same checkpoint, byte for byte.
        self.facts: dict[str, Any] = {}
        # A plug-in's model records its scores on a few strings here, and must give them again when
        # it is loaded (see `Learner.check_restored`). A checkpoint calls them "probe".
        self.fingerprint: dict[str, Any] | None = None
        # A model of labels has the labelling of its training examples. `Learner.fit` sets it, and
        # so does loading a checkpoint.
        self.labelling: Labelling | None = None

    def __repr__(self) -> str:
        return f"<model of {self.learner!r}, over {format_alphabet(self.alphabet)}>"

    def check_language_model(self) -> None:
        """Refuse a model of labels, whose outputs are no distribution over strings."""
        if self.labelling:
            raise FslmError(
                f"the model was trained on the objective {self.labelling.objective}, so it "
                "predicts labels and gives strings no probabilities"
            )

    def next_log_probs(self, strings: GivenStrings) -> np.ndarray:
        self.check_language_model()
        return super().next_log_probs(strings)

    def log_probs(self, strings: GivenStrings) -> np.ndarray:
        self.check_language_model()
        return super().log_probs(strings)

    def accept_log_probs(self, strings: GivenStrings) -> np.ndarray:
        """Return the natural-log probability that each string is in the language.

        The model must have been trained on the objective `recognition`.
        """
        labelling = self.labelling
        if labelling is None or labelling.objective != "recognition":
            objective = labelling.objective if labelling else "next_symbol"
            raise FslmError(f"the model was trained on the objective {objective}, not recognition")
        if isinstance(strings, Examples):
            strings = strings.strings
        strings = as_strings(strings, labelling.symbols)
        # The labels only mark where the model is asked, so their values do not matter.
        examples = labelling.at_ends(strings, np.zeros(len(strings), int))
        return self.label_log_probs(examples)[:, labelling.labels.index("accept")]

    def sample(self, count: int, seed: int = 0, max_length: int | None = None) -> Strings:
        """Draw `count` strings, and cut short any that reaches `max_length` tokens.

        For a model that a study trained, the default limit is that of its training strings.
        """
        self.check_language_model()
        longest = self.facts.get("max_length") if max_length is None else max_length
        return super().sample(count, seed, longest)

    def label_log_probs(self, examples: Examples) -> np.ndarray:
        """Return the model's distribution over the labels at each position that has a target.

        The result holds natural logs, as [len(examples.target_labels), len(labelling.labels)]. A
        language model can be asked for an `answer` too. A model that does not give a distribution
        over the whole vocabulary overrides this method.
        """
        examples = examples.over(self.alphabet)
        labelling = examples.labelling
        table = np.empty((len(examples.target_labels), len(labelling.labels)))
        rows = np.cumsum(examples.has_target) - 1  # for a position with a target, its row in table
        for indices in examples.groups(tokens_per_group(examples.alphabet)):
            group = examples.take(indices)
            # The model is given plain strings, so it cannot see the labels.
            asked = self._next_log_probs(group.strings)[group.has_target]
            table[rows[examples.tokens_of(indices)[group.has_target]]] = labelling.restrict(asked)
        return table

    def outside_mass(self, strings: GivenStrings) -> np.ndarray:
        """Return, for each token of the strings, the probability that renormalising discarded.

        It is zero unless the model was pretrained with a vocabulary larger than the alphabet.
        """
        return np.zeros(len(as_strings(strings, self.alphabet).targets))

    def support(self) -> Automaton | None:
        """Return an automaton that allows just the strings that this model can produce.

        By default every string is possible. A subclass returns None if it does not know.
        """
        return every_string(self.alphabet)

    @abstractmethod
    def weights(self) -> dict[str, np.ndarray]:
        """Return all that `Learner.restore` needs beside the settings and the alphabet."""


class Capacity(NamedTuple):
    """A subspace that a model's logits are certain to lie in, whatever its weights.

    It decides the capacity floor, which is the least KL that a model of this shape can reach.
    """

    size: int  # the dimension of the subspace
    with_bias: bool  # whether a bias may move the subspace off the origin


class LearnerCapability(Flag):
    """A feature that only some learners have. Code asks for these, and never for a class."""

    NONE = 0
    # The neural training loop fits the model, which can therefore use a GPU, save snapshots and
    # be scored during training.
    GRADIENT_STEPS = auto()
    # The model has hidden layers that a linear probe can read.
    HIDDEN_STATES = auto()
    # The model was pretrained with tokens and a context of its own. So planning calls the learner's
    # `check_strings`, and the model has an `outside_mass`.
    OWN_VOCABULARY = auto()


class Learner(Settings):
    """A set of settings, with a way to fit a language model to strings.

    Planning loads every learner's file, so that file imports torch and scipy only inside methods.
    """

    kind: str
    """The name of the learning method, which decides what other settings there are."""

    capabilities: ClassVar[LearnerCapability] = LearnerCapability.NONE
    # A learner may need more from a language than sample strings, as the oracle needs the true
    # automaton's arcs. A study skips the learner on each language that cannot supply this.
    needs: ClassVar[Capability] = Capability.NONE
    # A study records the versions of these packages with a model, beside those of numpy and torch.
    libraries: ClassVar[tuple[str, ...]] = ()
    # Raise this when a probe's control for this learner changes, so that only those probes are
    # computed again.
    control_version: ClassVar[int] = 1
    # These are the objectives that the learner can be trained on. Under any but `next_symbol`, its
    # `_fit` is given `Examples` as its training and validation strings.
    objectives: ClassVar[frozenset[Objective]] = frozenset({"next_symbol"})

    def __repr__(self) -> str:
        """Show the settings that differ from the defaults, except a plug-in's code hashes."""
        changed = self.model_dump(exclude_defaults=True, exclude={"kind"})
        shown = (f"{name}={own!r}" for name, own in changed.items() if not name.endswith("sha256"))
        return f"learner({', '.join([repr(self.kind), *shown])})"

    __str__ = __repr__

    @check_arguments
    def fit(
        self,
        strings: Any,
        seed: Count = 0,
        validation: Any = None,
        *,
        device: Device = "auto",
        init: LearnedModel | None = None,
    ) -> LearnedModel:
        """Learn a model from strings.

        Parameters
        ----------
        strings : Strings or list of sequences of str
            The training strings, each a sequence of symbol names. With labelled strings, from
            `fslm.labelled` or `fslm.read_labelled`, the model learns to recognise the language.
        seed : int
            The seed of every random choice. The same seed gives the same model.
        validation : Strings or list of sequences of str, optional
            The strings on which to choose settings and decide when to stop. A learner that needs
            some and is given none holds out a tenth of `strings`. A symbol that only the
            validation strings have joins the model's alphabet.
        device : {"auto", "cpu", "cuda"}
            Where a neural network trains. The other learners always use the CPU.
        init : LearnedModel, optional
            A trained network of the same kind to start from. Any size that the learner leaves out
            is taken from it. A symbol that both alphabets have keeps its embedding and its output
            row. The result has the alphabet of `strings`, and `init` is not changed.

        Returns
        -------
        LearnedModel
            A language model, or a model of labels if the strings are labelled. It also has a
            `loss_curve`, the `facts` that training found out, and, if it is an automaton, an
            `automaton`.

        Examples
        --------
        >>> import fslm
        >>> model = fslm.learner("ngram", order=2).fit(["ab", "abab", "ababab"], seed=0)
        >>> model.alphabet, model.facts["order"]
        (('a', 'b'), 2)
        """
        has_own_alphabet = isinstance(strings, Strings)
        strings = as_strings(strings)
        check_trainable(strings)
        self.check_objective(objective_of(strings))
        if validation is not None:
            with error_context("validation"):
                validation = as_strings(validation)
                if objective_of(validation) != objective_of(strings):
                    raise FslmError("it must be labelled in the same way as the training strings")
                if not count_targets(validation):
                    raise FslmError("it holds no strings; leave it out to have some held out")
                strings, validation = _over_one_alphabet(strings, validation, has_own_alphabet)
        self.check_size(len(strings.alphabet))
        model = self._fit_on(device, strings, seed, validation, init)
        model.labelling = labelling_of(strings)
        for caution in self.cautions(self.model_dump(), model.facts):
            warn(caution)
        return model

    @classmethod
    def cautions(cls, recipe: Mapping[str, Any], facts: Mapping[str, Any]) -> Iterator[str]:
        """Yield what a user must know of one fit, such as that its search stopped at a limit.

        `fit` warns of each, and a study's report repeats it. A report opens no checkpoint, so this
        is given only the settings and the model's `facts`.
        """
        yield from ()

    def takes(self, objective: Objective) -> bool:
        """Return whether this learner can be trained on the objective."""
        return objective in self.objectives

    def check_objective(self, objective: Objective) -> None:
        """Refuse an objective that this learner cannot be trained on."""
        if not self.takes(objective):
            raise FslmError(f"{self!r} cannot be trained on the objective {objective}")

    def _fit_on(
        self,
        device: Device,
        strings: Strings,
        seed: int,
        validation: Strings | None,
        init: LearnedModel | None = None,
    ) -> LearnedModel:
        """Fit on the CPU. Networks override this, since only they can use a GPU or an `init`."""
        if init is not None:
            raise FslmError(
                f"init: only a network can start from a model, and {self.kind} is not one"
            )
        return self._fit(strings, seed, validation)

    @abstractmethod
    def _fit(self, strings: Strings, seed: int, validation: Strings | None) -> LearnedModel: ...

    @abstractmethod
    def restore(self, alphabet: Sequence[str], weights: Mapping[str, np.ndarray]) -> LearnedModel:
        """Rebuild a model from the arrays that its `weights()` returned."""

    @abstractmethod
    def seconds(self, strings: int, tokens: float) -> float:
        """Return a rough training time on one core, for a training set of this size.

        Planning uses it only to divide the work evenly among jobs.
        """

    def megabytes(self) -> float:
        """Return the memory that a job needs for the model, or 0 if any job has room for it."""
        return 0

    def fit_with_truth(self, truth: LanguageModel, strings: Strings, seed: int) -> LearnedModel:
        """Fit with access to `truth`, the distribution from which the strings were drawn.

        A study calls this only for a baseline that declares `needs`, such as the oracle.
        """
        return self.fit(strings, seed)

    def check_size(self, symbols: int) -> None:
        """Refuse an alphabet size that takes these settings past a limit. Planning calls it too."""

    def check_strings(self, training: Strings, longest: int, cause: str) -> None:
        """Refuse strings that the model could not read. See `LearnerCapability.OWN_VOCABULARY`.

        It will be scored on strings of up to `longest` tokens, because of the setting `cause`.
        """

    def pinned(self, results: Path | None) -> Self:
        """Return these settings, with any name of outside weights fixed to what it stands for now.

        `results` is a study's results folder, which remembers that from one run to the next.
        """
        return self

    def pins(self) -> dict[str, Any]:
        """Return the settings that would name the same outside weights on any other machine."""
        return {}

    def check_restored(self, model: LearnedModel) -> None:
        """Refuse a loaded model that may differ from the one that was saved."""

    @property
    def capacity(self) -> Capacity | None:
        """The subspace that the models' logits lie in, or None if they are not confined to one."""
        return None

    def for_length(self, max_length: int) -> Self:
        """Return these settings, completed and checked for strings of up to `max_length` tokens."""
        return self

    def for_alphabet(self, symbols: int) -> Self:
        """Return these settings, completed for an alphabet of this many symbols."""
        return self

    def simplest_form(self) -> Self:
        """Return settings that give the same model, and are equal for all that do.

        A random search uses this so as not to count one model as several trials.
        """
        return self

    def undecided(self) -> set[str]:
        """Return the settings that the user left out and that a study decides for each language."""
        return set()


def _over_one_alphabet(
    training: Strings, validation: Strings, has_own_alphabet: bool
) -> tuple[Strings, Strings]:
    """Return both sets of strings over one alphabet, in which the training symbols come first."""
    if isinstance(training, Examples) and isinstance(validation, Examples):
        if training.labelling == validation.labelling:
            return training, validation
        symbols = joint_alphabet(training.labelling.symbols, validation.labelling.symbols)
        training = training.with_symbols(symbols)
        return training, validation.with_symbols(symbols).over(training.alphabet)
    if not has_own_alphabet:
        known = set(map(str, training.alphabet))  # The number 0 is the symbol "0".
        unseen = (symbol for symbol in validation.alphabet if str(symbol) not in known)
        training = training.over((*training.alphabet, *unseen))
    training = with_symbols_of(validation, training)
    return training, validation.over(training.alphabet)


def check_trainable(strings: Strings) -> None:
    """Refuse a training set that has no targets."""
    if not count_targets(strings):
        raise FslmError("there are no strings to learn from")
