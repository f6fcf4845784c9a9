"""Reads a log that has no schema yet, through the pipeline's own readers."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline import seeded
from pipeline.columns import times, tokens
from pipeline.columns.arrays import distinct, whole
from pipeline.columns.wanted import Wanted
from pipeline.drafting.outline import Outline, outline
from pipeline.inputs import sources
from pipeline.inputs.sources import Paths, as_list
from pipeline.read.blocks import Reader
from pipeline.read.text.delimited import NOT_UTF8
from schemas.errors import UserError
from schemas.schema import Schema

READ_PER_SAMPLED = 20  # The sample is drawn from this many times its rows.
SAMPLE_CELLS, BLOCK_CELLS = 8_000_000, 2_000_000
JOINT = "\x1e"  # Joins the items of a list that its file stores as one.


class Cells(NamedTuple):
    """Some rows of the log, and the place of the first of `malformed` others."""

    table: pa.Table
    malformed: int = 0
    first_malformed: str = ""


class Preview:
    """The first rows of a log, every column as its file has it."""

    def __init__(self, paths: Paths, label: str, rows: int, encoding: str) -> None:
        self._sources, _ = sources.find({None: as_list(paths)})
        self.outline: Outline = outline(self._sources, label, encoding)
        names = self.outline.readable
        self._sampled = min(rows, max(1000, SAMPLE_CELLS // len(names)))
        features = [{"categorical": name} for name in names if name != self.outline.label]
        label_rule = {"column": self.outline.label, "positive": "1"}
        anything = {"label": label_rule, "features": features} | self.outline.keys
        wanted = Wanted(Schema.parse(anything, "the log's columns"), training=True, drafting=True)
        self._reader = Reader(wanted, max(1, min(self._sampled, BLOCK_CELLS // len(names))))
        self.rows, self.is_whole = 0, False
        self.types: dict[str, pa.DataType] = {}

    def tables(self) -> Iterator[Cells]:
        """All the rows that a draft goes by."""
        wanted, self.rows, self.is_whole = self._reader.wanted, 0, False
        for source in self._sources:
            for block in self._reader.blocks(source, []):
                table = block.form.quickly(block.data, wanted)
                cells = Cells(table) if table is not None else _carefully(block, wanted)
                self.rows += len(cells.table) + cells.malformed
                yield cells
                if self.rows >= READ_PER_SAMPLED * self._sampled:
                    return
        self.is_whole = True

    def sample(self) -> pa.Table:
        """Rows from all over those, as text and in their order, since a log may be sorted."""
        kept, draws, seen = list[pa.Table](), np.zeros(0), 0
        for cells in self.tables():
            drawn = seeded.uniform(np.arange(seen, seen := seen + len(cells.table)), 0)
            chosen = drawn < self._sampled / max(1, seen)
            kept.append(self.as_text(cells.table.filter(chosen)))
            draws = np.append(draws, drawn[chosen])
        if not seen:
            raise UserError(f"{self._sources[0].file.path} has no rows")
        return pa.concat_tables(kept).filter(draws < self._sampled / seen)

    def as_text(self, table: pa.Table) -> pa.Table:
        """Raw cells as trimmed text. A column of a type that no feature takes is blank."""
        columns = {}
        for name in self.outline.readable:
            cells = times.durations_as_seconds(whole(table[name]))
            if not pa.types.is_null(cells.type):
                self.types[name] = cells.type
            try:
                columns[name] = _as_text(cells)
            except pa.ArrowException:
                columns[name] = pa.repeat("", len(cells))
        return pa.table(columns)


def _as_text(cells: pa.Array) -> pa.Array:
    if not pa.types.is_nested(cells.type):
        values, indices = distinct(cells)
        return tokens.as_text(values).take(indices)
    if pa.types.is_nested(pc.list_flatten(cells).type):
        raise pa.ArrowNotImplementedError("lists of lists")
    ends = np.append(0, np.cumsum(pc.list_value_length(cells).fill_null(0))).astype(np.int32)
    items = pa.ListArray.from_arrays(ends, _as_text(pc.list_flatten(cells)))
    return pc.binary_join(items, JOINT)


def _carefully(block: Any, wanted: Wanted) -> Cells:
    records = block.form.carefully(block.data, block.line, wanted)
    for column in (fault.column for fault in records.faults if fault.reason == NOT_UTF8):
        raise UserError(f"{block.name}: the column {column!r} is not UTF-8 text; pass --encoding")
    if records.fit.all():
        return Cells(records.table)
    first = int(records.fit.argmin())
    place = f"{block.name}, line {records.lines[first]}: {records.problem(first)}"
    return Cells(records.table, int((~records.fit).sum()), place)
