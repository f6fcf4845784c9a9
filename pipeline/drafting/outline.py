"""Finds the columns of a log that has no schema yet, and how its files are written."""

import re
from collections import Counter
from typing import Any, NamedTuple

from pipeline.inputs import containers, left_out
from pipeline.inputs.containers import Member
from pipeline.inputs.sources import Source
from pipeline.read import blocks, headers, parquet
from pipeline.read.text import detection, dialect, json_lines
from pipeline.read.text.dialect import NUMBER, Line
from schemas.errors import UnavailableError, UserError, unknown
from schemas.format.layout import input_name

MOST_FILES = 50
RARE_SEPARATORS = ["^", "~", "\x1f", "\u00a6", "\u00a7", "|~|", "~|~", ";;", "^^", "~~", "@@", "##"]


class Outline(NamedTuple):
    """A table's columns, its label among them, and the schema keys that it takes to read it."""

    names: list[str]
    label: str
    keys: dict[str, Any]
    complete: bool = True  # The first lines of JSON may lack some columns.

    @property
    def readable(self) -> list[str]:
        """The columns that a schema can name, and the export can tell apart."""
        times, kept = Counter(self.names), dict[str, str]()
        for name in [self.label, *self.names]:
            if name and times[name] == 1 and not re.search(r"\d\.\..*\d$", name):
                kept.setdefault(input_name(name).casefold(), name)
        chosen = set(kept.values())
        return [name for name in self.names if name in chosen]


def outline(sources: list[Source], label: str, encoding: str) -> Outline:
    """The largest labelled table's outline, less the columns that other files of its log lack."""
    found, errors = [], []
    for source in sorted(sources, key=lambda source: -source.file.size)[:MOST_FILES]:
        try:
            found.append(_of_file(source.file.path, label, encoding))
        except UnavailableError:
            raise
        except UserError as error:
            errors.append(error)
    if not found:
        raise errors[0]
    main = found[0]._replace(
        keys=found[0].keys | ({} if encoding == "utf-8" else {"encoding": encoding})
    )
    for other in found[1:] if "columns" not in main.keys else ():
        shared = set(map(headers.loosely, other.names))
        if other.complete:
            main = main._replace(names=[n for n in main.names if headers.loosely(n) in shared])
        elif not main.complete:
            main = main._replace(names=list(dict.fromkeys(main.names + other.names)))
    if len(main.readable) < 2 or main.label not in main.readable:
        raise UserError(f"the log needs one column named {main.label!r}, and one more")
    return main


def _of_file(path: str, label: str, encoding: str) -> Outline:
    """Of an archive, its first labelled table; one that is named like test rows comes last."""
    tests, errors = [], []
    for member in containers.members(path):
        try:
            with containers.blaming(member.name):
                found = None if member.left_out else _of_table(member, label, encoding)
        except UnavailableError:
            raise
        except UserError as error:
            errors.append(error)
            continue
        if found and not (member.archived and left_out.is_test(member.name)):
            return found
        tests += [found] if found else []
    if not tests:
        raise errors[0] if errors else UserError(f"{path} holds no table")
    return tests[0]


def _of_table(member: Member, label: str, encoding: str) -> Outline:
    if member.parquet:
        names = parquet.File(member).names
        return Outline(names, _find_label(names, label, member.name), {})
    try:
        stream = blocks.as_utf8(member.stream, encoding)
    except LookupError:
        raise UserError(f"unknown encoding {encoding!r}") from None
    _, _, head = blocks.read_head(stream, member.name, 16 * blocks.HEAD_BYTES)
    if json_lines.is_json(head):
        names = [".".join(path) for path in json_lines.first_values(head, member.name)]
        names = [n for n in names if not any(other.startswith(f"{n}.") for other in names)]
        return Outline(names, _find_label(names, label, member.name), {}, complete=False)
    detection.require_text(head, member.name)
    separator, lines = _separate(head, label, member.name)
    keys: dict[str, Any] = {} if separator in dialect.SEPARATORS else {"separator": separator}
    if label.isdecimal():
        top = lines[0] if _is_header(lines) else None
    else:
        top = next((line for line in lines if _names(line, label)), None)
    if top:
        names = [cell.strip() for cell in top.cells]
        if any("\ufffd" in name for name in names):
            raise UserError(f"{member.name} is not UTF-8 text; pass --encoding")
        return Outline(names, _find_label(names, label, member.name), keys)
    width = len(lines[0].cells)
    if not (label.isdecimal() and 1 <= int(label) <= width):
        problem = unknown("column", label, [cell.strip() for cell in lines[0].cells])
        raise UserError(
            f"{member.name}: {problem.rstrip('?')}. If the file has no header, "
            f"give the label's number, from 1 to {width}"
        )
    names = ["label" if at == int(label) else f"column{at}" for at in range(1, width + 1)]
    return Outline(names, "label", keys | {"header": False, "columns": names})


def _separate(head: bytes, label: str, name: str) -> tuple[str, list[Line]]:
    """The separator that gives most lines the same number of cells, and those lines."""
    candidates = [*dialect.likely_separators(head), *RARE_SEPARATORS]
    samples = {one: dialect.sample(head, one) for one in candidates if one.encode() in head}

    def merit(separator: str) -> tuple[bool, bool, bool, float, int]:
        lines, width = samples[separator], dialect.usual_width(samples[separator])
        regular = [line for line in lines if len(line.cells) == width]
        share = round(len(regular) / max(1, len(lines)), 1)
        has_label = not label.isdecimal() and any(_names(line, label) for line in regular[:5])
        filled = sum(any(cells) for cells in zip(*(line.cells for line in regular), strict=True))
        return width > 1, has_label, separator != " " and share > 0.5, share, filled

    separator = max(samples, key=merit, default=",")
    lines = samples.get(separator, [])
    if (width := dialect.usual_width(lines)) < 2:
        raise UserError(f"{name} is empty, or is not delimited text")
    regular = [line for line in lines if len(line.cells) == width]
    return separator, [
        line for line in regular if not detection.is_title(line.cells, width)
    ] or regular


def _names(line: Line, label: str) -> bool:
    return headers.loosely(label) in map(headers.loosely, line.cells)


def _is_header(lines: list[Line]) -> bool:
    """Whether the first line has words above all columns of numbers, or is pandas' 0, 1, 2."""
    if len(lines[0].cells) > 2 and lines[0].cells == list(map(str, range(len(lines[0].cells)))):
        return True
    columns = zip(*(line.cells for line in lines), strict=True)
    tops = [top for top, *cells in columns if cells and all(map(NUMBER.fullmatch, cells))]
    return bool(tops) and all(re.search(r"[^\W\d]", top) for top in tops if top) and any(tops)


def _find_label(names: list[str], label: str, file: str) -> str:
    for position in headers.match_columns(names, [label], file).values():
        return names[position]
    if label.isdecimal() and 1 <= int(label) <= len(names):
        return names[int(label) - 1]
    raise UserError(f"{file}: {unknown('column', label, names)}")
