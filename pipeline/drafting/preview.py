"""Reads the first rows of a file that has no schema yet."""

import codecs
import io
import itertools
from typing import NamedTuple

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from pipeline.inputs import containers
from pipeline.inputs.containers import Member
from pipeline.read import headers
from pipeline.read.text import dialect
from schemas.errors import UserError, unknown
from schemas.files import storage

PREVIEW_BYTES = 32 << 20


class Preview(NamedTuple):
    """Cells as text, or with their Parquet types. `separator` is None for Parquet."""

    frame: pd.DataFrame
    label: str
    separator: str | None = None
    header: bool = True


def preview(path: str, label: str, rows: int, encoding: str) -> Preview:
    """The first rows of a file, a folder or a glob. Of several tables, the widest ones count."""
    found: list[Preview] = []
    errors = []
    for file, _ in containers.files(storage.absolute(path)):
        for member in containers.members(file.path):
            try:
                with containers.blaming(member.name):
                    found.append(
                        _parquet(member, label, rows)
                        if member.parquet
                        else _text(member, label, rows, encoding)
                    )
            except UserError as error:
                errors.append(error)
        if sum(len(one.frame) for one in found) >= rows:
            break
    if not found:
        raise errors[0] if errors else UserError(f"{path} holds no table")
    widest = max(found, key=lambda one: one.frame.shape[1])
    alike = [one.frame for one in found if set(one.frame) == set(widest.frame)]
    return widest._replace(frame=pd.concat(alike, ignore_index=True)[:rows])


def _parquet(member: Member, label: str, rows: int) -> Preview:
    try:
        batch = next(pyarrow.parquet.ParquetFile(member.stream).iter_batches(rows), None)
    except pa.ArrowInvalid as error:
        raise OSError(error) from None
    if batch is None:
        raise UserError(f"{member.name} is empty")
    frame = batch.to_pandas()
    for name, value in containers.partitions(member.name).items():
        frame[name] = frame.get(name, value)
    return Preview(frame, _find_label(list(frame), label, member.name))


def _text(member: Member, label: str, rows: int, encoding: str) -> Preview:
    data = member.stream.read(PREVIEW_BYTES)
    try:
        text = codecs.getincrementaldecoder(encoding)().decode(data).removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise UserError(
            f"{member.name} is not {encoding} text; pass --encoding ({error})"
        ) from None
    head = text[: 1 << 20].encode()
    dialect.refuse_json(head, member.name)
    samples = {separator: dialect.sample(head, separator) for separator in dialect.SEPARATORS}

    def fit(separator: str) -> tuple[bool, bool, float, int]:
        """Prefers the separator that gives most lines the same number of cells."""
        lines, width = samples[separator], dialect.usual_width(samples[separator])
        share = sum(len(line.cells) == width for line in lines) / max(1, len(lines))
        return width > 1, separator != " ", round(share, 1), width

    separator = max(samples, key=fit)
    width = dialect.usual_width(samples[separator])
    if width < 2:
        raise UserError(f"{member.name} is empty, or is not delimited text")
    lines = [line for line in samples[separator] if len(line.cells) == width]
    naming = (line for line in lines if headers.match_columns(line.cells, [label], member.name))
    if not label.isdecimal() and (top := next(naming, None)):
        names, skip = [cell.strip() for cell in top.cells], top.through
    elif label.isdecimal() and 1 <= int(label) <= width:
        names, skip = [f"column{at}" for at in range(1, width + 1)], lines[0].before
        names[int(label) - 1] = label = "label"
    else:
        raise UserError(
            f"{member.name}: {unknown('column', label, lines[0].cells)} "
            f"If the file has no header, give the label's number, from 1 to {width}"
        )
    frame = pd.read_csv(
        io.StringIO("".join(itertools.islice(io.StringIO(text, newline=""), skip, None))),
        sep=separator,
        header=None,
        names=range(width),
        nrows=rows,
        dtype=str,
        na_filter=False,
        skipinitialspace=True,
        on_bad_lines="skip",
    ).set_axis(names, axis=1)
    frame = frame.iloc[: -1 if len(data) == PREVIEW_BYTES else None]  # The last row may be cut.
    frame = frame.loc[(frame != "").any(axis=1), [bool(name) for name in names]]
    headers.match_columns(list(frame), list(frame), member.name)  # Refuses repeated names.
    return Preview(
        frame, _find_label(list(frame), label, member.name), separator, skip > lines[0].before
    )


def _find_label(names: list[str], label: str, file: str) -> str:
    for position in headers.match_columns(names, [label], file).values():
        return names[position]
    raise UserError(f"{file}: {unknown('column', label, names)}")
