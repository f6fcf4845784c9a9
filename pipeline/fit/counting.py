"""The tasks that count each chunk, and merge the counts.

Tens of millions of distinct tokens cannot be Beam elements. Each chunk's counts are a table, the
shuffle regroups those by token, and merging a partition leaves only the tokens frequent enough.
"""

import functools
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa

from pipeline.columns.arrays import whole
from pipeline.fit.counts import count_numbers, count_tokens, frequent, ranges
from pipeline.fit.living import Census
from pipeline.read.chunk import Chunk, per_chunk
from pipeline.runners.engine import Engine
from pipeline.runners.scratch import Scratch
from pipeline.runners.shuffle import Shuffle
from pipeline.runners.tasks import Piece, Tasks
from pipeline.seeded import token_hashes
from pipeline.split.assign import TRAIN, Splitter
from schemas.format.layout import Layout
from schemas.format.manifest import Range, Shard


class Counting:
    """The launcher's view of these tasks. They get nothing that grows with the chunks."""

    def __init__(
        self,
        layout: Layout,
        splitter: Splitter,
        chunks: list[Chunk],
        scratch: Scratch,
        engine: Engine,
        census: Census | None = None,
    ) -> None:
        self.layout, self.scratch, self.rows = layout, scratch, sum(chunk.rows for chunk in chunks)
        self.census, earlier = census, census.earlier if census else []
        distinct = sum(chunk.distinct for chunk in chunks) + sum(part.rows for part in earlier)
        self._shuffle = engine.shuffle(scratch, "merge", len(chunks) + len(earlier), distinct)
        count = functools.partial(_count, layout, splitter, self._shuffle)
        self._tasks, self._pieces = Tasks(scratch, "fit", count), per_chunk(chunks)
        self.chunks = len(chunks)
        self._frequent = [f"frequent/{part}" for part in range(self._shuffle.parts)]

    @property
    def files(self) -> list[str]:
        """The scratch files with every chunk's counted numbers, and with the frequent tokens."""
        return [f"numbers/{piece.name}" for piece in self._pieces] + self._frequent

    def job(self, pipeline: beam.Pipeline) -> beam.PCollection[str]:
        counted, census = self._tasks.add_to(pipeline, self._pieces), self.census
        if census and census.earlier:
            parts = [
                Piece(str(at), (at, one)) for at, one in enumerate(census.earlier, self.chunks)
            ]
            sending = Tasks(self.scratch, "census", functools.partial(census.send, self._shuffle))
            counted = (counted, sending.add_to(pipeline, parts)) | beam.Flatten()
        merge = functools.partial(_merge, self.layout, self.scratch, census)
        return self._shuffle.regroup(counted, merge)

    def census_files(self) -> list[Shard]:
        return [Shard(**part) for part in self._shuffle.results()] if self.census else []

    def discard_counts(self) -> None:
        self._shuffle.discard()

    def frequent_tokens(self) -> Iterator[pa.Table]:
        return map(self.scratch.load, self._frequent)

    def ranges(self) -> tuple[Range, ...]:
        """Each raw number's range in the training rows."""
        found = np.array(self._tasks.results(self._pieces), float)
        ends = zip(np.fmin.reduce(found[:, 0]), np.fmax.reduce(found[:, 1]), strict=True)
        return tuple(None if np.isnan(low) else (float(low), float(high)) for low, high in ends)


def _count(
    layout: Layout, splitter: Splitter, shuffle: Shuffle, number: int, chunk: Chunk
) -> list[list[float]]:
    table = chunk.load(shuffle.scratch)
    training = splitter.assign(chunk, table) == TRAIN
    counts = count_tokens(table, training, layout)
    shuffle.save(number, counts, token_hashes(whole(counts["token"])))
    numbers = count_numbers(table, training, layout)
    shuffle.scratch.save(f"numbers/{number}", numbers)
    return ranges(numbers, layout)


def _merge(
    layout: Layout, scratch: Scratch, census: Census | None, part: int, counts: pa.Table
) -> dict[str, Any] | None:
    tokens, saved = (
        census.merge(layout, scratch, part, counts) if census else (frequent(counts, layout), None)
    )
    scratch.save(f"frequent/{part}", tokens)
    return saved.to_dict() if saved else None
