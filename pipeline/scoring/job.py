"""The scoring jobs: from raw rows to scores.csv, in input order or as each group's best."""

import dataclasses
import functools
import os
import posixpath
import re
from collections.abc import Iterable
from typing import NamedTuple

from pipeline import summary
from pipeline.columns.wanted import Wanted
from pipeline.encode import drift
from pipeline.enrich import side_tables
from pipeline.enrich.job import Enrichment
from pipeline.inputs import sources
from pipeline.inputs.sources import Paths, Source, as_list
from pipeline.read import deciding
from pipeline.read.blocks import LABELLED, Reader
from pipeline.read.chunk import chunk_rows
from pipeline.read.job import Staged, Staging
from pipeline.runners.engine import Engine
from pipeline.runners.scratch import resumed
from pipeline.scoring.tasks import SCORES, Scoring, open_export
from schemas.errors import UserError
from schemas.files import storage
from schemas.files.work import WorkFolder
from schemas.format.document import FORMAT_VERSION, fingerprint
from schemas.format.manifest import LeftOut, Rates
from schemas.format.outcomes import output_names
from schemas.format.run import EXPORT_EXTRAS, Run, verified
from schemas.terminal import quiet

OTHER_FORMATS = (
    ".parquet",
    ".json",
    ".jsonl",
    ".xlsx",
    ".gz",
    ".zst",
    ".zip",
    ".yaml",
    ".html",
    ".npz",
)


class Scored(NamedTuple):
    """How many rows were scored and skipped, and each column's rates now and in training."""

    rows: int
    skipped: int
    rates: dict[str, Rates]
    training_rates: dict[str, Rates]
    left_out: list[LeftOut]
    notes: list[str]


@quiet.quietly()
def score(
    run: str | os.PathLike[str],
    inputs: Paths,
    output: str | os.PathLike[str],
    *,
    schema: str | os.PathLike[str] | None = None,
    top_k: int | None = None,
    group_by: str | None = None,
    max_bad_rows: int = 0,
    overwrite: bool = False,
    engine: Engine | None = None,
) -> Scored:
    """Writes a CSV file of probabilities. Of an archive, the unlabelled members are scored."""
    if (top_k is None) != (group_by is None) or (top_k is not None and top_k < 1):
        raise UserError("--top_k and --group_by go together, and --top_k is at least 1")
    folder, target, engine = Run.locate(run), storage.absolute(output), engine or Engine()
    finished = Run.load(folder)
    trained_on = verified(export := f"{folder}/{finished.export}")
    files, left_out = sources.find({None: as_list(inputs)})
    files, joined = side_tables.apart(files, trained_on.log_schema)
    engine.check_paths(target, folder, *(source.file.path for source in files))
    _check_target(
        target, [*(source.file.path for source in files), *as_list(schema or ())], overwrite
    )

    home = f"{posixpath.dirname(target)}/.{posixpath.basename(target)}.beamctr"
    wanted = Wanted(trained_on.reading_schema(schema), False, trained_on.formats, group_by=group_by)
    choices = wanted.schema.to_dict(), top_k, group_by, max_bad_rows
    job = fingerprint(
        FORMAT_VERSION, [source.file for source in files], finished.to_dict(), *choices
    )
    with WorkFolder(home, job, target) as work:
        scratch = resumed(work, retries=not engine.local)
        engine.check_sharing(scratch, files[0].file.path, f"{folder}/{Run.FILE}")
        wanted = dataclasses.replace(wanted, formats=deciding.formats(wanted, files, fitting=False))
        reader = Reader(wanted, chunk_rows(trained_on.layout))
        staged = _read(Staging(reader, scratch, max_bad_rows), engine, files)
        model, stored = functools.partial(open_export, export), f"{export}/{EXPORT_EXTRAS}"
        enrichment = Enrichment(trained_on.layout, engine, scratch, model, (stored, trained_on))
        chunks = enrichment.remember(enrichment.count(enrichment.join(staged.chunks)))
        key = wanted.schema.key if any(chunk.has_key for chunk in chunks) else None
        scoring = Scoring(model, scratch, output_names(wanted.schema.labels), key, top_k, group_by)
        now = drift.combine(scoring.run(engine, chunks))
        storage.move(scratch.path(SCORES), target)
        work.clear()
    rows, skipped = sum(chunk.rows for chunk in chunks), sum(chunk.bad for chunk in chunks)
    left_out += [*joined, *staged.left_out]
    return Scored(rows, skipped, now, trained_on.rates["train"], left_out, enrichment.notes())


def _check_target(target: str, read: list[str], overwrite: bool) -> None:
    storage.require_writable(target)
    if storage.identity(target) in map(storage.identity, read) or storage.walk(target):
        raise UserError(f"--output {target} must be a file, and not one of the inputs")
    if target.lower().endswith(OTHER_FORMATS):
        raise UserError(f"scores are written as plain CSV, so --output cannot be {target}")
    if storage.is_file(target) and not overwrite:
        raise UserError(f"{target} exists; --overwrite replaces it")


def _read(staging: Staging, engine: Engine, files: list[Source]) -> Staged:
    """Each archive's unlabelled members or, if it turns out to have none, its labelled ones."""
    files = [dataclasses.replace(source, unlabelled_only=True) for source in files]
    staged = staging.run(engine, files)

    labelled = _archives(one.name for one in staged.left_out if one.reason == LABELLED)
    again = labelled - _archives(table.name for table in staged.tables)
    if any(source.file.path in again for source in files):
        files = [dataclasses.replace(s, unlabelled_only=s.file.path not in again) for s in files]
        staged = dataclasses.replace(staging, stage="reread").run(engine, files)
    if not staged.chunks and staged.left_out:
        raise UserError(f"found no rows to score: {'; '.join(summary.reasons(staged.left_out))}")
    return staged


def _archives(members: Iterable[str]) -> set[str]:
    """What comes before any colon in names like `logs.zip:day.csv`, since a path may hold one."""
    return {name[: colon.start()] for name in members for colon in re.finditer(":", name)}
