"""How delimited text is written, and a first look at its lines."""

import csv
import dataclasses
import io
import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

SEPARATORS = ["\t", ",", ";", "|", "\x01", "::", "||", " "]
STAND_IN = "\x1f"  # Arrow's parser takes a separator of one byte.
TRIMMED_HINT = "if the tabs at the ends of lines have been trimmed, write the file again with them"
NUMBER = re.compile(r"\s*[-+]?[\d.,]+\s*")
MAX_LINE_BYTES = 4 << 20
SAMPLE_LINES = 100


csv.field_size_limit(max(csv.field_size_limit(), 4 * MAX_LINE_BYTES))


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
    positions: dict[str, int] = dataclasses.field(default_factory=dict)
    header: bytes | None = None
    decimal: str | None = None
    # What the first rows show. It varies among the files of one log, so it is not compared.
    numeric: tuple[int, ...] = dataclasses.field(default=(), compare=False)  # Columns' positions.
    doubtful: str | None = dataclasses.field(default=None, compare=False)  # A number like 1.234.

    @property
    def delimiter(self) -> str:
        """The separator in `narrowed` text."""
        return self.separator if len(self.separator.encode()) == 1 else STAND_IN


def newline_of(head: bytes) -> bytes:
    """The byte that ends lines: a line feed, or a carriage return where that stands alone."""
    return b"\r" if head.count(b"\r") > 2 * head.count(b"\n") else b"\n"


def likely_separators(head: bytes) -> list[str]:
    """The usual separators, those that make up most of the text first, and a space last."""
    return sorted(
        SEPARATORS, key=lambda one: (one == " ", -len(one) * head.count(one.encode()), -len(one))
    )


def stand_in(separator: str) -> bytes:
    """One byte for a longer separator, with spaces so that every position stays the same."""
    return STAND_IN.encode().ljust(len(separator.encode()))


def narrowed[Bytes: (bytes, bytearray)](text: Bytes, separator: str) -> Bytes:
    """The text with a separator of one byte."""
    written = separator.encode()
    return text if len(written) == 1 else text.replace(written, stand_in(separator))


def sample(head: bytes, separator: str, quoted: bool = True) -> list[Line]:
    """The first records that are not blank."""
    text = io.StringIO(narrowed(head, separator).decode(errors="replace"), newline="")
    reader = csv.reader(
        text,
        delimiter=separator if len(separator.encode()) == 1 else STAND_IN,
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
