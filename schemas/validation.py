"""Frozen, validated settings read from YAML, with mistakes that name their key."""

import re
from collections.abc import Mapping
from importlib import resources
from typing import Annotated, Any, Self, TypeVar

import pydantic
import yaml

from schemas.errors import UserError, unknown
from schemas.files import storage

T = TypeVar("T")

NULLS = ("null", "~", "")

OneOrMore = Annotated[
    tuple[T, ...],
    pydantic.BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]),
]
"""A list that may be written as its only item."""


class Settings(pydantic.BaseModel):
    """A group of settings, checked on construction and never changed."""

    model_config = pydantic.ConfigDict(frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _check_keys(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        keys = {field.alias or name: field for name, field in cls.model_fields.items()}
        for key in given:
            if key not in keys:
                raise ValueError(unknown("key", str(key), keys))
        return {
            key: None if keys[key].default is None and value in NULLS else value
            for key, value in given.items()
        }

    @classmethod
    def parse(cls, given: Any, source: str) -> Self:
        """Validates `given`, blaming `source` and the key for a mistake."""
        try:
            return cls.model_validate(given)
        except pydantic.ValidationError as error:
            raise UserError(f"{source}: {_explain(error.errors()[0])}") from None

    def to_dict(self) -> dict[str, Any]:
        """The plain values that `parse` accepts."""
        return self.model_dump(mode="json", by_alias=True)


def _explain(error: Any) -> str:
    path = "".join(f"[{at}]" if isinstance(at, int) else f".{at}" for at in error["loc"])
    if error["type"] == "value_error":
        problem = str(error["ctx"]["error"])
    elif error["type"] == "literal_error":
        choices = re.findall(r"'(.*?)'", error["ctx"]["expected"])
        problem = f"{unknown('value', str(error['input']), choices)} (one of {', '.join(choices)})"
    elif error["type"] == "missing":
        problem = "this key is required"
    elif error["type"] == "model_type":
        problem = f"expected keys and values, got {error['input']!r}"
    else:
        problem = f"{error['msg']}, got {error['input']!r}"
    return f"{path.lstrip('.')}: {problem}" if path else problem


def parse_yaml(text: str | bytes, source: str) -> Any:
    """Parses YAML with every scalar left as text, so that `007` and `no` stay what was typed."""
    try:
        return yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise UserError(f"{source}: not valid YAML: {' '.join(str(error).split())}") from None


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
