"""The write job: runs the fitted graph on each chunk, and writes its rows as TFRecord shards."""

import dataclasses
import os
from collections.abc import Iterable
from typing import Any

import apache_beam as beam
import numpy as np
from apache_beam.utils.shared import Shared

from pipeline.columns import drift
from pipeline.read.chunk import Chunk
from pipeline.runners.engine import Engine
from pipeline.runners.scratch import Scratch
from pipeline.runners.tasks import Spread
from pipeline.split.job import TRAIN, Splitter
from pipeline.write.shards import Encoder, Rows, as_examples, write_records
from schemas.files import storage
from schemas.format import records
from schemas.format.layout import Layout
from schemas.format.manifest import SPLITS
from schemas.format.transform import Transform

SLICE_CELLS = 600_000  # Encoded at a time: few enough for the cache, and for malloc to reuse.


@dataclasses.dataclass(frozen=True)
class Encoding:
    layout: Layout
    splitter: Splitter
    scratch: Scratch
    draft: str
    first_added: int | None  # The first id that --extend has just added.

    def run(self, engine: Engine, chunks: list[Chunk]) -> list[dict[str, Any]]:
        """For each chunk, and each split that it has rows of: the shard, totals and tallies."""
        # Every shard gets the same number of blocks. Taking a block from each in turn then mixes
        # them in proportion to their rows, however the log was sorted.
        blocks = -(-max(chunk.rows for chunk in chunks) // records.BLOCK_ROWS)
        loaded = Shared()

        def job(pipeline: beam.Pipeline) -> None:
            work = pipeline | Spread(list(enumerate(chunks)))
            _ = work | beam.Map(self._encode, blocks, loaded)

        engine.run("write", job, self.scratch, sum(chunk.rows for chunk in chunks))
        return [self.scratch.result("write", str(number)) for number in range(len(chunks))]

    def _encode(self, numbered: tuple[int, Chunk], blocks: int, loaded: Shared) -> None:
        number, chunk = numbered

        def work() -> dict[str, Any]:
            transform = loaded.acquire(lambda: Transform(self.draft, self.layout))
            table = self.scratch.load(chunk.file)
            encoder, splits = (
                Encoder(table, transform, self.layout),
                self.splitter.assign(chunk, table),
            )
            shards = {}
            for index, split in enumerate(SPLITS):
                if len(rows := np.flatnonzero(splits == index)):
                    if index == TRAIN:
                        np.random.default_rng([self.splitter.settings.seed, number]).shuffle(rows)
                    path = f"{split}/part-{number:05}.tfrecord"
                    shards[split] = self._write(path, encoder, rows, min(blocks, len(rows)))
            self.scratch.tick("write", chunk.name, chunk.rows)
            return shards

        self.scratch.once("write", str(number), work)
        storage.remove(self.scratch.path(chunk.file))

    def _write(self, path: str, encoder: Encoder, rows: Rows, blocks: int) -> dict[str, Any]:
        bounds = len(rows) * np.arange(blocks + 1) // blocks
        step = max(1, SLICE_CELLS // self.layout.row_cells * blocks // len(rows))
        packed, tallies = self.splitter.settings.records == "packed", []

        def serialized() -> Iterable[bytes]:
            for first in range(0, blocks, step):
                edges = bounds[first : first + step + 1]
                tensors, tally = encoder.encode(rows[edges[0] : edges[-1]], self.first_added)
                tallies.append(tally)
                yield from (
                    records.pack(tensors, edges - edges[0]) if packed else as_examples(tensors)
                )

        with storage.writing(f"{self.draft}/{path}") as draft:
            write_records(draft, serialized())
            shard = {"path": path, "rows": len(rows), "size": os.path.getsize(draft)}
        return {"shard": shard, "totals": encoder.totals(rows), "tallies": drift.add(tallies)}
