"""The job that finds where the splits end, when a time column orders the rows."""

import dataclasses

import numpy as np
import pyarrow as pa

from pipeline import seeded
from pipeline.read.chunk import Chunk, per_chunk
from pipeline.runners.engine import Engine
from pipeline.runners.scratch import Scratch
from pipeline.runners.tasks import Tasks
from pipeline.split import time_cut
from pipeline.split.assign import Splitter
from schemas.schema import Schema
from schemas.settings import DataSettings

TIME_COUNTS = pa.schema(
    {
        "rank": pa.int64(),
        "before": pa.int64(),
        "times": pa.list_(pa.float64()),
        "counts": pa.list_(pa.int64()),
    }
)


def plan(
    settings: DataSettings,
    schema: Schema,
    ends: tuple[int, ...],
    chunks: list[Chunk],
    by_time: bool,
    engine: Engine,
    scratch: Scratch,
) -> tuple[Splitter, list[Chunk]]:
    """The splitter, and the chunks as it needs them. Only a time column takes a job."""
    main = [chunk for chunk in chunks if chunk.split is None]
    rows = sum(chunk.rows for chunk in main)
    if not by_time:
        return Splitter(settings, schema, ends, rows), chunks
    ranks = [rows * end // 100 for end in ends]
    found = _find_cuts(main, set(ranks), engine, scratch)
    cuts = [found[rank] for rank in ranks]
    ties = {chunk.name: tuple(cut.ties[at] for cut in cuts) for at, chunk in enumerate(main)}
    chunks = [dataclasses.replace(c, times=[], ties=ties.get(c.name, ())) for c in chunks]
    return Splitter(settings, schema, ends, rows, tuple(cut.time for cut in cuts)), chunks


def _find_cuts(
    chunks: list[Chunk], ranks: set[int], engine: Engine, scratch: Scratch
) -> dict[int, time_cut.Cut]:
    landmarks = [chunk.times for chunk in chunks]
    brackets = {rank: time_cut.bracket(landmarks, rank) for rank in ranks}
    shuffle = engine.shuffle(scratch, "cuts", len(chunks), rows=0)

    def count(number: int, chunk: Chunk) -> None:
        times = np.asarray(scratch.load(chunk.file)["time"])
        counts = [{"rank": r} | time_cut.count(times, *b)._asdict() for r, b in brackets.items()]
        hashes = seeded.mix(np.array(list(brackets)), 0)
        shuffle.save(number, pa.Table.from_pylist(counts, TIME_COUNTS), hashes)

    tasks, pieces = Tasks(scratch, "order", count), per_chunk(chunks)
    rows = sum(chunk.rows for chunk in chunks)
    engine.run(
        "order", lambda job: shuffle.regroup(tasks.add_to(job, pieces), _cuts), scratch, rows
    )
    return {rank: time_cut.Cut(*cut) for part in shuffle.results() for rank, cut in part}


def _cuts(_part: int, table: pa.Table) -> list[tuple[int, time_cut.Cut]]:
    by_rank: dict[int, list[time_cut.Counts]] = {}
    for rank, before, *lists in zip(*table.columns, strict=True):
        counts = time_cut.Counts(before.as_py(), *(np.asarray(one.values) for one in lists))
        by_rank.setdefault(rank.as_py(), []).append(counts)
    return [(rank, time_cut.cut(counts, rank)) for rank, counts in by_rank.items()]
