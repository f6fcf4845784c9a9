"""The job that goes over a log's labels and times, before its rows are counted."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from pipeline.columns.typed import NO_TIME
from pipeline.encode import graph_inputs
from pipeline.encode.graph_inputs import Columns
from pipeline.enrich.addition import TESTING, TRAINING, Rows
from pipeline.enrich.state import written
from pipeline.enrich.timeline import period_start
from pipeline.read.chunk import Chunk, per_chunk
from pipeline.runners.engine import Engine
from pipeline.runners.scratch import Scratch
from pipeline.runners.tasks import Tasks
from pipeline.split import time_cut
from schemas.errors import UserError
from schemas.format.manifest import Span, Table
from schemas.past import UNITS, seconds
from schemas.schema import Schema

EXACT_ROWS = 2_000_000  # The state keeps at least so many of the last rows apart, and a day.
MOST_LATE = 0.05  # Of a new log's rows, the share that may be from before the state's end.


def survey(
    schema: Schema,
    chunks: list[Chunk],
    tables: list[Table],
    rows_of: Callable[[Chunk, Columns], Rows],
    before: Span,
    horizon: float | None,
    engine: Engine,
    scratch: Scratch,
) -> tuple[Span, list[str]]:
    """What the state will span once it has taken these rows in, and notes on that.

    `update` forgets what is from before its `horizon`, and itself sees that no row counts twice.
    """
    for table in tables if horizon is None else ():
        if table.rows and table.digest in before.tables:
            raise UserError(f"the earlier folder has already counted the rows of {table.name}")
    work = functools.partial(_of_chunk, schema, rows_of, before.until, scratch)
    tasks, pieces, rows = (
        Tasks(scratch, "survey", work),
        per_chunk(chunks),
        sum(c.rows for c in chunks),
    )
    engine.run("survey", lambda job: tasks.add_to(job, pieces), scratch, rows)
    found = tasks.results(pieces)
    totals, known = (np.sum([one[key] for one in found], axis=0) for key in ("totals", "known"))
    span: dict[str, Any] = {
        "rows": before.rows + rows,
        "tables": (*before.tables, *(table.digest for table in tables)),
        "priors": before.priors or (totals / np.maximum(known, 1)).tolist(),
    }
    if not (ends := [time for one in found for time in one["ends"]]):
        return Span(**before.to_dict() | span | {"tested_from": None}), []

    notes, period = [], seconds(schema.freshness)
    if before.until is not None and (late := sum(one["late"] for one in found)):
        text = (
            f"{late:,} rows are from before {written(before.until)}, where the earlier state ends"
        )
        if late > MOST_LATE * rows and horizon is None:
            raise UserError(f"{text}, so it may have counted them; give only the rows since then")
        notes.append(f"{text}; they are counted as late arrivals")
    if period and not before.rows and len(set(period_start(np.array(ends), period))) == 1:
        notes.append(f"all rows lie in one period of {schema.freshness}, so none sees another")
    until, since = max(ends if before.until is None else [*ends, before.until]), before.since
    limits = [] if horizon is None else [horizon]
    if span["rows"] > EXACT_ROWS:
        marks = sorted([min(ends), *(time for one in found for time in one["landmarks"])])
        limits.append(marks[-1 - EXACT_ROWS // time_cut.STRIDE :][0])
    if limits:
        moved = float(period_start(min(max(limits), until - UNITS["d"]), period))
        since = moved if since is None else max(since, moved)
    tested = min((time for one in found for time in one["tested"]), default=None)
    return Span(**span, since=since, until=until, tested_from=tested), notes


def _of_chunk(
    schema: Schema,
    rows_of: Callable[[Chunk, Columns], Rows],
    until: float | None,
    scratch: Scratch,
    _number: int,
    chunk: Chunk,
) -> dict[str, Any]:
    columns, lanes, _ = rows_of(chunk, chunk.load(scratch))
    labels = graph_inputs.labels(columns, schema)[lanes <= TRAINING]
    times = np.asarray(columns["time"]) if schema.time else np.full(len(lanes), NO_TIME)
    timed, tested = times[times > NO_TIME], times[(times > NO_TIME) & (lanes == TESTING)]
    return {
        "totals": np.nansum(labels, axis=0, dtype=float).tolist(),
        "known": (~np.isnan(labels)).sum(axis=0).tolist(),
        "ends": [timed.min(), timed.max()] if len(timed) else [],
        "tested": [tested.min()] if len(tested) else [],
        "landmarks": time_cut.landmarks(timed),
        "late": 0 if until is None else int((timed < until).sum()),
    }
