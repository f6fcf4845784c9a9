"""Works out how a file is written, from its first lines and the schema's columns."""

import csv
import dataclasses
import io
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pipeline.read.headers import UnrelatedError, loosely, match_columns, require_columns
from schemas.errors import UserError
from schemas.features import MAX_COLUMNS
from schemas.schema import Schema

SEPARATORS = "\t,;| "
MAX_LINE_BYTES = 4 << 20
SAMPLE_LINES = 100

THOUSANDS_OR_DECIMAL = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
_DECIMAL_SIGNS = {
    ",": re.compile(r"[+-]?([\d.]*,\d+([eE].*)?|\d+(\.\d{3}){2,})"),
    ".": re.compile(r"[+-]?([\d,]*\.\d+([eE].*)?|\d+(,\d{3}){2,})"),
}

csv.field_size_limit(MAX_LINE_BYTES)


class Line(NamedTuple):
    """A record near the top of a file, and the lines before and through it."""

    before: int
    through: int
    cells: list[str]


@dataclasses.dataclass(frozen=True)
class Dialect:
    """How to cut a file into cells, and where the schema's columns are."""

    separator: str
    newline: bytes
    quoted: bool
    width: int
    positions: dict[str, int]
    header: bytes | None
    decimal: str | None


def newline_of(head: bytes) -> bytes:
    """The byte that ends lines: a line feed, or a carriage return where that stands alone."""
    return b"\r" if head.count(b"\r") > 2 * head.count(b"\n") else b"\n"


def sample(head: bytes, separator: str, quoted: bool = True) -> list[Line]:
    """The first records that are not blank."""
    text = io.StringIO(head.decode(errors="replace"), newline="")
    reader = csv.reader(
        text,
        delimiter=separator,
        skipinitialspace=separator != " ",
        quotechar='"' if quoted else None,
    )
    lines, before = [], 0
    for cells in reader:
        if "".join(cells).strip():
            lines.append(Line(before, reader.line_num, cells))
        before = reader.line_num
        if len(lines) == SAMPLE_LINES:
            break
    return lines


def usual_width(lines: Iterable[Line]) -> int:
    """The commonest number of cells; of equally common ones, the largest."""
    widths = Counter(len(line.cells) for line in lines)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def detect(head: bytes, name: str, schema: Schema, wanted: Sequence[str]) -> tuple[Dialect, int]:
    """The dialect of a file that starts with `head`, and how many lines precede its rows."""
    if head.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise UserError(f"{name} is not UTF-8 text; put `encoding: utf-16` in the schema")
    refuse_json(head, name)
    likeliest = sorted(SEPARATORS, key=lambda one: (one == " ", -head.count(one.encode())))
    for separator in schema.separator or likeliest:
        lines = sample(head, separator, schema.quoted)
        if not lines:
            raise UnrelatedError(f"{name} is empty")
        top = None if schema.header is False else _find_header(lines, schema)
        if top:
            positions = match_columns(top.cells, wanted, name)
            require_columns(top.cells, positions, schema.input_columns, name)
            header = b"".join(head.splitlines(keepends=True)[top.before : top.through]).strip(
                b"\r\n"
            )
            width, skip = len(top.cells), top.through
        elif not schema.header and (order := _find_order(lines, schema)):
            positions = {column: at for at, column in enumerate(order) if column in wanted}
            header, width = None, len(order)
            rows = itertools.dropwhile(lambda line: _is_title(line.cells, len(order)), lines)
            skip = next(rows, lines[0]).before
        else:
            continue
        rows_only = [line.cells for line in lines if line.before >= skip]
        decimal = schema.decimal or _find_decimal(rows_only, positions, separator, name, schema)
        newline = newline_of(head)
        return Dialect(separator, newline, schema.quoted, width, positions, header, decimal), skip
    raise _diagnose(head, name, schema, likeliest[0])


def refuse_json(head: bytes, name: str) -> None:
    if re.match(rb'\s*\[?\s*\{\s*"[^"]*"\s*:', head):
        raise UnrelatedError(f"{name} is JSON; convert it to Parquet or delimited text")


def _find_header(lines: list[Line], schema: Schema) -> Line | None:
    """The first line that names most of the schema's columns."""
    names = {loosely(column) for column in schema.input_columns}
    width = usual_width(lines)
    for line in lines:
        found = names.intersection(map(loosely, line.cells))
        has_numbers = any(cell.strip().isdecimal() and cell not in names for cell in line.cells)
        enough = len(found) == len(names) or (2 * len(found) > len(names) and not has_numbers)
        if enough and (len(line.cells) > 1 or width == 1):
            return line
        if len(line.cells) == width and width > 2 and has_numbers and line.cells[0].isdecimal():
            break  # The rows have begun.
    return None


def _find_order(lines: list[Line], schema: Schema) -> list[str]:
    """The columns of a file without a header. It may lack the label, or end in a separator."""
    columns = list(schema.columns)
    orders = [columns, [column for column in columns if column != schema.label.column]]
    if not any(line.cells[-1].strip() for line in lines if len(line.cells) > len(columns)):
        orders.append([*columns, ""])
    full = [line.cells for line in lines if len(line.cells) == len(columns)]
    if full and not any(cells[-1].strip() for cells in full):
        labels = [cells[columns.index(schema.label.column)].strip() for cells in full]
        if 2 * sum(map(schema.label.resembles, labels)) < len(labels):
            orders.insert(0, [*orders[1], ""])
    width = usual_width(line for line in lines if not _is_title(line.cells, len(columns)))
    return next((order for order in orders if columns and len(order) == width), [])


def _is_title(cells: list[str], width: int) -> bool:
    """Whether a line is a few words, rather than a row or what is left of one."""
    filled = [cell for cell in cells if cell.strip()]
    few = len(filled) <= max(1, width // 4) and (len(cells) != width or len(filled) == 1)
    return few and width > 2 and bool(re.match(r"\s*(#|.*[^\W\d_]{3})", cells[0]))


def _find_decimal(
    rows: list[list[str]], positions: dict[str, int], separator: str, name: str, schema: Schema
) -> str | None:
    places = [positions[c.name] for c in schema.inputs if c.holds == "number" and not c.items]
    cells = {row[at].strip() for row in rows for at in places if at < len(row)}
    marked = {cell for cell in cells if "," in cell or "." in cell}
    doubtful = {cell for cell in marked if re.match(THOUSANDS_OR_DECIMAL, cell)}
    signs = [s for s, form in _DECIMAL_SIGNS.items() if any(map(form.fullmatch, marked - doubtful))]
    if len(signs) == 1:
        return signs[0]
    if doubtful and (signs or separator == ";"):
        raise UserError(
            f"{name}: {min(doubtful)!r} could have a decimal or a thousands sign; "
            'put `decimal: "."` or `decimal: ","` in the schema'
        )
    return None


def _diagnose(head: bytes, name: str, schema: Schema, likeliest: str) -> UserError:
    lines = sample(head, likeliest, schema.quoted)
    fits = _find_header(lines, schema) or _find_order(lines, schema)
    if fits and schema.separator not in (None, likeliest):
        return UserError(
            f"{name} is separated by {likeliest!r}, but the schema's separator is "
            f"{schema.separator!r}"
        )
    lines = sample(head, schema.separator or likeliest, schema.quoted)
    width, expected = usual_width(lines), len(schema.columns)
    if width > MAX_COLUMNS:
        return UserError(f"{name} has {width:,} columns; the limit is {MAX_COLUMNS:,}")
    if width == 1:
        return UnrelatedError(
            f"{name}: found no separator in {lines[0].cells[0][:40]!r}; if it is delimited "
            "text, name its `separator` in the schema"
        )
    first = next(line.cells for line in lines if len(line.cells) == width)
    problem = f"{name} does not fit the schema: its first row ({', '.join(first)[:60]}) "
    problem += f"is no header with {', '.join(schema.input_columns[:3])}"
    if expected:
        problem += f", and its rows have {width} fields where the schema lists {expected}"
    near_miss = expected and abs(width - expected) <= expected // 4
    return (UserError if near_miss else UnrelatedError)(f"{problem}. Is --schema right?")
