"""Reads YAML files: a user's own, or one that is bundled."""

from importlib import resources
from typing import Any

import yaml

from schemas.errors import UserError
from schemas.files import storage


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
