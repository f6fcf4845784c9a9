"""The one layer for file access: local paths, gs://, s3://, hdfs:// and http(s)://.

A file that is not there gives None, False or FileNotFoundError. A store that cannot be asked gives
an UnavailableError, once retries have not helped.
"""

import contextlib
import errno
import io
import itertools
import os
import re
import shutil
import stat as modes
import tempfile
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any, cast

from isal import isal_zlib

from schemas.errors import StorageError, UnavailableError, UserError
from schemas.files import stores
from schemas.files.stores.download import Download
from schemas.files.stores.store import THREADS, Bucket
from schemas.files.stores.store import ChangedError as ChangedError
from schemas.files.stores.store import File as File

WRITABLE = ("", "gs", "s3")
WEB = ("http", "https")
SMALL_FILE = 8 << 20
_NOT_THERE = {errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG}

# For each remote output that this process has locked, a check that raises once the lock is lost.
lock_checks: dict[str, Callable[[], None]] = {}


def scheme(path: str) -> str:
    """`gs` for `gs://bucket/key`, and an empty string for a local path."""
    return path.partition("://")[0] if "://" in path else ""


def absolute(path: str | os.PathLike[str], folder: str = "") -> str:
    """A spelling that means the same in every process, of a path that may start from `folder`."""
    path = os.path.expanduser(os.fspath(path).removeprefix("file://"))
    if folder and not scheme(path):
        path = os.path.join(folder, path)
    if scheme(path):
        return path if scheme(path) in WEB else path.rstrip("/")
    return os.path.abspath(path)


def require_writable(path: str) -> None:
    """Refuses a kind of storage that can only be read."""
    if scheme(path) not in WRITABLE:
        raise UserError(f"{path}: output goes to a local path, gs:// or s3://")


def require_lock(path: str) -> None:
    """Stops a job that has lost the lock on the output that `path` is part of."""
    for output, check in list(lock_checks.items()):
        if f"{path}/".startswith(f"{output}/"):
            check()


def each[S, T](place: str, call: Callable[[S], T], items: Iterable[S]) -> list[T]:
    """Makes a call for each item: many at a time if `place` is remote, where each one waits."""
    if not scheme(place):
        return list(map(call, items))
    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(call, items))


def _local_stat(path: str) -> os.stat_result | None:
    try:
        return os.stat(absolute(path))
    except OSError as error:
        if error.errno in _NOT_THERE:
            return None
        raise


def find(path: str) -> File | None:
    """The file at a path, if there is one."""
    if scheme(path):
        store = stores.of(path)
        with contextlib.suppress(FileNotFoundError):
            return store.ask(path, store.stat, path)
    elif (found := _local_stat(path)) and modes.S_ISREG(found.st_mode):
        return File(path, found.st_size, str(found.st_mtime))
    return None


def stat(path: str) -> File:
    if not (file := find(path)):
        raise FileNotFoundError(errno.ENOENT, "No such file", path)
    return file


def is_file(path: str) -> bool:
    return bool(find(path))


def is_folder(path: str) -> bool:
    if scheme(path):
        return bool(_list(path, deep=False, most=1))
    return bool((found := _local_stat(path)) and modes.S_ISDIR(found.st_mode))


def identity(path: str) -> object:
    """What is equal for two paths to one existing file or folder, through any links."""
    if scheme(path):
        return path
    return (found.st_dev, found.st_ino) if (found := _local_stat(path)) else absolute(path)


def _list(folder: str, deep: bool, most: int | None = None) -> list[File | str]:
    store = stores.of(folder)
    return store.ask(folder, lambda: list(itertools.islice(store.list(folder, deep), most)))


def entries(folder: str) -> dict[str, File | None]:
    """What lies directly in a folder, by name, with None for a folder. Nothing is passed over."""
    if not scheme(folder):
        with os.scandir(absolute(folder)) as listing:
            # A broken link or a pipe is listed too, as a file of a negative size.
            return {
                e.name: None if e.is_dir() else find(e.path) or File(e.path, -1, "")
                for e in listing
            }
    listed, start = _list(folder, deep=False), len(folder) + 1
    folders = dict.fromkeys(path[start:] for path in listed if isinstance(path, str))
    files = {one.path[start:]: one for one in listed if isinstance(one, File) and _has_name(one)}
    if both := [name for name in folders if name in files and files[name].size]:
        raise UserError(f"{folder}/{both[0]} is both a file and a folder; rename one of them")
    return files | folders


def _has_name(file: File) -> bool:
    """Some tools write an empty object to stand for a folder."""
    return bool(file.size) or not file.path.endswith(("/", "_$folder$"))


def walk(folder: str) -> list[File]:
    """Every file under a folder of ours, in natural order; none if there is no such folder."""
    if scheme(folder):
        files = list(filter(_has_name, cast(list[File], _list(folder, deep=True))))
    else:
        tree = os.walk(absolute(folder), onerror=_raise_unless_gone)
        files = list(filter(None, (find(f"{top}/{name}") for top, _, own in tree for name in own)))
    return sorted(files, key=lambda file: natural(file.path))


def _raise_unless_gone(error: OSError) -> None:
    if error.errno not in _NOT_THERE:
        raise error


def names(folder: str) -> list[str]:
    """The paths of the files under a folder, relative to it."""
    return [file.path[len(absolute(folder)) + 1 :] for file in walk(folder)]


def natural(name: str) -> list[str]:
    """A sort key that puts `day_2` before `day_10`."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def reader(file: str | File) -> IO[bytes]:
    """Opens a file. If a remote one changes meanwhile, reading it raises ChangedError."""
    path = file if isinstance(file, str) else file.path
    if not scheme(path):
        return open(absolute(path), "rb")
    found = stat(path) if isinstance(file, str) else file
    return io.BufferedReader(Download(stores.of(path), found))


def read(path: str | File) -> bytes:
    if isinstance(path, str) and not scheme(path):
        with reader(path) as local:
            return local.read()
    file = stat(path) if isinstance(path, str) else path
    with reader(file) as stream:  # Knowing the size, it takes few requests.
        return stream.read(file.size) + stream.read()


def read_range(file: File, start: int, size: int) -> bytes:
    """Up to `size` bytes of a file in a bucket, and no request for more."""
    with Download(stores.of(file.path), file._replace(size=min(file.size, start + size))) as part:
        part.seek(start)
        return part.read(size)


def _change(path: str, method: str, *arguments: Any) -> Any:
    """Calls one of a bucket's methods that write or delete."""
    require_writable(path)
    bucket = stores.of(path)

    def attempt() -> Any:
        require_lock(path)  # Retries can outlast a lease.
        return getattr(bucket, method)(*arguments)

    return bucket.ask(path, attempt)


@contextlib.contextmanager
def writing(path: str, durable: bool = True) -> Iterator[str]:
    """Yields a local file name. What is written there appears at `path` whole, or not at all.

    A `durable` file is on the disk by then, so that this holds through a power cut too.
    """
    path = absolute(path)
    folder = tempfile.gettempdir() if scheme(path) else os.path.dirname(path)
    os.makedirs(folder, exist_ok=True)
    draft = os.path.join(folder, f".{uuid.uuid4().hex}.partial")
    try:
        yield draft
        if scheme(path):
            _change(path, "upload", draft, path)
        elif durable:
            sync(draft)
            os.replace(draft, path)
            sync(folder)
        else:
            os.replace(draft, path)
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
    content = content.encode() if isinstance(content, str) else content
    if scheme(path) and len(content) <= SMALL_FILE:
        _change(path, "put", path, content)
        return
    with writing(path, durable) as draft, open(draft, "wb") as file:
        file.write(content)


def replace(path: str, stamp: str, content: bytes) -> str:
    """Writes a remote file only if it still has this stamp, and returns the new one.

    An empty stamp stands for no file. If the file is any other, it raises ChangedError.
    """
    bucket = cast(Bucket, stores.of(path))
    try:
        return bucket.ask(path, bucket.put, path, content, stamp)
    except FileNotFoundError:
        if not stamp:
            raise UnavailableError(f"cannot write {path}: there is no such bucket") from None
        raise ChangedError(path) from None


def copy(source: str, target: str) -> None:
    if scheme(target) and scheme(source) and stores.of(source) is stores.of(target):
        _change(target, "copy", source, target)
        return
    with reader(source) as file, writing(target) as draft, open(draft, "wb") as sink:
        shutil.copyfileobj(file, sink, 8 << 20)


def copy_folder(source: str, target: str) -> None:
    remote = source if scheme(source) else target
    each(remote, lambda name: copy(f"{source}/{name}", f"{target}/{name}"), names(source))


def link(source: str, target: str) -> None:
    """Gives a file a second name, which is free. Where storage has no links, it is a copy."""
    if not scheme(target):
        if identity(source) == identity(target):
            return None
        os.makedirs(os.path.dirname(target), exist_ok=True)
        remove(target)
        with contextlib.suppress(OSError):
            return os.link(source, target)
    return copy(source, target)


def move(source: str, target: str) -> None:
    """Puts a scratch file in another's place at once, within one disk or bucket.

    A remote source stays, so that a killed job finds it again.
    """
    if scheme(target):
        copy(source, target)
    else:
        os.replace(source, target)
        sync(os.path.dirname(target))


def remove(path: str, up_to: str | None = None) -> None:
    """Removes a file if it is there, and the local folders that this empties, below `up_to`."""
    with contextlib.suppress(FileNotFoundError):
        _change(path, "delete", path) if scheme(path) else os.remove(absolute(path))
    with contextlib.suppress(OSError):
        while up_to and not scheme(path) and (path := os.path.dirname(path)) != up_to:
            os.rmdir(path)


def remove_folder(folder: str) -> None:
    if scheme(folder):
        each(folder, remove, [file.path for file in cast(list[File], _list(folder, deep=True))])
    elif is_folder(folder):
        shutil.rmtree(absolute(folder))
