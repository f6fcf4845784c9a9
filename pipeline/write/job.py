"""The write job: runs the fitted graph on each chunk, and writes its rows as TFRecord shards."""

import dataclasses
import os
from collections.abc import Iterable
from typing import Any

import apache_beam as beam
import numpy as np
import pandas as pd
import pyarrow as pa
import tensorflow as tf
from apache_beam.utils.shared import Shared
from numpy.typing import NDArray
from tfx_bsl.coders.example_coder import RecordBatchToExamples

from pipeline.columns import drift, graph_inputs
from pipeline.read.job import Chunk
from pipeline.runners.engine import Engine, Spread
from pipeline.runners.scratch import Scratch
from pipeline.split.job import TRAIN, Splitter
from schemas.files import storage
from schemas.format import records
from schemas.format.layout import Layout
from schemas.format.manifest import SPLITS
from schemas.format.transform import Transform, as_tensors

Tensors = dict[str, NDArray[Any]]
Rows = NDArray[np.intp]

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
                _Encoder(table, transform, self.layout),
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

    def _write(self, path: str, encoder: "_Encoder", rows: Rows, blocks: int) -> dict[str, Any]:
        bounds = len(rows) * np.arange(blocks + 1) // blocks
        step = max(1, SLICE_CELLS // self.layout.row_cells * blocks // len(rows))
        packed, tallies = self.splitter.settings.records == "packed", []

        def serialized() -> Iterable[bytes]:
            for first in range(0, blocks, step):
                edges = bounds[first : first + step + 1]
                tensors, tally = encoder.encode(rows[edges[0] : edges[-1]], self.first_added)
                tallies.append(tally)
                yield from records.pack(tensors, edges - edges[0]) if packed else _examples(tensors)

        with storage.writing(f"{self.draft}/{path}") as draft:
            _write_records(draft, serialized())
            shard = {"path": path, "rows": len(rows), "size": os.path.getsize(draft)}
        return {"shard": shard, "totals": encoder.totals(rows), "tallies": drift.add(tallies)}


class _Encoder:
    """Encodes rows of one chunk, whose distinct tokens it looks up once."""

    def __init__(self, table: pa.Table, transform: Transform, layout: Layout) -> None:
        self._transform, self._layout = transform, layout
        self._roles = _roles(table)
        self._inputs = graph_inputs.row_inputs(
            table, len(table), layout, lambda tokens: transform.lookup_joined(as_tensors(tokens))
        )

    def encode(self, rows: Rows, first_added: int | None) -> tuple[Tensors, drift.Tallies]:
        inputs = {name: values.take(rows, axis=0) for name, values in self._inputs.items()}
        encoded = self._transform.encode(as_tensors(inputs))
        tensors = {name: np.asarray(tensor) for name, tensor in encoded.items()}
        tensors |= {name: values.take(rows, axis=0) for name, values in self._roles.items()}
        tally = drift.tally(inputs, self._layout, first_added)
        return {name: tensors[name] for name in self._layout.tensors}, tally

    def totals(self, rows: Rows) -> list[float]:
        """The fields of `Totals`."""
        clicked = self._roles["label"][rows] > 0
        weights = self._roles["weight"][rows] if "weight" in self._roles else np.ones(clicked.shape)
        sums = (one.sum(dtype=float).item() for one in (weights, weights[clicked]))
        return [int(clicked.sum()), *sums]


def _roles(table: pa.Table) -> Tensors:
    names = [name for name in ("label", "weight") if name in table.column_names]
    tensors: Tensors = {name: graph_inputs.floats(table[name]).astype(np.float32) for name in names}
    if "group" in table.column_names:
        text, indices = graph_inputs.token_column(table["group"])
        groups = text.to_numpy(zero_copy_only=False)
        hashes = pd.util.hash_array(groups, categorize=False).view(np.int64)
        tensors["group"] = np.where(groups == "", 0, hashes)[indices]
    return tensors


def _examples(tensors: Tensors) -> Iterable[bytes]:
    columns = {
        name: pa.LargeListArray.from_arrays(
            np.arange(0, tensor.size + 1, tensor.shape[1]),
            tensor.ravel().astype(np.int64 if tensor.dtype.kind == "i" else np.float32),
        )
        for name, tensor in tensors.items()
    }
    return list(RecordBatchToExamples(pa.record_batch(columns)))


def _write_records(path: str, serialized: Iterable[bytes]) -> None:
    try:
        with tf.io.TFRecordWriter(path) as writer:
            for record in serialized:
                writer.write(record)
    except tf.errors.OpError as error:
        raise OSError(error.message.rpartition("; ")[2]) from None
