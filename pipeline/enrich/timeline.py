"""Events in order of key and time, and the moment up to which a row sees them."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from pipeline.enrich.addition import STORED, TESTING, Lanes, Places

Times = NDArray[np.float64]


def period_start(times: Any, length: float) -> Any:
    """When each time's period began, counted from 1970. With no length, it is the time itself."""
    return np.floor(times / length) * length if length else times


def stored_lanes(lanes: Lanes) -> Lanes:
    """Stored events only tell test rows from the rest, so that a model can be rewound."""
    return np.where(lanes == TESTING, TESTING, STORED).astype(np.int8)


def without_idle_keys(events: pa.Table, idle: float) -> pa.Table:
    """Events in a timeline's order, less the keys whose last one is from before `idle`."""
    if idle == -np.inf or not len(events):
        return events
    keys = np.asarray(events["key"])
    lasts = np.flatnonzero(np.append(keys[1:] != keys[:-1], True))
    active = np.asarray(events["time"])[lasts] >= idle
    return events.filter(np.repeat(active, np.diff(lasts, prepend=-1)))


def _stable_order(times: Times) -> Places:
    """Periods are few, and NumPy sorts their 16-bit ranks in linear time."""
    if len(pd.unique(times[:: max(1, len(times) // 4096)])) < 1024:
        codes, distinct = pd.factorize(times, sort=True)
        if len(distinct) < 2**16:
            return np.argsort(codes.astype(np.uint16), kind="stable")
    return np.argsort(times, kind="stable")


class Timeline:
    """`events` has each key's rows together, from the earliest on. Ties keep their order."""

    def __init__(self, events: pa.Table) -> None:
        owners, keys = pd.factorize(np.asarray(events["key"]))
        by_time = _stable_order(np.asarray(events["time"]))
        ranked = np.sort(owners[by_time] << 32 | np.arange(len(owners)))
        self.events = events.take(by_time[ranked & 0xFFFFFFFF])
        self.owners, self.times = ranked >> 32, np.asarray(self.events["time"])
        self.lanes: Lanes = np.asarray(self.events["lane"])
        self._keys = pd.Index(keys)
        self._starts = np.append(0, np.cumsum(np.bincount(owners)))

    def spans(self, keys: Any) -> tuple[Places, Places]:
        """Where each key's events start and end."""
        return self.spans_of(self._keys.get_indexer(pd.Index(np.asarray(keys))))

    def spans_of(self, owners: Places) -> tuple[Places, Places]:
        """The same for keys by their numbers, of which -1 has no events."""
        return self._starts[np.maximum(owners, 0)], self._starts[owners + 1]

    def reach(self, starts: Places, ends: Places, times: Times) -> Places:
        """Where, in each span, the events from before a time end: a binary search in them all."""
        found = starts.copy()
        active = np.flatnonzero(ends > starts)
        if len(active):  # Most rows that are scored come after all of their key's events.
            over = self.times[ends[active] - 1] < times[active]
            found[active[over]], active = ends[active[over]], active[~over]
        low, size, wanted = starts[active], (ends - starts)[active], times[active]
        while len(active):
            for _ in range(3):
                half = size >> 1
                low += half * (self.times.take(low + half - 1) < wanted)
                size -= half
            found[active], left = low, np.flatnonzero(size > 1)
            active, low, size, wanted = active[left], low[left], size[left], wanted[left]
        return found
