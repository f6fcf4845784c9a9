"""The write job: runs the fitted graph on each chunk, and writes its rows as TFRecord shards."""

import dataclasses
import functools
import os
from collections.abc import Iterable
from typing import Any

import apache_beam as beam
import numpy as np
from apache_beam.utils.shared import Shared

from pipeline.encode import drift
from pipeline.read.chunk import Chunk, per_chunk
from pipeline.runners.engine import Engine
from pipeline.runners.scratch import Scratch
from pipeline.runners.shuffle import Shuffle
from pipeline.runners.tasks import Tasks
from pipeline.split import shared_keys
from pipeline.split.assign import TRAIN, Splitter
from pipeline.write.shards import Encoder, Rows, as_examples, write_records
from schemas.files import storage
from schemas.format import records
from schemas.format.formats import Formats
from schemas.format.layout import Layout
from schemas.format.manifest import SPLITS, Range
from schemas.graph.transform import open_transform

SLICE_CELLS = 600_000  # Encoded at a time: few enough for the cache, and for malloc to reuse.


@dataclasses.dataclass(frozen=True)
class Encoding:
    layout: Layout
    formats: Formats
    splitter: Splitter
    scratch: Scratch
    draft: str
    ranges: tuple[Range, ...]
    first_added: int | None  # The first id that --extend has just added.

    def run(self, engine: Engine, chunks: list[Chunk]) -> tuple[list[dict[str, Any]], int]:
        """For each chunk, and each split that it has rows of: the shard, totals and tallies.

        Also returns how many validation and test rows have the key of a training row.
        """
        # Every shard gets the same number of records. Taking a record from each in turn then
        # mixes them in proportion to their rows, however the log was sorted.
        records_each = -(-max(chunk.rows for chunk in chunks) // records.RECORD_ROWS)
        keyed = sum(chunk.rows for chunk in chunks if chunk.has_key)
        keys = engine.shuffle(self.scratch, "keys", len(chunks), keyed) if keyed else None
        work = functools.partial(self._encode, Shared(), keys, records_each)
        tasks, pieces = Tasks(self.scratch, "write", work), per_chunk(chunks, last_use=True)
        rows = sum(chunk.rows for chunk in chunks)

        def job(pipeline: beam.Pipeline) -> None:
            written = tasks.add_to(pipeline, pieces)
            if keys:
                keys.regroup(written, shared_keys.count)

        engine.run("write", job, self.scratch, rows)
        return tasks.results(pieces), sum(keys.results()) if keys else 0

    @property
    def _packed(self) -> bool:
        return self.splitter.settings.records == "packed"

    def _encode(
        self, loaded: Shared, keys: Shuffle | None, records_each: int, number: int, chunk: Chunk
    ) -> dict[str, Any]:
        transform = loaded.acquire(lambda: open_transform(self.draft, self.layout, self.formats))
        table = chunk.load(self.scratch)
        encoder = Encoder(table, chunk.rows, transform, self.layout, self._packed)
        splits = self.splitter.assign(chunk, table)
        if keys:
            keys.save(number, *shared_keys.of_chunk(table, splits))
        shards = {}
        for index, split in enumerate(SPLITS):
            if len(rows := np.flatnonzero(splits == index)):
                if index == TRAIN:
                    np.random.default_rng([self.splitter.settings.seed, number]).shuffle(rows)
                path = f"{split}/part-{number:05}.tfrecord"
                shards[split] = self._write(path, encoder, rows, min(records_each, len(rows)))
                kept = self.splitter.settings.keep_negatives if index == TRAIN else 1
                shards[split]["totals"] = encoder.totals(rows, kept).to_dict()
        return shards

    def _write(self, path: str, encoder: Encoder, rows: Rows, count: int) -> dict[str, Any]:
        bounds = len(rows) * np.arange(count + 1) // count
        packed, tallies = self._packed, []
        cells = self.layout.row_cells - self.layout.past_slots * packed * 7 // 8
        step = max(1, SLICE_CELLS // cells * count // len(rows))

        def serialized() -> Iterable[bytes]:
            for first in range(0, count, step):
                edges = bounds[first : first + step + 1]
                tensors, lists, tally = encoder.encode(
                    rows[edges[0] : edges[-1]], self.ranges, self.first_added
                )
                tallies.append(tally)
                yield from (
                    records.pack(tensors, lists, edges - edges[0])
                    if packed
                    else as_examples(tensors)
                )

        with storage.writing(f"{self.draft}/{path}") as draft:
            write_records(draft, serialized())
            shard = {"path": path, "rows": len(rows), "size": os.path.getsize(draft)}
        self.scratch.track(f"{self.draft}/{path}")
        return {"shard": shard, "tallies": drift.add(tallies)}
