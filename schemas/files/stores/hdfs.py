"""HDFS, through Arrow and Hadoop's own client, which does its own retries. It is only read."""

from collections.abc import Iterator
from typing import Any

import pyarrow.fs

from schemas.errors import UnavailableError
from schemas.files.stores.store import Cause, File, Pieces, Store


class Hdfs(Store):
    ERRORS = (OSError,)

    def __init__(self, host: str) -> None:
        self._root = f"hdfs://{host}"
        try:
            self._files = pyarrow.fs.HadoopFileSystem.from_uri(f"hdfs://{host or 'default'}")
        except OSError as error:
            raise UnavailableError(f"cannot use {self._root}: {error}") from None

    def cause(self, error: Any) -> Cause:
        known = {FileNotFoundError: Cause.MISSING, PermissionError: Cause.DENIED}
        return known.get(type(error), Cause.OTHER)

    def stat(self, path: str) -> File:
        found = self._files.get_file_info(path.removeprefix(self._root))
        if not found.is_file:
            raise FileNotFoundError(path)
        return self._describe(found)

    def list(self, folder: str, deep: bool) -> Iterator[File | str]:
        inner = folder.removeprefix(self._root) or "/"
        if self._files.get_file_info(inner).type == pyarrow.fs.FileType.Directory:
            for found in self._files.get_file_info(pyarrow.fs.FileSelector(inner, recursive=deep)):
                if found.is_file or not deep:
                    yield self._describe(found) if found.is_file else self._root + found.path

    def read(self, file: File, start: int, end: int) -> Pieces:
        with self._files.open_input_file(file.path.removeprefix(self._root)) as stream:
            yield stream.read_at(end - start, start)

    def _describe(self, found: Any) -> File:
        return File(self._root + found.path, found.size, str(found.mtime_ns))
