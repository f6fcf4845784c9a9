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

from pipeline import batch, rates
from pipeline.engine import Engine, Spread
from pipeline.scratch import Scratch
from pipeline.split import TRAIN, Splitter
from pipeline.stage import Chunk
from schemas import records, storage
from schemas.layout import Layout
from schemas.manifest import SPLITS
from schemas.transform import Transform

Tensors = dict[str, NDArray[Any]]

EXAMPLES_AT_ONCE = 16_384


@dataclasses.dataclass(frozen=True)
class Encoding:
    layout: Layout
    splitter: Splitter
    scratch: Scratch
    draft: str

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
        return self.scratch.results("write")

    def _encode(self, numbered: tuple[int, Chunk], blocks: int, loaded: Shared) -> None:
        number, chunk = numbered

        def work() -> dict[str, Any]:
            transform = loaded.acquire(lambda: Transform(self.draft))
            table = self.scratch.load(chunk.file)
            splits = self.splitter.assign(chunk, table)
            inputs, tensors = batch.graph_inputs(table, chunk.rows, self.layout), _roles(table)
            del table
            outputs = transform(inputs)
            tensors |= {n: np.asarray(outputs[n]) for n in self.layout.tensors if n in outputs}
            tensors["ids"] = np.asarray(outputs["ids"]).astype(np.int32)
            raw = inputs["numbers"], inputs["seconds"]
            del inputs, outputs

            shards = {}
            for index, split in enumerate(SPLITS):
                if len(rows := np.flatnonzero(splits == index)):
                    chosen = slice(None) if len(rows) == chunk.rows else rows
                    tallies = rates.tally(*(one[chosen] for one in (tensors["ids"], *raw)), self.layout)
                    if index == TRAIN:
                        np.random.default_rng([self.splitter.settings.seed, number]).shuffle(rows)
                    path = f"{split}/part-{number:05}.tfrecord"
                    shards[split] = self._write(path, tensors, rows, blocks) | {"tallies": tallies}
            self.scratch.tick("write", chunk.name, chunk.rows)
            return shards

        self.scratch.once("write", str(number), work)
        storage.remove(self.scratch.path(chunk.file))

    def _write(self, path: str, tensors: Tensors, rows: NDArray[Any], blocks: int) -> dict[str, Any]:
        chosen = {name: tensors[name].take(rows, axis=0) for name in self.layout.tensors}
        packed = self.splitter.settings.records == "packed"
        with storage.writing(f"{self.draft}/{path}") as draft:
            _write_records(draft, records.pack(chosen, blocks) if packed else _examples(chosen))
            size = os.path.getsize(draft)
        shard = {"path": path, "rows": len(rows), "size": size}
        clicked = chosen["label"] > 0
        weights = chosen.get("weight", np.ones_like(chosen["label"])).astype(np.float64)
        totals = [int(clicked.sum()), float(weights.sum()), float(weights[clicked].sum())]
        return {"shard": shard, "totals": totals}


def _roles(table: pa.Table) -> Tensors:
    names = [name for name in ("label", "weight") if name in table.column_names]
    tensors: Tensors = {name: batch.floats(table[name]).astype(np.float32) for name in names}
    if "group" in table.column_names:
        text, indices = batch.token_column(table["group"])
        names = text.to_numpy(zero_copy_only=False)
        hashes = pd.util.hash_array(names, categorize=False).view(np.int64)
        tensors["group"] = np.where(names == "", 0, hashes)[indices]
    return tensors


def _examples(tensors: Tensors) -> Iterable[bytes]:
    for start in range(0, len(tensors["label"]), EXAMPLES_AT_ONCE):
        columns = {}
        for name, tensor in tensors.items():
            part = tensor[start : start + EXAMPLES_AT_ONCE]
            values = part.astype(np.int64) if part.dtype.kind == "i" else part
            offsets = np.arange(0, part.size + 1, part.shape[1])
            columns[name] = pa.LargeListArray.from_arrays(offsets, values.ravel())
        yield from RecordBatchToExamples(pa.record_batch(columns))


def _write_records(path: str, serialized: Iterable[bytes]) -> None:
    try:
        with tf.io.TFRecordWriter(path) as writer:
            for record in serialized:
                writer.write(record)
    except tf.errors.OpError as error:
        raise OSError(error.message.rpartition("; ")[2]) from None
