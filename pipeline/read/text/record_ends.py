"""Finds where the records of delimited text end, by the quoting rules of Arrow's parser."""

import io
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.read.text.dialect import MAX_LINE_BYTES, Dialect
from schemas.errors import UserError

QUOTE, SPACE = ord('"'), ord(" ")
READ_BYTES = 1 << 20

Positions = NDArray[np.int64]


class Text(NamedTuple):
    """Whole records, less the spaces before opening quotes, which Arrow's parser cannot skip."""

    data: bytearray
    line: int  # The number of the first.
    size: int  # The bytes that they take in the file.
    longest: int


class Quotes:
    """Knows which positions of a text lie inside quoted cells.

    A run of an even number of quotes changes nothing. An odd run at the start of a cell opens or
    closes one. Any other odd run leaves us outside, whether it closes a cell or is a stray.
    """

    def __init__(self, text: bytearray, dialect: Dialect) -> None:
        data = np.frombuffer(text, np.uint8)
        quotes = find(text, QUOTE) if dialect.quoted and b'"' in text else np.zeros(0, np.int64)
        may_precede = np.zeros(256, bool)
        may_precede[[ord(dialect.separator), 10, 13, QUOTE]] = True
        openers = quotes[2 if text.startswith(b'"') else 0 :: 2]
        if may_precede.take(data.take(openers - 1)).all():  # As writers quote: parity decides.
            self._starts, self.padding = quotes, (quotes[:0], quotes[:0])
            self._inside = np.tile([False, True], len(quotes) // 2 + 1)
            return

        firsts = np.flatnonzero(np.diff(quotes, prepend=-2) > 1)
        starts, odd = quotes[firsts], np.diff(firsts, append=len(quotes)) % 2 == 1

        before = starts - 1
        spaced = np.arange(len(starts) if dialect.separator != " " else 0)
        while len(spaced := spaced[(before[spaced] >= 0) & (data[before[spaced]] == SPACE)]):
            before[spaced] -= 1
        previous = data[before]
        begins_cell = (previous == ord(dialect.separator)) | (previous == 10) | (previous == 13)
        begins_cell |= before < 0

        toggles = np.cumsum(odd & begins_cell)
        at_last_reset = np.maximum.accumulate(np.where(odd & ~begins_cell, toggles, 0))
        self._starts = starts
        self._inside = np.concatenate([[False], (toggles - at_last_reset) % 2 == 1])
        padded = begins_cell & ~self._inside[:-1] & (before + 1 < starts)
        self.padding = before[padded] + 1, starts[padded]  # Spaces before opening quotes.

    def outside(self, positions: Positions) -> Positions:
        if not len(self._starts):
            return positions
        return positions[~self._inside[np.searchsorted(self._starts, positions)]]


def find(text: bytearray, byte: int) -> Positions:
    """Every position of a byte. Going by slices keeps the work in the processor's cache."""
    data = np.frombuffer(text, np.uint8)
    slices = range(0, len(data) + 1, READ_BYTES)
    return np.concatenate([np.flatnonzero(data[i : i + READ_BYTES] == byte) + i for i in slices])


def without(text: bytearray, starts: Positions, ends: Positions) -> bytearray:
    """The text less the given spans, which are in order."""
    if not len(starts):
        return text
    lengths = np.diff(np.stack([starts, ends], 1).ravel(), prepend=0, append=len(text))
    keep = np.repeat(np.arange(len(lengths)) % 2 == 0, lengths)
    return bytearray(np.frombuffer(text, np.uint8)[keep].data)


def cut(
    head: bytes, stream: IO[bytes], name: str, line: int, dialect: Dialect, size: int
) -> Iterator[Text]:
    """Cuts `head` and the rest of `stream` into texts of about `size` bytes of whole records."""
    text, ended, start = bytearray(), False, io.BytesIO(head)
    while not ended:
        target = max(size, 2 * len(text))
        while len(text) < target and not ended:
            wanted = min(READ_BYTES, target - len(text))
            more = start.read(wanted) or stream.read(wanted)
            text += more
            ended = not more
        if ended and text and not text.endswith(dialect.newline):
            text += dialect.newline
        newlines = find(text, ord(dialect.newline))
        quotes = Quotes(text, dialect)
        ends = quotes.outside(newlines) + 1
        bounds = np.concatenate([[0], ends, [len(text)]])
        lengths = np.diff(bounds)
        unreadable = lengths > MAX_LINE_BYTES
        unreadable[-1] |= ended and lengths[-1] > 0
        if len(ends) < len(newlines):
            unreadable[:-1] |= _swallows_rows(text, newlines, bounds[:-1], dialect)
        if unreadable.any():
            raise _unreadable(text, int(bounds[unreadable.argmax()]), name, line, dialect)
        if len(ends):
            end = int(ends[-1])
            rest = text[end:]
            del text[end:]
            starts, stops = (edge[quotes.padding[0] < end] for edge in quotes.padding)
            yield Text(without(text, starts, stops), line, end, int(lengths.max()))
            text, line = rest, line + int(np.searchsorted(newlines, end))


def _swallows_rows(
    text: bytearray, newlines: Positions, bounds: Positions, dialect: Dialect
) -> NDArray[np.bool_]:
    """Whether each record is really several whole rows, between two stray quotes."""
    separators = np.searchsorted(find(text, ord(dialect.separator)), newlines)
    partial = np.append(0, np.cumsum(np.diff(separators, prepend=0) != dialect.width - 1))
    firsts = np.searchsorted(newlines, bounds)
    return (np.diff(firsts) > 1) & (np.diff(partial[firsts]) == 0) & (dialect.width > 1)


def _unreadable(text: bytearray, start: int, name: str, line: int, dialect: Dialect) -> UserError:
    place = f"{name}, line {line + text.count(dialect.newline, 0, start)}"
    if text.find(dialect.newline, start, start + MAX_LINE_BYTES) < 0:
        return too_long(place)
    return UserError(
        f"{place}: a quote opens here and does not close in this row; if quotes in this file "
        "are plain characters, put `quoted: false` in the schema"
    )


def too_long(place: str) -> UserError:
    return UserError(f"{place} is longer than the limit of {MAX_LINE_BYTES >> 20} MiB")
