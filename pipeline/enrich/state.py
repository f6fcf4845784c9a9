"""A schema's additions, and the files in which their events are stored."""

import datetime
import os
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from pipeline.columns.typed import NO_TIME
from pipeline.encode.graph_inputs import Columns
from pipeline.enrich.counts import Counter
from pipeline.enrich.history import Historian
from pipeline.enrich.joins import Joiner
from schemas.errors import UserError
from schemas.files import storage
from schemas.format.layout import Layout
from schemas.format.manifest import STATE, Shard, Span
from schemas.past import Counts, History
from schemas.schema import Schema

COMPRESSED = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)


def joiners(schema: Schema) -> list[Joiner]:
    widths = {column.name: column.width for column in schema.read}
    return [
        Joiner(f"join-{at}", join, sum(widths.get(name, 1) for name in join.provides))
        for at, join in enumerate(schema.join)
    ]


def counters(schema: Schema, priors: Sequence[float]) -> list[Counter]:
    entries = enumerate(schema.entries(Counts))
    return [Counter(f"counts-{at}", counts, schema, priors) for at, counts in entries]


def historians(layout: Layout) -> list[Historian]:
    entries = enumerate(layout.schema.entries(History))
    return [Historian(f"history-{at}", history, layout) for at, history in entries]


def save(folder: str, name: str, part: int, events: pa.Table) -> Shard:
    path = f"{STATE}/{name}/part-{part:05}.arrow"
    with storage.writing(f"{folder}/{path}") as local:
        with pa.ipc.new_file(local, events.schema, options=COMPRESSED) as file:
            file.write_table(events)
        return Shard(path=path, rows=len(events), size=os.path.getsize(local))


def load(path: str) -> pa.Table:
    return pa.ipc.open_file(storage.read(path)).read_all()


def require_answerable(columns: Columns, span: Span) -> None:
    """Refuses rows from a time whose events are no longer kept apart."""
    if span.since is not None and "time" in columns:
        times = np.asarray(columns["time"])
        if len(early := times[(times > NO_TIME) & (times < span.since)]):
            raise UserError(
                f"a row is from {written(early[0])}, and the stored counts and histories go back "
                f"only to {written(span.since)}; for earlier rows, evaluate the prepared folder"
            )


def written(time: float) -> str:
    epoch = datetime.datetime(1970, 1, 1)
    return (epoch + datetime.timedelta(seconds=float(time))).isoformat(" ", "seconds")
