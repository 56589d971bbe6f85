"""Config files: YAML in which `no`, `on` and `01` stay text and `1e-3` is a number."""

import re
from pathlib import Path
from typing import Any

import yaml

from fslm.core.errors import FslmError
from fslm.core.text import read_text


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode) or key.tag.endswith(":merge"):
                continue
            if key.value in seen:
                raise yaml.MarkedYAMLError(
                    None, None, f"{key.value} is given twice", key.start_mark
                )
            seen.add(key.value)
        self.flatten_mapping(node)
        for key, _ in node.value:
            key.tag = "tag:yaml.org,2002:str"
        return super().construct_mapping(node, deep)


for _tag, _pattern in {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "[-+]?(0|[1-9][0-9_]*)",
    "float": r"[-+]?([0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[eE]))([eE][-+]?[0-9]+)?",
    "merge": "<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"({_pattern})$"), None)


def yaml_fault(error: yaml.YAMLError) -> FslmError:
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        return FslmError(f"broken YAML: {' '.join(str(error).split())}")
    begun = f" ({error.context}, line {error.context_mark.line + 1})" if error.context_mark else ""
    return FslmError(f"line {error.problem_mark.line + 1}: broken YAML: {error.problem}{begun}")


def parse_yaml(text: str) -> Any:
    try:
        return yaml.load(text, _Loader)
    except yaml.YAMLError as error:
        raise yaml_fault(error) from None


def read_config(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        values = parse_yaml(text)
    except FslmError as error:
        raise FslmError(f"{path}: {error}") from None
    if not isinstance(values, dict):
        cause = "it is empty" if values is None else "it must hold keys with values"
        raise FslmError(f"{path}: {cause}")
    return values


class _Dumper(yaml.SafeDumper):
    """Quotes whatever either this module's loader or a plain one would not read as text."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        **yaml.SafeDumper.yaml_implicit_resolvers,
        **_Loader.yaml_implicit_resolvers,
    }


def format_config(values: dict[str, Any]) -> str:
    return yaml.dump(
        values, Dumper=_Dumper, sort_keys=False, default_flow_style=None, allow_unicode=True
    )
