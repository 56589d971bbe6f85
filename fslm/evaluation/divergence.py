"""KL between any two language models, by the best route that they allow."""

from fslm.core.language_model import LanguageModel
from fslm.evaluation.exact import exact_kl
from fslm.evaluation.sampled import stepwise_kl
from fslm.languages.automata.probabilistic import Automaton
from fslm.languages.automata.quantities import Estimate

_USUAL_LENGTH = 128


def own_length(*models: LanguageModel) -> int | None:
    """Where the learned models' training strings were cut; None between automata."""
    learned = [model for model in models if not isinstance(model, Automaton)]
    lengths = (getattr(model, "facts", {}).get("max_length", _USUAL_LENGTH) for model in learned)
    return min(lengths, default=None)


def kl(
    p: LanguageModel,
    q: LanguageModel,
    *,
    strings: int = 2_000,
    seed: int = 0,
    max_length: int | None = None,
) -> Estimate:
    """KL from p to q, in nats per string, as (value, se, exact). Symbols match by name.

    Exact between deterministic automata, else estimated on `strings` drawn from p. With a
    learned model, `max_length` defaults to where its study cut strings, or to 128.
    """
    max_length = max_length or own_length(p, q)
    if (
        isinstance(p, Automaton)
        and isinstance(q, Automaton)
        and p.deterministic
        and q.deterministic
    ):
        value = exact_kl(p, q, max_length)
        if value is not None:
            return Estimate(value, 0.0, True)
    return stepwise_kl(p, q, p.sample(strings, seed, max_length)).estimate
