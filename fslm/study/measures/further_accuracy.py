"""Measure accuracy on length ranges and test sets, and that of a language model on its answers.

A model of labels is asked what its objective asks. A language model is asked for the language's
answer, if it has one, and chooses among the symbols that can be answers.

`FurtherMeasure` and `Measure` explain the overridden methods.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from fslm.core.errors import FslmError
from fslm.core.examples import Examples, Objective
from fslm.languages.base import Capability, Language, LanguageSummary
from fslm.languages.length_sampling import NoStringsError
from fslm.languages.objectives import Labeller
from fslm.report.score import ACCURACY_COLUMNS, ACCURACY_SCORES, Score
from fslm.study.inputs import Inputs, choice_of
from fslm.study.measures.base import Measure, scores_named
from fslm.study.measures.chosen_strings import untrained_positions_note
from fslm.study.measures.further import FurtherMeasure

if TYPE_CHECKING:
    import pandas as pd

_TEST = "test"  # the label of the part that scores a language model on its test strings


def _with_states_of(trained_on: Language, examples: Examples) -> Examples:
    """Return another language's examples, labelled with the states that the model learned.

    Two automata number their states independently, so the states are matched by the prefixes that
    lead to them. Raise an error unless that pairs them one to one on these strings.
    """
    labeller = Labeller(trained_on, "state")
    strings = replace(examples.strings, alphabet=examples.labelling.symbols)
    learned = labeller.label(strings.over(labeller.labelling.symbols))
    if np.array_equal(learned.has_target, examples.has_target):
        pairs = np.unique([learned.target_labels, examples.target_labels], axis=1)
        if all(len(set(states)) == len(states) for states in pairs):
            return learned
    raise FslmError("the states of its language are not those that the model learned")


def _labelled_strings(recipe: Mapping[str, Any], inputs: Inputs) -> Examples:
    """Draw the recipe's strings, labelled for the model. Raise an error that says why not."""
    language, model = inputs.test_language, inputs.model
    objective = model.labelling.objective if model.labelling else "answer"
    if objective == "answer" and language.answer is None:
        raise NoStringsError("its language has no answer")
    needs_matching = objective == "state" and "test_language" in inputs.files
    has_states = Capability.STATES in language.capabilities
    if needs_matching and not (has_states and getattr(language.model, "deterministic", False)):
        raise NoStringsError("its language is not a deterministic automaton, and so has no states")
    choice = choice_of(recipe)
    seed = inputs.seed_for(f"labels {choice.describe()}", recipe)
    # A recipe that chooses lengths has no `max_length`, since its strings are never cut.
    examples = Labeller(language, objective).draw(
        choice, recipe["strings"], seed, recipe.get("max_length", 0)
    )
    try:
        if needs_matching:
            examples = _with_states_of(inputs.language, examples)
        if model.labelling:
            return examples.relabelled(model.labelling)
        return examples.with_symbols(model.alphabet)
    except FslmError as error:
        raise NoStringsError(str(error)) from None


class FurtherAccuracy(FurtherMeasure):
    """This measure gives the accuracy wherever the KL or the headline accuracy is not enough."""

    answer_accuracy: bool = True
    """Whether, under the objective `next_symbol`, the models of a language with an answer get
    `accuracy` too: on the test strings, in each length range and on each test set. A model then
    chooses among the symbols that can be answers. No model is trained again.
    """

    runs_language: ClassVar[bool] = True
    columns: ClassVar[tuple[str, ...]] = ACCURACY_COLUMNS
    unlisted: ClassVar[tuple[str, ...]] = ("accuracy_parts",)

    def parts(self, evaluation: Any) -> Mapping[str, Measure]:
        return {_TEST: self, **super().parts(evaluation)}

    def takes(self, objective: Objective, language: LanguageSummary) -> bool:
        if objective == "next_symbol":
            return self.answer_accuracy and Capability.ANSWER in language.capabilities
        # `Accuracy` scores a model of labels on its test strings.
        return self._chosen is not None

    @classmethod
    def compute(cls, recipe: Mapping[str, Any], inputs: Inputs) -> dict[str, Any]:
        from fslm.evaluation.accuracy import score_accuracy

        if "strings" not in recipe:  # Nothing is drawn for the part that scores the test strings.
            examples = Labeller(inputs.language, "answer").label(inputs.dataset.test)
            return score_accuracy(inputs.model, examples) if len(examples) else {}
        try:
            examples = _labelled_strings(recipe, inputs)
        except NoStringsError as error:
            # A study's languages share their ranges and sets, so one that does not fit is no fault.
            return {"note": str(error)}
        scores = score_accuracy(inputs.model, examples)
        train = inputs.dataset.train
        plain = train.without_blanks() if isinstance(train, Examples) else train
        scores["training_length"] = int(plain.lengths.max())
        is_longer = examples.token_counts.max() > train.token_counts.max()
        return scores | (untrained_positions_note(inputs.model) if is_longer else {})

    @classmethod
    def scores(cls, values: Mapping[str, Any]) -> Iterator[Score]:
        for test_set, part in values.items():
            yield from scores_named(ACCURACY_SCORES, test_set, part, in_results=test_set == _TEST)

    @classmethod
    def row(cls, values: Mapping[str, Any]) -> dict[str, Any]:
        return {"accuracy_parts": {label: part for label, part in values.items() if label != _TEST}}

    @classmethod
    def complete(cls, table: "pd.DataFrame") -> None:
        cls.merge_parts(table, "accuracy_parts")
