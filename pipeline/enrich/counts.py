"""Counts: each key's earlier rows in windows of time, and their smoothed rates."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from pipeline import seeded
from pipeline.columns.typed import NO_TIME, label_key
from pipeline.encode.graph_inputs import Columns, Lookup
from pipeline.enrich.addition import (
    NO_KEY,
    STORED,
    TRAINING,
    Places,
    Rows,
    keys_of,
    seen_from,
)
from pipeline.enrich.timeline import Timeline, period_start, stored_lanes
from schemas.past import Counts, seconds
from schemas.schema import Schema


class Sums(Timeline):
    """Events that each stand for several rows, with running totals of their `measures`."""

    def __init__(self, events: pa.Table, measures: list[str]) -> None:
        super().__init__(events)
        self._measures, self._running = measures, dict[int, NDArray[np.int64]]()

    def running(self, lane: int) -> NDArray[np.int64]:
        """[measures, events + 1], over the events that a lane sees."""
        if lane not in self._running:
            totals = np.zeros((len(self._measures), len(self.lanes) + 1), np.int64)
            seen = seen_from(lane, self.lanes)
            for row, name in zip(totals, self._measures, strict=True):
                np.cumsum(np.asarray(self.events[name]) * seen, out=row[1:])
            self._running[lane] = totals
        return self._running[lane]


class Counter:
    """Rows that share a key, a lane and a step of time are one question, and one event."""

    def __init__(self, name: str, counts: Counts, schema: Schema, priors: Sequence[float]) -> None:
        self.name, self._counts, self._timed = name, counts, bool(schema.time)
        self._priors = {at: priors[at] for at in schema.rated(counts)}
        self._freshness = seconds(schema.freshness)
        self._windows = list(map(seconds, counts.windows))
        finite = [int(window) for window in self._windows if math.isfinite(window)]
        self._longest = max(finite, default=0)
        self._step = self._freshness and math.gcd(int(self._freshness), *finite)
        # Only one of several labels can be blank.
        self._known = {at: "rows" if schema.only_label else f"known {at}" for at in self._priors}
        self._measures = list(
            dict.fromkeys(["rows", *self._known.values(), *(f"ones {at}" for at in self._priors)])
        )
        self.questions_per_row = len(counts.keys)
        self.load = max(1, len(self._windows) * (1 + len(self._priors)) / 8)

    def ask(self, rows: Rows) -> tuple[pa.Table, Places]:
        count, sets = len(rows.lanes), self._counts.keys
        keys = np.stack([keys_of(rows.columns, key, salt) for salt, key in enumerate(sets)])
        if self._timed:
            exact = np.asarray(rows.columns["time"])
            times, events = period_start(exact, self._step), exact > NO_TIME
        else:
            times, events = np.zeros(count), rows.lanes < TRAINING
        moments = seeded.mix(seeded.mix(times.view(np.uint64), 0) + rows.lanes.astype(np.uint64), 0)
        named = keys != NO_KEY
        places, distinct = pd.factorize((keys + moments * named).ravel())
        some = np.empty(len(distinct), np.intp)
        some[places] = np.arange(len(places))
        row = some % max(1, count)
        table = {"key": keys.ravel()[some], "time": times[row], "lane": rows.lanes[row]}

        counted, terms = named & events, dict[str, NDArray[np.bool_]]()
        if rows.labelled:
            for at, known in self._known.items():
                labels = np.asarray(rows.columns[label_key(at)])
                terms |= {known: counted & ~np.isnan(labels), f"ones {at}": counted & (labels == 1)}
            terms["rows"] = counted
        for name in self._measures:
            own = places[terms[name].ravel()] if terms else places[:0]
            table[name] = np.bincount(own, minlength=len(distinct))
        return pa.table(table), places.astype(np.int32)

    def index(self, table: pa.Table, lookup: Lookup) -> Sums:
        events = table.select(["key", "time", "lane", *self._measures])
        counted = np.asarray(table["rows"]) > 0
        return Sums(events if counted.all() else events.filter(counted), self._measures)

    def answer(self, indexes: Sequence[Sums], questions: pa.Table) -> pa.Table:
        keys, times, lanes = (np.asarray(questions[name]) for name in ("key", "time", "lane"))
        cutoffs = period_start(times, self._freshness) if self._timed else times + 1
        sums = np.zeros((len(self._windows), len(self._measures), len(keys)), np.int64)
        in_lanes = {lane: np.flatnonzero(lanes == lane) for lane in pd.unique(lanes).tolist()}
        for index in indexes:
            starts, ends = index.spans(keys)
            ends = index.reach(starts, ends, cutoffs)
            for own, window in zip(sums, self._windows, strict=True):
                opens = (
                    starts if math.isinf(window) else index.reach(starts, ends, cutoffs - window)
                )
                for lane, rows in in_lanes.items():
                    for total, running in zip(own, index.running(lane), strict=True):
                        total[rows] += running.take(ends[rows]) - running.take(opens[rows])
        smoothing, columns = self._counts.smoothing, []
        for own in sums:
            totals = dict(zip(self._measures, own, strict=True))
            columns.append(totals["rows"])
            for at, prior in self._priors.items():
                known = totals[self._known[at]] + smoothing
                columns.append((totals[f"ones {at}"] + smoothing * prior) / known)
        values = np.array(columns, np.float32)
        values[:, keys == NO_KEY] = np.nan
        return pa.table({str(at): column for at, column in enumerate(values)})

    def spread(self, answers: pa.Table, places: Places) -> Columns:
        counts, values = self._counts, [np.asarray(column) for column in answers.columns]
        return {
            counts.column(name).key: column.take(own)
            for key, own in zip(counts.keys, np.split(places, len(counts.keys)), strict=True)
            for name, column in zip(counts.names(key, len(self._priors)), values, strict=True)
        }

    def kept(self, index: Sums, since: float) -> pa.Table:
        """Each key's events that no window reaches any more become one."""
        edge = since - self._longest
        old = index.times < edge
        times = np.where(old, -np.inf, index.times)
        lanes = np.where(old, np.int8(STORED), stored_lanes(index.lanes))
        changes = np.ones(len(times), bool)
        changes[1:] = np.logical_or.reduce([x[1:] != x[:-1] for x in (index.owners, times, lanes)])
        firsts, events = np.flatnonzero(changes), index.events
        sums = {name: np.add.reduceat(np.asarray(events[name]), firsts) for name in self._measures}
        keys, lasts = np.asarray(events["key"])[firsts], np.maximum.reduceat(index.times, firsts)
        return pa.table({"key": keys, "time": lasts, "lane": lanes[firsts], **sums})
