"""The read job: inflates and parses the input once, and stages it as chunks of typed rows."""

import collections
import dataclasses
import json
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa

from pipeline.inputs import sources
from pipeline.inputs.sources import Source, Task
from pipeline.read import rows
from pipeline.read.blocks import Block, Reader
from pipeline.read.chunk import Chunk
from pipeline.read.rows import BadRow
from pipeline.runners.engine import Engine, cores
from pipeline.runners.scratch import Scratch
from pipeline.runners.tasks import Spread
from pipeline.split import time_cut
from schemas.errors import UserError
from schemas.files import storage

_running: set[int] = set()  # The tasks of this process, which share its cores.


@dataclasses.dataclass(frozen=True)
class Staging:
    """Reads sources into a scratch folder."""

    reader: Reader
    scratch: Scratch
    max_bad_rows: int = 0
    max_rows: int | None = None
    stage: str = "read"

    def run(self, engine: Engine, inputs: list[Source]) -> tuple[list[Chunk], list[str]]:
        """The chunks in input order, and why any table was passed over."""
        work = list(sources.tasks(inputs, self.reader.chunk_bytes, bool(self.max_rows)))

        def job(pipeline: beam.Pipeline) -> None:
            tasks = pipeline | Spread(work) | beam.FlatMap(self._divide)
            _ = tasks | "Deal" >> beam.Reshuffle() | beam.Map(self._read)

        engine.run(self.stage, job, self.scratch)
        divided = [self.scratch.result(f"{self.stage}-tasks", _name(task)) for task in work]
        results = [self.scratch.result(self.stage, name) for names in divided for name in names]
        sources.refuse_copies({name for one in results for name in one["tables"]})
        found = sorted((entry for one in results for entry in one["chunks"]), key=lambda e: e[0])
        chunks, before = [], collections.Counter[str | None]()
        for _, fields in found:
            chunks.append(Chunk(**fields | {"first": before[fields["split"]]}))
            before[fields["split"]] += fields["rows"]
        seen = 0
        for chunk in chunks:
            if seen + chunk.bad > self.max_bad_rows:
                raise self._too_many(chunk.bad_rows(self.scratch)[self.max_bad_rows - seen])
            seen += chunk.bad
        return chunks, [reason for one in results for reason in one["skipped"]]

    def _divide(self, task: Task) -> list[Task]:
        tasks = [task]
        with self.scratch.reporting(_name(task)):
            large = len(task) == 1 and task[0].file.size > self.reader.chunk_bytes
            if large and not self._limit(task):
                tasks = [(span,) for span in self.reader.spans(task[0])]
            self.scratch.finish(f"{self.stage}-tasks", _name(task), list(map(_name, tasks)))
        return tasks

    def _limit(self, task: Task) -> int | None:
        return self.max_rows if task[0].split is None else None

    def _read(self, task: Task) -> None:
        _running.add(threading.get_ident())
        try:
            self.scratch.once(self.stage, _name(task), lambda: self._stage(task))
        finally:
            _running.discard(threading.get_ident())

    def _stage(self, task: Task) -> dict[str, Any]:
        chunks: list[Any] = []
        skipped: list[str] = []
        tables: dict[str, None] = {}
        remaining, bad = self._limit(task), 0
        for number, (place, parsed) in enumerate(self._parse(task, skipped, tables)):
            if remaining is not None:
                parsed = parsed.first(remaining)
                remaining -= len(parsed.table) + len(parsed.bad)
            if bad + len(parsed.bad) > self.max_bad_rows:
                raise self._too_many(parsed.bad[self.max_bad_rows - bad])
            bad += len(parsed.bad)
            chunk = self._save(f"{_name(task)}-{number}", task[0].split, parsed)
            chunks.append([[*place, number], dataclasses.asdict(chunk)])
            if remaining == 0:
                break
        return {"chunks": chunks, "skipped": skipped, "tables": list(tables)}

    def _parse(
        self, task: Task, skipped: list[str], tables: dict[str, None]
    ) -> Iterator[tuple[list[object], rows.Rows]]:
        """Parses chunks on other threads while this one inflates the next."""
        pending: collections.deque[tuple[list[object], Future[rows.Rows]]] = collections.deque()
        blocks = (block for source in task for block in self.reader.blocks(source, skipped))
        with ThreadPoolExecutor(cores()) as pool:
            for chunk in _gather(blocks):
                parsing = pool.submit(rows.read, chunk, self.reader.purpose, self.max_bad_rows)
                pending.append((chunk[0].order, parsing))
                tables |= dict.fromkeys(block.name for block in chunk)
                del chunk
                ahead = 0 if self._limit(task) else cores() // max(1, len(_running))
                while len(pending) > ahead:
                    yield pending[0][0], pending.popleft()[1].result()
            while pending:
                yield pending[0][0], pending.popleft()[1].result()

    def _save(self, name: str, split: str | None, parsed: rows.Rows) -> Chunk:
        table = parsed.table
        token_columns = [table[c] for c in table.column_names if c.startswith("token/")]
        chunk = Chunk(
            name,
            split,
            rows=len(table),
            bad=len(parsed.bad),
            distinct=sum(map(_dictionary_size, token_columns)) if len(table) else 0,
            has_key="key" in table.column_names,
            times=time_cut.landmarks(np.asarray(table["time"]))
            if "time" in table.column_names
            else [],
        )
        self.scratch.save(chunk.file, table)
        if parsed.bad:
            storage.write(self.scratch.path(f"bad/{name}"), json.dumps(parsed.bad))
        self.scratch.tick(self.stage, name, chunk.rows + chunk.bad)
        return chunk

    def _too_many(self, row: BadRow) -> UserError:
        if self.max_bad_rows:
            return UserError(f"more than {self.max_bad_rows:,} rows are malformed; one is {row}")
        return UserError(f"{row}. To set such rows aside, pass --max_bad_rows N")


def _name(task: Task) -> str:
    return f"{task[0].index}-{task[0].span.start if task[0].span else 0}"


def _dictionary_size(column: pa.ChunkedArray) -> int:
    array = column.chunk(0)
    return len(getattr(array, "values", array).dictionary)


def _gather(blocks: Iterator[Block]) -> Iterator[list[Block]]:
    """Puts the blocks of small files together. A tar's members stay apart, to be sorted later."""
    chunk: list[Block] = []
    load = 0.0
    for block in blocks:
        if chunk and (load + block.load > 1 or not block.can_follow(chunk[-1])):
            yield chunk
            chunk, load = [], 0.0
        chunk.append(block)
        load += block.load
        del block
        if load > 0.9:
            yield chunk
            chunk, load = [], 0.0
    if chunk:
        yield chunk
