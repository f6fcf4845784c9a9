"""The job that finds where the splits end, when a time column orders the rows."""

import numpy as np

from pipeline.read.chunk import Chunk
from pipeline.runners.engine import Engine
from pipeline.runners.scratch import Scratch
from pipeline.runners.tasks import Piece, Tasks
from pipeline.split import time_cut
from pipeline.split.assign import Splitter
from schemas.settings import DataSettings


def plan(
    settings: DataSettings,
    ends: tuple[int, ...],
    chunks: list[Chunk],
    by_time: bool,
    engine: Engine,
    scratch: Scratch,
) -> Splitter:
    """The splitter for these chunks. Only ordering them by a time column takes a job."""
    main = [chunk for chunk in chunks if chunk.split is None]
    rows = sum(chunk.rows for chunk in main)
    if not by_time:
        return Splitter(settings, ends, rows)
    ranks = [rows * end // 10 for end in ends]
    brackets = [time_cut.bracket([chunk.times for chunk in main], rank) for rank in ranks]

    def count(file: str) -> list[time_cut.Counts]:
        times = np.asarray(scratch.load(file)["time"])
        return [time_cut.count(times, *bracket) for bracket in brackets]

    tasks = Tasks(scratch, "order", count)
    pieces = [Piece(chunk.name, (chunk.file,), chunk.rows) for chunk in main]
    engine.run("order", lambda pipeline: tasks.add_to(pipeline, pieces), scratch, rows)
    cuts = [
        time_cut.cut([time_cut.Counts(*one) for one in per_chunk], rank)
        for per_chunk, rank in zip(zip(*tasks.results(pieces), strict=True), ranks, strict=True)
    ]
    positions = {chunk.name: position for position, chunk in enumerate(main)}
    return Splitter(settings, ends, rows, tuple(cuts), positions)
