"""Reads a source as blocks of raw rows: text cut between records, or Parquet batches."""

import dataclasses
import io
from collections.abc import Container, Iterator
from typing import IO, Any

import pyarrow as pa

from pipeline.columns.wanted import Wanted
from pipeline.inputs import containers, sources
from pipeline.inputs.containers import Member
from pipeline.inputs.left_out import Unread, UnrelatedError
from pipeline.inputs.sources import CHUNK_BYTES, Source, Span
from pipeline.read import parquet
from pipeline.read.forms import Form
from pipeline.read.text import detection, json_lines, record_ends
from pipeline.read.text.delimited import Delimited
from pipeline.read.text.dialect import MAX_LINE_BYTES, SAMPLE_LINES, newline_of
from pipeline.read.text.json_lines import JsonLines
from pipeline.read.text.record_ends import Text
from schemas.errors import UserError
from schemas.files import storage

HEAD_BYTES = 64 << 10
SPARE_ROWS = 1.25  # A block of text is sized in bytes, and may have this many times a chunk's rows.
LABELLED = "is labelled, and its archive has unlabelled rows to score"


@dataclasses.dataclass(frozen=True)
class Block:
    """Raw rows from one table."""

    name: str
    order: list[object]  # Sorts the tables of all sources into input order.
    unordered: bool
    form: Form
    data: Any  # What its form parses: a Text, or an Arrow table.
    line: int  # The number of the first line, or of the first Parquet row.
    load: float  # The share of a chunk that these rows fill.

    def can_follow(self, other: "Block") -> bool:
        """Whether the two can be converted as one chunk."""
        return not (self.unordered or other.unordered) and self.form == other.form


@dataclasses.dataclass(frozen=True)
class Reader:
    """Reads the tables that have the wanted columns, in blocks of bounded size."""

    wanted: Wanted
    chunk_rows: int
    chunk_bytes: int = CHUNK_BYTES

    def blocks(self, source: Source, unread: list[Unread]) -> Iterator[Block]:
        """A source's blocks. Tables of an archive or a folder that do not fit go to `unread`."""
        try:
            for member in containers.members(source.file.path):
                try:
                    if member.left_out:
                        raise UnrelatedError(Unread(member.name, member.left_out, harmless=True))
                    with containers.blaming(member.name):
                        yield from self._read(source, member)
                except UnrelatedError as error:
                    if source.named and not member.archived:
                        raise
                    unread.append(error.unread)
        except UserError:
            sources.require_unchanged(source.file)  # If it has changed, that is the cause.
            raise
        sources.require_unchanged(source.file)

    def spans(self, source: Source) -> list[Source]:
        """Divides a large file that is not compressed, so that tasks read it in parallel."""
        plain = self.wanted.schema.encoding == "utf-8"
        plain &= storage.scheme(source.file.path) not in storage.WEB
        for member in containers.members(source.file.path):
            if member.packed or not plain:
                break
            try:
                with containers.blaming(member.name):
                    spans = self._divide(source, member)
            except UnrelatedError:
                break
            return [dataclasses.replace(source, span=span) for span in spans] or [source]
        return [source]

    def _divide(self, source: Source, member: Member) -> list[Span]:
        if member.parquet:
            return parquet.File(member).spans(self.chunk_rows)
        form, start, _, texts = self._texts(source, member)
        spans = []
        for text in texts:
            as_it_is = (
                len(text.data) == text.size and form.dialect.delimiter == form.dialect.separator
            )
            checked = (text.longest, text.records) if as_it_is else None
            spans.append(Span(start, start + text.size, text.line, form, checked))
            start += text.size
        return spans

    def _read(self, source: Source, member: Member) -> Iterator[Block]:
        span = source.span
        place = (
            member.name,
            [source.index, storage.natural(member.name), span.start if span else 0],
            member.unordered,
        )
        if member.parquet:
            file, line = parquet.File(member), span.line if span else 1
            self._admit(positions := file.locate(self.wanted), len(file.names), source, member)
            for table in file.tables(positions, self.chunk_rows, span):
                load = max(len(table) / self.chunk_rows, table.nbytes / self.chunk_bytes)
                yield Block(
                    *place, parquet.Stored(len(file.names), table.schema), table, line, load
                )
                line += len(table)
            return
        if span:
            form, size, texts = span.form, span.end - span.start, self._text_of(span, member)
        else:
            form, _, size, texts = self._texts(source, member)
        for text in texts:
            load = max(text.size / size, text.records / self._most_records)
            yield Block(*place, form, text, text.line, load)

    @property
    def _most_records(self) -> int:
        return int(SPARE_ROWS * self.chunk_rows)

    def _texts(
        self, source: Source, member: Member
    ) -> tuple[Delimited | JsonLines, int, int, Iterator[Text]]:
        """A text table's form, where its rows start, the size of a block, and the blocks."""
        stream = as_utf8(member.stream, self.wanted.schema.encoding)
        head, start, top = read_head(stream, member.name)
        form: Delimited | JsonLines
        if json_lines.is_json(top):
            form, skip = JsonLines.detect(top, member.name, self.wanted), 0
            self._admit(form.paths, form.width, source, member)
        else:
            dialect, skip = detection.detect(top, member.name, self.wanted)
            form = Delimited(dialect, member.name)
            self._admit(dialect.positions, form.width, source, member)
        start += sum(map(len, top.splitlines(keepends=True)[:skip])) if skip else 0
        row_bytes = len(top) / max(1, top.count(form.dialect.newline))
        size = int(min(self.chunk_bytes, 1.05 * row_bytes * self.chunk_rows)) + 1
        cutting = member.name, skip + 1, form.dialect, size, self._most_records
        return form, start, size, record_ends.cut(head[start:], stream, *cutting)

    def _text_of(self, span: Span, member: Member) -> Iterator[Text]:
        """A span's one text. It has been checked, so it is cut again only if it needs tidying."""
        member.stream.seek(span.start)
        data, dialect = bytearray(span.end - span.start), span.form.dialect
        if member.stream.readinto(data) < len(data) - 1:  # A last line may lack its end.
            raise UserError(f"{member.name} changed while it was being read")
        if span.checked and data.endswith(dialect.newline):
            return iter([Text(data, span.line, len(data), *span.checked)])
        cutting = member.name, span.line, dialect, len(data) + 1, self._most_records
        return record_ends.cut(bytes(data).removesuffix(b"\0"), io.BytesIO(), *cutting)

    def _admit(self, found: Container[str], width: int, source: Source, member: Member) -> None:
        label = self.wanted.schema.label.column
        if self.wanted.training and label not in found:
            reason = f"is unlabelled: it has the features, but no column {label!r}"
            raise UnrelatedError(Unread(member.name, reason, width, unlabelled=True))
        if source.unlabelled_only and label in found and member.archived:
            raise UnrelatedError(Unread(member.name, LABELLED, harmless=True))
        for column in self.wanted.required:
            if column not in found:
                raise UserError(f"{member.name} has no column {column!r}")


def as_utf8(stream: Any, encoding: str) -> Any:
    if encoding == "utf-8":
        return stream
    return pa.transcoding_input_stream(pa.PythonFile(stream, "r"), encoding, "utf-8")


def read_head(stream: IO[bytes], name: str, size: int = HEAD_BYTES) -> tuple[bytes, int, bytes]:
    """The first bytes of a text, where they start after any BOM, and their whole lines."""
    head = b""
    while True:
        more = stream.read(max(size, len(head)))
        head += more
        newline, start = newline_of(head), 3 if head.startswith(b"\xef\xbb\xbf") else 0
        end = head.rfind(newline) + 1
        if len(head) - end > MAX_LINE_BYTES:
            raise record_ends.too_long(f"{name}, line {head.count(newline) + 1}")
        if not more:
            return head, start, head[start:]
        if head.count(newline) >= SAMPLE_LINES or len(head) > 2 * MAX_LINE_BYTES:
            return head, start, head[start:end]
