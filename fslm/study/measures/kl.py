"""Measure KL(language ‖ model) for each model, or its perplexity if the language is a corpus.

`Measure`, in `base.py`, explains the methods that this measure overrides. A recipe is the settings
that decide a stored file, and the file's key (its name) is a hash of the recipe and of its inputs.
A *headline* score is one by which a report ranks the learners, and this measure gives both of them.

*Fresh* strings are drawn from the language only for scoring, and are separate from the dataset's
test strings. `truth` gives their true next-symbol distributions. It is usually the language itself.
If the language is slow to compute them, as a grammar or a Python class is, `truth` is a stored
table instead, and only then is there an input file of that name.

The setting `strings` is shared with other measures, such as the one in `lengths.py`, which scores
models on strings whose length lies in a given range.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from pydantic import Field

from fslm.core import limits
from fslm.core.errors import FslmError, error_context
from fslm.core.examples import Objective
from fslm.core.language_model import LanguageModel
from fslm.languages.base import Capability, LanguageSummary
from fslm.languages.estimates import Estimate
from fslm.languages.structured import AutomatonOrGrammar
from fslm.learners.base import Learner, LearnerCapability
from fslm.report import score as report_score
from fslm.study.measures.base import USUAL_LENGTH, SamplingSeed, Workload
from fslm.study.measures.floor import Floor
from fslm.study.measures.headline import HeadlineMeasure
from fslm.study.tasks import DURING_TRAINING

if TYPE_CHECKING:
    import pandas as pd

    from fslm.report.panels import Section
    from fslm.report.results import Results
    from fslm.study.inputs import Inputs


def can_score_during_training(
    language: LanguageSummary, learner: Learner | type[Learner], objective: Objective
) -> bool:
    """Return whether the true KL can be measured while this learner trains."""
    takes_steps = LearnerCapability.GRADIENT_STEPS in learner.capabilities
    has_kl = objective == "next_symbol" and Capability.PROBABILITIES in language.capabilities
    return takes_steps and has_kl


class KL(HeadlineMeasure):
    """This measure gives the KL from the language to each model, in nats per string.

    A corpus has no true probabilities, so there it gives the perplexity on the test strings.
    """

    strings: int = Field(2_000, ge=2, le=limits.STRINGS)
    """The number of fresh strings on which each model's KL is estimated, and the number drawn for
    each length range. With `during_training`, changing it trains the networks again.
    """
    during_training: bool = False
    """Whether to measure the true KL at every validation step of a network too. Turning it on
    trains the networks again, to the same weights.
    """
    target_kl: float | None = Field(None, gt=0, le=1e30)
    """A KL in nats per string. In a sweep of data size or of parameters, `scaling.csv` gives the
    size at which each learner reaches it. Changing it only rewrites the report.
    """

    stage: ClassVar[str] = "evaluate"
    inputs: ClassVar[tuple[str, ...]] = ("language", "dataset", "truth", "model")
    # These are columns of results.csv, which docs/reference/results.md defines. Besides the scores,
    # a headline measure supplies the facts about the model's language, data and training.
    columns: ClassVar[tuple[str, ...]] = (
        "kl",
        "kl_se",
        "kl_per_token",
        "kl_test",
        "kl_test_se",
        "test_entropy",
        "test_cross_entropy",
        "mean_length",
        "capacity_floor",  # the least KL that a network of this size could reach
        "validation_size",
        "validation_loss",
        "parameters",
        "steps",
        "best_step",
        "stopped_by",  # what ended the training, such as "patience"
        "perplexity",
        "perplexity_se",
        "corpus_size",
        "nonterminals",
        "rules",
        "network_width",
        "test_cut_fraction",  # the fraction of test strings that were cut at `max_length`
    )
    # These values are not written to results.csv. Only the report's figures use them.
    unlisted: ClassVar = (*HeadlineMeasure.unlisted, "kl_by_position", "tokens_by_position")
    # This maps each score to the strings that it is measured on.
    test_sets: ClassVar = {
        "kl": "fresh",
        "kl_per_token": "fresh",
        "kl_test": "test",
        "test_cross_entropy": "test",
        "perplexity": "test",
        "validation_loss": "validation",
    }
    headlines: ClassVar = (report_score.KL, report_score.PERPLEXITY)

    def recipe(self) -> dict[str, Any]:
        # Measuring during training does not change the final KL, so `during_training` is left out
        # of the KL's recipe. It goes into the recipe of each network's checkpoint instead, because
        # the weights at each validation step exist only during training. Only the report reads
        # `target_kl`.
        left_out = (DURING_TRAINING, "target_kl")
        return {name: value for name, value in super().recipe().items() if name not in left_out}

    def takes(self, objective: Objective, language: LanguageSummary) -> bool:
        # `total_variation.py` gives the headline score of a language with known sources.
        has_known_sources = Capability.KNOWN_SOURCES in language.capabilities
        return super().takes(objective, language) and not has_known_sources

    def sample(self, sampling: SamplingSeed) -> tuple[dict[str, Any], float]:
        """Describe the fresh strings, without drawing them: return their recipe and mean length.

        `sampling` holds the seed, and the other settings that decide which strings are drawn.
        """
        return self.recipe() | sampling._asdict(), USUAL_LENGTH

    def cost(self, workload: Workload) -> tuple[float, float]:
        return workload.scoring_cost(self.strings + workload.test_strings)

    @classmethod
    def training_scorer(
        cls, recipe: Mapping[str, Any], inputs: "Inputs"
    ) -> Callable[[LanguageModel], float]:
        """Return a function that gives a model's KL during training, on the fresh strings."""
        from fslm.evaluation.sampled import stepwise_kl

        fresh, truth = inputs.scored_strings(recipe)

        def kl(model: LanguageModel) -> float:
            try:
                plain = stepwise_kl(truth, model, fresh).estimate
                return _account_for_rare_strings(plain, model, recipe, inputs).value
            except FslmError:  # A KL that cannot be computed must not end the training.
                return np.nan

        return kl

    @classmethod
    def score(cls, recipe: Mapping[str, Any], inputs: "Inputs") -> dict[str, Any]:
        from fslm.evaluation.scores import loss_per_token, score_model, score_on_corpus

        model = inputs.model
        _, test, validation = inputs.dataset
        if Capability.PROBABILITIES in inputs.language.capabilities:
            fresh, truth = inputs.scored_strings(recipe)
            values = score_model(truth, model, fresh, test, inputs.test_log_probs)
            if not inputs.training_choice.is_everything:
                # These means estimate a KL and an entropy only on the language's own strings.
                values |= dict.fromkeys(("kl_test", "kl_test_se", "test_entropy"))
            plain = Estimate(values["kl"], values["kl_se"], exact=False)
            kl = _account_for_rare_strings(plain, model, recipe, inputs)
            if kl is not plain:
                mean_tokens = sum(values["tokens_by_position"]) / len(fresh)
                values |= {"kl": kl.value, "kl_se": kl.se, "kl_per_token": kl.value / mean_tokens}
        else:
            values = score_on_corpus(model, test)
        if validation:
            values["validation_loss"] = loss_per_token(model, validation)
        names = ("kl", "kl_test", "perplexity", "validation_loss")
        scores = [values[name] for name in names if values.get(name) is not None]
        if not np.isfinite(scores).all():
            what = "KL" if "kl" in values else "perplexity"
            raise FslmError(
                f"the {what} is infinite: the model gives no probability to a possible symbol"
            )
        return values

    @classmethod
    def bounds(cls, recipe: Mapping[str, Any], inputs: "Inputs") -> dict[str, Any]:
        """Return the model's capacity floor, a lower bound on its KL, to store beside that KL."""
        return Floor.for_kl_file(inputs, recipe["max_length"])

    @classmethod
    def sections(cls, results: "Results", shown_rows: "pd.DataFrame") -> Iterator["Section"]:
        from fslm.report.kl_breakdown import kl_sections

        return kl_sections(shown_rows)


def _account_for_rare_strings(
    plain: Estimate, model: LanguageModel, recipe: Mapping[str, Any], inputs: "Inputs"
) -> Estimate:
    """Return `plain`, the KL on the fresh strings, unless they missed rare and costly strings.

    In that case, return a corrected estimate. Only an automaton or a grammar can be checked, since
    the rare strings are found from its arcs or rules.
    """
    from fslm.evaluation.rare_events import kl_with_rare_strings

    if Capability.STRUCTURE not in inputs.language.capabilities:
        return plain
    language = inputs.language.model
    seed = inputs.seed_for("rare strings", recipe)
    assert isinstance(language, AutomatonOrGrammar)
    with error_context("the KL cannot be computed"):
        return kl_with_rare_strings(
            plain, language, model, recipe["strings"], seed, recipe["max_length"]
        )
