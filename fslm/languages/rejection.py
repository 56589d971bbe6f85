"""This module draws the strings of a `StringChoice` from any language, by rejection.

A string that fails the choice is drawn again *at the same length*. Drawing its length again too
would favour the lengths at which the choice is easy to obey.

A *run* is a sequence of adjacent symbols, which a choice avoids or asks for. A *candidate* is a
string drawn without regard to the runs, and a *hit* is a candidate that obeys them.
"""

from collections import Counter
from collections.abc import Callable

import numpy as np

from fslm.core import limits
from fslm.core.errors import FslmError
from fslm.core.language_model import LanguageModel, check_sample_size
from fslm.core.strings import Strings, concatenate_strings
from fslm.languages.choosing import StringChoice
from fslm.languages.length_sampling import NoStringsError, length_sampler
from fslm.languages.redrawing import next_batch_size

# Sampling gives up at a length only after it has drawn at least this many candidates there.
_CANDIDATES_BEFORE_GIVING_UP = 2_000
_SYMBOLS_PER_ROUND = 4_000_000  # This bounds the memory that the candidates take.
_PREVIEWED_LENGTHS = 12  # the number of lengths that planning tries
_PREVIEWED_HITS = 30  # the number of hits that planning asks for at each


def no_string_message(choice: StringChoice) -> str:
    return f"the language has no string with {choice.describe()}"


def _collect_hits(
    draw: Callable[[int], Strings], choice: StringChoice, count: int, rarest: int, where: str
) -> Strings | None:
    """Return `count` hits, or None if the candidates are a few strings of which none is a hit.

    `draw` returns a given number of candidates. If fewer than one in `rarest` is a hit, the choice
    is refused, and `where` says in the message which candidates those were.
    """
    found = []
    hits = tried = 0
    batch = count
    misses: Counter[tuple[str, ...]] = Counter()  # the candidates before the first hit
    # A caller that accepts rarer hits needs more candidates to tell that they are too rare.
    tries_before_refusing = _CANDIDATES_BEFORE_GIVING_UP * rarest // limits.REJECTIONS
    while hits < count:
        candidates = draw(batch)
        found.append(candidates.take(np.flatnonzero(choice.satisfied_by(candidates))))
        hits += len(found[-1])
        tried += len(candidates)
        if not hits:
            misses.update(candidates)
        # The share of candidates that were seen only once estimates the probability of the strings
        # that were never seen (Good, 1953). If it is zero, there is next to nothing left to find.
        if not hits and tried >= _CANDIDATES_BEFORE_GIVING_UP and min(misses.values()) > 1:
            return None
        if tried >= tries_before_refusing and hits * rarest < tried:
            raise FslmError(
                f"almost no string has {choice.describe()}: {hits:,} of {tried:,} {where} did, and "
                f"a language that is not an automaton needs 1 in {limits.REJECTIONS:,}; change the "
                "run or the lengths"
            )
        affordable = _SYMBOLS_PER_ROUND / candidates.token_counts.mean()
        batch = next_batch_size(count, hits, tried, affordable)
    return concatenate_strings(found).take(np.arange(count))


class RejectionSampler:
    """A sampler of the strings that a choice describes, for any language."""

    def __init__(
        self, language: LanguageModel, choice: StringChoice, max_length: int, seed: int
    ) -> None:
        self.language = language
        self.choice = choice
        self.max_length = max_length
        self.generator = np.random.default_rng(seed)
        self.lengths: list[int] = []  # the lengths at which there may be a hit
        if choice.length_range is not None:
            low, high = choice.length_range
            low = max(low, len(choice.run("containing", language.alphabet)))
            self.by_length = length_sampler(language, high)
            self.lengths = (low + np.flatnonzero(self.by_length.possible[low:])).tolist()

    def _draw_lengths(self, count: int) -> np.ndarray:
        if not self.lengths:
            raise NoStringsError(no_string_message(self.choice))
        lengths = self.generator.choice(self.lengths, count)
        check_sample_size(lengths.sum(), lengths.max(initial=0))
        return lengths

    def _of_own_lengths(self, count: int, rarest: int) -> Strings:
        def draw(size: int) -> Strings:
            seed = int(self.generator.integers(2**63))
            return self.language.sample(size, seed, self.max_length)

        hits = _collect_hits(draw, self.choice, count, rarest, "sampled strings")
        if hits is None:
            raise NoStringsError(no_string_message(self.choice))
        return hits

    def _of_length(self, length: int, count: int, rarest: int) -> Strings | None:
        """Return hits of one length. If it has none, remove it from `lengths` and return None."""

        def draw(size: int) -> Strings:
            return self.by_length.draw(np.full(size, length), self.generator)

        where = f"sampled strings of {length:,} symbols"
        hits = _collect_hits(draw, self.choice, count, rarest, where)
        if hits is None:
            self.lengths.remove(length)
        return hits

    def sample(self, count: int) -> Strings:
        """Draw `count` independent strings that obey the choice."""
        rarest = limits.REJECTIONS_IN_A_JOB
        if self.choice.length_range is None:
            return self._of_own_lengths(count, rarest)
        if not self.choice.has_runs:
            return self.by_length.draw(self._draw_lengths(count), self.generator)
        parts: list[Strings] = []
        # The strings of a length that turns out to have no hit are shared among the other lengths,
        # which leaves the lengths uniform.
        missing = count
        while missing > 0:
            drawn = Counter(self._draw_lengths(missing).tolist())
            found = [self._of_length(length, size, rarest) for length, size in drawn.items()]
            parts += [hits for hits in found if hits is not None]
            missing = count - sum(map(len, parts))
        return concatenate_strings(parts).take(self.generator.permutation(count))

    def preview(self) -> Strings:
        """Return a few hits, spread over the lengths; refuse a choice that is too rare."""
        if not self.choice.has_runs:
            return self.sample(1)
        if self.choice.length_range is None:
            return self._of_own_lengths(_PREVIEWED_HITS, limits.REJECTIONS)
        parts: list[Strings] = []
        while not parts:
            if not self.lengths:
                raise NoStringsError(no_string_message(self.choice))
            places = np.linspace(0, len(self.lengths) - 1, _PREVIEWED_LENGTHS).astype(int)
            for length in sorted({self.lengths[place] for place in places}):
                hits = self._of_length(length, _PREVIEWED_HITS, limits.REJECTIONS)
                if hits is not None:
                    parts.append(hits)
        return concatenate_strings(parts)
