"""Finds the row of a given rank by time, with ties in file order, without sorting the log.

Each chunk reports landmarks, which bracket the time of that row. A second look at the chunks
then counts only the times inside the bracket.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

STRIDE = 1024

Times = NDArray[np.float64]


class Tally(NamedTuple):
    """A chunk's rows before a bracket, and its distinct times within it, with their counts."""

    before: int
    times: list[float]
    counts: list[int]


class Cut(NamedTuple):
    """The rows before a rank: those earlier than `time`, and each chunk's first `ties` at it."""

    time: float
    ties: list[int]

    def precedes(self, chunk: int, times: Times) -> NDArray[np.bool_]:
        tied = times == self.time
        return np.asarray((times < self.time) | (tied & (np.cumsum(tied) <= self.ties[chunk])))


def landmarks(times: Times) -> list[float]:
    """The last of each full stride of the sorted times."""
    return [float(time) for time in np.sort(times)[STRIDE - 1 :: STRIDE]]


def bracket(all_landmarks: list[list[float]], rank: int) -> tuple[float, float]:
    """Two times between which the row of this rank lies."""
    marks = np.concatenate([[-np.inf], np.sort(np.concatenate(all_landmarks)), [np.inf]])
    # Each landmark vouches for a stride of rows, and each chunk hides less than one stride more.
    low, high = rank // STRIDE - len(all_landmarks), rank // STRIDE + 1
    return float(marks[max(low, 0)]), float(marks[min(high, len(marks) - 1)])


def tally(times: Times, low: float, high: float) -> Tally:
    distinct, counts = np.unique(times[(low <= times) & (times <= high)], return_counts=True)
    return Tally(int((times < low).sum()), distinct.tolist(), counts.tolist())


def cut(tallies: list[Tally], rank: int) -> Cut:
    """The cut that has `rank` rows before it, from each chunk's tally of its bracket."""
    times = np.concatenate([one.times for one in tallies])
    counts = np.concatenate([one.counts for one in tallies]).astype(np.int64)
    chunks = np.repeat(np.arange(len(tallies)), [len(one.times) for one in tallies])
    order = np.argsort(times, kind="stable")
    times, counts, chunks = times[order], counts[order], chunks[order]
    ends = sum(one.before for one in tallies) + np.cumsum(counts)
    time = times[min(int(np.searchsorted(ends, rank, "right")), len(times) - 1)]
    ties = np.zeros(len(tallies), np.int64)
    ties[chunks[times == time]] = np.clip(rank - (ends - counts), 0, counts)[times == time]
    return Cut(float(time), ties.tolist())
