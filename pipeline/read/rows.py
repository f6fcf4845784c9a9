"""Turns a chunk of raw blocks into typed rows, setting the malformed ones aside."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from pipeline.columns.arrays import by_name
from pipeline.columns.typed import Typed, typed_columns
from pipeline.columns.wanted import Wanted
from pipeline.read.blocks import Block
from pipeline.read.forms import Records
from schemas.errors import UserError


class BadRow(NamedTuple):
    """A malformed row. `position` counts the rows of its chunk, good and bad."""

    position: int
    file: str
    line: int
    column: str | None
    value: str | None
    reason: str
    text: str | None
    key: str | None

    def report(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._fields[1:-1]}

    def __str__(self) -> str:
        place = f"{self.file}, {'row' if self.text is None else 'line'} {self.line}"
        if self.column is None:
            return f"{place}: {self.reason}: {(self.text or '')[:80]!r}"
        return f"{place}, column {self.column}: {(self.value or '')[:80]!r} {self.reason}"


class Rows(NamedTuple):
    """A chunk's typed rows in one piece, its malformed ones, and how many each block has in all."""

    table: pa.Table
    bad: list[BadRow]
    counts: list[int]
    mostly_bad: bool = False  # Then the schema is more likely to be wrong than the rows.

    def first(self, count: int) -> "Rows":
        bad = [row for row in self.bad if row.position < count]
        counts = np.diff(np.minimum(np.cumsum(self.counts), count), prepend=0).tolist()
        return self._replace(table=self.table.slice(0, count - len(bad)), bad=bad, counts=counts)


def read(blocks: list[Block], wanted: Wanted, max_bad_rows: int) -> Rows:
    """The rows of blocks that share a form. It reports one bad row past the limit, at most."""
    return read_quickly(blocks, wanted) or read_carefully(blocks, wanted, max_bad_rows)


def read_quickly(blocks: list[Block], wanted: Wanted) -> Rows | None:
    """The rows, if nothing about them is untidy."""
    tables = []
    for block in blocks:
        if (table := block.form.quickly(block.data, wanted)) is None:
            return None
        tables.append(table)
    columns, faults = typed(pa.concat_tables(tables), wanted, blocks[0])
    return None if faults else Rows(pa.table(columns), [], list(map(len, tables)))


def read_carefully(blocks: list[Block], wanted: Wanted, max_bad_rows: int) -> Rows:
    tables, bad, counts = [], list[BadRow](), list[int]()
    for block in blocks:
        records = block.form.carefully(block.data, block.line, wanted)
        table, found = _checked(records, block, wanted, max_bad_rows + 1 - len(bad))
        tables.append(table)
        bad += [row._replace(position=row.position + sum(counts)) for row in found]
        counts.append(len(records.fit))
    table = _join(tables)
    return Rows(table, bad, counts, sum(counts) - len(table) > max(3, sum(counts) / 5))


def raw(block: Block, wanted: Wanted) -> pa.Table:
    """A block's raw cells, less the records that do not fit its form."""
    table = block.form.quickly(block.data, wanted)
    return block.form.carefully(block.data, block.line, wanted).table if table is None else table


def typed(cells: pa.Table, wanted: Wanted, block: Block) -> Typed:
    try:
        return typed_columns(by_name(cells), wanted, block.form.decimal)
    except UserError as error:
        raise UserError(f"{block.name}: {error}") from None


def _checked(
    records: Records, block: Block, wanted: Wanted, most_reported: int
) -> tuple[pa.Table, list[BadRow]]:
    columns, wrong_cells = typed(records.table, wanted, block)
    faults = [*records.faults, *wrong_cells]
    wrong = np.logical_or.reduce([np.zeros(len(records.table), bool), *(f.rows for f in faults)])
    rejected, row_of = ~records.fit, np.cumsum(records.fit) - 1
    rejected[records.fit] = wrong

    bad = []
    for position in np.flatnonzero(rejected)[: max(0, most_reported)].tolist():
        column = value = key = None
        if records.fit[position]:
            row = int(row_of[position])
            _, column, reason = next(fault for fault in faults if fault.rows[row])
            cell = records.table[column][row].as_py()
            value = "" if cell is None else str(cell)
            key = columns["key"][row].as_py() if "key" in columns and not wanted.training else None
        else:
            reason = records.problem(position)
        line, text = int(records.lines[position]), records.text(position)
        bad.append(BadRow(position, block.name, line, column, value, reason, text, key))
    table = pa.table(columns)
    return table.filter(~wrong) if wrong.any() else table, bad


def _join(tables: list[pa.Table]) -> pa.Table:
    """Concatenates typed tables, each with dictionaries of its own."""
    if len(tables) == 1:
        return tables[0]

    def widen(kind: pa.DataType) -> pa.DataType:
        if pa.types.is_fixed_size_list(kind):
            return pa.list_(widen(kind.value_type), kind.list_size)
        return pa.dictionary(pa.int32(), pa.string()) if pa.types.is_dictionary(kind) else kind

    schema = pa.schema({field.name: widen(field.type) for field in tables[0].schema})
    return pa.concat_tables([table.cast(schema) for table in tables]).combine_chunks()
