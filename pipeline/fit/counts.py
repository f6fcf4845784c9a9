"""Counts the training rows' tokens and numbers in Arrow, for tf.Transform to decide on.

Tens of millions of distinct tokens cannot be Beam elements. Each chunk's counts are saved in hash
partitions of bounded size, and merging a partition leaves only the tokens frequent enough.
"""

import dataclasses
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline.columns import graph_inputs, tokens
from pipeline.columns.arrays import as_mask, whole
from pipeline.read.chunk import Chunk
from pipeline.runners import partitions
from pipeline.runners.scratch import Scratch
from pipeline.runners.tasks import Spread, after
from pipeline.split.job import TRAIN, Splitter
from schemas.format.layout import Layout

TOKEN_COUNTS = pa.schema({"space": pa.int16(), "token": pa.string(), "count": pa.int64()})
VALUE_COUNTS = pa.schema({"source": pa.int32(), "value": pa.float32(), "count": pa.int64()})


@dataclasses.dataclass(frozen=True)
class Counting:
    layout: Layout
    splitter: Splitter
    chunks: list[Chunk]
    scratch: Scratch

    @property
    def parts(self) -> int:
        return partitions.needed(sum(chunk.distinct for chunk in self.chunks))

    @property
    def files(self) -> list[str]:
        """The scratch files with every chunk's counted numbers, and with the frequent tokens."""
        numbers = [f"numbers/{chunk.name}" for chunk in self.chunks]
        return numbers + [f"frequent/{part}" for part in range(self.parts)]

    def job(self, pipeline: beam.Pipeline) -> beam.PCollection[None]:
        counted = pipeline | "Chunks" >> Spread(self.chunks) | beam.Map(self._count)
        parts = pipeline | "Partitions" >> Spread(range(self.parts))
        return parts | beam.Map(self._merge, after(counted))

    def frequent_tokens(self) -> Iterator[pa.Table]:
        return (self.scratch.load(f"frequent/{part}") for part in range(self.parts))

    def _count(self, chunk: Chunk) -> None:
        def work() -> None:
            table = self.scratch.load(chunk.file)
            training = self.splitter.assign(chunk, table) == TRAIN
            counts = count_tokens(table, training, self.layout)
            part = partitions.of_tokens(whole(counts["token"]), self.parts)
            self.scratch.save_parts(f"counts/{chunk.name}", counts, part, self.parts)
            self.scratch.save(f"numbers/{chunk.name}", count_numbers(table, training, self.layout))
            self.scratch.tick("fit", chunk.name, chunk.rows)

        self.scratch.once("count", chunk.name, work)

    def _merge(self, part: int, _counted: int) -> None:
        def work() -> None:
            counts = [self.scratch.load(f"counts/{chunk.name}", part) for chunk in self.chunks]
            self.scratch.save(f"frequent/{part}", frequent(counts, self.layout))

        self.scratch.once("merge", str(part), work)


def count_tokens(table: pa.Table, training: NDArray[np.bool_], layout: Layout) -> pa.Table:
    """How often each token of each learned vocabulary occurs in the training rows."""
    counted = [TOKEN_COUNTS.empty_table()]
    rows = slice(None) if training.all() else np.flatnonzero(training)
    for field, space in zip(layout.token_fields, layout.token_spaces, strict=True):
        if layout.spaces[space].learned:
            text, indices = graph_inputs.token_column(table[f"token/{field.name}"])
            counts = np.bincount(indices[rows].ravel(), minlength=len(text))
            counted.append(_counted(space, text, counts, minimum=1))
    return pa.concat_tables(counted)


def count_numbers(table: pa.Table, training: NDArray[np.bool_], layout: Layout) -> pa.Table:
    """The distinct values of each number in the training rows, NaN among them, with counts."""
    counted = [VALUE_COUNTS.empty_table()]
    rows = slice(None) if training.all() else np.flatnonzero(training)
    for source, column in enumerate(graph_inputs.raw_numbers(table, layout)):
        values, counts = np.unique(column[rows], return_counts=True)
        columns = [np.full(len(values), source, np.int32), values, counts]
        counted.append(pa.table(columns, schema=VALUE_COUNTS))
    return pa.concat_tables(counted)


def frequent(counts: list[pa.Table], layout: Layout) -> pa.Table:
    """Adds counts up, and keeps the tokens that reach their vocabulary's minimum."""
    merged, kept = pa.concat_tables(counts).combine_chunks(), [TOKEN_COUNTS.empty_table()]
    spaces = np.asarray(merged["space"])
    order = np.argsort(spaces, kind="stable")
    # One small hash table after another is much quicker than one for all the vocabularies.
    for space, rows in enumerate(np.split(order, np.cumsum(np.bincount(spaces))[:-1])):
        if len(rows):
            encoded = pc.dictionary_encode(whole(merged["token"]).take(rows))
            totals = np.bincount(encoded.indices, np.asarray(merged["count"])[rows])
            kept.append(_counted(space, encoded.dictionary, totals, layout.spaces[space].min_count))
    return pa.concat_tables(kept)


def _counted(space: int, text: pa.Array, counts: NDArray[Any], minimum: int) -> pa.Table:
    kept = (counts >= minimum) & as_mask(pc.not_equal(text, tokens.EMPTY))
    columns = [
        np.full(kept.sum(), space, np.int16),
        text.filter(kept),
        counts[kept].astype(np.int64),
    ]
    return pa.table(columns, schema=TOKEN_COUNTS)
