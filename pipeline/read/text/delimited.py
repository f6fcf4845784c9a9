"""Parses delimited text with Arrow: quickly when it is clean, and line by line when it is not."""

import dataclasses
import functools
import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from pipeline.columns import numerals
from pipeline.columns.arrays import as_mask, distinct
from pipeline.columns.faults import Faults
from pipeline.columns.wanted import Wanted
from pipeline.read.forms import Records
from pipeline.read.headers import loosely
from pipeline.read.text import foreign, record_ends
from pipeline.read.text.dialect import TRIMMED_HINT, Dialect, sample, stand_in
from pipeline.read.text.record_ends import Text
from schemas.errors import UserError

NOT_UTF8 = "is not UTF-8 text; name the file's `encoding` in the schema"


@dataclasses.dataclass(frozen=True)
class Delimited:
    """The form of a file of delimited text."""

    dialect: Dialect
    name: str = dataclasses.field(compare=False)

    @property
    def width(self) -> int:
        return self.dialect.width

    @property
    def decimal(self) -> str | None:
        return self.dialect.decimal

    def quickly(self, text: Text, wanted: Wanted) -> pa.Table | None:
        types = wanted.types(wanted.decimal(self.decimal))
        floats = [set(c.missing) for c in wanted.features if types[c.name] != pa.string()]
        markers = set.intersection(*floats) if floats else set()
        try:
            raw = self._parse(text, types, [*numerals.NO_NUMBER, *markers])
        except pa.ArrowInvalid:
            return None
        # Empty lines make for fewer rows than records, and stray line ends for more.
        strays = len(raw) != text.records and self._has_other_line_ends(text)
        return None if strays or _has_blank_row(raw) or self._may_repeat_header(raw) else raw

    def carefully(self, text: Text, line: int, wanted: Wanted) -> Records:
        """Blank lines and repeated headers are no records, and nor are most rows of empty cells."""
        dialect, data = self.dialect, np.frombuffer(text.data, np.uint8)
        quotes = record_ends.Quotes(text.data, dialect)
        newlines = record_ends.find(text.data, ord(dialect.newline))
        ends = quotes.outside(newlines) + 1
        starts = np.concatenate([[0], ends[:-1]])
        separators = quotes.outside(record_ends.find(text.data, ord(dialect.delimiter)))
        widths = np.diff(np.searchsorted(separators, ends), prepend=0) + 1

        is_content = np.ones(256, bool)
        is_content[list(b' \t\r\n\x1a"' + dialect.delimiter.encode())] = False
        is_row = np.logical_or.reduceat(is_content[data], starts)
        # Scores without keys are matched to rows by position, so every row must keep its line.
        if not wanted.training and wanted.schema.key not in dialect.positions:
            is_row |= (widths == dialect.width) & (widths > 1)
        for record in np.searchsorted(ends, self._like_headers(text), "right"):
            place = f"{self.name}, line {line + np.searchsorted(newlines, starts[record])}"
            is_row[record] &= not self._is_header(text.data[starts[record] : ends[record]], place)
        widths[np.searchsorted(ends, self._other_line_ends(text, quotes), "right")] = 0

        dropped, faults = ~is_row | (widths != dialect.width), Faults()
        clean = text._replace(data=record_ends.without(text.data, starts[dropped], ends[dropped]))
        cells = self._parse(clean, dict.fromkeys(dialect.positions, pa.binary()), [])
        table = pa.table({name: _decode(cells[name], name, faults) for name in cells.column_names})
        starts, ends, widths = starts[is_row], ends[is_row], widths[is_row]
        if dialect.separator == " " and (widths != dialect.width).any():
            foreign.refuse(text.data, self.name)

        def written(position: int) -> str:
            record = text.data[starts[position] : ends[position]]
            record = record.replace(stand_in(dialect.separator), dialect.separator.encode())
            return record.decode(errors="replace").rstrip("\r\n")

        def problem(position: int) -> str:
            if not (width := widths[position]):
                return "the row has a line end of another kind outside quotes"
            trimmed = (
                dialect.separator == "\t" and width < dialect.width and not self._ends_in_tab(text)
            )
            hint = f" ({TRIMMED_HINT})" if trimmed else ""
            return f"the row has {width} fields where {dialect.width} are expected{hint}"

        lines = line + np.searchsorted(newlines, starts)
        return Records(table, widths == dialect.width, lines, faults, written, problem)

    def _parse(self, text: Text, types: dict[str, pa.DataType], missing: list[str]) -> pa.Table:
        """The columns in `types`. Raises `pyarrow.ArrowInvalid` for anything untidy."""
        dialect = self.dialect
        names = {str(dialect.positions[name]): name for name in types if name in dialect.positions}
        if not text.data:
            return pa.schema({name: types[name] for name in names.values()}).empty_table()
        quoted = dialect.quoted and b'"' in text.data
        table = pyarrow.csv.read_csv(
            pa.py_buffer(text.data),
            pyarrow.csv.ReadOptions(
                column_names=[str(position) for position in range(dialect.width)],
                block_size=max(1 << 20, 2 * text.longest),
                use_threads=False,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=dialect.delimiter, quote_char=quoted and '"', newlines_in_values=quoted
            ),
            pyarrow.csv.ConvertOptions(
                column_types={position: types[name] for position, name in names.items()},
                include_columns=list(names),
                null_values=["", *missing],
                check_utf8=not text.data.isascii(),  # One pass is far quicker than one per cell.
            ),
        )
        columns = table.columns
        if quoted and dialect.delimiter != dialect.separator:  # Inside quotes it separates nothing.
            written = stand_in(dialect.separator), dialect.separator
            columns = [
                c if c.type == pa.float32() else pc.replace_substring(c, *written) for c in columns
            ]
        return pa.table(columns, list(names.values()))

    def _other_line_ends(self, text: Text, quotes: record_ends.Quotes) -> record_ends.Positions:
        """Where a line end of the other kind stands alone. To Arrow it would end a row."""
        data, other = (
            np.frombuffer(text.data, np.uint8),
            13 if self.dialect.newline == b"\n" else 10,
        )
        found = quotes.outside(record_ends.find(text.data, other))
        return found[~np.isin(data[np.minimum(found + 1, len(data) - 1)], (10, 13))]

    def _has_other_line_ends(self, text: Text) -> bool:
        return bool(len(self._other_line_ends(text, record_ends.Quotes(text.data, self.dialect))))

    def _ends_in_tab(self, text: Text) -> bool:
        return any(ending in text.data[: 1 << 16] for ending in (b"\t\n", b"\t\r"))

    @functools.cached_property
    def _titles(self) -> list[str]:
        dialect = self.dialect
        lines = sample(dialect.header or b"", dialect.separator, dialect.quoted)
        return [cell.strip() for line in lines for cell in line.cells]

    def _may_repeat_header(self, raw: pa.Table) -> bool:
        """Files joined with `cat` do. Where a column holds floats, the parser has refused."""
        if not self._titles or not all(pa.types.is_string(kind) for kind in raw.schema.types):
            return False
        values, _ = distinct(raw.column(0))
        titles = pa.array([title.lower() for title in self._titles])
        return bool(pc.is_in(pc.utf8_lower(pc.utf8_trim(values, ' "\ufeff')), titles).true_count)

    def _like_headers(self, text: Text) -> list[int]:
        """Where the lines start whose first cells are titles, in any order or letter case."""
        if not self._titles:
            return []
        titles = b"|".join(re.escape(title.encode()) for title in self._titles)
        cell, joint = rb'[" ]*(?:%s)[" ]*' % titles, re.escape(self.dialect.delimiter.encode())
        cells = joint.join([cell] * min(2, self.width))
        pattern = rb"(?i)%s(?:\xef\xbb\xbf)?%s" % (self.dialect.newline, cells)
        return [found.start() for found in re.finditer(pattern, self.dialect.newline + text.data)]

    def _is_header(self, record: bytearray, place: str) -> bool:
        lines = sample(bytes(record), self.dialect.separator, self.dialect.quoted)
        found = [loosely(cell.strip('\ufeff"')) for line in lines for cell in line.cells]
        titles = list(map(loosely, self._titles))
        if found != titles and sorted(found) == sorted(titles):
            raise UserError(f"{place} repeats the header in another order; split the file there")
        return found == titles


def _has_blank_row(raw: pa.Table) -> bool:
    blank = np.ones(len(raw), bool)
    for column in raw.columns:
        is_text = pa.types.is_string(column.type)
        empty = pc.equal(pc.ascii_trim(column, ' \t\r\n\x1a"'), "") if is_text else column.is_null()
        blank &= as_mask(empty)
        if not blank.any():
            return False
    return True


def _decode(column: pa.ChunkedArray, name: str, faults: Faults) -> Any:
    try:
        return column.cast(pa.string())
    except pa.ArrowInvalid:
        found, indices = distinct(column)
        values = found.to_pylist()
        text = [value.decode(errors="replace") for value in values]
        wrong = np.array([one.encode() != value for one, value in zip(text, values, strict=True)])
        faults.check(wrong[indices], name, NOT_UTF8)
        return pa.array(text).take(indices)
