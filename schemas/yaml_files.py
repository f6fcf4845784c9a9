"""Reads YAML files: a user's own, or one that is bundled."""

import dataclasses
from importlib import resources
from typing import Any

import yaml

from schemas.errors import UserError
from schemas.files import storage

MAX_DEPTH, MAX_VALUES = 32, 2_000_000


def parse_yaml(text: str | bytes, source: str) -> Any:
    """Parses YAML with every scalar left as text, so that `007` and `no` stay what was typed."""
    try:
        _check_shape(text, source)
        return yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise UserError(f"{source}: not valid YAML: {' '.join(str(error).split())}") from None


@dataclasses.dataclass
class _Open:
    """A list or a mapping whose end has not come yet."""

    anchor: str | None
    values_before: int
    keys: set[str] | None  # None for a list.
    children: int = 0


def _check_shape(text: str | bytes, source: str) -> None:
    """Refuses a repeated key, of which PyYAML keeps the last, and what would exhaust it."""
    stack, values, sizes = [_Open(None, 0, None)], 0, dict[str | None, int]()
    for event in yaml.parse(text, yaml.BaseLoader):
        if isinstance(event, yaml.CollectionEndEvent):
            ended = stack.pop()
            sizes[ended.anchor] = values - ended.values_before
        if not isinstance(event, yaml.NodeEvent):
            continue
        place, parent = (
            f"{source}, line {event.start_mark and event.start_mark.line + 1}",
            stack[-1],
        )
        parent.children += 1
        if isinstance(event, yaml.ScalarEvent) and parent.keys is not None and parent.children % 2:
            if event.value in parent.keys:
                raise UserError(f"{place}: the key {event.value!r} is given twice")
            parent.keys.add(event.value)
        if isinstance(event, yaml.CollectionStartEvent):
            is_mapping = isinstance(event, yaml.MappingStartEvent)
            stack.append(_Open(event.anchor, values, set() if is_mapping else None))
        values += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(stack) > MAX_DEPTH or values > MAX_VALUES:
            raise UserError(
                f"{place}: YAML may nest {MAX_DEPTH} deep, and hold {MAX_VALUES:,} values "
                "with its aliases written out"
            )


def bundled(folder: str = "logs") -> list[str]:
    """The names of the YAML files that ship in a folder of this package."""
    files = resources.files("schemas").joinpath(folder).iterdir()
    return sorted(file.name.removesuffix(".yaml") for file in files if file.name.endswith(".yaml"))


def read_yaml(name: str, kind: str, folder: str = "logs") -> dict[str, Any]:
    """Reads a bundled YAML file by its name, or any other by its path."""
    if name in bundled(folder):
        text = resources.files("schemas").joinpath(folder).joinpath(f"{name}.yaml").read_bytes()
    elif storage.is_file(name):
        text = storage.read(name)
    else:
        names = ", ".join(bundled(folder))
        raise UserError(f"the {kind} {name!r} is neither a file nor one of {names}")
    document = parse_yaml(text, name) or {}
    if not isinstance(document, dict):
        raise UserError(f"{name}: a {kind} is a YAML file of keys and values")
    return document
