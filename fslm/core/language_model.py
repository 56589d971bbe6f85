"""This module defines `LanguageModel`, the interface of automata, grammars and learned models.

A subclass gives next-symbol log-probabilities. Scoring and sampling are written once, here, in
terms of those.

A *token* is something that a model predicts: each symbol of a string, and then EOS (end of string),
whose index is `len(alphabet)`. A *cut* string was stopped at a maximum length, and has no EOS. A
*table* is an array of log-probabilities of shape (rows, len(alphabet) + 1), in which each row is
the distribution of one token.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Sequence

import numpy as np

from fslm.core import limits
from fslm.core.arguments import Count, check_arguments
from fslm.core.errors import NoHiddenStatesError
from fslm.core.strings import Strings, as_strings, offsets_of

GivenStrings = Strings | Iterable[Sequence[str]]
# A follower is a generator that keeps track of a batch of strings while they are being sampled. It
# yields a table with a row for each unfinished string. The sampler draws a token from each row, and
# sends back `(goes_on, tokens)`. `goes_on` is a mask over the rows, which is false where EOS was
# drawn, and `tokens` has one symbol for each row where it is true.
Follower = Generator[np.ndarray, tuple[np.ndarray, np.ndarray], None]
# A function of this type chooses the next tokens, given what a follower yields and one uniform
# random number for each string.
_TokenChooser = Callable[[np.ndarray, np.ndarray], np.ndarray]

_TABLE_ENTRIES = 8_000_000  # A table of this many float64 entries takes 64 MB.
_DEFAULT_MAX_LENGTH = 1_000
# Some models can compute one token's probability without the rest of its row. They need no table,
# so they score this many tokens at once, however large the alphabet is.
TOKENS_WITHOUT_TABLE = 50_000


def tokens_per_group(alphabet: Sequence[str]) -> int:
    """Return how many tokens to score at once, so that their table stays small."""
    return max(1, _TABLE_ENTRIES // (len(alphabet) + 1))


class LanguageModel(ABC):
    """A probability distribution over strings, given by its next-symbol distributions.

    Automata, grammars and learned models all share this interface. To define a model of your own,
    write a subclass that sets `alphabet` and implements `next_log_probs`.

    Attributes
    ----------
    alphabet : tuple of str
        The names of the symbols.

    Examples
    --------
    >>> import fslm
    >>> import numpy as np
    >>> class Uniform(fslm.LanguageModel):
    ...     alphabet = ("a", "b", "c")
    ...
    ...     def next_log_probs(self, strings):
    ...         return np.full((len(strings.targets), 4), np.log(1 / 4))
    >>> np.exp(Uniform().log_probs([[], ["a"]])).round(4).tolist()
    [0.25, 0.0625]
    """

    alphabet: tuple[str, ...]

    @abstractmethod
    def next_log_probs(self, strings: Strings) -> np.ndarray:
        """Return the next-symbol distribution that predicts each token of the strings.

        Parameters
        ----------
        strings : Strings
            The strings, over this model's alphabet. fslm's own models also take lists of names.

        Returns
        -------
        ndarray of shape (n_tokens, len(alphabet) + 1)
            Natural-log probabilities, with a row for each of ``strings.targets``. The columns are
            the alphabet, and then EOS (end of string).

        Examples
        --------
        >>> import fslm
        >>> import numpy as np
        >>> model = fslm.Automaton.of({"q": 1}, [("q", "a", "q", 0.75)], {"q": 0.25})
        >>> np.exp(model.next_log_probs([["a"]])).round(2).tolist()
        [[0.75, 0.25], [0.75, 0.25]]
        """

    def log_probs(self, strings: GivenStrings) -> np.ndarray:
        """Return the natural-log probability of each string.

        Parameters
        ----------
        strings : Strings or iterable of sequences of str
            The strings. Their symbols are matched to the model's by name.

        Returns
        -------
        ndarray of shape (n_strings,)
            The log-probabilities, EOS included. A string that was cut has no EOS, and gets its
            probability as a prefix.

        Examples
        --------
        >>> import fslm
        >>> import numpy as np
        >>> model = fslm.Automaton.of({"q": 1}, [("q", "a", "q", 0.5)], {"q": 0.5})
        >>> np.exp(model.log_probs([[], ["a", "a"]])).round(3).tolist()
        [0.5, 0.125]
        """
        strings = as_strings(strings, self.alphabet)
        totals = np.zeros(len(strings))
        for indices in strings.groups(self._tokens_per_scoring_batch()):
            group = strings.take(indices)
            totals[indices] = group.sum_per_string(self._target_log_probs(group))
        return totals

    def hidden_states(self, strings: GivenStrings) -> list[np.ndarray]:
        """Return the hidden states from which a network predicts each token.

        Parameters
        ----------
        strings : Strings or iterable of sequences of str
            The strings that the network reads.

        Returns
        -------
        list of ndarray
            One array for each layer, with a row for each of ``strings.targets``.

        Raises
        ------
        FslmError
            If the model is not a network, or does not expose its layers.

        Examples
        --------
        >>> import fslm
        >>> automaton = fslm.Automaton.of({"q": 1}, [("q", "a", "q", 0.5)], {"q": 0.5})
        >>> try:
        ...     automaton.hidden_states([["a"]])
        ... except fslm.FslmError as error:
        ...     print(error)
        the model has no hidden states
        >>> network = fslm.learner("lstm", hidden_size=4).fit([["a"], []])  # doctest: +SKIP
        >>> layers = network.hidden_states([["a", "a"]])  # doctest: +SKIP
        >>> len(layers[0])  # two symbols and EOS  # doctest: +SKIP
        3
        """
        raise NoHiddenStatesError("the model has no hidden states")

    def _tokens_per_scoring_batch(self) -> int:
        """Return how many tokens to give `_target_log_probs` at once, to bound its memory."""
        return tokens_per_group(self.alphabet)

    def _target_log_probs(self, strings: Strings) -> np.ndarray:
        """Return the log-probability of each of `strings.targets`."""
        return self.next_log_probs(strings)[np.arange(len(strings.targets)), strings.targets]

    @check_arguments
    def sample(self, count: Count, seed: Count = 0, max_length: Count | None = None) -> Strings:
        """Draw independent strings from the model.

        Parameters
        ----------
        count : int
            The number of strings.
        seed : int, default=0
            The random seed. The same arguments give the same strings.
        max_length : int, optional
            The number of tokens at which a string is cut. By default an automaton or a grammar
            cuts none, and a study's model cuts where its training strings were cut. Any other
            model cuts at 1,000, since it may never stop.

        Returns
        -------
        Strings
            The sample. Its array ``cut`` marks the strings that were cut.

        Examples
        --------
        >>> import fslm
        >>> model = fslm.Automaton.of({"p": 1}, [("p", "a", "q", 1)], {"q": 1})
        >>> list(model.sample(2, seed=0))
        [('a',), ('a',)]
        """
        limits.check("the number of strings", count, limits.STRINGS)
        return self._draw(count, seed, _DEFAULT_MAX_LENGTH if max_length is None else max_length)

    def _draw(self, count: int, seed: int, longest: int) -> Strings:
        """Draw `count` strings, cut at `longest` tokens. The arguments have been checked."""
        return self._draw_with(self._follow, _sample_by_inverse_cdf, count, seed, longest)

    def _draw_with(
        self,
        follow: Callable[[int], Follower],
        pick: _TokenChooser,
        count: int,
        seed: int,
        longest: int,
    ) -> Strings:
        """Draw strings by ancestral sampling, one batch at a time.

        `follow` starts a follower for a batch of a given size, and `pick` chooses each token.
        """
        generator = np.random.default_rng(seed)
        steps: list[tuple[np.ndarray, np.ndarray, int]] = []  # (string indices, symbols, position)
        cut = [np.zeros(0, np.int64)]  # the indices of the strings that reached `longest`
        symbols_drawn = 0
        batch_size = self._strings_per_sampling_batch(max(1, longest))
        for first in range(0, count, batch_size):
            unfinished = np.arange(first, min(first + batch_size, count))
            follower = follow(len(unfinished))
            table = next(follower)
            for position in range(longest):
                tokens = pick(table, generator.random(len(unfinished)))
                goes_on = tokens < len(self.alphabet)  # The other strings drew EOS.
                unfinished = unfinished[goes_on]
                tokens = tokens[goes_on]
                steps.append((unfinished, tokens, position))
                symbols_drawn += len(unfinished)
                check_sample_size(symbols_drawn, position)
                if len(unfinished) == 0 or position + 1 == longest:
                    break
                table = follower.send((goes_on, tokens))
            cut.append(unfinished)
        return strings_from_steps(tuple(self.alphabet), count, steps, np.concatenate(cut))

    def _strings_per_sampling_batch(self, longest: int) -> int:
        """Return how many strings of up to `longest` tokens to sample in one batch."""
        return tokens_per_group(self.alphabet)

    def _follow(self, count: int) -> Follower:
        """Return a follower for `count` strings, which start empty.

        This default scores each prefix from its start at every step. A model that has a state
        overrides it, and carries the state from step to step.
        """
        prefixes = np.zeros((count, 0), np.int32)  # (unfinished strings, symbols so far)
        while True:
            count, length = prefixes.shape
            offsets = np.arange(count + 1) * length
            strings = Strings(self.alphabet, prefixes.ravel(), offsets, np.zeros(count, bool))
            goes_on, tokens = yield log_probs_after_strings(self, strings)
            prefixes = np.column_stack([prefixes[goes_on], tokens])


class BuiltinLanguageModel(LanguageModel):
    """A model that is built into fslm. Its `next_log_probs` also takes lists of names."""

    def next_log_probs(self, strings: GivenStrings) -> np.ndarray:
        return self._next_log_probs(as_strings(strings, self.alphabet))

    @abstractmethod
    def _next_log_probs(self, strings: Strings) -> np.ndarray:
        """Return `next_log_probs` for strings that are indexed by this model's alphabet."""


def _sample_by_inverse_cdf(table: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """Return, for each row, the first token whose cumulative probability exceeds its draw.

    `draws` holds a uniform number in [0, 1) for each row. It is scaled by the row's total, which
    rounding can leave slightly off one.
    """
    cumulative = np.exp(table).cumsum(axis=1)
    return (cumulative <= (draws * cumulative[:, -1])[:, None]).sum(axis=1)


def next_log_probs_in_groups(model: LanguageModel, strings: Strings) -> np.ndarray:
    """Return `model.next_log_probs(strings)`, computed in groups to save working memory."""
    table = np.empty((len(strings.targets), len(strings.alphabet) + 1))
    for group in strings.groups(tokens_per_group(strings.alphabet)):
        table[strings.tokens_of(group)] = model.next_log_probs(strings.take(group))
    return table


def log_probs_after_strings(model: LanguageModel, strings: Strings) -> np.ndarray:
    """Return a table with a row for each string: the distribution of the token after its symbols.

    That is the row which predicts the string's EOS, so no string may be cut.
    """
    rows = np.empty((len(strings), len(strings.alphabet) + 1))
    for group in strings.groups(tokens_per_group(strings.alphabet)):
        part = strings.take(group)
        rows[group] = model.next_log_probs(part)[part.token_offsets[1:] - 1]
    return rows


def check_sample_size(symbols: float, length: float) -> None:
    """Refuse a sample that has too many symbols in all, or too long a string."""
    limits.check("the number of sampled symbols", symbols, limits.SAMPLED_SYMBOLS)
    limits.check("a sampled string's length", length, limits.STRING_LENGTH)


def strings_from_steps(
    alphabet: tuple[str, ...],
    count: int,
    steps: Sequence[tuple[np.ndarray, np.ndarray, int]],
    cut: np.ndarray,
) -> Strings:
    """Assemble `count` strings that were sampled in parallel, position by position.

    Each step holds the indices of some strings, the symbols that they drew, and the position of
    those symbols. `cut` holds the indices of the strings that were cut.
    """
    lengths = np.zeros(count, np.int64)
    for owners, _, _ in steps:
        lengths[owners] += 1
    offsets = offsets_of(lengths)
    symbols = np.empty(offsets[-1], np.int32)
    for owners, drawn, position in steps:
        symbols[offsets[owners] + position] = drawn
    return Strings(alphabet, symbols, offsets, np.isin(np.arange(count), cut))
