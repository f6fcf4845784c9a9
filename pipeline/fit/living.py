"""The vocabulary as `update` keeps it: counts carry over, and ids that go unseen are forgotten.

Each day's folder holds a census of every token that has been seen lately, however rare.
"""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.columns.arrays import whole
from pipeline.enrich import state
from pipeline.read.chunk import LATEST, Chunk
from pipeline.runners.scratch import Scratch
from pipeline.runners.shuffle import Shuffle
from pipeline.seeded import token_hashes
from schemas.format.layout import Layout
from schemas.format.manifest import Shard, Table


@dataclasses.dataclass(frozen=True)
class Living:
    """What `update` asks of `prepare`. Times are seconds."""

    forget_after: float
    clock: float  # When the rows happened, if they do not say.
    admit: Callable[[list[Table]], None]  # It raises if the tables that were read may not go on.

    def now(self, chunks: Sequence[Chunk]) -> float:
        """When the rows end. A few stray times do not move it."""
        timed = [(chunk.latest, chunk.rows) for chunk in chunks if chunk.latest is not None]
        if not timed:
            return self.clock
        times, rows = np.transpose(timed)
        return float(np.quantile(times, LATEST, weights=rows, method="inverted_cdf"))


@dataclasses.dataclass(frozen=True)
class Census:
    """Merges a day's counts into the census of the day before, whose files are `earlier`.

    A token has its `count` since it was last forgotten, the time when it was last `seen`, and a
    `recent` count, which halves with each update.
    """

    now: float
    forget_after: float
    earlier: list[Shard]
    draft: str

    def send(self, shuffle: Shuffle, source: int, part: Shard) -> None:
        tokens = state.load(part.path)
        shuffle.save(source, tokens, token_hashes(whole(tokens["token"])))

    def merge(
        self, layout: Layout, scratch: Scratch, part: int, counts: pa.Table
    ) -> tuple[pa.Table, Shard]:
        """A partition's frequent tokens, and the file with all of its tokens."""
        blank = pa.nulls(len(counts), pa.float64())
        seen, recent = (counts[name] if self.earlier else blank for name in ("seen", "recent"))
        entries = {name: counts[name] for name in ("space", "token", "count")} | {
            "seen": seen.fill_null(self.now),
            "recent": pc.coalesce(pc.divide(recent, 2.0), counts["count"].cast(pa.float64())),
        }
        sums = {"count": "sum", "seen": "max", "recent": "sum"}
        grouped = pa.table(entries).group_by(["space", "token"], use_threads=False)
        tokens = grouped.aggregate(list(sums.items())).rename_columns(list(entries))
        tokens = tokens.filter(np.asarray(tokens["seen"]) >= self.now - self.forget_after)
        saved = state.save(self.draft, "census", part, tokens)
        scratch.track(f"{self.draft}/{saved.path}")
        least = np.array([space.min_count for space in layout.spaces], int)
        frequent = np.asarray(tokens["count"]) >= least[np.asarray(tokens["space"])]
        return tokens.filter(frequent), saved
