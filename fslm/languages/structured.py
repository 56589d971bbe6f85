"""This module gives one interface to automata, grammars and the other built-in languages.

A *study* is one experiment, and *planning* is its first phase, which lists the work and estimates
its cost. A string's *tokens* are its symbols and then its end. The *output size D* is the width of
a network's last layer before the logits. "The paper" is Borenstein et al. (2024).
"""

import json
from collections.abc import Mapping
from typing import Any

from fslm.core.arguments import check_arguments
from fslm.languages.automata.language import AutomatonLanguage
from fslm.languages.automata.probabilistic import Automaton
from fslm.languages.base import Language, LanguageSummary
from fslm.languages.grammars.grammar import Grammar
from fslm.languages.grammars.language import GrammarLanguage
from fslm.languages.mixtures.language import MarkovMixtureLanguage, RegBenchLanguage
from fslm.languages.mixtures.markov import MarkovMixture
from fslm.languages.mixtures.regbench import RegBench
from fslm.languages.named_model import NamedModel
from fslm.languages.prompts.language import PROMPT_MODELS, PromptLanguage
from fslm.languages.prompts.model import PromptModel

AutomatonOrGrammar = Automaton | Grammar
# These are the models of true languages, as opposed to learned ones.
KnownLanguage = Automaton | Grammar | NamedModel
# This maps each family whose language is a `NamedModel` to the class that restores it.
NAMED_LANGUAGES: dict[str, type[Language]] = {
    **dict.fromkeys(PROMPT_MODELS, PromptLanguage),
    "markov_mixture": MarkovMixtureLanguage,
    "regbench": RegBenchLanguage,
}


def as_language(model: KnownLanguage) -> Language:
    """Wrap a language's model in the interface that a study uses."""
    if isinstance(model, PromptModel):
        return PromptLanguage(model)
    if isinstance(model, MarkovMixture):
        return MarkovMixtureLanguage(model)
    if isinstance(model, RegBench):
        return RegBenchLanguage(model)
    if isinstance(model, Grammar):
        return GrammarLanguage(model)
    assert isinstance(model, Automaton)
    return AutomatonLanguage(model)


def restore_language(arrays: Mapping[str, Any]) -> Language:
    """Rebuild a stored language from its arrays."""
    if "settings" in arrays:
        family = json.loads(arrays["settings"][0])["family"]
        return NAMED_LANGUAGES[family].from_arrays(arrays)
    if "nonterminals" in arrays:
        return GrammarLanguage.from_arrays(arrays)
    return AutomatonLanguage.from_arrays(arrays)


def summarise_for_planning(model: KnownLanguage, length: float) -> LanguageSummary:
    """Summarise a language for planning. `length` is a guess at an automaton's mean tokens."""
    symbols = len(model.alphabet)
    if not isinstance(model, Automaton):
        capabilities = as_language(model).capabilities
        return LanguageSummary(symbols, model.expected_length + 1, capabilities=capabilities)
    # A bias plus a linear map of this many numbers can give a deterministic automaton's logits: a
    # softmax ignores a shift of the symbols + 1 logits, and the bias covers one state. For any
    # other automaton no such number is known, which 0 stands for.
    floor_rank = min(model.states - 1, symbols) if model.deterministic else 0
    return LanguageSummary(symbols, length, floor_rank)


@check_arguments
def inspect(automaton: KnownLanguage, *, theory: bool = False) -> dict[str, Any]:
    """Return the sizes, entropy and expected length of a language.

    Parameters
    ----------
    automaton : LanguageModel
        The language to describe: an automaton, a grammar, or any result of `language`.
    theory : bool, default False
        Whether to add facts from formal-language theory, which only an automaton has:
        `monoid_size`, `aperiodic` and `solvable`, of the syntactic monoid; `r_trivial` and `crasp`,
        which bear on Transformers; and `local_entropy`.

    Returns
    -------
    dict
        The facts that `fslm inspect` prints. A fact is None if it is not defined, or cannot be
        computed.

        Every language has `symbols`, `expected_length` in symbols, and `entropy` in nats per
        string, with `entropy_se` and `entropy_exact`. A grammar also has `nonterminals`, `rules`
        and `deterministic`, which says whether it is LL(1).

        An automaton has `deterministic`, `states`, `reachable_states`, `minimal_states`, `arcs`,
        `nondeterminism` (the most targets of one state and symbol), `rank` (the rank R of its
        logits), `least_hidden_size` (the least output size D with which a network can match it)
        and `theorem_hidden_size` (R + 1, from the paper's Theorem 3.1).

    Examples
    --------
    >>> import fslm
    >>> facts = fslm.inspect(fslm.language("parity", mean_length=10), theory=True)
    >>> facts["states"], round(facts["expected_length"], 3), facts["aperiodic"]
    (2, 10.0, False)
    """
    facts = as_language(automaton).facts()
    if theory:
        # `theory` loads scipy, which is slow, so it is imported only when it is needed.
        from fslm.languages.automata import theory as theories

        if not isinstance(automaton, Automaton):
            return facts | dict.fromkeys(theories.NAMES)
        facts |= theories.theory(automaton)
    return facts
