"""Scores a raw labelled log with one run, and brings the rows' results into memory."""

import dataclasses
import functools
import tempfile
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa
from apache_beam.utils.shared import Shared

from pipeline import summary
from pipeline.columns.arrays import whole
from pipeline.columns.typed import extra_key
from pipeline.columns.wanted import Wanted
from pipeline.encode import graph_inputs
from pipeline.enrich import side_tables
from pipeline.enrich.job import Enrichment
from pipeline.inputs import sources
from pipeline.read import deciding
from pipeline.read.blocks import Reader
from pipeline.read.chunk import Chunk, chunk_rows, per_chunk
from pipeline.read.job import Staging
from pipeline.runners.engine import Engine
from pipeline.runners.scratch import Scratch
from pipeline.runners.tasks import Tasks
from pipeline.scoring.tasks import open_export
from schemas.errors import UserError
from schemas.format.manifest import Manifest
from schemas.format.run import EXPORT_EXTRAS

if TYPE_CHECKING:
    from pipeline.encode.exported import Exported

TRAINED_ON = "it has trained on these rows, or on some of them, so they flatter it"


class Labelled(NamedTuple):
    """`rows` has `place` in the log, `logits`, `labels` and any `weight`.

    For each column that was asked for it has `text/NAME` and, for a categorical one, `ids/NAME`.
    """

    rows: pa.Table
    notes: list[str]


def score_labelled(
    export: str,
    trained_on: Manifest,
    inputs: list[str],
    columns: Sequence[str],
    max_bad_rows: int,
    engine: Engine,
) -> Labelled:
    schema, layout = trained_on.log_schema, trained_on.layout
    files, _ = side_tables.apart(sources.find({None: inputs})[0], schema)
    extras = tuple(sorted(set(columns) - {field.name for field in layout.of_kind("token")}))
    by_time = trained_on.settings.split == "time" or bool(trained_on.census)
    wanted = Wanted(schema, True, trained_on.formats, by_time, extras=extras)
    wanted = dataclasses.replace(wanted, formats=deciding.formats(wanted, files, fitting=False))
    with tempfile.TemporaryDirectory(prefix="beamctr-") as folder:
        scratch, model = Scratch(folder), functools.partial(open_export, export)
        staged = Staging(Reader(wanted, chunk_rows(layout)), scratch, max_bad_rows).run(
            engine, files
        )
        starts = np.cumsum([0, *(chunk.rows + chunk.bad for chunk in staged.chunks)]).tolist()
        placed = zip(staged.chunks, starts, strict=False)
        if not (chunks := [dataclasses.replace(c, first=start) for c, start in placed if c.rows]):
            causes = "; ".join(summary.reasons(staged.left_out)) or f"{inputs[0]} holds none"
            raise UserError(f"found no labelled rows: {causes}")
        stored = f"{export}/{EXPORT_EXTRAS}", trained_on
        enrichment = Enrichment(layout, engine, scratch, model, stored)
        enrichment.replay(chunks)
        chunks = enrichment.remember(enrichment.count(enrichment.join(chunks)))
        work = functools.partial(_score, Shared(), model, scratch, columns)
        tasks, pieces = Tasks(scratch, "score", work), per_chunk(chunks, last_use=True)
        engine.run("score", lambda job: tasks.add_to(job, pieces), scratch, starts[-1])
        rows = pa.concat_tables(scratch.load(f"scored/{piece.name}") for piece in pieces)
    seen = not set(trained_on.training_tables).isdisjoint(one.digest for one in staged.tables)
    return Labelled(rows, [TRAINED_ON] * seen + enrichment.notes())


def _score(
    loaded: Shared,
    opening: Callable[[], "Exported"],
    scratch: Scratch,
    columns: Sequence[str],
    number: int,
    chunk: Chunk,
) -> None:
    model, typed = loaded.acquire(opening), chunk.load(scratch)
    layout, inputs = model.trained_on.layout, model.inputs(typed, chunk.rows)
    labels, skipped = graph_inputs.labels(typed, layout.schema), chunk.bad_rows(scratch)
    found = {
        "place": chunk.first
        + np.delete(np.arange(chunk.rows + chunk.bad), [row.position for row in skipped]),
        "logits": pa.FixedSizeListArray.from_arrays(
            np.concatenate(model.logits(inputs)), labels.shape[1]
        ),
        "labels": pa.FixedSizeListArray.from_arrays(labels.ravel(), labels.shape[1]),
    } | ({"weight": typed["weight"]} if "weight" in typed else {})
    slots = {field.name: field.slot for field in layout.of_kind("token")}
    for name in columns:
        key = f"token/{name}" if name in slots else extra_key(name)
        found[f"text/{name}"] = whole(typed[key]).dictionary_decode()
        if name in slots:
            found[f"ids/{name}"] = inputs["token_ids"][:, slots[name]]
    scratch.save(f"scored/{number}", pa.table(found))
