"""Counts the validation and test rows whose key is also that of a training row."""

import dataclasses
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline.runners import partitions
from pipeline.runners.scratch import Scratch
from pipeline.runners.tasks import Tasks, per_partition
from pipeline.split.assign import THINNED, TRAIN


@dataclasses.dataclass(frozen=True)
class SharedKeys:
    """Each of the named `chunks` saves its keys' hashes, which are then compared by partition."""

    scratch: Scratch
    chunks: list[str]
    rows: int

    @property
    def _parts(self) -> int:
        return partitions.needed(self.rows) if self.chunks else 0

    def save(self, chunk: str, hashes: NDArray[np.int64], splits: NDArray[np.int8]) -> None:
        kept = (hashes != 0) & (splits != THINNED)
        keys = pa.table({"key": hashes[kept], "trains": splits[kept] == TRAIN})
        part = (hashes[kept] % self._parts).astype(np.uint16)
        self.scratch.save_parts(f"keys/{chunk}", keys, part, self._parts)

    def add_to(self, pipeline: beam.Pipeline, following: beam.PCollection[Any]) -> None:
        if self.chunks:
            self._tasks.add_to(pipeline, per_partition(self._parts), following)

    def count(self) -> int:
        return sum(self._tasks.results(per_partition(self._parts)))

    @property
    def _tasks(self) -> Tasks:
        return Tasks(self.scratch, "keys", self._compare)

    def _compare(self, part: int) -> int:
        keys = pa.concat_tables(self.scratch.load(f"keys/{chunk}", part) for chunk in self.chunks)
        hashes, trains = np.asarray(keys["key"]), np.asarray(keys["trains"])
        return int(pc.is_in(hashes[~trains], pa.array(hashes[trains])).true_count)
