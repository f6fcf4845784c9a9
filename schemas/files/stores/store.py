"""What a remote store does, and how its failures are retried and reported."""

import enum
import random
import time
from collections.abc import Callable, Generator, Iterator
from typing import Any, ClassVar, NamedTuple

from schemas.errors import StorageError, UnavailableError

STALL_SECONDS = 60.0  # A connection that is silent for this long counts as dropped.
PAUSES = (0.1, 0.5, 1, 2, 4, 8, 16, 32)  # Seconds before each further attempt, at most.
THREADS = 32  # Calls at a time, where many are independent.
PIECE_BYTES = 64 << 10

Pieces = Generator[bytes]


class File(NamedTuple):
    """A file, with a stamp that changes whenever the file does."""

    path: str
    size: int
    stamp: str


class ChangedError(StorageError):
    """A file is no longer the one that a conditional read or write names."""

    def __init__(self, path: str) -> None:
        super().__init__(f"{path} changed while it was being read")


class Cause(enum.Enum):
    """What a failed call means."""

    PASSING = "the store keeps failing"
    MISSING = "it is not there"
    DENIED = "access is denied"
    CHANGED = "it has changed"
    OTHER = "the store refuses"

    @classmethod
    def of_status(cls, status: int) -> "Cause":
        if status in (408, 429, 500, 502, 503, 504):
            return cls.PASSING
        known = {401: cls.DENIED, 403: cls.DENIED, 404: cls.MISSING, 412: cls.CHANGED}
        return known.get(status, cls.OTHER)


class Store:
    """One bucket or host. Its methods make one attempt, and raise the client's own errors."""

    ERRORS: ClassVar[tuple[type[Exception], ...]]
    READS_RANGES: ClassVar[bool] = True  # Otherwise a read runs to the end of the file.

    def cause(self, error: Any) -> Cause:
        """What one of `ERRORS` means."""
        raise NotImplementedError

    def denied(self) -> str:
        """Called when access is denied. Returns what else the user should know of that."""
        return ""

    def stat(self, path: str) -> File:
        raise NotImplementedError

    def list(self, folder: str, deep: bool) -> Iterator[File | str]:
        """The files in a folder and, unless it goes `deep` into them, the paths of its folders."""
        raise NotImplementedError

    def read(self, file: File, start: int, end: int) -> Pieces:
        """A range of this very version of a file, as it arrives."""
        raise NotImplementedError

    def ask[T](self, path: str, call: Callable[..., T], *arguments: Any) -> T:
        """Makes a call about `path`, again and again while it fails for a passing cause."""
        pauses = iter(PAUSES)
        while True:
            try:
                return call(*arguments)
            except self.ERRORS as error:
                cause = self.cause(error)
                if cause is Cause.MISSING:
                    raise FileNotFoundError(2, "No such file", path) from None
                if cause is Cause.CHANGED:
                    raise ChangedError(path) from None
                if cause is not Cause.PASSING or (pause := next(pauses, None)) is None:
                    hint = self.denied() if cause is Cause.DENIED else ""
                    raise UnavailableError(
                        f"cannot use {path}: {cause.value} ({error}){hint}"
                    ) from None
            time.sleep(pause * random.SystemRandom().uniform(0.5, 1))


class Bucket(Store):
    """A store that can be written. It has no folders, only names with slashes in them."""

    def __init__(self, scheme: str, name: str) -> None:
        self._name, self._root = name, f"{scheme}://{name}/"
        self._no_credentials = self._connect()

    def _connect(self) -> str:
        """Makes the client. If that is an anonymous one, for a public bucket, it returns why."""
        raise NotImplementedError

    def denied(self) -> str:
        if reason := self._no_credentials:  # The lookup may only have timed out.
            self._no_credentials = self._connect()
        return reason and f". No credentials were found: {reason}"

    def _key(self, path: str) -> str:
        return path[len(self._root) :]

    def put(self, path: str, content: bytes, replacing: str | None = None) -> str:
        """Writes a small file, and returns its stamp.

        With `replacing`, only if that is the file's stamp now; an empty one stands for no file.
        """
        raise NotImplementedError

    def upload(self, local: str, path: str) -> None:
        """Writes a file of any size, which appears once all of it is there."""
        raise NotImplementedError

    def copy(self, source: str, path: str) -> None:
        """Copies a file of any size within the bucket, without downloading it."""
        raise NotImplementedError

    def delete(self, path: str) -> None:
        raise NotImplementedError
