"""A list in place of a setting sweeps it."""

from collections.abc import Callable, Mapping
from itertools import product
from math import prod
from typing import Any, Generic, NamedTuple, TypeVar

from fslm.core import limits
from fslm.core.errors import FslmError, brief
from fslm.core.settings import Settings
from fslm.learners.base import Learner
from fslm.learners.plugins.settings import PluginSettings, hashed
from fslm.learners.registry import KINDS, learner_class
from fslm.store.keys import canonical

_Settings = TypeVar("_Settings", bound=Settings)
_MOST_VARIANTS, _MOST_BYTES = 10_000, 20_000_000
_OPTION = "options."


class Variant(NamedTuple, Generic[_Settings]):
    settings: _Settings
    swept: dict[str, Any]  # this variant's value of each swept setting


def flat(values: Mapping[str, Any]) -> dict[str, Any]:
    """A plug-in's options are swept like settings."""
    options = values.get("options")
    if not isinstance(options, Mapping):
        return dict(values)
    rest = {name: value for name, value in values.items() if name != "options"}
    return {**rest, **{f"{_OPTION}{name}": value for name, value in options.items()}}


def _nested(values: Mapping[str, Any]) -> dict[str, Any]:
    options = {n.removeprefix(_OPTION): v for n, v in values.items() if n.startswith(_OPTION)}
    rest = {name: value for name, value in values.items() if not name.startswith(_OPTION)}
    return {**rest, "options": options} if options else rest


def _order(value: object) -> tuple[float, str]:
    return (value, "") if isinstance(value, int | float) else (float("inf"), canonical(value))


def _refuse_lookalikes(choices: list[Any], place: str) -> None:
    """An option has no type, so 1, 1.0 and true may be three models, with one value in a table."""
    seen: dict[object, str] = {}
    for choice in (choice for choice in choices if isinstance(choice, int | float)):
        if (first := seen.setdefault(choice, canonical(choice))) != canonical(choice):
            raise FslmError(
                f"{place}: {first} and {canonical(choice)} would be one value in the results; "
                "keep one, or quote them as text"
            )


def sweep(
    values: object, parse: Callable[[dict[str, Any]], _Settings], place: str
) -> list[Variant[_Settings]]:
    """Every combination, in an order that does not depend on how the config was written."""
    if not isinstance(values, Mapping):
        raise FslmError(f"{place}: expected keys with values, got {brief(values)}")
    given = flat(values)
    if isinstance(given.get("options"), list):
        raise FslmError(
            f"{place}.options: to sweep, give a list for each option, as in width: [8, 16]"
        )
    lists = {name: value for name, value in sorted(given.items()) if isinstance(value, list)}
    for name in (name for name, choices in lists.items() if not choices):
        raise FslmError(f"{place}.{name}: the list is empty")
    count = prod(map(len, lists.values()))
    limits.check(f"{place}: the sweep's size", count, _MOST_VARIANTS)
    size = sum(len(repr(value)) / len(lists.get(name, [0])) for name, value in given.items())
    limits.check(f"{place}: the sweep's size in bytes", count * size, _MOST_BYTES)
    for name in (name for name in lists if name.startswith(_OPTION)):
        _refuse_lookalikes(lists[name], f"{place}.{name}")
    found = {}
    for choice in product(*lists.values()):
        settings = parse(_nested({**given, **dict(zip(lists, choice, strict=True))}))
        validated = flat(settings.model_dump(mode="json"))
        found[tuple(_order(validated[name]) for name in lists)] = (settings, validated)
    varied = [name for i, name in enumerate(lists) if len({key[i] for key in found}) > 1]
    return [
        Variant(settings, {name: validated[name] for name in varied})
        for _, (settings, validated) in sorted(found.items())
    ]


def resolved(variants: list[Variant[Any]]) -> dict[str, Any]:
    """The settings with defaults filled in, as a config would give them."""
    dumps = [flat(variant.settings.model_dump(mode="json")) for variant in variants]
    values = {}
    for name in sorted(dumps[0], key=lambda name: name if name.startswith(_OPTION) else ""):
        seen = sorted({canonical(d[name]): d[name] for d in dumps}.values(), key=_order)
        values[name] = seen if len(seen) > 1 or isinstance(seen[0], list) else seen[0]
    return _nested(values)


class StudyLearner(NamedTuple):
    name: str
    variants: list[Variant[Learner]]
    code: str | None  # the path of a plug-in


def parse_study_learner(name: str, values: object, place: str) -> StudyLearner:
    if not isinstance(values, Mapping | None):
        raise FslmError(
            f"{place}: expected keys with values, such as kind: lstm; got {brief(values)}"
        )
    settings = {**({"kind": name} if name in KINDS else {}), **(values or {})}
    kind = learner_class(settings.get("kind"), place)
    if not issubclass(kind, PluginSettings):
        return StudyLearner(name, sweep(settings, lambda v: kind.parse(v, place), place), None)
    settings, source = hashed(settings, place)
    variants: list[Variant[Learner]] = sweep(
        settings, lambda v: kind.parse(v, place).with_source(source), place
    )
    return StudyLearner(name, variants, source.main.path)
