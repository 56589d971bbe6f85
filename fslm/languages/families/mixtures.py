"""This module defines the families for in-context learning, where each string has its own source.

A *source* is a chain or an automaton, and a model can tell which one it is reading only from the
string so far. A *family* is a kind of language that a config names, and `base.py` documents its
methods. A *replicate* is one of a random family's independent draws under the study's seed.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from fslm.core import limits
from fslm.core.errors import FslmError, short_repr, suggest_name
from fslm.languages.automata.hidden_markov import add_stopping
from fslm.languages.automata.probabilistic import Arcs, Automaton
from fslm.languages.base import (
    AUTOMATON_CAPABILITIES,
    Capability,
    Family,
    Language,
    LanguageSummary,
    Member,
    format_settings,
)
from fslm.languages.datasets import DataSettings
from fslm.languages.families.named import RandomNamedFamily, SingleLanguageFamily
from fslm.languages.families.processes import RandomHMM, RandomNgram
from fslm.languages.families.random_dpfsa import RandomDPFSA
from fslm.languages.families.random_pfsa import RandomPFSA
from fslm.languages.mean_length import check_mean_length
from fslm.languages.mixtures import markov, regbench
from fslm.languages.mixtures.language import MarkovMixtureLanguage, RegBenchLanguage
from fslm.languages.structured import summarise_for_planning

# A chain's smaller probabilities are raised to this, so that every string stays possible.
_SMALLEST_PROBABILITY = 1e-100
_SOURCE_FAMILIES: dict[str, type[Family]] = {
    "random_ngram": RandomNgram,
    "random_hmm": RandomHMM,
    "random_dpfsa": RandomDPFSA,
    "random_pfsa": RandomPFSA,
}
# A mixture decides these settings for all its sources.
_NOT_OF_SOURCES = ("mean_length", "replicates", "name")


class MarkovMixture(RandomNamedFamily):
    """Each string comes from a Markov chain of its own, or from one of several.

    The true next-symbol distribution is the Bayes-optimal prediction from the string so far, so a
    model's KL is its regret against the best in-context learner. A string stops with the same
    probability everywhere, which `mean_length` sets.
    """

    family: str = "markov_mixture"
    symbols: int = Field(4, ge=1, le=limits.CHAIN_ENTRIES)
    """The size of the alphabet."""
    order: int = Field(1, ge=0, le=24)
    """The number of symbols on which the next one depends. A chain of order 1 is a bigram model.
    A context that reaches before the start of the string has a distribution of its own."""
    concentration: float = Field(1.0, ge=1e-3, le=1e6)
    """The parameter of the symmetric Dirichlet distribution from which each of a chain's
    distributions is drawn. Small values give peaked ones, and large values nearly uniform ones."""
    chains: int | None = Field(None, ge=1)
    """The number of equally likely chains, which are drawn once from the study's seed and the
    replicate. With null, each string has a new chain."""

    def _contexts(self) -> int:
        """Return the number of a chain's contexts, and refuse settings that are too large."""
        check_mean_length(self.mean_length, 0)
        contexts = markov.count_contexts(self.symbols, self.order)
        entries = contexts * self.symbols
        limits.check("contexts × symbols", entries, limits.CHAIN_ENTRIES)
        if self.chains is not None:
            limits.check("chains × contexts × symbols", self.chains * entries, limits.EXPLORED_ARCS)
        return contexts

    def members(self) -> Iterator[Member]:
        self._contexts()
        capabilities = MarkovMixtureLanguage.capabilities
        size = LanguageSummary(self.symbols, self.mean_length + 1, capabilities=capabilities)
        yield Member(values={}, name=self.title, group=self.title, size=size)

    def make(self, seed: int = 0, replicate: int = 0) -> markov.MarkovMixture:
        contexts = self._contexts()
        settings = self.model_dump(mode="json", exclude={"name", "replicates"})
        if self.chains is None:
            return markov.MarkovMixture(settings, None)
        generator = np.random.default_rng([seed, replicate, self.chains])
        prior = np.full(self.symbols, self.concentration)
        chains = generator.dirichlet(prior, (self.chains, contexts))
        settings |= {"seed": seed, "replicate": replicate}
        return markov.MarkovMixture(settings, np.maximum(chains, _SMALLEST_PROBABILITY))


def _source_family(recipe: Mapping[str, Any]) -> Family:
    """Return the family of a mixture's sources, from the setting `of`."""
    return _SOURCE_FAMILIES[recipe["family"]].from_recipe({**recipe, "replicates": 1})


def _parse_source_family(given: Any) -> dict[str, Any]:
    """Check the setting `of`, and fill in its defaults, so that it has only one spelling."""
    values = {"family": given} if isinstance(given, str) else given
    if not isinstance(values, Mapping):
        example = "{family: random_hmm, states: 3}"
        raise FslmError(f"give a random family, as in {example}; got {short_repr(given)}")
    name = values.get("family")
    if not isinstance(name, str) or name not in _SOURCE_FAMILIES:
        hint = suggest_name(name, _SOURCE_FAMILIES)
        raise FslmError(f"{short_repr(name)} is not a family of random automata; {hint}")
    for setting in _NOT_OF_SOURCES:
        if setting in values:
            raise FslmError(f"{setting} is a setting of the mixture itself, so put it beside of")
    family = _source_family(values)
    if family.count() > 1:
        raise FslmError(f"give one value for each of {', '.join(family.axes)}")
    return {key: value for key, value in family.recipe().items() if key not in _NOT_OF_SOURCES}


def _union(sources: Sequence[Automaton], mean_length: float) -> Automaton:
    """Return the automaton that picks a source uniformly, and stops alike in every state.

    Its states are those of all the sources, so its forward algorithm is Bayes' rule over them.
    """
    parts = []
    names: list[str] = []
    for number, automaton in enumerate(sources):
        source, symbol, target, weight = automaton.arcs
        # The source's own chance of stopping is divided out.
        weight = weight / np.bincount(source, weight)[source]
        parts.append((source + len(names), symbol, target + len(names), weight))
        names += [f"{number}: {name}" for name in automaton.state_names]
    arcs = Arcs._make(map(np.concatenate, zip(*parts, strict=True)))
    initial = np.concatenate([automaton.initial for automaton in sources]) / len(sources)
    return add_stopping(sources[0].alphabet, initial, arcs, mean_length, names).automaton()


class Mixture(RandomNamedFamily):
    """Each string comes from one of several random automata.

    The true next-symbol distribution follows the posterior over those automata. Their own
    probabilities of stopping are replaced by a single one, which `mean_length` sets.
    """

    family: str = "mixture"
    of: Annotated[Any, BeforeValidator(_parse_source_family)]
    """The family of the automata, with one value for each of its settings, such as `{family:
    random_hmm, states: 3}`. It is `random_ngram`, `random_hmm`, `random_dpfsa` or `random_pfsa`."""
    size: int = Field(8, ge=1, le=limits.MIXED_AUTOMATA)
    """The number of equally likely automata, which are drawn once from the study's seed and the
    replicate. Mixtures of different sizes share no automaton."""

    def default_name(self, swept: Mapping[str, Any]) -> str:
        source = _source_family(self.of)
        own = self.model_dump(include={"mean_length"}, exclude_defaults=True)
        shown = {"size": self.size, **own, **swept}
        shown.pop("of", None)
        of = source.model_dump(exclude={"family", "replicates"}, exclude_defaults=True)
        return f"mixture{format_settings(shown)} of {source.family}{format_settings(of)}"

    def _draw_source(self, seed: int, number: int) -> Automaton:
        family = _source_family(self.of)
        [spec] = family.specs(seed)
        automaton = family.build(spec.recipe | {"replicate": number}).model
        assert isinstance(automaton, Automaton)
        return automaton

    def members(self) -> Iterator[Member]:
        check_mean_length(self.mean_length, 0)
        # All the sources have about the same size, so one shows whether they are too large.
        source = self._draw_source(seed=0, number=0)
        limits.check("size × states", self.size * source.states, limits.EXPLORED_STATES)
        limits.check("size × arcs", self.size * len(source.arcs.weight), limits.EXPLORED_ARCS)
        capabilities = AUTOMATON_CAPABILITIES | Capability.MIXTURE
        symbols = len(source.alphabet)
        size = LanguageSummary(symbols, self.mean_length + 1, capabilities=capabilities)
        yield Member(values={}, name=self.title, group=self.title, size=size)

    def make(self, seed: int = 0, replicate: int = 0) -> Automaton:
        [own_seed] = np.random.SeedSequence([seed, replicate, self.size]).generate_state(1).tolist()
        sources = [self._draw_source(own_seed, number) for number in range(self.size)]
        return _union(sources, self.mean_length)


class RegBench(SingleLanguageFamily):
    """Each string is 10 to 19 words of its own random automaton, joined by |.

    This is the benchmark of Akyürek et al. (2024). Its true probabilities cannot be computed, so
    models get no KL, and are scored against each string's own automaton by `tvd`. It needs
    `data.max_length: 950`.
    """

    family: str = "regbench"

    def default_name(self, swept: Mapping[str, Any]) -> str:
        return self.family

    def members(self) -> Iterator[Member]:
        model = regbench.RegBench()
        size = summarise_for_planning(model, model.expected_length + 1)
        yield Member(values={}, name=self.title, group=self.title, size=size)

    @classmethod
    def generate(cls, values: Mapping[str, Any], source: str | None) -> Language:
        return RegBenchLanguage(regbench.RegBench())

    def check_data(self, data: DataSettings) -> None:
        if data.objective != "next_symbol":
            raise FslmError(f"regbench takes only the objective next_symbol, not {data.objective}")
        # Scores on cut strings would look like the benchmark's, and be far worse.
        if data.max_length < regbench.MOST_TOKENS:
            raise FslmError(
                f"regbench's strings have up to {regbench.MOST_TOKENS} tokens, and data.max_length "
                f"would cut them at {data.max_length}; set it to {regbench.MOST_TOKENS}. To train "
                "on shorter strings, give data.lengths too"
            )
