"""Reads a source as blocks of raw rows: text cut between records, or Parquet batches."""

import dataclasses
import io
import itertools
from collections.abc import Iterator
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet

from pipeline.columns.typed import Purpose
from pipeline.inputs import containers
from pipeline.inputs.containers import Member
from pipeline.inputs.sources import CHUNK_BYTES, Source, Span
from pipeline.read import headers
from pipeline.read.headers import UnrelatedError
from pipeline.read.text import dialect, record_ends
from pipeline.read.text.dialect import MAX_LINE_BYTES, Dialect
from schemas.errors import UserError
from schemas.files import storage

HEAD_BYTES = 64 << 10


@dataclasses.dataclass(frozen=True)
class Block:
    """Raw rows from one table."""

    name: str
    order: list[object]  # Sorts the tables of all sources into input order.
    unordered: bool
    data: Any  # A lines.Text where there is a dialect, and otherwise an Arrow table.
    line: int  # The number of the first line, or of the first Parquet row.
    dialect: Dialect | None
    load: float  # The share of a chunk that these rows fill.

    def can_follow(self, other: "Block") -> bool:
        """Whether the two can be converted as one chunk."""
        if self.unordered or other.unordered or self.dialect != other.dialect:
            return False
        return bool(self.dialect) or bool(self.data.schema == other.data.schema)


@dataclasses.dataclass(frozen=True)
class Reader:
    """Reads the tables that suit a purpose, in blocks of bounded size."""

    purpose: Purpose
    chunk_rows: int
    chunk_bytes: int = CHUNK_BYTES
    unlabelled_only: bool = False

    def blocks(self, source: Source, skipped: list[str]) -> Iterator[Block]:
        """A source's blocks. Why a table in an archive or folder is left out goes to `skipped`."""
        for member in containers.members(source.file.path):
            try:
                yield from self._read(source, member)
            except UnrelatedError as error:
                if source.named and not member.archived:
                    raise
                skipped.append(str(error))

    def spans(self, source: Source) -> list[Source]:
        """Divides a large file that is not compressed, so that tasks read it in parallel."""
        plain = self.purpose.schema.encoding == "utf-8"
        plain &= storage.scheme(source.file.path) not in storage.WEB
        for member in containers.members(source.file.path):
            if member.packed or not plain:
                break
            try:
                spans = self._row_groups(member) if member.parquet else self._scan(source, member)
            except UnrelatedError:
                break
            return [dataclasses.replace(source, span=span) for span in spans] or [source]
        return [source]

    def _read(self, source: Source, member: Member) -> Iterator[Block]:
        span = source.span
        order = [source.index, storage.natural(member.name), span.start if span else 0]
        with containers.blaming(member.name):
            if member.parquet:
                line = span.line if span else 1
                for table in self._batches(source, member):
                    load = max(len(table) / self.chunk_rows, table.nbytes / self.chunk_bytes)
                    yield Block(member.name, order, member.unordered, table, line, None, load)
                    line += len(table)
                return
            if span and span.dialect:
                found, size = span.dialect, span.end - span.start
                texts = _text_of(span, found, member)
            else:
                found, _, size, texts = self._texts(source, member)
            for text in texts:
                load = text.size / size
                yield Block(member.name, order, member.unordered, text, text.line, found, load)

    def _texts(
        self, source: Source, member: Member
    ) -> tuple[Dialect, int, int, Iterator[record_ends.Text]]:
        """A text table's dialect, where its rows start, the size of a block, and the blocks."""
        schema, stream = self.purpose.schema, member.stream
        if schema.encoding != "utf-8":
            stream = pa.transcoding_input_stream(
                pa.PythonFile(stream, "r"), schema.encoding, "utf-8"
            )
        head, whole_lines = _read_head(stream, member.name)
        start = 3 if head.startswith(b"\xef\xbb\xbf") else 0
        top = head[start:whole_lines]
        found, skip = dialect.detect(top, member.name, schema, self.purpose.wanted)
        self._admit(found.positions, source, member)
        start += sum(map(len, top.splitlines(keepends=True)[:skip])) if skip else 0
        row_bytes = len(top) / max(1, top.count(found.newline))
        size = int(min(self.chunk_bytes, 1.05 * row_bytes * self.chunk_rows)) + 1
        texts = record_ends.cut(head[start:], stream, member.name, skip + 1, found, size)
        return found, start, size, texts

    def _scan(self, source: Source, member: Member) -> list[Span]:
        found, start, _, texts = self._texts(source, member)
        spans = []
        for text in texts:
            longest = text.longest if len(text.data) == text.size else None
            spans.append(Span(start, start + text.size, text.line, found, longest))
            start += text.size
        return spans

    def _batches(self, source: Source, member: Member) -> Iterator[pa.Table]:
        try:
            file = pyarrow.parquet.ParquetFile(member.stream)
            stored, folders = file.schema_arrow.names, containers.partitions(member.name)
            names = [*stored, *(name for name in folders if name not in stored)]
            positions = headers.match_columns(names, self.purpose.wanted, member.name)
            headers.require_columns(
                names, positions, self.purpose.schema.input_columns, member.name
            )
            self._admit(positions, source, member)
            groups = range(source.span.start, source.span.end) if source.span else None
            columns = [names[position] for position in positions.values()]
            read = [name for name in columns if name in stored]
            for batch in file.iter_batches(self.chunk_rows, groups, read, use_threads=False):
                cells = [
                    batch[name]
                    if name in read
                    else pa.repeat(pa.scalar(folders[name], pa.string()), len(batch))
                    for name in columns
                ]
                yield pa.table(cells, list(positions))
        except pa.ArrowInvalid as error:
            raise OSError(error) from None

    def _row_groups(self, member: Member) -> list[Span]:
        try:
            metadata = pyarrow.parquet.read_metadata(member.stream)
        except pa.ArrowInvalid:
            return []  # The task that reads the file reports the damage.
        sizes = [metadata.row_group(group).num_rows for group in range(metadata.num_row_groups)]
        firsts = [0, *itertools.accumulate(sizes)]
        runs = itertools.groupby(range(len(sizes)), lambda group: firsts[group] // self.chunk_rows)
        return [Span(run[0], run[-1] + 1, firsts[run[0]] + 1) for run in (list(r) for _, r in runs)]

    def _admit(self, positions: dict[str, int], source: Source, member: Member) -> None:
        label = self.purpose.schema.label.column
        if self.purpose.training and label not in positions:
            raise UnrelatedError(
                f"{member.name} is unlabelled: it has the features, but no column {label!r}"
            )
        if self.unlabelled_only and label in positions and member.archived:
            raise UnrelatedError(f"{member.name} is labelled")
        for column in self.purpose.required:
            if column not in positions:
                raise UserError(f"{member.name} has no column {column!r}")


def _text_of(span: Span, found: Dialect, member: Member) -> Iterator[record_ends.Text]:
    """A span's one text. The scan has checked it, so it is cut again only if it needs tidying."""
    member.stream.seek(span.start)
    data = bytearray(span.end - span.start)
    del data[member.stream.readinto(data) :]
    if span.longest and data.endswith(found.newline):
        return iter([record_ends.Text(data, span.line, len(data), span.longest)])
    return record_ends.cut(bytes(data), io.BytesIO(), member.name, span.line, found, len(data) + 1)


def _read_head(stream: IO[bytes], name: str) -> tuple[bytes, int]:
    """The start of a text, and how much of that is whole lines."""
    head = b""
    while True:
        more = stream.read(max(HEAD_BYTES, len(head)))
        head += more
        newline = dialect.newline_of(head)
        end = head.rfind(newline) + 1
        if len(head) - end > MAX_LINE_BYTES:
            raise record_ends.too_long(f"{name}, line {head.count(newline) + 1}")
        if not more:
            return head, len(head)
        if head.count(newline) >= dialect.SAMPLE_LINES or len(head) > 2 * MAX_LINE_BYTES:
            return head, end
