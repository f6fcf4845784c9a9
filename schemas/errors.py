"""The error for anything that a user can put right."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """A mistake in a file, a setting or a flag. Commands print the message and exit with 2."""


class StorageError(UserError):
    """A failure to read or write, which a retry may get past."""


def nearest(name: str, valid: Iterable[str], likeness: float = 0) -> str:
    """The valid name that `name` most resembles, or an empty string if there is none."""
    by_lower = {option.lower(): option for option in valid}
    matches = difflib.get_close_matches(name.lower(), by_lower, n=1, cutoff=likeness)
    return by_lower[matches[0]] if matches else ""


def unknown(kind: str, name: str, valid: Iterable[str], likeness: float = 0) -> str:
    """A sentence that names an unknown `kind` of thing and the nearest valid one."""
    suggestion = nearest(name, valid, likeness)
    return f"unknown {kind} {name!r}" + (f"; did you mean {suggestion!r}?" if suggestion else "")
