"""Define the base class of the measures that score a model on chosen strings.

Those are `Sets`, whose named test sets can be any `StringChoice`, and `Lengths`, whose ranges are
choices of lengths alone. Each set or range is a *part* of its measure and has its own stored file,
so adding one leaves the others alone. A recipe is the settings that decide that file.

`Measure`, in `base.py`, explains the methods that are overridden here. A string of n symbols has
n + 1 tokens, since its end counts as one.
"""

import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import numpy as np

from fslm.core import limits
from fslm.core.errors import error_context, format_names
from fslm.core.examples import Objective
from fslm.core.language_model import LanguageModel
from fslm.core.strings import Strings, symbol_indices
from fslm.languages.base import Capability, Language, LanguageSpec, LanguageSummary
from fslm.languages.choosing import StringChoice
from fslm.languages.length_sampling import check_length
from fslm.learners.base import LearnedModel, Learner
from fslm.report.score import Score
from fslm.study.inputs import Inputs, choice_of, recipe_of_choice
from fslm.study.measures.base import (
    FIXED_SECONDS,
    SCORING_FRACTION,
    USUAL_LENGTH,
    SamplingMeasure,
    SamplingSeed,
    Workload,
    scores_named,
)

# Planning warns if a model must read this many times as many tokens as the longest string has.
_SLOW_FACTOR = 10

# These are rough estimates, for scheduling.
_MOST_SECONDS_PER_TOKEN = 1e-4
_SAMPLING_SECONDS_PER_POSITION = 1e-4


class ChosenStringsMeasure(SamplingMeasure):
    """A measure whose parts each score a model on the strings of one choice."""

    inputs: ClassVar[tuple[str, ...]] = ("language", "test_language", "dataset", "truth", "model")
    columns: ClassVar[tuple[str, ...]] = ()

    @property
    @abstractmethod
    def choice(self) -> StringChoice:
        """The strings of this part."""

    def takes(self, objective: Objective, language: LanguageSummary) -> bool:
        # `total_variation.py` scores the strings of a language that has no KL but known sources.
        has_no_kl = Capability.KNOWN_SOURCES in language.capabilities and self.test_family is None
        return super().takes(objective, language) and not has_no_kl

    def recipe(self) -> dict[str, Any]:
        # The recipe holds no name. A set that gives only lengths has the recipe of that length
        # range, so the two share their files.
        choice = self.choice
        measure = "lengths" if choice.lengths is not None and not choice.has_runs else "sets"
        values = {
            name: value
            for name, value in super().recipe().items()
            if name not in type(self).model_fields
        }
        return {**values, "measure": measure, **recipe_of_choice(choice)}

    def recipe_extras(self, learner: Learner | None, sampling: SamplingSeed) -> dict[str, Any]:
        if self.choice.lengths is None:
            return sampling._asdict()
        # Strings of chosen lengths are never cut, so `max_length` is left out.
        return {"seed": sampling.seed, "replicate": sampling.replicate}

    def sample(self, sampling: SamplingSeed) -> tuple[dict[str, Any], float]:
        recipe = self.recipe() | self.recipe_extras(learner=None, sampling=sampling)
        del recipe["measure"]  # The same strings serve any measure.
        return recipe, self.choice.mean_tokens(USUAL_LENGTH, sampling.max_length)

    def check_sample_size(self, place: str) -> None:
        """Refuse lengths at which the strings would have too many symbols in all."""
        if self.choice.length_range is not None:
            symbols = self._strings * sum(self.choice.length_range) / 2
            what = f"{place}, evaluation.strings × the mean length"
            limits.check(what, symbols, limits.SAMPLED_SYMBOLS)

    def check_lengths(self, language: Language, spec: LanguageSpec) -> None:
        """Refuse lengths at which strings would be too long to draw, to store or to parse."""
        if self.choice.length_range is None:
            return
        low, high = self.choice.length_range
        check_length(language.model, high)
        if Capability.SLOW_SCORING in language.capabilities:
            entries = self._strings * (low + high + 2) / 2 * (spec.size.symbols + 1)
            limits.check("evaluation.strings × tokens × outcomes", entries, limits.TRUTH_ENTRIES)
            if not getattr(language.model, "deterministic", True):
                limits.check("the length of a string to parse", high, limits.PARSED_LENGTH)

    @staticmethod
    def _tokens_read(learner: Learner, tokens: float) -> float:
        """Return how many tokens a model reads to score a string of this many.

        A Transformer with a limited context reads that whole context again for each later token.
        """
        context = getattr(learner, "learned_context", None)
        if not context:
            return tokens
        return tokens + max(0, tokens - context) * context

    def slow_scoring_cautions(self, learner: Learner, setting: str) -> Iterator[str]:
        """Warn if the strings are so much longer than a Transformer's context that it is slow."""
        if self.choice.length_range is None:
            return
        low, high = self.choice.length_range
        if self._tokens_read(learner, (low + high) / 2 + 1) > _SLOW_FACTOR * (high + 1):
            yield (
                "past its context, a Transformer with learned positions takes a pass for each "
                f"token, so {setting} will be slow; other positions see a string whole"
            )

    def cost(self, workload: Workload) -> tuple[float, float]:
        span = self.choice.length_range
        tokens = workload.length if span is None else sum(span) / 2 + 1
        per_token = min(
            SCORING_FRACTION * workload.seconds_per_string / workload.length,
            _MOST_SECONDS_PER_TOKEN,
        )
        seconds = FIXED_SECONDS
        seconds += self._strings * self._tokens_read(workload.learner, tokens) * per_token
        seconds += _SAMPLING_SECONDS_PER_POSITION * (tokens if span is None else span[1])
        return seconds, self._strings * tokens

    @classmethod
    def compute(cls, recipe: Mapping[str, Any], inputs: Inputs) -> dict[str, Any]:
        from fslm.evaluation.scores import score_length_range

        strings, truth = inputs.scored_strings(recipe)
        if not len(strings):
            return {"note": inputs.test_language.why_no_strings(recipe["low"], recipe["high"])}
        model = inputs.model
        unknown = _unknown_symbols(strings, model)
        if unknown:
            names = format_names(unknown)
            return {"note": f"its strings have {names}, which the model has never had as a symbol"}
        trained_tokens = int(inputs.dataset.train.token_counts.max())
        training_length = trained_tokens
        if inputs.training_choice.lengths is not None:
            # Like `max_length` for cut strings, this is then the number that the config gave.
            training_length -= 1
        low, high = choice_of(recipe).length_range or (0, int(strings.token_counts.max()) - 1)
        scored_on = f"on strings of {low:,} to {high:,} symbols"
        with error_context(f"{scored_on}, after training on at most {training_length:,}"):
            scores = score_length_range(truth, model, strings)
        scores["training_length"] = training_length
        if high >= trained_tokens:
            scores |= untrained_positions_note(model)
        if math.isinf(scores["kl"]):  # JSON has no infinity, so a flag is stored instead.
            scores |= dict.fromkeys(("kl", "kl_se", "kl_per_token"))
            scores |= {"infinite": True, "note": "the model rules out a possible symbol"}
        return scores

    @staticmethod
    def read_part(values: Mapping[str, Any]) -> dict[str, Any]:
        """Return the scores and the note in one part's file. `values` is empty if it is missing."""
        own = {name: value for name, value in values.items() if name != "provenance"}
        if own.get("infinite"):
            own |= {"kl": math.inf, "kl_per_token": math.inf}
        return own or {"note": "not made yet, or failed"}

    @staticmethod
    def scores_of_part(test_set: str, part: Mapping[str, Any]) -> Iterator[Score]:
        """Yield the rows of scores.csv for what `read_part` returned."""
        return scores_named(("kl", "kl_per_token", "forced_accuracy"), test_set, part)


def untrained_positions_note(model: LearnedModel) -> dict[str, str]:
    """Return the note for a model that is scored past its training length, if it needs one."""
    if not getattr(model.learner, "learned_context", None):
        return {}
    return {
        "note": "its positions are learned: those past the training length were never trained, "
        "and past its context it sees only the latest tokens"
    }


def _unknown_symbols(strings: Strings, model: LanguageModel) -> list[str]:
    """Return the symbols that occur in the strings, and that the model cannot read."""
    known = symbol_indices(strings.alphabet, model.alphabet) >= 0
    return [strings.alphabet[symbol] for symbol in np.unique(strings.symbols) if not known[symbol]]
