"""Finds the tables in a path, through any folder, compression or archive, without unpacking."""

import bz2
import contextlib
import dataclasses
import io
import lzma
import os
import posixpath
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import unquote

from isal import igzip, isal_zlib

from schemas.errors import StorageError, UserError
from schemas.files import storage

_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": igzip.open,
    rb"BZh\d1AY&SY": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
}
_DAMAGE: tuple[Any, ...] = (
    EOFError,
    OSError,
    RuntimeError,  # From a zip with a password, or with a method that Python lacks.
    isal_zlib.error,
    lzma.LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
)
_NOT_DATA = re.compile(r"(^|/)([._]|(readme|license)[^/]*$)|\.(md|json|ya?ml|pdf)$", re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class Member:
    """One table: a whole file, or a member of an archive."""

    name: str
    stream: Any
    parquet: bool = False
    packed: bool = False  # Compressed or archived, so that it can only be read from the start.
    archived: bool = False
    unordered: bool = False  # In a tar, whose members come in any order.


def files(path: str) -> list[tuple[storage.File, bool]]:
    """The files that a path, folder or glob stands for, and whether each was named itself."""
    if storage.is_file(path):
        return [(storage.stat(path), True)]
    for parent, folders, _ in os.walk(path):
        if links := [name for name in folders if os.path.islink(f"{parent}/{name}")]:
            raise UserError(f"{parent}/{links[0]} is a link to a folder; name each folder instead")
    found = storage.walk(path) or storage.glob(path)
    folder = path[: len(path.split("*")[0].split("?")[0].split("[")[0])].rpartition("/")[0]
    root = path if found and found[0].path.startswith(f"{path}/") else folder
    data = [file for file in found if not is_clutter(file.path[len(root) + 1 :])]
    if not data:
        raise UserError(f"no file matches {path}")
    return [(file, False) for file in data]


def partitions(name: str) -> dict[str, str | None]:
    """The columns that a partitioned Parquet file has in its folders' names, like `day=3/`."""
    pairs = re.findall(r"(?<=[/:])([^/:=]+)=([^/]*)(?=/)", name)
    null = "__HIVE_DEFAULT_PARTITION__"
    return {unquote(key): None if value == null else unquote(value) for key, value in pairs}


def is_clutter(name: str) -> bool:
    """Whether a name in a folder or an archive is documentation or a tool's own file."""
    return bool(_NOT_DATA.search(posixpath.normpath(name)))


@contextlib.contextmanager
def blaming(name: str) -> Iterator[None]:
    """Reports a failure to read as damage to the named file."""
    try:
        yield
    except UnicodeError as error:
        raise UserError(f"{name} is not in the schema's encoding: {error}") from None
    except _DAMAGE as error:
        raise StorageError(f"{name} is cut short, damaged or unreadable: {error}") from None


def members(path: str) -> Iterator[Member]:
    """The tables in a file. Each must be used up before the next is asked for."""
    with blaming(path), contextlib.ExitStack() as stack:
        stream = stack.enter_context(_peekable(storage.reader(path)))
        if storage.scheme(path) in storage.WEB and _needs_seeking(stream.peek(512)):
            stream = stack.enter_context(_peekable(storage.reader(path, seekable=True)))
        yield from _open(Member(path, stream))


def _peekable(stream: Any) -> Any:
    return stream if hasattr(stream, "peek") else io.BufferedReader(stream)


def _needs_seeking(start: bytes) -> bool:
    return start.startswith((b"PK\x03\x04", b"PAR1")) or _is_tar(start)


def _is_tar(start: bytes) -> bool:
    return start[257:263] in (b"ustar\0", b"ustar ")


def _open(outer: Member) -> Iterator[Member]:
    stream = outer.stream
    start = stream.peek(512)
    decompress = [opener for magic, opener in _DECOMPRESSORS.items() if re.match(magic, start)]
    if decompress:
        yield from _open(dataclasses.replace(outer, stream=decompress[0](stream), packed=True))
    elif _is_tar(start):
        with tarfile.open(fileobj=stream, mode="r:", ignore_zeros=True) as tar:
            for entry in tar:
                if entry.isfile() and not is_clutter(entry.name):
                    content = tar.extractfile(entry)
                    yield from _open(_inner(outer, entry.name, content, True))
                    if outer.packed:  # A seek would inflate what is left 8 KB at a time.
                        _drain(content)
        _drain(stream)  # The checksum of a compressed archive comes last.
    elif start.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(stream) as archive:
            for name in sorted(archive.namelist(), key=storage.natural):
                if not name.endswith("/") and not is_clutter(name):
                    yield from _open(_inner(outer, name, archive.open(name), outer.unordered))
    elif start.startswith(b"PAR1"):
        whole = io.BytesIO(stream.read()) if outer.packed else stream
        yield dataclasses.replace(outer, stream=whole, parquet=True)
    else:
        yield outer


def _drain(stream: Any) -> None:
    while stream.read(4 << 20):
        pass


def _inner(outer: Member, name: str, stream: Any, unordered: bool) -> Member:
    name = f"{outer.name}:{posixpath.normpath(name)}"
    return Member(name, stream, packed=True, archived=True, unordered=unordered)
