"""Finds the input files, and divides them into tasks of similar size."""

import dataclasses
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from pipeline.inputs import delta
from pipeline.inputs.listing import Listing
from schemas.errors import UserError
from schemas.files import storage
from schemas.format.manifest import LeftOut

CHUNK_BYTES = 28 << 20  # Above 32 MiB, malloc maps fresh pages for every buffer.


@dataclasses.dataclass(frozen=True)
class Span:
    """Whole records of a plain file, or row groups of a Parquet file."""

    start: int
    end: int
    line: int
    form: Any = None  # How the text is written.
    # If the text can be parsed as it is: the length of its longest record, and their number.
    checked: tuple[int, int] | None = None


@dataclasses.dataclass(frozen=True)
class Source:
    """A file to read, or a span of one."""

    index: int
    file: storage.File
    split: str | None = None  # Set for a ready-made split.
    named: bool = True  # Not merely found in a folder, so it must fit the schema.
    span: Span | None = None
    unlabelled_only: bool = False  # Of an archive's members.


Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


def as_list(paths: Paths) -> list[str]:
    several = [paths] if isinstance(paths, str | os.PathLike) else paths
    return [storage.absolute(path) for path in several]


Task = tuple[Source, ...]


def find(patterns: dict[str | None, Sequence[str]]) -> tuple[list[Source], list[LeftOut]]:
    """The files that paths, folders and globs stand for, for each split and for `None`.

    Also returns the files among them that are plainly not to be read.
    """
    found, left_out = list[Source](), list[LeftOut]()
    for split, paths in patterns.items():
        for path in map(storage.absolute, paths):
            # On an object store, an empty file may stand for the folder of its name.
            if (file := storage.find(path)) and (file.size or not storage.is_folder(path)):
                found.append(Source(0, file, split))
            else:
                listing = Listing(path)
                found += [Source(0, file, split, named=False) for file in listing.files]
                left_out += listing.left_out
    tables, kept = delta.Tables(), dict[object, Source]()
    for source in sorted(found, key=lambda source: os.path.islink(source.file.path)):
        path = source.file.path
        if tables.is_dead(path):
            left_out.append(LeftOut(name=path, reason="is no longer part of its Delta table"))
        elif (first := kept.setdefault(storage.identity(path), source)) is not source:
            if first.file.path == path:
                raise UserError(f"{path} is named twice among the inputs")
            if first.split != source.split:
                raise UserError(f"{path} and {first.file.path} are one file, in two splits")
            left_out.append(LeftOut(name=path, reason=f"is the same file as {first.file.path}"))
    chosen = set(kept.values())
    if not (found := [source for source in found if source in chosen]):
        raise UserError(
            "the input has no files" + "".join(f"; {o.name} {o.reason}" for o in left_out[:1])
        )
    return [dataclasses.replace(source, index=at) for at, source in enumerate(found)], left_out


def without_queries(sources: list[Source]) -> Callable[[str], str]:
    """What makes a table's name fit to store. A signed address carries its key in its query."""
    addresses = [s.file.path for s in sources if storage.scheme(s.file.path) in storage.WEB]

    def plain(name: str) -> str:
        longest = max(filter(name.startswith, addresses), key=len, default="")
        return longest.partition("?")[0] + name[len(longest) :]

    return plain


def require_unchanged(file: storage.File) -> None:
    """Stops if a file is no longer as it was found. A web server's stamps say too little."""
    if storage.scheme(file.path) not in storage.WEB and storage.find(file.path) != file:
        raise UserError(f"{file.path} changed while it was being read")


def tasks(sources: list[Source], chunk_bytes: int, in_order: bool) -> Iterator[Task]:
    """Small files together and large ones alone; or, `in_order`, the main input as one task."""
    for split, group in itertools.groupby(sources, lambda source: source.split):
        if in_order and split is None:
            yield tuple(group)
            continue
        task: list[Source] = []
        size = 0
        for source in group:
            if task and size + source.file.size > chunk_bytes:
                yield tuple(task)
                task, size = [], 0
            task.append(source)
            size += source.file.size
        yield tuple(task)
