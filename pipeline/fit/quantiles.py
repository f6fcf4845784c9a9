"""The quantile analyzer, which works on counted values."""

from collections.abc import Iterable
from typing import Any

import apache_beam as beam
import numpy as np
from numpy.typing import NDArray

SKETCH_POINTS = 2048


Histogram = tuple[NDArray[np.float32], NDArray[np.int64]]


class Quantiles(beam.PTransform[Any, Any]):
    """Quantiles of counted values. tft.quantiles takes no such counts, and varies by runner."""

    def __init__(self, buckets: dict[int, int]) -> None:
        super().__init__()
        self._buckets = buckets

    def expand(self, batches: beam.PCollection[Any]) -> beam.PCollection[Any]:
        sketches = batches | beam.FlatMap(self._sketch) | beam.GroupByKey()
        found = beam.pvalue.AsDict(sketches | beam.MapTuple(self._boundaries))
        return batches.pipeline | beam.Create([None]) | beam.Map(self._matrix, found)

    def _sketch(self, batch: tuple[NDArray[Any], ...]) -> Iterable[tuple[int, Histogram]]:
        values, sources, counts = batch
        starts = np.flatnonzero(np.diff(sources, prepend=-1))
        for source, rows in zip(sources[starts], np.split(np.arange(len(values)), starts[1:])):  # noqa: B905
            if source in self._buckets:
                yield int(source), _thinned(*_sorted(values[rows], counts[rows]))

    def _boundaries(self, source: int, sketches: Iterable[Histogram]) -> tuple[int, NDArray[Any]]:
        values, counts = _sorted(*map(np.concatenate, zip(*sketches, strict=True)))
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


def _thinned(values: NDArray[np.float32], counts: NDArray[np.int64]) -> Histogram:
    """At most SKETCH_POINTS values, each of which takes the counts of those dropped below it."""
    if len(values) <= SKETCH_POINTS:
        return values, counts
    ends = np.cumsum(counts)
    ranks = ends[-1] * np.arange(1, SKETCH_POINTS + 1) // SKETCH_POINTS
    kept = np.unique(np.searchsorted(ends, ranks))
    return values[kept], np.diff(ends[kept], prepend=0)
