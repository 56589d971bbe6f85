"""This module draws strings that are outside a language, as FLaRe does (Butoi et al., 2025).

A *proposal* is, with equal odds, a uniformly random string or a string of the language with random
edits. It has one edit with probability ½, two with probability ¼, and so on. A proposal that is in
the language is dropped, and so is one that breaks the `StringChoice` that the positive strings
obey. What is left are the *negative* strings.
"""

from collections.abc import Callable

import numpy as np

from fslm.core import limits
from fslm.core.language_model import LanguageModel
from fslm.core.strings import Strings, concatenate_strings, offsets_of
from fslm.languages.choosing import StringChoice
from fslm.languages.redrawing import collect_usable

_EDIT_KINDS = range(3)
_INSERT, _REPLACE, _DELETE = _EDIT_KINDS
_EDITED_SHARE = 0.5  # the probability that a proposal is an edited string, and not a random one
_STOP_EDITING = 0.5  # the probability that an edit is a string's last


def _random_strings(
    alphabet: tuple[str, ...], lengths: np.ndarray, generator: np.random.Generator
) -> Strings:
    """Return strings of these lengths, whose symbols are uniform and independent."""
    symbols = generator.integers(max(1, len(alphabet)), size=lengths.sum())
    return Strings(alphabet, symbols, offsets_of(lengths), np.zeros(len(lengths), bool))


def edit_once(
    strings: Strings, edited: np.ndarray, low: int, high: int, generator: np.random.Generator
) -> Strings:
    """Insert, replace or delete one random symbol in each string for which `edited` is true.

    The kind of edit is uniform among those that keep the length between `low` and `high`.
    """
    size, lengths = len(strings.alphabet), strings.lengths
    allowed = np.zeros((len(strings), len(_EDIT_KINDS)), bool)
    allowed[:, _INSERT] = (lengths < high) & (size > 0)
    allowed[:, _REPLACE] = (lengths > 0) & (size > 1)
    allowed[:, _DELETE] = lengths > low
    # Each allowed kind gets a random number above zero, and the greatest wins.
    kinds = np.where(allowed, 1 + generator.random(allowed.shape), 0).argmax(axis=1)
    edited = edited & allowed.any(axis=1)
    inserts, replaces, deletes = (edited & (kinds == kind) for kind in _EDIT_KINDS)
    # A symbol can be inserted at the string's end too, which makes one place more.
    place_counts = np.where(inserts, lengths + 1, lengths)
    places = strings.offsets[:-1] + generator.integers(np.maximum(1, place_counts))

    symbols = strings.symbols.copy()
    if replaces.any():
        shifts = generator.integers(1, size, replaces.sum())
        symbols[places[replaces]] = (symbols[places[replaces]] + shifts) % size
    kept = np.ones(len(symbols), bool)
    kept[places[deletes]] = False
    symbols = np.insert(symbols, places[inserts], generator.integers(size, size=inserts.sum()))
    kept = np.insert(kept, places[inserts], True)
    offsets = offsets_of(np.select([inserts, deletes], [lengths + 1, lengths - 1], lengths))
    return Strings(strings.alphabet, symbols[kept], offsets, strings.cut)


class NegativeSampler:
    """A sampler of negative strings. `positives` draws a given number of the language's strings."""

    def __init__(
        self,
        language: LanguageModel,
        positives: Callable[[int], Strings],
        choice: StringChoice,
        max_length: int,
        generator: np.random.Generator,
    ) -> None:
        self.language = language
        self.positives = positives
        self.choice = choice
        self.generator = generator
        # `max_length` counts tokens, and a string's end is one of them.
        self.low, self.high = choice.length_range or (0, max_length - 1)

    def _random(self, count: int) -> Strings:
        if self.choice.length_range is None:
            # Lengths that were uniform up to `max_length` would differ from the language's own, and
            # so give the label away.
            lengths = self.positives(count).lengths
        else:
            lengths = self.generator.integers(self.low, self.high + 1, count)
        return _random_strings(self.language.alphabet, lengths, self.generator)

    def _edited(self, count: int) -> Strings:
        strings = self.positives(count)
        edits = self.generator.geometric(_STOP_EDITING, count)
        for done in range(edits.max()):
            strings = edit_once(strings, edits > done, self.low, self.high, self.generator)
        return strings

    def _negatives_among(self, count: int) -> Strings:
        """Make `count` proposals, and return those that are negative strings."""
        edited = int(self.generator.binomial(count, _EDITED_SHARE))
        sizes = ((self._edited, edited), (self._random, count - edited))
        proposals = concatenate_strings([propose(size) for propose, size in sizes if size])
        # The caller may drop the last ones, so the two kinds must be mixed.
        proposals = proposals.take(self.generator.permutation(count))
        proposals = proposals.take(np.flatnonzero(self.choice.satisfied_by(proposals)))
        if not len(proposals):
            return proposals
        return proposals.take(np.flatnonzero(np.isneginf(self.language.log_probs(proposals))))

    def sample(self, count: int, rarest: int = limits.REJECTIONS) -> Strings:
        """Draw `count` negative strings; refuse if fewer than one proposal in `rarest` is one."""
        problem = "the language has almost no negative strings"
        if not self.choice.is_everything:
            problem += f" with {self.choice.describe()}"
        problem += ", so there is nothing to recognise"
        found = "random or edited strings were outside it"
        return concatenate_strings(
            collect_usable(self._negatives_among, count, rarest, problem, found)
        )
