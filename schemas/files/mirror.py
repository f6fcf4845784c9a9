"""Local stand-ins for the files that TensorFlow or a reader cannot use where they are."""

import contextlib
import functools
import hashlib
import os
import posixpath
import re
import tempfile
from urllib.parse import urlsplit

from schemas.files.storage import File, copy, is_file, read, scheme, stat, walk, write

TENSORFLOW_READS = ("", "gs")


def for_tensorflow(path: str) -> str:
    """A path at which TensorFlow can read a file or a folder: its own, or a cached mirror's."""
    if scheme(path) in TENSORFLOW_READS and not has_magic(path):
        return path
    if not scheme(path):  # TensorFlow takes some paths for patterns, so it gets a link.
        link = os.path.join(_links().name, hashlib.sha256(os.fsencode(path)).hexdigest()[:24])
        with contextlib.suppress(FileExistsError):
            os.symlink(path, link)
        return link
    if is_file(path):
        return local_copy(path)
    for file in walk(path):
        _mirror(file, _cached(path) + file.path.removeprefix(path))
    return _cached(path)


def local_copy(path: str) -> str:
    return _mirror(stat(path), _cached(path))


def has_magic(path: str) -> bool:
    """Whether TensorFlow could take a path for a pattern."""
    return bool(re.search(r"[][*?\\]", path))


@functools.cache
def _links() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="beamctr-")


def _cached(path: str) -> str:
    cache = os.environ.get("BEAMCTR_CACHE") or os.path.expanduser("~/.cache/beamctr")
    folder = hashlib.sha256(path.encode()).hexdigest()[:24]
    return os.path.join(cache, folder, posixpath.basename(urlsplit(path).path))


def _mirror(file: File, local: str) -> str:
    """Copies a file unless the copy is current. Stamps are kept apart from mirrored folders."""
    record, stamp = _cached(f"{local}.stamp"), f"{file.size} {file.stamp}".encode()
    if not (is_file(local) and is_file(record) and read(record) == stamp):
        copy(file.path, local)
        write(record, stamp)
    return local
