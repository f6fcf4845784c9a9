"""Local paths for the files that TensorFlow, or a reader that seeks, cannot use where they are."""

import functools
import os
import re
import tempfile
import weakref
from collections.abc import Callable
from typing import IO

from schemas.files import storage


def has_magic(path: str) -> bool:
    """Whether TensorFlow could take a path for a pattern."""
    return bool(re.search(r"[][*?\\]", path))


def for_tensorflow[T](folder: str, load: Callable[[str], T]) -> T:
    """Loads a folder from a plain local path, which lasts for as long as what is loaded."""
    if not storage.scheme(folder) and not has_magic(folder):
        return load(folder)
    temporary = tempfile.TemporaryDirectory(prefix="beamctr-")
    local = os.path.join(temporary.name, "folder")
    (storage.copy_folder if storage.scheme(folder) else os.symlink)(folder, local)
    loaded = load(local)
    weakref.finalize(loaded, temporary.cleanup)
    return loaded


def seekable(file: storage.File) -> IO[bytes]:
    """Opens a copy of a file on the web. The latest one is kept, as several stages read it."""
    copy = _downloaded(file)
    return open(os.path.join(copy.name, "file"), "rb")


@functools.lru_cache(maxsize=1)
def _downloaded(file: storage.File) -> tempfile.TemporaryDirectory[str]:
    temporary = tempfile.TemporaryDirectory(prefix="beamctr-")
    storage.copy(file.path, os.path.join(temporary.name, "file"))
    return temporary
