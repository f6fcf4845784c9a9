"""The jobs that join, count and remember, for preparing and for scoring alike."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from apache_beam.utils.shared import Shared

from pipeline import seeded
from pipeline.columns.typed import NO_TIME
from pipeline.encode.graph_inputs import Columns
from pipeline.enrich import state
from pipeline.enrich.addition import FIRST_FOLD, FOLDS, STORED, TRAINING, Addition, Rows
from pipeline.enrich.exchange import Added, Exchange, Stored
from pipeline.enrich.joins import Joiner
from pipeline.enrich.survey import survey
from pipeline.fit.living import Census
from pipeline.read.chunk import Chunk
from pipeline.runners.engine import Engine
from pipeline.runners.scratch import Scratch
from pipeline.split.assign import THINNED, TRAIN, Splitter
from schemas.format.layout import Layout
from schemas.format.manifest import Manifest, Span, Table
from schemas.past import Counts, seconds

FOLD_SALT = 2**32  # Apart from those of the split and the thinning.


class Enrichment:
    """Goes on from the state of the `earlier` folder and manifest, and stores it in any `draft`.

    `transform` opens the graph whose vocabulary the histories share, once it is fitted.
    """

    def __init__(
        self,
        layout: Layout,
        engine: Engine,
        scratch: Scratch,
        transform: Callable[[], Any],
        earlier: tuple[str, Manifest] | None,
        draft: str | None = None,
    ) -> None:
        self._layout, self._engine, self._earlier = layout, engine, earlier
        self.span = earlier[1].span if earlier else Span()
        self.added: dict[str, Added] = {}
        self._notes: list[str] = []
        rows_of = functools.partial(_new_rows, Span() if draft else self.span)
        lookup = functools.partial(_look_up, Shared(), transform)
        self._exchange = Exchange(scratch, rows_of, lookup, draft)

    def join(self, chunks: list[Chunk], tables: Sequence[list[Chunk]] = ()) -> list[Chunk]:
        """Joins the side `tables` that have been read, or else the stored ones."""
        steps: list[list[tuple[Joiner, list[Stored]]]] = []
        for at, joiner in enumerate(state.joiners(self._layout.schema)):
            given = {name for one, _ in (steps or [[]])[-1] for name in one.join.provides}
            if not steps or given & joiner.join.by.keys():  # It waits for its key.
                steps.append([])
            load = functools.partial(_side_rows, joiner, self._exchange.scratch)
            read = (
                [Stored(functools.partial(load, c), c.rows) for c in tables[at]] if tables else []
            )
            steps[-1].append((joiner, read or self._stored(joiner)))
        for at, step in enumerate(steps):
            chunks = self._run(f"join{at or ''}", step, chunks)
        return chunks

    def take_in(
        self, chunks: list[Chunk], splitter: Splitter, tables: list[Table], census: Census | None
    ) -> None:
        """Makes the chunks' rows events too, for `count` and `remember`.

        With a `census`, keys are forgotten as its tokens are, but not while a window reaches them.
        """
        if not (schema := self._layout.schema).remembers:
            return
        rows_of, scratch = functools.partial(_labelled_rows, splitter), self._exchange.scratch
        horizon = census.now - census.forget_after if census else None
        self.span, self._notes = survey(
            schema, chunks, tables, rows_of, self.span, horizon, self._engine, scratch
        )
        since = idle = -math.inf if self.span.since is None else self.span.since
        windows = [seconds(window) for one in schema.entries(Counts) for window in one.windows]
        idle -= max(filter(math.isfinite, windows), default=0)
        idle = -math.inf if horizon is None else min(idle, horizon)
        self._exchange = dataclasses.replace(
            self._exchange, rows_of=rows_of, since=since, idle=idle
        )

    def replay(self, chunks: list[Chunk]) -> None:
        """Lets labelled rows see each other as they would in service, if they follow the state."""
        until, scratch = self.span.until, self._exchange.scratch
        if until is not None and self._layout.schema.remembers:
            times = (np.asarray(scratch.load(chunk.file)["time"]) for chunk in chunks)
            if all(((one > until) | (one == NO_TIME)).all() for one in times):
                self._exchange = dataclasses.replace(self._exchange, rows_of=_replayed_rows)

    def count(self, chunks: list[Chunk]) -> list[Chunk]:
        counters = state.counters(self._layout.schema, self.span.priors)
        return self._run("counts", [(one, self._stored(one)) for one in counters], chunks)

    def remember(self, chunks: list[Chunk]) -> list[Chunk]:
        historians = state.historians(self._layout)
        return self._run("history", [(one, self._stored(one)) for one in historians], chunks)

    @property
    def unmatched(self) -> list[int]:
        names = [joiner.name for joiner in state.joiners(self._layout.schema)]
        return [self.added[name].unmatched if name in self.added else 0 for name in names]

    def notes(self, plain: Callable[[str], str] = str) -> list[str]:
        return self._notes + [
            f"{rows:,} rows have no match in {plain(join.table)}, so its columns are missing there"
            for join, rows in zip(self._layout.schema.join, self.unmatched, strict=True)
            if rows
        ]

    def _run(
        self, stage: str, additions: Sequence[tuple[Addition, list[Stored]]], chunks: list[Chunk]
    ) -> list[Chunk]:
        if additions and chunks:
            chunks, added = self._exchange.run(self._engine, stage, additions, chunks)
            self.added |= added
        return chunks

    def _stored(self, addition: Addition) -> list[Stored]:
        if not self._earlier:
            return []
        folder, manifest = self._earlier
        return [
            Stored(functools.partial(_stored_events, f"{folder}/{part.path}"), part.rows)
            for part in manifest.state[addition.name]
        ]


def _new_rows(span: Span, chunk: Chunk, columns: Columns) -> Rows:
    state.require_answerable(columns, span)
    return Rows.new(columns, chunk.rows)


def _replayed_rows(chunk: Chunk, columns: Columns) -> Rows:
    return Rows.new(columns, chunk.rows)._replace(labelled=True)


def _labelled_rows(splitter: Splitter, chunk: Chunk, columns: Columns) -> Rows:
    """Thinning comes after counting, so that counts are those of the whole log."""
    splits = splitter.assign(chunk, columns)
    splits[splits == THINNED] = TRAIN
    lanes = TRAINING + splits
    if not splitter.schema.time:
        drawn = seeded.mix(chunk.first + np.arange(chunk.rows), FOLD_SALT + splitter.settings.seed)
        lanes = np.where(splits == TRAIN, FIRST_FOLD + (drawn % FOLDS).astype(np.int8), lanes)
    return Rows(columns, lanes, labelled=True)


def _side_rows(joiner: Joiner, scratch: Scratch, chunk: Chunk) -> pa.Table:
    return joiner.events(chunk.load(scratch))


def _stored_events(path: str) -> pa.Table:
    """An earlier folder's test rows are the past of every new row."""
    events = state.load(path)
    if "lane" not in events.column_names:
        return events
    return events.drop("lane").append_column("lane", [np.full(len(events), STORED, np.int8)])


def _look_up(loaded: Shared, transform: Callable[[], Any], tokens: dict[str, Any]) -> Any:
    return loaded.acquire(transform).lookup_joined(tokens)
