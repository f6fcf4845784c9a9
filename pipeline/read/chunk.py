"""A chunk: the staged rows that one task of a later stage works on."""

import dataclasses
import json

from pipeline.read.rows import BadRow
from pipeline.runners.scratch import Scratch
from schemas.files import storage
from schemas.format.layout import Layout

CHUNK_CELLS = 8_000_000


MAX_CHUNK_ROWS = 500_000


@dataclasses.dataclass(frozen=True)
class Chunk:
    """A staged file of rows. `first` counts the rows of its input that come before it."""

    name: str
    split: str | None
    rows: int
    bad: int
    distinct: int
    has_key: bool
    times: list[float]
    first: int = 0

    @property
    def file(self) -> str:
        return f"chunks/{self.name}.arrow"

    def bad_rows(self, scratch: Scratch) -> list[BadRow]:
        found = json.loads(storage.read(scratch.path(f"bad/{self.name}"))) if self.bad else []
        return [BadRow(*row) for row in found]


def chunk_rows(layout: Layout) -> int:
    """How many rows of this schema a task can hold in bounded memory."""
    return min(MAX_CHUNK_ROWS, max(1, CHUNK_CELLS // layout.row_cells))
