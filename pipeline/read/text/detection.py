"""Works out how a file is written, from its first lines and the schema's columns."""

import itertools
import re

from pipeline.columns import numerals
from pipeline.columns.wanted import Wanted
from pipeline.inputs.left_out import Unread, UnrelatedError
from pipeline.read import headers
from pipeline.read.headers import loosely
from pipeline.read.text import foreign
from pipeline.read.text.dialect import (
    NUMBER,
    TRIMMED_HINT,
    Dialect,
    Line,
    likely_separators,
    narrowed,
    newline_of,
    sample,
    usual_width,
)
from schemas.errors import UserError
from schemas.features import MAX_COLUMNS
from schemas.schema import Schema


def detect(head: bytes, name: str, wanted: Wanted) -> tuple[Dialect, int]:
    """The dialect of a file that starts with `head`, and how many lines precede its rows."""
    schema = wanted.schema
    require_text(head, name)
    likeliest = likely_separators(head)
    for separator in [schema.separator] if schema.separator else likeliest:
        lines = sample(head, separator, schema.quoted)
        if not lines:
            raise UnrelatedError(Unread(name, "is empty"))
        top = None if schema.header is False else _find_header(lines, wanted)
        if top:
            positions = headers.locate(top.cells, wanted, name)
            written = narrowed(head, separator).splitlines(keepends=True)[top.before : top.through]
            header, width, skip = b"".join(written).strip(b"\r\n"), len(top.cells), top.through
            _refuse_rows_above(top, lines, name)
        elif not schema.header and (order := _find_order(lines, schema)):
            positions = {column: at for at, column in enumerate(order) if column in wanted.names}
            header, width = None, len(order)
            rows = itertools.dropwhile(lambda line: _is_no_row(line.cells, order, schema), lines)
            skip = next(rows, lines[0]).before
        else:
            continue
        cells = [line.cells for line in lines if line.before >= skip and len(line.cells) == width]
        decimal, doubtful = _find_decimal(cells, positions, separator, name, wanted)
        found = width, positions, header, decimal, _numeric_positions(cells), doubtful
        return Dialect(separator, newline_of(head), schema.quoted, *found), skip
    raise _diagnose(head, name, wanted, likeliest[0])


def require_text(head: bytes, name: str) -> None:
    if head.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise UserError(f"{name} is not UTF-8 text; its `encoding` is utf-16")
    if head and not head.strip(b"\0"):
        raise UserError(f"{name} holds only zero bytes")
    foreign.refuse(head, name)


def _numeric_positions(rows: list[list[str]]) -> tuple[int, ...]:
    """The columns that nearly always hold a number, if they hold anything."""
    filled = ([cell for cell in column if cell.strip()] for column in zip(*rows[:20], strict=True))
    return tuple(
        position
        for position, cells in enumerate(filled)
        if sum(map(bool, map(NUMBER.fullmatch, cells))) > 0.8 * len(cells)
    )


def _refuse_rows_above(header: Line, lines: list[Line], name: str) -> None:
    """Lines above a header are passed over as its title, which rows of the log must never be."""
    below = [line.cells for line in lines if line.before > header.before]
    numeric = _numeric_positions([cells for cells in below if len(cells) == len(header.cells)])
    for line in lines[: lines.index(header)]:
        if len(line.cells) == len(header.cells) and not is_title(line.cells, len(line.cells)):
            numbers = [line.cells[at] for at in numeric if line.cells[at].strip()]
            if all(map(NUMBER.fullmatch, numbers)) and (numbers or all(line.cells)):
                raise UserError(
                    f"{name} has its header on line {header.before + 1}, below what looks like "
                    f"a row on line {line.before + 1}; put the header first"
                )


def _find_header(lines: list[Line], wanted: Wanted) -> Line | None:
    """The first line that names most of the schema's columns."""
    names = {loosely(column) for column in wanted.essential}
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
    orders = [columns, [column for column in columns if column not in schema.label_columns]]
    if not any(line.cells[-1].strip() for line in lines if len(line.cells) > len(columns)):
        orders.append([*columns, ""])
    full = [line.cells for line in lines if len(line.cells) == len(columns)]
    if full and not any(cells[-1].strip() for cells in full):
        labels = [cells[columns.index(schema.label.column)].strip() for cells in full]
        if 2 * sum(map(schema.label.resembles, labels)) < len(labels):
            orders.insert(0, [*orders[1], ""])
    width = usual_width(line for line in lines if not is_title(line.cells, len(columns)))
    return next((order for order in orders if columns and len(order) == width), [])


def _is_no_row(cells: list[str], order: list[str], schema: Schema) -> bool:
    """Whether a first line is a title. One of the full width is, only if its label is none."""
    label = schema.label
    if len(cells) == len(order) and (
        label.column not in order or label.resembles(cells[order.index(label.column)].strip())
    ):
        return False
    return is_title(cells, len(order))


def is_title(cells: list[str], width: int) -> bool:
    """Whether a line is a few words, rather than a row or what is left of one."""
    filled = [cell for cell in cells if cell.strip()]
    few = len(filled) <= max(1, width // 4) and (len(cells) != width or len(filled) == 1)
    return few and width > 2 and bool(re.match(r"\s*(#|.*[^\W\d_]{3})", cells[0]))


def _find_decimal(
    rows: list[list[str]], positions: dict[str, int], separator: str, name: str, wanted: Wanted
) -> tuple[str | None, str | None]:
    """The decimal sign that the rows show; or, if they show none, a number that needs one."""
    numbers = [c.name for c in wanted.features if c.holds == "number" and not c.items]
    places = [positions[name] for name in numbers if name in positions]
    marked = {row[at] for row in rows for at in places if "," in row[at] or "." in row[at]}
    if wanted.schema.decimal or not marked:
        return wanted.schema.decimal, None
    signs, doubtful = numerals.decimal_signs(marked)
    if len(signs) == 1:
        return signs.pop(), None
    if doubtful and (signs or (separator == ";" and wanted.formats.decimal != ",")):
        raise ambiguous_number(name, doubtful)
    return None, doubtful


def ambiguous_number(name: str, cell: str) -> UserError:
    return UserError(
        f"{name}: {cell!r} could have a decimal or a thousands sign; "
        'put `decimal: "."` or `decimal: ","` in the schema'
    )


def _diagnose(head: bytes, name: str, wanted: Wanted, likeliest: str) -> UserError:
    schema = wanted.schema
    lines = sample(head, likeliest, schema.quoted)
    fits = _find_header(lines, wanted) or _find_order(lines, schema)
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
        reason = f"has no separator that we know in {lines[0].cells[0][:40]!r}; if it is "
        return UnrelatedError(
            Unread(name, reason + "delimited text, name its `separator` in the schema")
        )
    first = next(line.cells for line in lines if len(line.cells) == width)
    if headers.match_columns(first, wanted.names, name) and schema.header is not False:
        try:
            headers.locate(first, wanted, name)
        except UserError as error:
            return error
    reason = f"does not fit the schema: its first row ({', '.join(first)[:60]}) "
    reason += f"is no header with {', '.join(wanted.essential[:3])}"
    if expected:
        reason += f", and its rows have {width} fields where the schema lists {expected}"
    if likeliest == "\t" and width < expected and all(line.cells[-1] for line in lines):
        reason += f"; {TRIMMED_HINT}"
    reason += ". Is --schema right?"
    if expected and abs(width - expected) <= expected // 4:
        return UserError(f"{name} {reason}")
    regular = sum(len(line.cells) == width for line in lines)
    is_table = regular > max(1, 0.8 * len(lines)) or (likeliest != " " and regular == len(lines))
    return UnrelatedError(Unread(name, reason, width if is_table else 0))
