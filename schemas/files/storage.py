"""The one layer for file access: local paths, gs://, s3://, hdfs:// and http(s)://."""

import contextlib
import functools
import hashlib
import os
import posixpath
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from typing import IO, Any, NamedTuple
from urllib.parse import urlsplit

import fsspec

from schemas.errors import StorageError, UserError

WRITABLE = ("", "gs", "s3")
TENSORFLOW_READS = ("", "gs")
WEB = ("http", "https")


class File(NamedTuple):
    """A file, with a stamp that changes whenever the file does."""

    path: str
    size: int
    stamp: str


def scheme(path: str) -> str:
    """`gs` for `gs://bucket/key`, and an empty string for a local path."""
    return path.partition("://")[0] if "://" in path else ""


def absolute(path: str | os.PathLike[str]) -> str:
    """A spelling of the path that means the same in every process."""
    path = os.fspath(path).removeprefix("file://")
    return path.rstrip("/") if scheme(path) else os.path.abspath(os.path.expanduser(path))


def require_writable(path: str) -> None:
    """Refuses a kind of storage that can only be read."""
    if scheme(path) not in WRITABLE:
        raise UserError(f"{path}: output goes to a local path, gs:// or s3://")


@functools.cache
def _filesystem(kind: str, host: str) -> Any:
    if kind in ("", *WEB):
        return fsspec.filesystem(kind or "file", **({"block_size": 0} if kind else {}))
    import pyarrow.fs
    from fsspec.implementations.arrow import ArrowFSWrapper

    if kind == "s3":
        return ArrowFSWrapper(pyarrow.fs.S3FileSystem(endpoint_override=host or None))
    if kind == "gs":
        return ArrowFSWrapper(pyarrow.fs.GcsFileSystem())
    if kind == "hdfs":
        return ArrowFSWrapper(pyarrow.fs.HadoopFileSystem.from_uri(f"hdfs://{host or 'default'}"))
    raise UserError(f"{kind}:// is not supported; use a local path, gs, s3, hdfs or https")


def _locate(path: str) -> tuple[Any, str]:
    """The file system of a path, and the path as that file system spells it."""
    kind = scheme(path)
    if kind == "hdfs":
        host = urlsplit(path).netloc
        return _filesystem(kind, host), path.removeprefix(f"hdfs://{host}")
    if kind == "s3":  # Arrow's constructor does not read the usual variables for the endpoint.
        endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL", "")
        return _filesystem(kind, endpoint), absolute(path).removeprefix("s3://")
    inner = path if kind in WEB else absolute(path).removeprefix(f"{kind}://")
    return _filesystem(kind, ""), inner


def _describe(path: str, info: dict[str, Any]) -> File:
    stamp = info.get("mtime") or info.get("ETag") or info.get("Last-Modified") or uuid.uuid4()
    return File(path, info["size"] or 0, str(stamp))


def is_file(path: str) -> bool:
    filesystem, inner = _locate(path)
    return bool(filesystem.isfile(inner))


def stat(path: str) -> File:
    filesystem, inner = _locate(path)
    return _describe(path, filesystem.info(inner))


def walk(folder: str) -> list[File]:
    """Every file under a folder, in natural order; none if there is no such folder."""
    filesystem, inner = _locate(folder)
    if scheme(folder) in WEB or not filesystem.isdir(inner):
        return []
    found = filesystem.find(inner, detail=True)
    return _sorted_files(folder, inner, found)


def names(folder: str) -> list[str]:
    """The paths of the files under a folder, relative to it."""
    return [file.path[len(absolute(folder)) + 1 :] for file in walk(folder)]


def glob(pattern: str) -> list[File]:
    """The files that match a pattern, in natural order."""
    filesystem, inner = _locate(pattern)
    if scheme(pattern) in WEB:
        return []
    return _sorted_files(pattern, inner, filesystem.glob(inner, detail=True))


def _sorted_files(path: str, inner: str, found: dict[str, dict[str, Any]]) -> list[File]:
    prefix = absolute(path).removesuffix(inner)
    files = [
        stat(name) if info.get("islink") else _describe(prefix + name, info)
        for name, info in found.items()
        if (os.path.isfile(name) if info.get("islink") else info["type"] == "file")
    ]
    return sorted(files, key=lambda file: natural(file.path))


def natural(name: str) -> list[str]:
    """A sort key that puts `day_2` before `day_10`."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def reader(path: str, seekable: bool = False) -> IO[bytes]:
    """Opens a file. One on the web is a stream unless it must be `seekable`."""
    filesystem, inner = _locate(path)
    if not scheme(path):
        return open(inner, "rb")
    if seekable and scheme(path) in WEB:
        return open(_mirror(stat(path), _cached(path)), "rb")
    stream: IO[bytes] = filesystem.open(inner, "rb")
    return stream


def read(path: str) -> bytes:
    with reader(path) as file:
        return file.read()


@contextlib.contextmanager
def writing(path: str) -> Iterator[str]:
    """Yields a local file name. What is written there appears at `path` whole, or not at all."""
    filesystem, inner = _locate(path)
    folder = tempfile.gettempdir() if scheme(path) else os.path.dirname(inner)
    os.makedirs(folder, exist_ok=True)
    draft = os.path.join(folder, f".{uuid.uuid4().hex}.partial")
    try:
        yield draft
        if scheme(path):
            with open(draft, "rb") as source, filesystem.fs.open_output_stream(inner, None) as sink:
                shutil.copyfileobj(source, sink, 8 << 20)
        else:
            os.replace(draft, inner)
    except OSError as error:
        if error.filename not in (None, draft):
            raise
        reason = os.strerror(error.errno) if error.errno else error
        raise StorageError(f"cannot write {path}: {reason}") from error
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.remove(draft)


def write(path: str, content: bytes | str) -> None:
    with writing(path) as draft, open(draft, "wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)


def copy(source: str, target: str) -> None:
    with reader(source) as file, writing(target) as draft, open(draft, "wb") as sink:
        shutil.copyfileobj(file, sink, 8 << 20)


def copy_folder(source: str, target: str) -> None:
    for name in names(source):
        copy(f"{source}/{name}", f"{target}/{name}")


def move(source: str, target: str) -> None:
    """Moves a file within one file system."""
    filesystem, inner = _locate(source)
    if scheme(source):
        filesystem.fs.move(inner, _locate(target)[1])
    else:
        os.makedirs(os.path.dirname(target), exist_ok=True)
        shutil.move(source, target)


def remove(path: str, up_to: str | None = None) -> None:
    """Removes a file if it is there, and the local folders that this empties, below `up_to`."""
    filesystem, inner = _locate(path)
    with contextlib.suppress(FileNotFoundError):
        filesystem.rm_file(inner)
    with contextlib.suppress(OSError):
        while up_to and not scheme(path) and (inner := os.path.dirname(inner)) != up_to:
            os.rmdir(inner)


def remove_folder(folder: str) -> None:
    filesystem, inner = _locate(folder)
    if filesystem.isdir(inner):
        filesystem.rm(inner, recursive=True)


def for_tensorflow(path: str) -> str:
    """A path at which TensorFlow can read a file or a folder: its own, or a cached mirror's."""
    if scheme(path) in TENSORFLOW_READS:
        return path
    if is_file(path):
        return _mirror(stat(path), _cached(path))
    for file in walk(path):
        _mirror(file, _cached(path) + file.path.removeprefix(path))
    return _cached(path)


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
