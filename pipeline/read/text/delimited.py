"""Parses delimited text with Arrow: quickly when it is clean, and line by line when it is not."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from pipeline.read.text import record_ends
from pipeline.read.text.dialect import Dialect


class Records(NamedTuple):
    """A text's records that are not blank. `table` holds those with the right number of cells."""

    table: pa.Table
    starts: record_ends.Positions
    ends: record_ends.Positions
    lines: record_ends.Positions
    widths: record_ends.Positions


def parse(
    text: record_ends.Text, dialect: Dialect, types: dict[str, pa.DataType], missing: list[str]
) -> pa.Table:
    """The columns in `types`. Raises `pyarrow.ArrowInvalid` for anything untidy."""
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
            delimiter=dialect.separator, quote_char=quoted and '"', newlines_in_values=quoted
        ),
        pyarrow.csv.ConvertOptions(
            column_types={position: types[name] for position, name in names.items()},
            include_columns=list(names),
            null_values=["", *missing],
            check_utf8=not text.data.isascii(),  # One pass is far quicker than a check per cell.
        ),
    )
    return table.rename_columns(list(names.values()))


def parse_carefully(text: record_ends.Text, dialect: Dialect, keep_empty: bool) -> Records:
    """Every wanted column as bytes, with each record's place.

    Blank lines and repeated headers are dropped, as are rows of empty cells unless `keep_empty`.
    """
    data = np.frombuffer(text.data, np.uint8)
    quotes = record_ends.Quotes(text.data, dialect)
    newlines = record_ends.find(text.data, ord(dialect.newline))
    ends = quotes.outside(newlines) + 1
    starts = np.concatenate([[0], ends[:-1]])
    separators = quotes.outside(record_ends.find(text.data, ord(dialect.separator)))
    widths = np.diff(np.searchsorted(separators, ends), prepend=0) + 1

    is_content = np.ones(256, bool)
    is_content[list(b' \t\r\n\x1a"' + dialect.separator.encode())] = False
    is_row = np.logical_or.reduceat(is_content[data], starts)
    is_row |= keep_empty & (widths == dialect.width) & (widths > 1)
    at = -1
    while dialect.header and (at := text.data.find(dialect.header, at + 1)) >= 0:
        record = np.searchsorted(ends, at, "right")
        found = text.data[starts[record] : ends[record]].removeprefix(b"\xef\xbb\xbf")
        is_row[record] &= found.strip(b"\r\n") != dialect.header
    # A carriage return in mid-line would be a line end to Arrow, and shift every later row.
    returns = quotes.outside(record_ends.find(text.data, 13 if dialect.newline == b"\n" else 10))
    broken = returns[~np.isin(data[np.minimum(returns + 1, len(data) - 1)], (10, 13))]
    widths[np.searchsorted(ends, broken, "right")] = 0

    dropped = ~is_row | (widths != dialect.width)
    clean = text._replace(data=record_ends.without(text.data, starts[dropped], ends[dropped]))
    table = parse(clean, dialect, dict.fromkeys(dialect.positions, pa.binary()), [])
    numbers = text.line + np.searchsorted(newlines, starts)
    return Records(table, starts[is_row], ends[is_row], numbers[is_row], widths[is_row])
