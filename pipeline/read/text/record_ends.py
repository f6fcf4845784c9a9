"""Finds where the records of delimited text end, by the quoting rules of Arrow's parser."""

import io
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pipeline.read.text.dialect import MAX_LINE_BYTES, NUMBER, Dialect, narrowed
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
    records: int


class Quotes:
    """Knows which positions of a text lie inside quoted cells.

    A run of an even number of quotes changes nothing. An odd run at the start of a cell opens or
    closes one. Any other odd run leaves us outside, whether it closes a cell or is a stray.
    """

    def __init__(self, text: bytearray, dialect: Dialect) -> None:
        data = np.frombuffer(text, np.uint8)
        quotes = find(text, QUOTE) if dialect.quoted and b'"' in text else np.zeros(0, np.int64)
        may_precede = np.zeros(256, bool)
        may_precede[[ord(dialect.delimiter), 10, 13, QUOTE]] = True
        openers = quotes[2 if text.startswith(b'"') else 0 :: 2]
        if may_precede.take(data.take(openers - 1)).all():  # As writers quote: parity decides.
            self._starts, self.padding = quotes, (quotes[:0], quotes[:0])
            self._inside = np.tile([False, True], len(quotes) // 2 + 1)
            return

        firsts = np.flatnonzero(np.diff(quotes, prepend=-2) > 1)
        starts, odd = quotes[firsts], np.diff(firsts, append=len(quotes)) % 2 == 1

        before = starts - 1
        spaced = np.arange(len(starts) if dialect.delimiter != " " else 0)
        while len(spaced := spaced[(before[spaced] >= 0) & (data[before[spaced]] == SPACE)]):
            before[spaced] -= 1
        previous = data[before]
        begins_cell = (previous == ord(dialect.delimiter)) | (previous == 10) | (previous == 13)
        begins_cell |= before < 0

        toggles = np.cumsum(odd & begins_cell)
        at_last_reset = np.maximum.accumulate(np.where(odd & ~begins_cell, toggles, 0))
        self._starts = starts
        self._inside = np.concatenate([[False], (toggles - at_last_reset) % 2 == 1])
        padded = begins_cell & ~self._inside[:-1] & (before + 1 < starts)
        self.padding = before[padded] + 1, starts[padded]  # Spaces before opening quotes.

    def strays(self, text: bytearray, dialect: Dialect) -> Positions:
        """The quotes that close a cell in the middle of it, which no writer of CSV does."""
        data, quotes = np.frombuffer(text + b"\n", np.uint8), find(text, QUOTE)
        firsts, lasts = quotes[data[quotes - 1] != QUOTE], quotes[data[quotes + 1] != QUOTE]
        before, after = (
            self._inside[np.searchsorted(self._starts, at)] for at in (firsts, lasts + 1)
        )
        closers = lasts[before & ~after]
        return closers[~np.isin(data[closers + 1], [ord(dialect.delimiter), 10, 13, SPACE])]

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
    head: bytes, stream: IO[bytes], name: str, line: int, dialect: Dialect, size: int, most: int
) -> Iterator[Text]:
    """Cuts `head` and the rest of `stream` into texts of about `size` bytes of whole records.

    Where records are shorter than those that `size` was chosen for, a text has at `most` so many.
    """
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
        text = narrowed(text, dialect.separator)
        newlines = find(text, ord(dialect.newline))
        quotes = Quotes(text, dialect)
        ends = quotes.outside(newlines) + 1
        bounds = np.concatenate([[0], ends, [len(text)]])
        lengths = np.diff(bounds)
        unreadable = lengths > MAX_LINE_BYTES
        unreadable[-1] |= ended and lengths[-1] > 0
        if len(ends) < len(newlines):
            unreadable[:-1] |= _swallows_rows(text, newlines, bounds[:-1], quotes, dialect)
        if unreadable.any():
            raise _unreadable(text, int(bounds[unreadable.argmax()]), name, line, dialect)
        end = int(bounds[-2])
        rest = text[end:]
        del text[end:]
        for first in range(0, len(ends), most):
            count = min(most, len(ends) - first)
            begin, stop = int(bounds[first]), int(bounds[first + count])
            within = (quotes.padding[0] >= begin) & (quotes.padding[0] < stop)
            spaces = (edge[within] - begin for edge in quotes.padding)
            data = without(text if count == len(ends) else text[begin:stop], *spaces)
            number = line + int(np.searchsorted(newlines, begin))
            yield Text(data, number, stop - begin, int(lengths.max()), count)
        text, line = rest, line + int(np.searchsorted(newlines, end))


def _swallows_rows(
    text: bytearray, newlines: Positions, bounds: Positions, quotes: Quotes, dialect: Dialect
) -> NDArray[np.bool_]:
    """Whether each record that spans lines is really several rows, behind a stray quote.

    It is if it is no well-formed record, or if most lines inside its quotes look like rows.
    """
    separators, firsts = find(text, ord(dialect.delimiter)), np.searchsorted(newlines, bounds)
    widths = np.diff(np.searchsorted(quotes.outside(separators), bounds)) + 1
    strays = np.diff(np.searchsorted(quotes.strays(text, dialect), bounds))
    line_counts = np.diff(firsts)
    swallows = (line_counts > 1) & ((widths != dialect.width) | (strays > 0))
    if dialect.width == 1:
        return np.asarray(swallows)
    is_full = np.diff(np.searchsorted(separators, newlines), prepend=0) == dialect.width - 1
    full_counts = np.diff(np.append(0, np.cumsum(is_full))[firsts])
    if not dialect.numeric:  # Only their width can tell rows from prose.
        all_full = (line_counts > 1) & (full_counts == line_counts) & (dialect.width > 2)
        return np.asarray(swallows | all_full | (full_counts >= np.maximum(3, 0.6 * line_counts)))
    is_full[firsts[:-1]] = False
    mostly_full = 2 * np.diff(np.append(0, np.cumsum(is_full))[firsts]) > line_counts - 1
    for record in np.flatnonzero(mostly_full & (line_counts > 1)):
        inner = (line for line in range(firsts[record], firsts[record + 1]) if is_full[line])
        texts = (text[newlines[line - 1] + 1 : newlines[line]] for line in inner)
        swallows[record] |= any(_looks_like_a_row(one, dialect) for one in texts)
    return np.asarray(swallows)


def _looks_like_a_row(line: bytearray, dialect: Dialect) -> bool:
    """Whether a line has numbers where rows do. Those after its closing quote prove nothing."""
    cells = line.decode(errors="replace").split(dialect.delimiter)
    quoted = next(
        (at for at, cell in enumerate(cells) if '"' in cell.replace('""', "")), len(cells)
    )
    filled = [at for at in dialect.numeric if at < quoted and cells[at].strip(' \r"')]
    return bool(filled) and all(NUMBER.fullmatch(cells[at]) for at in filled)


def _unreadable(text: bytearray, start: int, name: str, line: int, dialect: Dialect) -> UserError:
    place = f"{name}, line {line + text.count(dialect.newline, 0, start)}"
    if text.find(dialect.newline, start, start + MAX_LINE_BYTES) < 0:
        return too_long(place)
    return UserError(
        f"{place}: a quote opens here and does not close in this row. Mend the line if it is "
        "torn; if quotes in this file are plain characters, put `quoted: false` in the schema"
    )


def too_long(place: str) -> UserError:
    return UserError(f"{place} is longer than the limit of {MAX_LINE_BYTES >> 20} MiB")
