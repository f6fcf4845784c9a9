"""The error for anything that a user can put right."""

import difflib
import errno
from collections.abc import Iterable

MOST_LISTED = 24
_NO_ROOM = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}


class UserError(Exception):
    """A mistake in a file, a setting or a flag. Commands print the message and exit with 2."""


class StorageError(UserError):
    """A failure to read or write, which a retry may get past."""


class UnavailableError(StorageError):
    """A store could not be asked, so nothing is known of the file in question."""


def nearest(name: str, valid: Iterable[str], likeness: float = 0.6) -> str:
    """The valid name that `name` most resembles, or an empty string if there is none."""
    by_lower = {option.lower(): option for option in valid}
    matches = difflib.get_close_matches(name.lower(), by_lower, n=1, cutoff=likeness)
    return by_lower[matches[0]] if matches else ""


def unknown(kind: str, name: str, valid: Iterable[str], likeness: float = 0.6) -> str:
    """A sentence that names an unknown `kind` of thing, and a near miss or else the choices."""
    choices = list(dict.fromkeys(valid))
    if suggestion := nearest(name, choices, likeness):
        return f"unknown {kind} {name!r}; did you mean {suggestion!r}?"
    listed = f" (one of {', '.join(choices)})" if 0 < len(choices) <= MOST_LISTED else ""
    return f"unknown {kind} {name!r}{listed}"


def is_environmental(error: BaseException) -> bool:
    """Whether an error is about the user's files, disk or network, and not a fault of ours."""
    if not isinstance(error, OSError):
        return False
    return error.errno in _NO_ROOM or bool(error.filename) or isinstance(error, ConnectionError)
