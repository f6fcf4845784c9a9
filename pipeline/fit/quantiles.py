"""The quantile analyzer, which works on counted values."""

import zlib
from collections.abc import Iterable
from typing import Any

import apache_beam as beam
import numpy as np
from numpy.typing import NDArray

SKETCH_POINTS = 2048
SKETCHES_PER_TASK = 256

Histogram = tuple[NDArray[np.float32], NDArray[np.int64]]


class Quantiles(beam.PTransform[Any, Any]):
    """Quantiles of counted values. tft.quantiles takes no such counts, and varies by runner."""

    def __init__(self, buckets: dict[int, int], chunks: int) -> None:
        super().__init__()
        self._buckets, self._groups = buckets, -(-chunks // SKETCHES_PER_TASK)

    def expand(self, batches: beam.PCollection[Any]) -> beam.PCollection[Any]:
        grouped = batches | beam.FlatMap(self._sketch) | "Groups" >> beam.GroupByKey()
        sketches = grouped | beam.MapTuple(self._merge) | "Numbers" >> beam.GroupByKey()
        found = beam.pvalue.AsDict(sketches | beam.MapTuple(self._boundaries))
        return batches.pipeline | beam.Create([None]) | beam.Map(self._matrix, found)

    def _sketch(self, batch: tuple[NDArray[Any], ...]) -> Iterable[tuple[Any, Histogram]]:
        values, sources, counts = batch
        starts = np.flatnonzero(np.diff(sources, prepend=-1))
        for source, rows in zip(sources[starts], np.split(np.arange(len(values)), starts[1:])):  # noqa: B905
            if source in self._buckets:
                sketch = _thinned(*_sorted(values[rows], counts[rows]), SKETCH_POINTS)
                # Its content picks its group, which is then the same on every runner.
                group = zlib.crc32(b"".join(one.tobytes() for one in sketch)) % self._groups
                yield (int(source), group), sketch

    def _merge(self, key: Any, sketches: Iterable[Histogram]) -> tuple[int, Histogram]:
        """Many sketches as one, so that no task holds all those of a number."""
        points = SKETCH_POINTS * max(1, SKETCHES_PER_TASK // self._groups)
        return key[0], _thinned(*_joined(sketches), points)

    def _boundaries(self, source: int, sketches: Iterable[Histogram]) -> tuple[int, NDArray[Any]]:
        values, counts = _joined(sketches)
        ranks = counts.sum() * np.arange(1, self._buckets[source]) // self._buckets[source]
        # A boundary is the last value of its bucket. A common value may reach several ranks; it
        # then counts once, and the next bucket starts with the next larger value.
        return source, np.unique(values[np.searchsorted(np.cumsum(counts), ranks)])

    def _matrix(self, _: None, found: dict[int, Any]) -> Any:
        matrix = np.full((len(self._buckets), max(self._buckets.values()) - 1), np.inf, np.float32)
        for row, source in zip(matrix, self._buckets, strict=True):
            if source in found:
                row[: len(found[source])] = found[source]
        return matrix


def _sorted(values: NDArray[np.float32], counts: NDArray[np.int64]) -> Histogram:
    order = np.argsort(values, kind="stable")
    return values[order], counts[order]


def _joined(sketches: Iterable[Histogram]) -> Histogram:
    """Equal values are added up, so that the order of the sketches does not matter."""
    values, counts = _sorted(*map(np.concatenate, zip(*sketches, strict=True)))
    distinct, starts = np.unique(values, return_index=True)
    return distinct, np.add.reduceat(counts, starts)


def _thinned(values: NDArray[np.float32], counts: NDArray[np.int64], points: int) -> Histogram:
    """At most `points` values, each of which takes the counts of those dropped below it."""
    if len(values) <= points:
        return values, counts
    ends = np.cumsum(counts)
    ranks = ends[-1] * np.arange(1, points + 1) // points
    kept = np.unique(np.searchsorted(ends, ranks))
    return values[kept], np.diff(ends[kept], prepend=0)
