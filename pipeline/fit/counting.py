"""The tasks that count each chunk, and merge the counts.

Tens of millions of distinct tokens cannot be Beam elements. Each chunk's counts are saved in hash
partitions of bounded size, and merging a partition leaves only the tokens frequent enough.
"""

import dataclasses
from collections.abc import Iterator

import apache_beam as beam
import pyarrow as pa

from pipeline.columns.arrays import whole
from pipeline.fit.counts import count_numbers, count_tokens, frequent
from pipeline.read.chunk import Chunk
from pipeline.runners import partitions
from pipeline.runners.scratch import Scratch
from pipeline.runners.tasks import Piece, Tasks, per_partition
from pipeline.split.assign import TRAIN, Splitter
from schemas.format.layout import Layout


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

    def _count(self, chunk: Chunk) -> None:
        table = self.scratch.load(chunk.file)
        training = self.splitter.assign(chunk, table) == TRAIN
        counts = count_tokens(table, training, self.layout)
        part = partitions.of_tokens(whole(counts["token"]), self.parts)
        self.scratch.save_parts(f"counts/{chunk.name}", counts, part, self.parts)
        self.scratch.save(f"numbers/{chunk.name}", count_numbers(table, training, self.layout))

    def _merge(self, part: int) -> None:
        counts = [self.scratch.load(f"counts/{chunk.name}", part) for chunk in self.chunks]
        self.scratch.save(f"frequent/{part}", frequent(counts, self.layout))
