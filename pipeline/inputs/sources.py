"""Finds the input files, and divides them into tasks of similar size."""

import dataclasses
import itertools
import os
import re
from collections.abc import Iterator, Sequence

from pipeline.inputs import containers
from pipeline.read.text.dialect import Dialect
from schemas.errors import UserError
from schemas.files import storage

CHUNK_BYTES = 28 << 20  # Above 32 MiB, malloc maps fresh pages for every buffer.


@dataclasses.dataclass(frozen=True)
class Span:
    """Whole records of a plain file, or row groups of a Parquet file."""

    start: int
    end: int
    line: int
    dialect: Dialect | None = None
    longest: int | None = None  # The longest record, if the text can be parsed as it is.


@dataclasses.dataclass(frozen=True)
class Source:
    """A file to read, or a span of one."""

    index: int
    file: storage.File
    split: str | None = None  # Set for a ready-made split.
    named: bool = True  # Not merely found in a folder, so it must fit the schema.
    span: Span | None = None


Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


def as_list(paths: Paths) -> list[str]:
    several = [paths] if isinstance(paths, str | os.PathLike) else paths
    return [storage.absolute(path) for path in several]


Task = tuple[Source, ...]


def find(patterns: dict[str | None, Sequence[str]]) -> list[Source]:
    """The files that paths, folders and globs stand for, for each split and for `None`."""
    found = [
        (file, split, named)
        for split, paths in patterns.items()
        for path in paths
        for file, named in containers.files(storage.absolute(path))
    ]
    seen: set[str] = set()
    for file, _, _ in found:
        if file.path in seen:
            raise UserError(f"{file.path} is named twice among the inputs")
        seen.add(file.path)
    return [Source(index, *entry) for index, entry in enumerate(found)]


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


def refuse_copies(tables: set[str]) -> None:
    """Stops if a table was read both packed and unpacked, which would double its rows."""
    for name in tables:
        unpacked = re.sub(r"\.(gz|bz2|xz)$|[^/]*\.(tar|tar\.\w+|tgz|zip):", "", name)
        if unpacked != name and unpacked in tables:
            raise UserError(f"the input holds both {name} and {unpacked}; name only one of them")
