"""Turns a chunk of raw blocks into typed rows, setting the malformed ones aside."""

import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.columns import numerals
from pipeline.columns.arrays import as_mask, whole
from pipeline.columns.typed import NOT_A_NUMBER, Cells, Fault, Purpose
from pipeline.read.blocks import Block
from pipeline.read.text import delimited
from pipeline.read.text.dialect import THOUSANDS_OR_DECIMAL, Dialect, sample
from schemas.errors import UserError

NOT_UTF8 = "is not UTF-8 text; name the file's `encoding` in the schema"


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
    """A chunk's typed rows, in one piece, and its malformed ones."""

    table: pa.Table
    bad: list[BadRow]

    def first(self, count: int) -> "Rows":
        bad = [row for row in self.bad if row.position < count]
        return Rows(self.table.slice(0, count - len(bad)), bad)


def read(blocks: list[Block], purpose: Purpose, max_bad_rows: int) -> Rows:
    """The rows of blocks that share a dialect. It reports one bad row past the limit, at most."""
    table = _read_quickly(blocks, purpose)
    if table is not None:
        return Rows(table, [])
    tables: list[pa.Table] = []
    bad: list[BadRow] = []
    for block in blocks:
        before = sum(map(len, tables)) + len(bad)
        rows = _read_carefully(block, purpose, max_bad_rows + 1 - len(bad))
        tables.append(rows.table)
        bad += [row._replace(position=row.position + before) for row in rows.bad]
    return Rows(_join(tables), bad)


def _read_quickly(blocks: list[Block], purpose: Purpose) -> pa.Table | None:
    """The rows, if nothing about them is untidy."""
    dialect = blocks[0].dialect
    if dialect:
        types = purpose.types(dialect.decimal)
        missing = [*numerals.NO_NUMBER, *purpose.schema.missing]
        try:
            tables = [delimited.parse(block.data, dialect, types, missing) for block in blocks]
        except pa.ArrowInvalid:
            return None
    else:
        tables = [block.data for block in blocks]
    raw = pa.concat_tables(tables)
    if dialect and (_has_blank_row(raw) or _may_repeat_header(raw, dialect)):
        return None
    cells = _cells(raw, purpose, blocks[0])
    return None if cells.faults else cells.table


def _has_blank_row(raw: pa.Table) -> bool:
    blank = np.ones(len(raw), bool)
    for column in raw.columns:
        is_text = pa.types.is_string(column.type)
        empty = pc.equal(pc.ascii_trim_whitespace(column), "") if is_text else column.is_null()
        blank &= as_mask(empty)
        if not blank.any():
            return False
    return True


def _may_repeat_header(raw: pa.Table, dialect: Dialect) -> bool:
    """Files joined with `cat` do. Where a column holds floats, the parser has already refused."""
    if not dialect.header or not all(pa.types.is_string(kind) for kind in raw.schema.types):
        return False
    name = max(raw.column_names, key=dialect.positions.__getitem__)
    (header,) = sample(dialect.header, dialect.separator, dialect.quoted)
    title = header.cells[dialect.positions[name]].strip()
    return bool(pc.any(pc.equal(pc.ascii_trim_whitespace(raw[name]), title)).as_py())


def _cells(raw: pa.Table, purpose: Purpose, block: Block) -> Cells:
    try:
        return Cells(raw, purpose, block.dialect.decimal if block.dialect else None)
    except UserError as error:
        raise UserError(f"{block.name}: {error}") from None


def _read_carefully(block: Block, purpose: Purpose, most_reported: int) -> Rows:
    faults: list[Fault] = []
    if block.dialect:
        # Scores without keys are matched to rows by position, so every row must keep its line.
        by_position = not purpose.training and purpose.schema.key not in block.dialect.positions
        records = delimited.parse_carefully(block.data, block.dialect, keep_empty=by_position)
        names = records.table.column_names
        raw = pa.table([_decode(records.table[name], name, faults) for name in names], names)
        fits, line_numbers = records.widths == block.dialect.width, records.lines
    else:
        raw = block.data
        fits, line_numbers = np.ones(len(raw), bool), block.line + np.arange(len(raw))
    cells = _cells(raw, purpose, block)
    faults += cells.faults
    wrong = np.logical_or.reduce([np.zeros(len(raw), bool), *(fault.rows for fault in faults)])
    rejected, row_of = ~fits, np.cumsum(fits) - 1
    rejected[fits] = wrong

    bad = []
    for position in np.flatnonzero(rejected)[: max(0, most_reported)].tolist():
        column = value = text = key = None
        if block.dialect:
            line = block.data.data[records.starts[position] : records.ends[position]]
            text = line.decode(errors="replace").rstrip("\r\n")
        if fits[position]:
            row = int(row_of[position])
            _, column, reason = next(fault for fault in faults if fault.rows[row])
            cell = raw[column][row].as_py()
            value = "" if cell is None else str(cell)
            if reason == NOT_A_NUMBER and re.match(THOUSANDS_OR_DECIMAL, value.strip()):
                reason = "could have a decimal or a thousands sign; set `decimal` in the schema"
            key = cells.columns["key"][row].as_py() if "key" in cells.columns else None
        elif block.dialect and (width := records.widths[position]):
            reason = f"the row has {width} fields where {block.dialect.width} are expected"
        else:
            reason = "the row has a line end of another kind outside quotes"
        line_number = int(line_numbers[position])
        bad.append(BadRow(position, block.name, line_number, column, value, reason, text, key))
    return Rows(cells.table.filter(~wrong) if wrong.any() else cells.table, bad)


def _decode(column: pa.ChunkedArray, name: str, faults: list[Fault]) -> Any:
    try:
        return column.cast(pa.string())
    except pa.ArrowInvalid:
        encoded = pc.dictionary_encode(whole(column))
        values = encoded.dictionary.to_pylist()
        text = [value.decode(errors="replace") for value in values]
        wrong = np.array([one.encode() != value for one, value in zip(text, values, strict=True)])
        faults.append(Fault(wrong[encoded.indices.to_numpy()], name, NOT_UTF8))
        return pa.array(text).take(encoded.indices)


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
