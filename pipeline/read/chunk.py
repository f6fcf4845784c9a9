"""A chunk: the staged rows that one task of a later stage works on."""

import dataclasses
import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.columns.arrays import as_mask, by_name, whole
from pipeline.columns.typed import NO_TIME
from pipeline.encode.graph_inputs import Columns, token_column
from pipeline.enrich.cells import with_added
from pipeline.read.rows import BadRow
from pipeline.runners.scratch import Scratch
from pipeline.runners.tasks import Piece
from pipeline.split import time_cut
from schemas.errors import UserError
from schemas.files import storage
from schemas.format.layout import Layout

CHUNK_CELLS = 8_000_000
MAX_CHUNK_ROWS = 500_000
LONG_LIST, MAX_PADDING = 100, 200_000_000  # So many slots may be over 99% padding.
LATEST = 0.99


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
    untimed: int = 0  # Rows that lack the time that the split goes by.
    latest: float | None = None  # The time by which nearly all of its rows have happened.
    slots: int = 0  # Of its long lists, and how many of those hold an item.
    items: int = 0
    first: int = 0
    ties: tuple[int, ...] = ()  # For each time at which a split ends, its rows then that it keeps.
    added: tuple[str, ...] = ()  # The files with the columns of its joins, counts and histories.

    @property
    def file(self) -> str:
        return f"chunks/{self.name}.arrow"

    def load(self, scratch: Scratch) -> Columns:
        columns = by_name(scratch.load(self.file))
        for file in self.added:
            columns = with_added(columns, by_name(scratch.load(file)))
        return columns

    def bad_rows(self, scratch: Scratch) -> list[BadRow]:
        found = json.loads(storage.read(scratch.path(f"bad/{self.name}"))) if self.bad else []
        return [BadRow(*row) for row in found]


def per_chunk(chunks: list[Chunk], last_use: bool = False) -> list[Piece]:
    """A task for each chunk, which gets its number and the chunk."""
    return [
        Piece(str(number), (number, chunk), chunk.rows, chunk.file if last_use else None)
        for number, chunk in enumerate(chunks)
    ]


def chunk_rows(layout: Layout) -> int:
    """How many rows of this schema a task can hold in bounded memory."""
    built = sum(c.width for past in layout.pasts if past.columns[0].built for c in past.inputs)
    cells = layout.row_cells - built * 7 // 8  # Such a slot is never parsed, and takes little room.
    return min(MAX_CHUNK_ROWS, max(1, CHUNK_CELLS // cells))


def describe(name: str, split: str | None, table: pa.Table, bad: int) -> Chunk:
    """What later stages need to know of a table of typed rows without loading it."""
    names = table.column_names
    arrays = [whole(table[name]) for name in names if name.startswith("token/") and len(table)]
    long_lists = [one.flatten() for one in arrays if getattr(one.type, "list_size", 0) > LONG_LIST]
    filled = (as_mask(pc.not_equal(one.dictionary, "")).take(one.indices) for one in long_lists)
    times = np.asarray(table["time"]) if "time" in names else np.zeros(0)
    timed = times[times > NO_TIME]
    return Chunk(
        name,
        split,
        rows=len(table),
        bad=bad,
        distinct=distinct_tokens(table),
        has_key="key" in names,
        times=time_cut.landmarks(times),
        untimed=len(times) - len(timed),
        latest=float(np.quantile(timed, LATEST)) if len(timed) else None,
        slots=sum(map(len, long_lists)),
        items=int(sum(map(np.count_nonzero, filled))),
    )


def distinct_tokens(table: pa.Table) -> int:
    names = [name for name in table.column_names if name.startswith("token/") and len(table)]
    return sum(len(token_column(table[name])[0]) for name in names)


def refuse_padding(chunks: list[Chunk]) -> None:
    """Stops if long lists would fill the disk with their padding."""
    slots, items = sum(chunk.slots for chunk in chunks), sum(chunk.items for chunk in chunks)
    if slots > MAX_PADDING and slots > LONG_LIST * items:
        raise UserError(
            f"every row takes `max_length` slots for each list, and of {slots:,} slots only "
            f"{items:,} hold an item; lower `max_length` in the schema"
        )
