"""The read job: inflates and parses the input once, and stages it as chunks of typed rows."""

import collections
import dataclasses
import functools
import json
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import apache_beam as beam

from pipeline.inputs import left_out, sources
from pipeline.inputs.left_out import Unread
from pipeline.inputs.sources import Source, Task
from pipeline.read import accounting, rows
from pipeline.read.blocks import Block, Reader
from pipeline.read.chunk import Chunk, describe, refuse_padding
from pipeline.read.rows import BadRow
from pipeline.runners.engine import Engine, cores
from pipeline.runners.scratch import Scratch
from pipeline.runners.tasks import deal, report
from schemas.errors import UserError
from schemas.format.manifest import LeftOut, Table

_running: set[int] = set()  # The tasks of this process, which share its cores.


class Staged(NamedTuple):
    """The chunks in input order, the tables that they hold, and those that were passed over."""

    chunks: list[Chunk]
    tables: list[Table]
    left_out: list[LeftOut]
    decimal: str | None


class _Parsing(NamedTuple):
    order: list[object]
    outlines: list[dict[str, Any]]
    rows: Future[rows.Rows]


@dataclasses.dataclass(frozen=True)
class Staging:
    """Reads sources into a scratch folder."""

    reader: Reader
    scratch: Scratch
    max_bad_rows: int = 0
    max_rows: int | None = None
    stage: str = "read"

    def run(self, engine: Engine, inputs: list[Source]) -> Staged:
        work = list(sources.tasks(inputs, self.reader.chunk_bytes, bool(self.max_rows)))

        def job(pipeline: beam.Pipeline) -> None:
            tasks = deal(pipeline, self.scratch, self.stage, work) | beam.FlatMap(self._divide)
            _ = tasks | "Deal" >> beam.Reshuffle() | beam.Map(self._read)

        engine.run(self.stage, job, self.scratch)
        divided = self.scratch.results(f"{self.stage}-tasks", map(_name, work))
        results = self.scratch.results(self.stage, (name for names in divided for name in names))
        found = sorted((entry for one in results for entry in one["chunks"]), key=lambda e: e[0])
        staged, before, seen = [], collections.Counter[str | None](), 0
        for _, fields, parts in found:
            chunk = Chunk(**fields | {"first": before[fields["split"]]})
            if seen + chunk.bad > self.max_bad_rows:
                raise self._too_many(chunk.bad_rows(self.scratch)[self.max_bad_rows - seen])
            staged.append((chunk, [accounting.Part(*part) for part in parts]))
            before[chunk.split] += chunk.rows
            seen += chunk.bad
        chunks, account = [chunk for chunk, _ in staged], accounting.Account(staged, self.scratch)
        unread = dict.fromkeys(Unread(*table) for one in results for table in one["unread"])
        passed_over = left_out.judged(list(unread), account.widths)
        account.check(self.reader.wanted.decimal())
        refuse_padding(chunks)
        return Staged(chunks, account.tables(), passed_over, account.decimal)

    def _divide(self, task: Task) -> list[Task]:
        def work() -> list[Task]:
            tasks = [task]
            large = len(task) == 1 and task[0].file.size > self.reader.chunk_bytes
            if large and not self._limit(task):
                tasks = [(span,) for span in self.reader.spans(task[0])]
            self.scratch.once(f"{self.stage}-tasks", _name(task), lambda: list(map(_name, tasks)))
            return tasks

        return self.scratch.attempt(_name(task), work) or []

    def _limit(self, task: Task) -> int | None:
        return self.max_rows if task[0].split is None else None

    def _read(self, task: Task) -> None:
        _running.add(threading.get_ident())
        try:
            work = functools.partial(self._stage, task)
            self.scratch.attempt(
                _name(task), lambda: self.scratch.once(self.stage, _name(task), work)
            )
        finally:
            _running.discard(threading.get_ident())

    def _stage(self, task: Task) -> dict[str, Any]:
        entries, chunks, unread, known = [], list[Chunk](), list[Unread](), set[str]()
        remaining, bad = self._limit(task), 0
        for number, (order, outlines, parsing) in enumerate(self._parse(task, unread)):
            parsed = parsing.result()
            if remaining is not None:
                parsed = parsed.first(remaining)
                remaining -= len(parsed.table) + len(parsed.bad)
            if bad + len(parsed.bad) > self.max_bad_rows:
                raise self._too_many(parsed.bad[self.max_bad_rows - bad], parsed.mostly_bad)
            bad += len(parsed.bad)
            chunks.append(self._save(f"{self.stage}-{_name(task)}-{number}", task[0].split, parsed))
            refuse_padding(chunks)
            parts = accounting.parts(outlines, parsed, known)
            known |= {part.table for part in parts}
            entries.append([[*order, number], dataclasses.asdict(chunks[-1]), parts])
            del parsed, parsing
            if remaining == 0:
                break
        return {"chunks": entries, "unread": unread}

    def _parse(self, task: Task, unread: list[Unread]) -> Iterator[_Parsing]:
        """Parses chunks on other threads while this one inflates the next."""
        pending = collections.deque[_Parsing]()
        blocks = (block for source in task for block in self.reader.blocks(source, unread))
        with ThreadPoolExecutor(cores()) as pool:
            for chunk in _gather(blocks):
                parsing = pool.submit(rows.read, chunk, self.reader.wanted, self.max_bad_rows)
                pending.append(
                    _Parsing(chunk[0].order, list(map(accounting.outline, chunk)), parsing)
                )
                del chunk, parsing
                ahead = 0 if self._limit(task) else cores() // max(1, len(_running))
                while len(pending) > ahead:
                    yield pending.popleft()
            while pending:
                yield pending.popleft()

    def _save(self, name: str, split: str | None, parsed: rows.Rows) -> Chunk:
        chunk = describe(name, split, parsed.table, len(parsed.bad))
        self.scratch.save(chunk.file, parsed.table)
        if parsed.bad:
            self.scratch.write(f"bad/{name}", json.dumps(parsed.bad))
        report(self.scratch, self.stage, name, chunk.rows, chunk.bad)
        return chunk

    def _too_many(self, row: BadRow, mostly_bad: bool = False) -> UserError:
        if self.max_bad_rows:
            return UserError(f"more than {self.max_bad_rows:,} rows are malformed; one is {row}")
        if mostly_bad:
            return UserError(f"{row}. Many more rows do not fit the schema either")
        return UserError(f"{row}. To set such rows aside, pass --max_bad_rows N")


def _name(task: Task) -> str:
    return f"{task[0].index}-{task[0].span.start if task[0].span else 0}"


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
