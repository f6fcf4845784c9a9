"""Finds the row of a given rank by time, with ties in file order, without sorting the log.

Each chunk reports landmarks, which bracket the time of that row. A second look at the chunks
then counts only the times inside the bracket.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

STRIDE = 1024

Times = NDArray[np.float64]


class Counts(NamedTuple):
    """A chunk's rows before a bracket, and its distinct times within it, with their counts."""

    before: int
    times: Times
    counts: NDArray[np.int64]


class Cut(NamedTuple):
    """The rows before a rank: those earlier than `time`, and each chunk's first `ties` at it."""

    time: float
    ties: list[int]


def precedes(times: Times, time: float, ties: int) -> NDArray[np.bool_]:
    """Which of a chunk's rows lie before a cut at `time`, given its share of the `ties`."""
    tied = times == time
    return np.asarray((times < time) | (tied & (np.cumsum(tied) <= ties)))


def landmarks(times: Times) -> list[float]:
    """The last of each full stride of the sorted times."""
    return [float(time) for time in np.sort(times)[STRIDE - 1 :: STRIDE]]


def bracket(all_landmarks: list[list[float]], rank: int) -> tuple[float, float]:
    """Two times between which the row of this rank lies."""
    marks = np.concatenate([[-np.inf], np.sort(np.concatenate(all_landmarks)), [np.inf]])
    # At least STRIDE rows lie at or below each landmark, so `high` landmarks cover the rank.
    # Each chunk may also have nearly STRIDE rows between its landmarks, so `low` allows for that.
    low, high = rank // STRIDE - len(all_landmarks), rank // STRIDE + 1
    return float(marks[max(low, 0)]), float(marks[min(high, len(marks) - 1)])


def count(times: Times, low: float, high: float) -> Counts:
    distinct, counts = np.unique(times[(low <= times) & (times <= high)], return_counts=True)
    return Counts(int((times < low).sum()), distinct, counts)


def cut(per_chunk: list[Counts], rank: int) -> Cut:
    """The cut that has `rank` rows before it, from each chunk's counts within its bracket."""
    times = np.concatenate([one.times for one in per_chunk])
    counts = np.concatenate([one.counts for one in per_chunk]).astype(np.int64)
    chunks = np.repeat(np.arange(len(per_chunk)), [len(one.times) for one in per_chunk])
    order = np.argsort(times, kind="stable")
    times, counts, chunks = times[order], counts[order], chunks[order]
    ends = sum(one.before for one in per_chunk) + np.cumsum(counts)
    time = times[min(int(np.searchsorted(ends, rank, "right")), len(times) - 1)]
    ties = np.zeros(len(per_chunk), np.int64)
    ties[chunks[times == time]] = np.clip(rank - (ends - counts), 0, counts)[times == time]
    return Cut(float(time), ties.tolist())
