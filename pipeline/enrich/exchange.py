"""The job that adds columns to chunks: one shuffle by key, and another back to the chunks."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import apache_beam as beam
import numpy as np
import pyarrow as pa

from pipeline.columns.arrays import whole
from pipeline.encode.graph_inputs import Columns, Lookup
from pipeline.enrich import state
from pipeline.enrich.addition import Addition, Places, Rows
from pipeline.enrich.joins import UNMATCHED
from pipeline.enrich.timeline import without_idle_keys
from pipeline.read.chunk import Chunk, distinct_tokens, per_chunk
from pipeline.runners.engine import Engine
from pipeline.runners.scratch import Scratch
from pipeline.runners.shuffle import Shuffle
from pipeline.runners.tasks import Piece, Tasks
from pipeline.seeded import Hashes
from schemas.format.manifest import Shard

RETURN_ADDRESS = ["chunk", "question"]


class Stored(NamedTuple):
    """Events that do not come from the chunks: part of a side table, or of an earlier state."""

    load: Callable[[], pa.Table]
    rows: int


class Added(NamedTuple):
    """What became of one addition."""

    state: tuple[Shard, ...]
    unmatched: int


@dataclasses.dataclass(frozen=True)
class Exchange:
    """With a `draft` folder, it stores the events there that rows from `since` on will need.

    It leaves out the keys that have had no event from the time `idle` on.
    """

    scratch: Scratch
    rows_of: Callable[[Chunk, Columns], Rows]
    lookup: Lookup
    draft: str | None
    since: float = -math.inf
    idle: float = -math.inf

    def run(
        self,
        engine: Engine,
        stage: str,
        additions: Sequence[tuple[Addition, list[Stored]]],
        chunks: list[Chunk],
    ) -> tuple[list[Chunk], dict[str, Added]]:
        """Returns the chunks with their new columns."""
        rows, routes = sum(chunk.rows for chunk in chunks), list[_Route]()
        for addition, stored in additions:
            name, asked = addition.name, rows * addition.questions_per_row
            sent = asked + sum(one.rows for one in stored)
            there = engine.shuffle(self.scratch, f"{name}-there", len(stored) + len(chunks), sent)
            answered = int(asked * addition.load)
            back = engine.shuffle(self.scratch, f"{name}-back", there.parts, answered)
            routes.append(_Route(self, addition, there, back, len(stored), len(chunks)))
        asking = Tasks(self.scratch, stage, functools.partial(self._ask, routes))

        def job(pipeline: beam.Pipeline) -> None:
            asked = asking.add_to(pipeline, per_chunk(chunks))
            for route, (_, stored) in zip(routes, additions, strict=True):
                route.add_to(pipeline, asked, stored)

        engine.run(stage, job, self.scratch, rows)
        added = {}
        for route in routes:
            collected = {number: rest for one in route.back.results() for number, *rest in one}
            chunks = [
                dataclasses.replace(
                    chunk,
                    added=(*chunk.added, route.file("added", number)),
                    distinct=chunk.distinct + collected[number][0],
                )
                for number, chunk in enumerate(chunks)
            ]
            parts = tuple(Shard(**part) for part in route.there.results() if part)
            added[route.addition.name] = Added(parts, sum(one[1] for one in collected.values()))
            route.there.discard()
            route.back.discard()
        return chunks, added

    def _ask(self, routes: list["_Route"], number: int, chunk: Chunk) -> None:
        rows = self.rows_of(chunk, chunk.load(self.scratch))
        for route in routes:
            route.ask(number, rows)


@dataclasses.dataclass(frozen=True)
class _Route:
    """One addition's tasks. Stored events are the first sources, so they precede tied rows."""

    exchange: Exchange
    addition: Addition
    there: Shuffle
    back: Shuffle
    stored: int
    chunks: int

    def add_to(
        self, pipeline: beam.Pipeline, asked: beam.PCollection[str], stored: list[Stored]
    ) -> None:
        name = self.addition.name
        sources = asked | f"Number {name}" >> beam.Map(self._source)
        if stored:
            pieces = [Piece(str(number), (number, one)) for number, one in enumerate(stored)]
            sent = Tasks(self.exchange.scratch, name, self._send).add_to(pipeline, pieces)
            sources = (sent, sources) | f"Sources of {name}" >> beam.Flatten()
        self.back.regroup(self.there.regroup(sources, self._answer), self._collect)

    def file(self, kind: str, chunk: int) -> str:
        return f"{kind}/{self.addition.name}-{chunk}.arrow"

    def ask(self, chunk: int, rows: Rows) -> None:
        questions, places = self.addition.ask(rows)
        self.exchange.scratch.save(self.file("places", chunk), pa.table({"place": places}))
        address = (
            np.full(len(questions), chunk, np.int32),
            np.arange(len(questions), dtype=np.int32),
        )
        for name, column in zip(RETURN_ADDRESS, address, strict=True):
            questions = questions.append_column(name, [column])
        self.there.save(self.stored + chunk, questions, np.asarray(questions["key"]))

    def _source(self, chunk: str) -> str:
        return str(self.stored + int(chunk))

    def _send(self, number: int, stored: Stored) -> None:
        events = stored.load()
        self.there.save(number, events, np.asarray(events["key"]))

    def _answer(self, part: int, table: pa.Table) -> dict[str, Any] | None:
        exchange, addition = self.exchange, self.addition
        index = addition.index(table.drop(RETURN_ADDRESS), exchange.lookup)
        asked = table.slice(table["chunk"].null_count)
        needed = {"key", "time", "lane", *RETURN_ADDRESS}
        asked = asked.select([name for name in asked.column_names if name in needed])

        def answers(places: Places) -> pa.Table:
            """A slice is a run of chunks, whose questions lie together."""
            questions = asked.slice(places[0] if len(places) else 0, len(places)).combine_chunks()
            found = addition.answer([index], questions)
            for name in RETURN_ADDRESS:
                found = found.append_column(name, questions[name])
            return found

        self.back.save_made(part, answers, self._spaced(np.asarray(asked["chunk"])))
        if not exchange.draft:
            return None
        events = without_idle_keys(addition.kept(index, exchange.since), exchange.idle)
        if part and not len(events):  # The first part stays, for the columns' types.
            return None
        saved = state.save(exchange.draft, addition.name, part, events)
        exchange.scratch.track(f"{exchange.draft}/{saved.path}")
        return saved.to_dict()

    def _collect(self, part: int, table: pa.Table) -> list[tuple[int, int, int]]:
        """Saves each chunk's columns, and returns its distinct tokens and its unmatched rows."""
        scratch, collected = self.exchange.scratch, []
        own = np.flatnonzero(self.back.part_of(self._spaced(np.arange(self.chunks))) == part)
        chunks, questions = (np.asarray(table[name]) for name in RETURN_ADDRESS)
        edges = np.append(0, np.cumsum(np.bincount(chunks, minlength=self.chunks)))
        order, answers = np.empty(len(table), np.int32), table.drop(RETURN_ADDRESS).combine_chunks()
        order[edges[chunks] + questions] = np.arange(len(table))
        for chunk in own.tolist():
            places = np.asarray(scratch.load(self.file("places", chunk))["place"])
            columns = self.addition.spread(
                answers.take(order[edges[chunk] : edges[chunk + 1]]), places
            )
            unmatched = whole(columns.pop(UNMATCHED)).true_count if UNMATCHED in columns else 0
            scratch.save(self.file("added", chunk), added := pa.table(columns))
            collected.append((chunk, distinct_tokens(added), unmatched))
        return collected

    def _spaced(self, chunks: Places) -> Hashes:
        """Chunks' numbers spread over the range of a hash, in their order."""
        return chunks.astype(np.uint64) * np.uint64((2**64 - 1) // self.chunks)
