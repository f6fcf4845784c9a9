"""Assigns each staged row to a split, in the same way on every runner."""

import dataclasses

import numpy as np
from numpy.typing import NDArray

from pipeline import seeded
from pipeline.encode import graph_inputs
from pipeline.read.chunk import Chunk
from pipeline.split import time_cut
from schemas.format.manifest import SPLITS
from schemas.format.outcomes import negatives
from schemas.schema import Schema, Split
from schemas.settings import DataSettings

TRAIN = SPLITS.index("train")
THINNED = len(SPLITS)


def percents(method: Split, ready_made: set[str]) -> tuple[int, ...]:
    """Where the main input's training rows end, and its validation rows, in percent of it."""
    if method == "none" or "valid" in ready_made:
        return ()
    return (90,) if "test" in ready_made else (80, 90)


@dataclasses.dataclass(frozen=True)
class Splitter:
    """Gives each row an index into SPLITS, or THINNED for a negative that training leaves out."""

    settings: DataSettings
    schema: Schema
    ends: tuple[int, ...]
    rows: int
    cuts: tuple[float, ...] = ()  # The times at which splits end, if they go by a time column.

    def assign(self, chunk: Chunk, table: graph_inputs.Columns) -> NDArray[np.int8]:
        index, seed = np.arange(chunk.first, chunk.first + chunk.rows), self.settings.seed
        splits = np.zeros(chunk.rows, np.int8)
        if chunk.split:
            splits += SPLITS.index(chunk.split)
        elif self.cuts:
            for time, ties in zip(self.cuts, chunk.ties, strict=True):
                splits += ~time_cut.precedes(np.asarray(table["time"]), time, ties)
        else:
            at_random = self.settings.split == "random"
            place = seeded.uniform(index, 2 * seed) * self.rows if at_random else index
            for end in self.ends:
                splits += place >= self.rows * end // 100
        if self.settings.keep_negatives < 1:
            dropped = seeded.uniform(index, 2 * seed + 1) >= self.settings.keep_negatives
            dropped &= negatives(graph_inputs.labels(table, self.schema), self.schema.labels)
            splits[dropped & (splits == TRAIN)] = THINNED
        return splits
