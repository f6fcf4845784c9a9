"""Recognises text that looks delimited, but is written in a format that we do not read."""

import re

from schemas.errors import UserError

_VOWPAL_WABBIT = re.compile(r"[-+]?[\d.]+ [^|,;\t]*\|[^,;\t]*")
# A namespace, a feature's value or a tag, which a table with bars does not have.
_NAMESPACE_OR_VALUE = re.compile(r" \|[^\s|]+ [^\s|]|\w:[\d.-]+( |$)|^\S+ (\S+ )?'\S*\|")
_SPARSE = {
    "libffm": re.compile(r"[-+]?[\d.]+( +\d+:\w+:[-+\d.eE]+)* *"),
    "libsvm": re.compile(r"[-+]?[\d.]+( +\w+:[-+\d.eE]+)* *"),
}


def refuse(text: bytes | bytearray, name: str) -> None:
    """Stops at such lines. Sparse rows that all have as many cells are a table, and may pass."""
    lines = [line for line in text.decode(errors="replace").splitlines() if line.strip()]
    if lines and _NAMESPACE_OR_VALUE.search(lines[0]) and all(map(_VOWPAL_WABBIT.fullmatch, lines)):
        raise _foreign(name, "Vowpal Wabbit")
    for kind, pattern in _SPARSE.items():
        if all(map(pattern.fullmatch, lines)) and len({len(line.split()) for line in lines}) > 1:
            raise _foreign(name, kind)


def _foreign(name: str, kind: str) -> UserError:
    return UserError(
        f"{name} is in {kind}'s format, whose rows have no fixed columns; convert it to "
        "delimited text, JSON Lines or Parquet"
    )
