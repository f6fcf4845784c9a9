"""The tasks that count each chunk, and merge the counts.

Tens of millions of distinct tokens cannot be Beam elements. Each chunk's counts are saved in hash
partitions of bounded size, and merging a partition leaves only the tokens frequent enough.
"""

import dataclasses
from collections.abc import Iterator

import apache_beam as beam
import numpy as np
import pyarrow as pa

from pipeline.columns.arrays import whole
from pipeline.fit.counts import count_numbers, count_tokens, frequent, ranges
from pipeline.read.chunk import Chunk
from pipeline.runners import partitions
from pipeline.runners.scratch import Scratch
from pipeline.runners.tasks import Piece, Tasks, per_partition
from pipeline.split.assign import TRAIN, Splitter
from schemas.format.layout import Layout
from schemas.format.manifest import Range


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
        pieces = [Piece(chunk.name, (chunk,), chunk.rows) for chunk in self.chunks]
        counted = Tasks(self.scratch, "fit", self._count).add_to(pipeline, pieces)
        merging = Tasks(self.scratch, "merge", self._merge)
        return merging.add_to(pipeline, per_partition(self.parts), counted)

    def frequent_tokens(self) -> Iterator[pa.Table]:
        return (self.scratch.load(f"frequent/{part}") for part in range(self.parts))

    def ranges(self) -> tuple[Range, ...]:
        """Each raw number's range in the training rows."""
        found = np.array([self.scratch.result("fit", chunk.name) for chunk in self.chunks], float)
        ends = zip(np.fmin.reduce(found[:, 0]), np.fmax.reduce(found[:, 1]), strict=True)
        return tuple(None if np.isnan(low) else (float(low), float(high)) for low, high in ends)

    def _count(self, chunk: Chunk) -> list[list[float]]:
        table = self.scratch.load(chunk.file)
        training = self.splitter.assign(chunk, table) == TRAIN
        counts = count_tokens(table, training, self.layout)
        part = partitions.of_tokens(whole(counts["token"]), self.parts)
        self.scratch.save_parts(f"counts/{chunk.name}", counts, part, self.parts)
        numbers = count_numbers(table, training, self.layout)
        self.scratch.save(f"numbers/{chunk.name}", numbers)
        return ranges(numbers, self.layout)

    def _merge(self, part: int) -> None:
        counts = [self.scratch.load(f"counts/{chunk.name}", part) for chunk in self.chunks]
        self.scratch.save(f"frequent/{part}", frequent(counts, self.layout))
