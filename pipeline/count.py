"""Counts the training rows' tokens and numbers in Arrow, for tf.Transform to decide on.

Tens of millions of distinct tokens cannot be Beam elements. Each chunk's counts are saved in hash
partitions of bounded size, and merging a partition leaves only the tokens frequent enough.
"""

import dataclasses
from collections.abc import Iterator

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline import batch, hashing, tokens
from pipeline.engine import Spread
from pipeline.scratch import Scratch
from pipeline.split import TRAIN, Splitter
from pipeline.stage import Chunk
from schemas.layout import Layout

PARTITION_TOKENS = 1_500_000
MAX_PARTITIONS = 2**16 - 1
TOKEN_COUNTS = pa.schema({"space": pa.int16(), "token": pa.string(), "count": pa.int64()})
VALUE_COUNTS = pa.schema({"source": pa.int32(), "value": pa.float32(), "count": pa.int64()})


def partitions(entries: int) -> int:
    return min(MAX_PARTITIONS, 1 + entries // PARTITION_TOKENS)


@dataclasses.dataclass(frozen=True)
class Counting:
    layout: Layout
    splitter: Splitter
    chunks: list[Chunk]
    scratch: Scratch

    @property
    def parts(self) -> int:
        return partitions(sum(chunk.distinct for chunk in self.chunks))

    def files(self, pipeline: beam.Pipeline) -> beam.PCollection[str]:
        """The scratch files with every chunk's counted numbers, and with the frequent tokens."""
        numbers = pipeline | "Chunks" >> Spread(self.chunks) | beam.Map(self._count)
        counted = beam.pvalue.AsSingleton(numbers | beam.combiners.Count.Globally())
        parts = pipeline | "Partitions" >> Spread(range(self.parts))
        frequent = parts | beam.Map(self._merge, counted)
        return (numbers, frequent) | beam.Flatten() | beam.Reshuffle()

    def frequent_tokens(self) -> Iterator[pa.Table]:
        return (self.scratch.load(f"frequent/{part}") for part in range(self.parts))

    def _count(self, chunk: Chunk) -> str:
        def work() -> None:
            table = self.scratch.load(chunk.file)
            training = self.splitter.assign(chunk, table) == TRAIN
            counts = count_tokens(table, training, self.layout)
            part = hashing.partition(tokens.whole(counts["token"]), self.parts)
            self.scratch.save_parts(f"counts/{chunk.name}", counts, part, self.parts)
            self.scratch.save(f"numbers/{chunk.name}", count_numbers(table, training, self.layout))
            self.scratch.tick("fit", chunk.name, chunk.rows)

        self.scratch.once("count", chunk.name, work)
        return f"numbers/{chunk.name}"

    def _merge(self, part: int, _counted: int) -> str:
        def work() -> None:
            counts = [self.scratch.load(f"counts/{chunk.name}", part) for chunk in self.chunks]
            self.scratch.save(f"frequent/{part}", frequent(counts, self.layout))

        self.scratch.once("merge", str(part), work)
        return f"frequent/{part}"


def count_tokens(table: pa.Table, training: NDArray[np.bool_], layout: Layout) -> pa.Table:
    """How often each token of each learned vocabulary occurs in the training rows."""
    counted = [TOKEN_COUNTS.empty_table()]
    rows = slice(None) if training.all() else np.flatnonzero(training)
    for field, space in zip(layout.token_fields, layout.token_spaces, strict=True):
        if layout.spaces[space].learned:
            text, indices = batch.token_column(table[f"token/{field.name}"])
            counts = np.bincount(indices[rows].ravel(), minlength=len(text))
            seen = (counts > 0) & tokens.holds(pc.not_equal(text, tokens.EMPTY))
            columns = [np.full(seen.sum(), space, np.int16), text.filter(seen), counts[seen]]
            counted.append(pa.table(columns, schema=TOKEN_COUNTS))
    return pa.concat_tables(counted)


def count_numbers(table: pa.Table, training: NDArray[np.bool_], layout: Layout) -> pa.Table:
    """The distinct values of each number in the training rows, NaN among them, with counts."""
    counted = [VALUE_COUNTS.empty_table()]
    rows = slice(None) if training.all() else np.flatnonzero(training)
    for source, column in enumerate(batch.raw_numbers(table, layout)):
        values, counts = np.unique(column[rows], return_counts=True)
        columns = [np.full(len(values), source, np.int32), values, counts]
        counted.append(pa.table(columns, schema=VALUE_COUNTS))
    return pa.concat_tables(counted)


def frequent(counts: list[pa.Table], layout: Layout) -> pa.Table:
    """Adds counts up, and keeps the tokens that reach their vocabulary's minimum."""
    groups = pa.concat_tables(counts).group_by(["space", "token"], use_threads=False)
    totals = groups.aggregate([("count", "sum")]).rename_columns(TOKEN_COUNTS.names)
    minimum = np.array([space.min_count for space in layout.spaces], np.int64)
    return totals.filter(np.asarray(totals["count"]) >= minimum[np.asarray(totals["space"])])
