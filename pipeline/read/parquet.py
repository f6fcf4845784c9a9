"""Parquet files: their columns, nested or in the names of their folders, and their row groups."""

import contextlib
import dataclasses
import itertools
import re
from collections.abc import Iterator
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from pipeline.columns.faults import Faults
from pipeline.columns.wanted import Wanted
from pipeline.inputs.containers import Member
from pipeline.inputs.sources import Span
from pipeline.read import headers
from pipeline.read.forms import Records
from pipeline.read.in_memory import flattened


@dataclasses.dataclass(frozen=True)
class Stored:
    """The form of a file whose cells have types, and so need no parsing."""

    width: int
    types: pa.Schema
    decimal = None

    def quickly(self, data: pa.Table, wanted: Wanted) -> pa.Table:
        return data

    def carefully(self, data: pa.Table, line: int, wanted: Wanted) -> Records:
        rows = line + np.arange(len(data))
        return Records(data, np.ones(len(data), bool), rows, Faults(), lambda _: None, str)


class File:
    """An open Parquet file. `names` has a column like `ctx.os` for each field of a struct."""

    def __init__(self, member: Member) -> None:
        with _as_damage():
            # In nanoseconds, the dates that Spark writes would wrap around beyond 2262.
            self._file = pyarrow.parquet.ParquetFile(
                member.stream, coerce_int96_timestamp_unit="us", page_checksum_verification=True
            )
        self._name, self._folders = member.name, _partitions(member.name)
        self._stored_in = {
            name: field.name
            for field in self._file.schema_arrow
            for name, _ in flattened(field.name, pa.nulls(0, field.type))
        }
        self.names = [*self._stored_in, *(n for n in self._folders if n not in self._stored_in)]

    def locate(self, wanted: Wanted) -> dict[str, int]:
        return headers.locate(self.names, wanted, self._name)

    def tables(self, positions: dict[str, int], rows: int, span: Span | None) -> Iterator[pa.Table]:
        """The columns at `positions`, under the schema's names, so many `rows` at a time."""
        names = [self.names[position] for position in positions.values()]
        read = list(dict.fromkeys(self._stored_in[n] for n in names if n in self._stored_in))
        groups = range(span.start, span.end) if span else None
        with _as_damage():
            for batch in self._file.iter_batches(rows, groups, read, use_threads=False):
                cells = dict(pair for name in read for pair in flattened(name, batch[name]))
                for name in set(names) - set(cells):
                    cells[name] = pa.repeat(pa.scalar(self._folders[name], pa.string()), len(batch))
                yield pa.table([cells[name] for name in names], list(positions))

    def spans(self, rows: int) -> list[Span]:
        """Runs of row groups that hold about so many rows."""
        metadata = self._file.metadata
        sizes = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
        firsts = [0, *itertools.accumulate(sizes)]
        runs = itertools.groupby(range(len(sizes)), lambda group: firsts[group] // rows)
        return [Span(run[0], run[-1] + 1, firsts[run[0]] + 1) for run in (list(r) for _, r in runs)]


@contextlib.contextmanager
def _as_damage() -> Iterator[None]:
    try:
        yield
    except pa.ArrowInvalid as error:
        raise OSError(error) from None


def _partitions(name: str) -> dict[str, str | None]:
    """The columns that a partitioned file has in its folders' names, like `day=3/`."""
    pairs = re.findall(r"(?<=[/:])([^/:=]+)=([^/]*)(?=/)", name)
    null = "__HIVE_DEFAULT_PARTITION__"
    return {unquote(key): None if value == null else unquote(value) for key, value in pairs}
