"""Finds the tables in a path, through any folder, compression or archive, without unpacking."""

import bz2
import contextlib
import dataclasses
import io
import lzma
import posixpath
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import Any

from backports import zstd
from isal import igzip, isal_zlib

from pipeline.inputs import left_out
from schemas.errors import StorageError, UserError
from schemas.files import local_copies, storage

_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": igzip.open,
    rb"BZh\d1AY&SY": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": zstd.open,
}
_DAMAGE: tuple[Any, ...] = (
    EOFError,
    OSError,
    isal_zlib.error,
    lzma.LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    zstd.ZstdError,
)
_UNREADABLE = {
    rb"ORC[\x00-\x1f]": "an ORC file",
    rb"Obj\x01": "an Avro file",
    rb"ARROW1\x00": "an Arrow file",
    rb"\xd0\xcf\x11\xe0": "a spreadsheet",
    rb"\x04\x22\x4d\x18": "compressed with LZ4",
    rb"\xff\x06\x00\x00sNaPpY": "compressed with Snappy",
    rb"7z\xbc\xaf": "a 7-Zip archive",
    rb"Rar!\x1a": "a RAR archive",
}


@dataclasses.dataclass(frozen=True)
class Member:
    """One table: a whole file, or a member of an archive."""

    name: str
    stream: Any
    parquet: bool = False
    packed: bool = False  # Compressed or archived, so that it can only be read from the start.
    archived: bool = False
    unordered: bool = False  # In a tar, whose members come in any order.
    left_out: str | None = None  # Why it is plainly no table.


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
        stream: Any = stack.enter_context(storage.reader(path))
        if storage.scheme(path) in storage.WEB and _needs_seeking(stream.peek(512)):
            stream = stack.enter_context(local_copies.seekable(storage.stat(path)))
        yield from _open(Member(path, stream))


def _needs_seeking(start: bytes) -> bool:
    return start.startswith((b"PK\x03\x04", b"PAR1")) or _is_tar(start)


def _is_tar(start: bytes) -> bool:
    return start[257:263] in (b"ustar\0", b"ustar ")


def _open(outer: Member) -> Iterator[Member]:
    if outer.left_out:
        yield outer
        return
    stream = outer.stream
    start = stream.peek(512)
    decompress = [opener for magic, opener in _DECOMPRESSORS.items() if re.match(magic, start)]
    if decompress:
        yield from _open(dataclasses.replace(outer, stream=decompress[0](stream), packed=True))
    elif _is_tar(start):
        with tarfile.open(fileobj=stream, mode="r:", ignore_zeros=True) as tar:
            for entry in tar:
                if entry.isfile():
                    content = tar.extractfile(entry)
                    yield from _open(_inner(outer, entry.name, entry.size, content, True))
                    if outer.packed:  # A seek would inflate what is left 8 KB at a time.
                        _drain(content)
                elif not entry.isdir():
                    yield _link(outer, entry)
        _drain(stream)  # The checksum of a compressed archive comes last.
    elif start.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(stream) as archive:
            yield from _open_zip(outer, archive)
    elif start.startswith(b"PAR1"):
        whole = io.BytesIO(stream.read()) if outer.packed else stream
        yield dataclasses.replace(outer, stream=whole, parquet=True)
    else:
        for magic, kind in _UNREADABLE.items():
            if re.match(magic, start):
                raise _unreadable(outer, kind)
        yield outer


def _open_zip(outer: Member, archive: zipfile.ZipFile) -> Iterator[Member]:
    if {"[Content_Types].xml", "content.xml"} & set(archive.namelist()):
        raise _unreadable(outer, "a spreadsheet")
    for entry in sorted(archive.infolist(), key=lambda entry: storage.natural(entry.filename)):
        if not entry.is_dir():
            try:
                content = archive.open(entry)
            except RuntimeError as error:  # It has a password, or a method that Python lacks.
                raise UserError(f"{outer.name}: {error}") from None
            yield from _open(
                _inner(outer, entry.filename, entry.file_size, content, outer.unordered)
            )


def _link(outer: Member, entry: tarfile.TarInfo) -> Member:
    member = _inner(outer, entry.name, 0, None, True)
    folder = posixpath.dirname(entry.name) if entry.issym() else ""
    inside = not posixpath.normpath(posixpath.join(folder, entry.linkname)).startswith(("..", "/"))
    if not (member.left_out or inside):
        raise UserError(f"{member.name} is a link to a file outside the archive")
    return dataclasses.replace(member, left_out=f"is a link to {entry.linkname}")


def _unreadable(member: Member, kind: str) -> UserError:
    return UserError(f"{member.name} is {kind}; save it as CSV, JSON Lines or Parquet")


def _drain(stream: Any) -> None:
    while stream.read(4 << 20):
        pass


def _inner(outer: Member, name: str, size: int, stream: Any, unordered: bool) -> Member:
    whole_name, reason = f"{outer.name}:{posixpath.normpath(name)}", left_out.by_name(name, size)
    if "_delta_log" in name.split("/"):
        raise UserError(f"{outer.name} holds a Delta table; unpack it first")
    return Member(
        whole_name, stream, packed=True, archived=True, unordered=unordered, left_out=reason
    )
