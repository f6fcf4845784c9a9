"""Histories: the items of each key's earlier rows, with their side columns and their ages."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from pipeline import seeded
from pipeline.columns.arrays import by_name, counting_up
from pipeline.columns.typed import NO_TIME, flag_key, label_key
from pipeline.encode.graph_inputs import Columns, Lookup, look_up
from pipeline.encode.past_ids import Ids, age_buckets
from pipeline.enrich.addition import NO_KEY, Places, Rows, keys_of, seen_from
from pipeline.enrich.cells import decoded
from pipeline.enrich.timeline import Timeline, Times, period_start, stored_lanes
from schemas.format.layout import Layout
from schemas.past import History, seconds


class Items(NamedTuple):
    """Lists end to end, each with its newest item first."""

    lengths: Places
    times: Times
    ids: list[Ids]  # For each column: [items, tokens in an item].


class Events(Timeline):
    """Events whose tokens are looked up, each column as the token column at its source."""

    def __init__(self, events: pa.Table, sources: dict[str, int], lookup: Lookup) -> None:
        super().__init__(events)
        self._ids, self._seen = list[Ids](), dict[int, tuple[Places, Places]]()
        for name, source in sources.items():
            column = decoded(self.events[name])
            width = getattr(column.type, "list_size", 0)
            tokens = (column.flatten() if width else column).dictionary_encode()
            ids = look_up([tokens.dictionary], [source], lookup)["token_ids"]
            self._ids.append(ids.take(tokens.indices.to_numpy()).reshape(-1, width or 1))

    def newest(self, keys: Any, cutoffs: Times, lanes: Any, most: int) -> Items:
        starts, ends = self.spans(keys)
        ends = self.reach(starts, ends, cutoffs)
        lengths, lasts = np.zeros((2, len(ends)), np.intp)
        in_lanes = {lane: lanes == lane for lane in pd.unique(lanes).tolist()}
        for lane, rows in in_lanes.items():
            _, before = self._seen_from(lane)
            lasts[rows] = before[ends[rows]] - 1
            lengths[rows] = np.minimum(lasts[rows] + 1 - before[starts[rows]], most)
        places = np.repeat(lasts + np.cumsum(lengths) - lengths, lengths) - np.arange(lengths.sum())
        for lane, rows in in_lanes.items():
            own = np.repeat(rows, lengths)
            places[own] = self._seen_from(lane)[0].take(places[own])
        ids = [column.take(places, axis=0) for column in self._ids]
        return Items(lengths, self.times.take(places), ids)

    def _seen_from(self, lane: int) -> tuple[Places, Places]:
        """The places of the events that a lane sees, and how many of them precede each place."""
        if lane not in self._seen:
            seen = seen_from(lane, self.lanes)
            self._seen[lane] = np.flatnonzero(seen), np.append(0, np.cumsum(seen))
        return self._seen[lane]


class Historian:
    """Every row is a question, and one that is an event carries its tokens."""

    questions_per_row = 1

    def __init__(self, name: str, history: History, layout: Layout) -> None:
        schema = layout.schema
        self.name, self._history, self._past = name, history, history.past(schema.tokens)
        self._freshness = seconds(schema.freshness)
        sources = {field.name: field.source for field in layout.token_fields}
        self._sources = {f"token/{target}": sources[target] for target in self._past.targets}
        self._when = None
        if history.when:
            label = schema.label_at(history.when)
            self._when = flag_key(history.when) if label is None else label_key(label)
        self.load = max(1, sum(column.width for column in self._past.columns) / 16)

    def ask(self, rows: Rows) -> tuple[pa.Table, Places]:
        columns, numbers = rows.columns, np.arange(len(rows.lanes))
        keys, times = keys_of(columns, self._history.of), np.asarray(columns["time"])
        events = (keys != NO_KEY) & (times > NO_TIME) & rows.labelled
        if rows.labelled:
            events &= keys_of(columns, [self._history.item]) != NO_KEY
            events &= np.asarray(columns[self._when]) == 1 if self._when else True
        # Rows without a key get no answer wherever they go, so they are spread evenly.
        keys = np.where(keys == NO_KEY, seeded.mix(numbers, 2), keys)
        carried = pa.array(numbers, mask=~events)
        tokens = {name: decoded(columns[name], carried) for name in self._sources}
        return pa.table({"key": keys, "time": times, "lane": rows.lanes, **tokens}), numbers[:0]

    def index(self, table: pa.Table, lookup: Lookup) -> Events:
        events = table.select(["key", "time", "lane", *self._sources])
        is_event = table[next(iter(self._sources))].is_valid()
        return Events(events.filter(is_event), self._sources, lookup)

    def answer(self, indexes: Sequence[Events], questions: pa.Table) -> pa.Table:
        keys, times, lanes = (np.asarray(questions[name]) for name in ("key", "time", "lane"))
        cutoffs, most = period_start(times, self._freshness), self._history.max_length
        found = [index.newest(keys, cutoffs, lanes, most) for index in reversed(indexes)]
        items = _newest_of(found, most) if found[1:] else found[0]
        ages = age_buckets(np.repeat(times, items.lengths) - items.times)
        offsets = np.append(0, np.cumsum(items.lengths)).astype(np.int32)
        lists: list[Any] = [*items.ids, ages[:, None]]
        return pa.table(
            {
                column.ids_key: pa.ListArray.from_arrays(offsets * ids.shape[1], ids.ravel())
                for column, ids in zip(self._past.inputs, lists, strict=True)
            }
        )

    def spread(self, answers: pa.Table, places: Places) -> Columns:
        return by_name(answers)

    def kept(self, index: Events, since: float) -> pa.Table:
        """Of a key's events before `since`, only as many as a history holds."""
        starts, ends = index.spans_of(np.arange(index.owners.max(initial=-1) + 1))
        firsts = index.reach(starts, ends, np.full(len(ends), since)) - self._history.max_length
        events = index.events.set_column(2, "lane", [stored_lanes(index.lanes)])
        return events.filter(np.arange(len(events)) >= firsts[index.owners])


def _newest_of(found: list[Items], most: int) -> Items:
    """Several indexes' answers as one. Of tied items, those of an earlier answer are the newer."""
    rows = np.concatenate([np.repeat(np.arange(len(one.lengths)), one.lengths) for one in found])
    times, lengths = np.concatenate([one.times for one in found]), sum(o.lengths for o in found)
    kept = np.lexsort((-times, rows))[counting_up(np.asarray(lengths)) < most]
    ids = [np.concatenate(some)[kept] for some in zip(*(one.ids for one in found), strict=True)]
    return Items(np.minimum(lengths, most), times[kept], ids)
