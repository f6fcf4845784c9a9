"""Regroups Arrow tables by key, so that each task holds all the rows of a bounded share of keys.

Each source's table is cut into a bounded number of slices, which go through `GroupByKey`, so the
cost grows in proportion to the rows. Many partitions take two rounds: the first joins one slice of
several sources, and the second cuts that again.
"""

import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

import apache_beam as beam
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline.columns.arrays import one_batch
from pipeline.runners.scratch import Scratch
from pipeline.runners.tasks import Piece, Tasks
from pipeline.seeded import Hashes

PARTITION_ROWS = 2_500_000
SLICES = 64  # The most partitions of one round, and the fewest on a cluster.
MOST_SLICES = 256  # In each of two rounds.

Places = NDArray[np.intp]
Slice = tuple[int, Any]  # Its source, and its rows as bytes or as their place in a scratch file.


@dataclasses.dataclass(frozen=True)
class Shuffle:
    """Each of the numbered `sources` calls `save`, and `regroup` then merges every partition.

    Partitions are ranges of the hash, in order, so their number need not show in a result.
    """

    scratch: Scratch
    stage: str
    sources: int
    slices: int
    rounds: int
    by_reference: bool  # The local runner holds elements in memory, so there they name files.

    @classmethod
    def plan(cls, scratch: Scratch, stage: str, sources: int, rows: int, local: bool) -> Self:
        """A shuffle of this many rows in all, on the `local` runner or on a cluster's."""
        parts = 1 + rows // PARTITION_ROWS
        two_rounds = min(MOST_SLICES, 1 + math.isqrt(parts)), 2
        shape = two_rounds if parts > SLICES else (parts if local else SLICES, 1)
        scratch.once("shuffles", stage, lambda: shape)  # A job may be resumed on another runner.
        ((slices, rounds),) = scratch.results("shuffles", [stage])
        return cls(scratch, stage, sources, slices, rounds, local)

    @property
    def parts(self) -> int:
        return int(self.slices**self.rounds)

    @property
    def folder(self) -> str:
        return f"shuffle-{self.stage}/"

    def part_of(self, hashes: Hashes) -> NDArray[np.uint16]:
        high = hashes >> np.uint64(32)
        return (high * np.uint64(self.parts) >> np.uint64(32)).astype(np.uint16)

    def save(self, source: int, table: pa.Table, hashes: Hashes) -> None:
        """Keeps a source's rows, from which a retry can send them again."""
        self.save_made(source, table.combine_chunks().take, hashes)

    def save_made(self, source: int, make: Callable[[Places], pa.Table], hashes: Hashes) -> None:
        """The same for rows that are made a slice at a time, from their places among the hashes."""
        first, second = np.divmod(self.part_of(hashes), self.slices ** (self.rounds - 1))

        def rows(places: Places) -> pa.Table:
            table = make(places)
            return (
                table.append_column("next slice", [second[places]]) if self.rounds == 2 else table
            )

        self.scratch.save_batches(f"{self.folder}{source}", self._cut(rows, first))

    def discard(self) -> None:
        self.scratch.once("tidy", self.stage, lambda: None, consumes=self.folder)

    def regroup(
        self, saved: beam.PCollection[str], merge: Callable[[int, pa.Table], Any]
    ) -> beam.PCollection[str]:
        """Calls `merge` once for each partition, with its rows in the order of their sources.

        `saved` has the number of each source that has called `save`.
        """

        def work(part: int, slices: Iterable[Slice]) -> Any:
            senders = self.sources if self.rounds == 1 else -(-self.sources // self.slices)
            return merge(part, self._join(slices, senders))

        def run(part: int, slices: Iterable[Slice]) -> list[str]:
            return Tasks(self.scratch, self.stage, work).run(Piece(str(part), (part, slices)))

        sent = saved | f"Send to {self.stage}" >> beam.FlatMap(self._send)
        if self.rounds == 2:
            joined = sent | f"First round of {self.stage}" >> beam.GroupByKey()
            sent = joined | f"Pass on to {self.stage}" >> beam.FlatMapTuple(self._pass_on)
        grouped = sent | f"Regroup for {self.stage}" >> beam.GroupByKey()
        return grouped | self.stage >> beam.FlatMapTuple(run)

    def results(self) -> list[Any]:
        """What `merge` has returned for each partition."""
        return self.scratch.results(self.stage, map(str, range(self.parts)))

    def _send(self, name: str) -> list[tuple[int, Slice]]:
        def send() -> list[tuple[int, Slice]]:
            source = int(name)
            first = 0 if self.rounds == 1 else source - source % self.slices
            rows = self._payloads(f"{self.folder}{source}")
            return [(first + at, (source, one)) for at, one in enumerate(rows)]

        return self.scratch.attempt(f"send-{name}", send) or []

    def _pass_on(self, key: int, slices: Iterable[Slice]) -> list[tuple[int, Slice]]:
        """`key` stands for one slice of each source in a group of neighbouring ones."""

        def pass_on() -> list[tuple[int, Slice]]:
            group, first_slice = divmod(key, self.slices)
            table = self._join(slices, min(self.slices, self.sources - group * self.slices))
            rest, file = table.drop("next slice"), f"{self.folder}passed-{key}"
            batches = self._cut(rest.combine_chunks().take, np.asarray(table["next slice"]))
            if self.by_reference:
                self.scratch.save_batches(file, batches)
            rows = self._payloads(file) if self.by_reference else map(_as_bytes, batches)
            return [(first_slice * self.slices + at, (group, one)) for at, one in enumerate(rows)]

        return self.scratch.attempt(f"pass-{key}", pass_on) or []

    def _cut(
        self, make: Callable[[Places], pa.Table], part: NDArray[np.uint16]
    ) -> Iterator[pa.RecordBatch]:
        ends = np.cumsum(np.bincount(part, minlength=self.slices))
        for places in np.split(np.argsort(part, kind="stable"), ends[:-1]):
            yield one_batch(make(places))

    def _payloads(self, file: str) -> list[Any]:
        if self.by_reference:
            return [(file, at) for at in range(self.slices)]
        return [_as_bytes(batch) for batch in self.scratch.batches(file)]

    def _join(self, slices: Iterable[Slice], senders: int) -> pa.Table:
        by_source = dict(slices)
        if len(by_source) != senders:
            raise RuntimeError(f"the runner delivered {len(by_source)} of {senders} slices")
        tables = (
            pa.Table.from_batches(self.scratch.batches(*rows))
            if self.by_reference
            else pa.ipc.open_stream(rows).read_all()
            for _, rows in sorted(by_source.items())
        )
        return pa.concat_tables(tables, promote_options="default")  # Sources may lack columns.


def _as_bytes(batch: pa.RecordBatch) -> bytes:
    return batch.schema.serialize().to_pybytes() + batch.serialize().to_pybytes()
