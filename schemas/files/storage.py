"""The one layer for file access: local paths, gs://, s3://, hdfs:// and http(s)://."""

import contextlib
import functools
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
from isal import isal_zlib

from schemas.errors import StorageError, UserError

WRITABLE = ("", "gs", "s3")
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
    stamps = (info.get(key) for key in ("mtime", "ETag", "Last-Modified"))
    stamp = next((stamp for stamp in stamps if stamp is not None), uuid.uuid4())
    return File(path, info["size"] or 0, str(stamp))


def is_file(path: str) -> bool:
    filesystem, inner = _locate(path)
    return bool(filesystem.isfile(inner))


def is_folder(path: str) -> bool:
    filesystem, inner = _locate(path)
    return scheme(path) not in WEB and bool(filesystem.isdir(inner))


def identity(path: str) -> object:
    """What is equal for two paths to one existing file or folder, through any links."""
    if scheme(path) or not os.path.exists(path):
        return absolute(path)
    found = os.stat(path)
    return found.st_dev, found.st_ino


def stat(path: str) -> File:
    filesystem, inner = _locate(path)
    with _asking(path):
        return _describe(path, filesystem.info(inner))


@contextlib.contextmanager
def _asking(path: str) -> Iterator[None]:
    """Names the path in the errors of a remote store, whose clients leave it out."""
    try:
        yield
    except OSError as error:
        if not scheme(path):
            raise
        raise StorageError(f"cannot use {path}: {error}") from None


def entries(folder: str) -> dict[str, File | None]:
    """What lies directly in a folder, by name, with None for a folder. Nothing is passed over."""
    filesystem, inner = _locate(folder)
    if scheme(folder):
        with _asking(folder):
            found = {posixpath.basename(i["name"]): i for i in filesystem.ls(inner, detail=True)}
        return {
            name: _describe(f"{folder}/{name}", info) if info["type"] == "file" else None
            for name, info in found.items()
        }
    with os.scandir(inner) as listing:
        return {
            # A broken link or a pipe is listed too, as a file of a negative size.
            e.name: None if e.is_dir() else stat(e.path) if e.is_file() else File(e.path, -1, "")
            for e in listing
        }


def walk(folder: str) -> list[File]:
    """Every file under a folder of ours, in natural order; none if there is no such folder."""
    filesystem, inner = _locate(folder)
    if not is_folder(folder):
        return []
    with _asking(folder):
        found = filesystem.find(inner, detail=True)
    prefix = absolute(folder).removesuffix(inner)
    files = [
        stat(name) if info.get("islink") else _describe(prefix + name, info)
        for name, info in found.items()
        if (os.path.isfile(name) if info.get("islink") else info["type"] == "file")
    ]
    return sorted(files, key=lambda file: natural(file.path))


def names(folder: str) -> list[str]:
    """The paths of the files under a folder, relative to it."""
    return [file.path[len(absolute(folder)) + 1 :] for file in walk(folder)]


def natural(name: str) -> list[str]:
    """A sort key that puts `day_2` before `day_10`."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def reader(path: str) -> IO[bytes]:
    """Opens a file. One on the web can only be read from its start."""
    filesystem, inner = _locate(path)
    if not scheme(path):
        return open(inner, "rb")
    with _asking(path):
        stream: IO[bytes] = filesystem.open(inner, "rb")
    return stream


def read(path: str) -> bytes:
    with reader(path) as file:
        return file.read()


@contextlib.contextmanager
def writing(path: str, durable: bool = True) -> Iterator[str]:
    """Yields a local file name. What is written there appears at `path` whole, or not at all.

    A `durable` file is on the disk by then, so that this holds through a power cut too.
    """
    filesystem, inner = _locate(path)
    folder = tempfile.gettempdir() if scheme(path) else os.path.dirname(inner)
    os.makedirs(folder, exist_ok=True)
    draft = os.path.join(folder, f".{uuid.uuid4().hex}.partial")
    try:
        yield draft
        if scheme(path):
            with open(draft, "rb") as source, filesystem.fs.open_output_stream(inner, None) as sink:
                shutil.copyfileobj(source, sink, 8 << 20)
        elif durable:
            sync(draft)
            os.replace(draft, inner)
            sync(folder)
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


def sync(path: str) -> None:
    """Waits until a local file's content, or a folder's list of names, is on the disk."""
    if not scheme(path):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def checksum(path: str) -> int:
    """A file's CRC-32."""
    value, buffer = 0, memoryview(bytearray(256 << 10))
    with reader(path) as file:
        while size := file.readinto(buffer):  # type: ignore[attr-defined]
            value = isal_zlib.crc32(buffer[:size], value)
    return value


def write(path: str, content: bytes | str, durable: bool = True) -> None:
    with writing(path, durable) as draft, open(draft, "wb") as file:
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
        with _asking(source):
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
    if is_folder(folder):
        with _asking(folder):  # fsspec's own `rm` would take a `[` in the path for a pattern.
            filesystem.fs.delete_dir(inner) if scheme(folder) else shutil.rmtree(inner)
