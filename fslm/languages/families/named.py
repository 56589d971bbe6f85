"""This module holds the base classes of the families whose config entry is a single language.

In such an entry, a list of values for a setting is a *sweep*: it stands for one entry per value.

A *family* is a kind of language with settings, and an *entry* is one item under `languages` in a
config. For example, `{family: dyck, depth: [2, 3]}` sweeps `depth`, and `swept` is then {"depth":
2} for the first language. `base.py` documents the methods that are overridden here.
"""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, ClassVar, Self

from pydantic import Field

from fslm.core.errors import clip_message
from fslm.languages import structured
from fslm.languages.answers import Answer, NamedStates
from fslm.languages.automata.graph import Graph, explore_graph
from fslm.languages.automata.probabilistic import Automaton
from fslm.languages.base import Capability, Family, Language, Member, format_settings
from fslm.languages.mean_length import DEFAULT_MEAN_LENGTH, MeanLength

_MAX_TITLE_LENGTH = 120  # in characters


class SingleLanguageFamily(Family):
    """A family whose settings describe one language, whether generated or read from a file."""

    name: str | None = Field(None, min_length=1)
    """The language's name in results and figures. If null, the name is made from the settings."""

    # The name is only a label, so it is left out of the hash that identifies the stored language.
    by_content: ClassVar[tuple[str, ...]] = ("name",)
    # For these settings, a flat list is one value, and only a list of lists is a sweep.
    lists: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def default_name(self, swept: Mapping[str, Any]) -> str:
        """Return the name to use if the user gave none. It must show the `swept` settings."""

    @classmethod
    def is_one_value(cls, name: str, values: list[Any]) -> bool:
        """Return whether this list in a config is the setting's value, and not a sweep."""
        return name in cls.lists and not any(isinstance(item, list) for item in values)

    @property
    def title(self) -> str:
        """Return the user's name for the language, or else the default one."""
        if self.name:
            return self.name
        return clip_message(self.default_name({}), _MAX_TITLE_LENGTH)

    def in_sweep(self, swept: Mapping[str, Any]) -> Self:
        """Return these settings under a name that shows their values of the `swept` settings."""
        if not swept:
            return self
        name = self.name + format_settings(swept) if self.name else self.default_name(swept)
        return self.model_copy(update={"name": name})

    def _settings_in_name(self, excluded: set[str]) -> dict[str, Any]:
        """Return no settings, since the title is the whole name."""
        return {}

    def _replicate_name(self, name: str, replicate: int) -> str:
        """Append the number of the repetition to `name`, but only if there are several."""
        return super()._replicate_name(name, replicate) if self.replicates > 1 else name

    @classmethod
    def restore(
        cls, recipe: Mapping[str, Any], arrays: Mapping[str, Any], source: str | None
    ) -> Language:
        return structured.restore_language(arrays)


class NamedFamily(SingleLanguageFamily):
    """A language that fslm generates from a name and a few settings.

    `fslm language` lists the first line of each subclass's docstring, so keep that line short.
    """

    mean_length: MeanLength = DEFAULT_MEAN_LENGTH
    """The expected number of symbols in a string. Each string's weight is multiplied by x^length,
    with x solved to give this mean, so strings of one length keep their ratios. A mean that the
    language cannot have is refused, with the range that it can have."""

    # This setting's value follows the family's name in the language's name, as in "group S3".
    headline: ClassVar[str] = ""

    @abstractmethod
    def make(self) -> structured.KnownLanguage:
        """Build the model of the language that these settings describe."""

    def answer(self) -> Answer | None:
        """Return the part of each string that is its answer, if the language has one."""
        return None

    def named_states(self) -> NamedStates | None:
        """Return the states that a model is asked for, if they are not the minimal automaton's."""
        return None

    def default_name(self, swept: Mapping[str, Any]) -> str:
        excluded = {"family", "name", "replicates"}
        shown = self.model_dump(exclude=excluded, exclude_defaults=True) | dict(swept)
        shown.pop(self.headline, None)
        headline = f" {getattr(self, self.headline)}" if self.headline else ""
        return self.family + headline + format_settings(shown)

    def _settings_json(self) -> str:
        """Return the settings that decide the language, as text that can key a cache."""
        return self.model_dump_json(exclude={"name", "replicates"})

    def members(self) -> Iterator[Member]:
        model = _cached_language(type(self), self._settings_json())
        # The summary counts a string's end as well as its symbols, hence the + 1.
        size = structured.summarise_for_planning(model, self.mean_length + 1)
        if self.answer() is not None:
            size = size._replace(capabilities=size.capabilities | Capability.ANSWER)
        yield Member(values={}, name=self.title, group=self.title, size=size)

    @classmethod
    def generate(cls, values: Mapping[str, Any], source: str | None) -> Language:
        family = cls.parse(values)
        model = _cached_language(cls, family._settings_json())
        return family._with_answer_and_states(structured.as_language(model))

    @classmethod
    def restore(
        cls, recipe: Mapping[str, Any], arrays: Mapping[str, Any], source: str | None
    ) -> Language:
        language = super().restore(recipe, arrays, source)
        # A random family's recipe also has a seed and a replicate, which are not settings.
        settings = {name: value for name, value in recipe.items() if name in cls.model_fields}
        return cls.from_recipe(settings)._with_answer_and_states(language)

    def _with_answer_and_states(self, language: Language) -> Language:
        """Give the language what follows from these settings, and so is not in its stored file."""
        language.answer = self.answer()
        language.named_states = self.named_states()
        if language.answer is not None:
            language.capabilities |= Capability.ANSWER
        return language

    def weight_by_length(self, graph: Graph) -> Automaton:
        """Return the minimal automaton of a deterministic graph, reweighted to `mean_length`."""
        # These modules load scipy, which is slow, so they are imported only when they are needed.
        from fslm.languages.automata.minimise import minimise
        from fslm.languages.automata.pushing import with_mean_length

        return minimise(with_mean_length(graph, self.mean_length).automaton())

    def from_dfa(
        self,
        alphabet: Sequence[str],
        start: Hashable,
        moves: Callable[[Any], Iterable[tuple[str, Hashable]]],
        accepts: Callable[[Any], bool],
    ) -> Automaton:
        """Return the automaton of a DFA's strings, in which those of one length are equally likely.

        `moves` gives a state's arcs as (symbol, target), and `accepts` says whether it is final.
        """

        def weighted_moves(state: Any) -> Iterator[tuple[str, Hashable, float]]:
            for symbol, target in moves(state):
                yield symbol, target, 1

        return self.weight_by_length(explore_graph(alphabet, start, weighted_moves, accepts))


class RandomNamedFamily(NamedFamily):
    """A named family whose language is drawn from the study's seed and the replicate."""

    random: ClassVar[bool] = True

    @abstractmethod
    def make(self, seed: int = 0, replicate: int = 0) -> structured.KnownLanguage:
        """Build the model of one replicate."""

    @classmethod
    def generate(cls, values: Mapping[str, Any], source: str | None) -> Language:
        settings = dict(values)
        seed = settings.pop("seed")
        replicate = settings.pop("replicate")
        return structured.as_language(cls.parse(settings).make(seed, replicate))


@lru_cache(32)
def _cached_language(family: type[NamedFamily], settings: str) -> structured.KnownLanguage:
    """Build a language from its settings as JSON.

    The result is cached, because listing an experiment's work asks for a language several times.
    """
    return family.model_validate_json(settings).make()


def numerals(count: int) -> list[str]:
    """Return the symbols "0", "1", …, of which there are `count`."""
    return [str(number) for number in range(count)]
