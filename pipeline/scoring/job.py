"""The scoring jobs: from raw rows to scores.csv, in input order or as each group's best."""

import dataclasses
import functools
import os
import posixpath
import re
import shutil
from collections.abc import Iterable
from typing import Any, NamedTuple

import apache_beam as beam
import numpy as np
import pyarrow as pa
from apache_beam.utils.shared import Shared

from pipeline import summary
from pipeline.columns.arrays import whole
from pipeline.columns.wanted import Wanted
from pipeline.encode import drift
from pipeline.inputs import sources
from pipeline.inputs.sources import Paths, Source, as_list
from pipeline.read import deciding
from pipeline.read.blocks import LABELLED, Reader
from pipeline.read.chunk import Chunk, chunk_rows
from pipeline.read.job import Staged, Staging
from pipeline.runners import partitions
from pipeline.runners.engine import Engine
from pipeline.runners.scratch import Scratch, resumed
from pipeline.runners.tasks import Piece, Tasks, per_partition
from pipeline.scoring import scores_csv
from pipeline.scoring.top_k import best_rows
from schemas.errors import UserError
from schemas.files import storage
from schemas.files.work import WorkFolder
from schemas.format.document import FORMAT_VERSION, fingerprint
from schemas.format.manifest import LeftOut, Rates
from schemas.format.run import Run, verified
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
    trained_on = verified(f"{folder}/{finished.export}")
    files, left_out = sources.find({None: as_list(inputs)})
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
        chunks = staged.chunks
        key = wanted.schema.key if any(chunk.has_key for chunk in chunks) else None
        scoring = _Scoring(folder, chunks, scratch, bool(key), top_k)
        parts, tallies = scoring.run(engine)
        names = [group_by, "rank", key or "row"] if group_by else [key] if key else []
        with storage.writing(target) as path, open(path, "wb") as file:
            file.write(scores_csv.header([*names, "probability"]))
            for part in parts:
                with storage.reader(scratch.path(part)) as lines:
                    shutil.copyfileobj(lines, file)
        now = drift.combine(tallies)
        work.clear()
    rows, skipped = sum(chunk.rows for chunk in chunks), sum(chunk.bad for chunk in chunks)
    return Scored(rows, skipped, now, trained_on.rates["train"], [*left_out, *staged.left_out])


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


@dataclasses.dataclass(frozen=True)
class _Scoring:
    run_folder: str
    chunks: list[Chunk]
    scratch: Scratch
    keyed: bool
    top_k: int | None

    @property
    def parts(self) -> int:
        return partitions.needed(sum(chunk.rows for chunk in self.chunks))

    def run(self, engine: Engine) -> tuple[list[str], list[drift.Tallies]]:
        """The scratch files that hold the output's lines, in order, and each chunk's tallies."""
        scoring = Tasks(self.scratch, "score", functools.partial(self._score, Shared()))
        before = np.cumsum([0, *(chunk.rows + chunk.bad for chunk in self.chunks)]).tolist()
        pieces = [
            Piece(chunk.name, (chunk, first), chunk.rows, consumes=chunk.file)
            for chunk, first in zip(self.chunks, before, strict=False)
        ]
        groups = per_partition(self.parts)

        def job(pipeline: beam.Pipeline) -> None:
            scored = scoring.add_to(pipeline, pieces)
            if self.top_k:
                Tasks(self.scratch, "merge", self._merge).add_to(pipeline, groups, scored)

        if not self.chunks:
            return [], []
        engine.run("score", job, self.scratch, sum(chunk.rows for chunk in self.chunks))
        files = [f"lines/{piece.name}" for piece in (groups if self.top_k else pieces)]
        return files, scoring.results(pieces)

    def _score(self, loaded: Shared, chunk: Chunk, before: int) -> drift.Tallies:
        from pipeline.predictor import Predictor

        predictor = loaded.acquire(lambda: Predictor(self.run_folder))
        table = self.scratch.load(chunk.file)
        inputs = predictor.inputs(table, chunk.rows)
        self._save(chunk, before, table, predictor.score(inputs))
        return drift.tally(inputs, predictor.layout, predictor.trained_on.ranges)

    def _save(self, chunk: Chunk, before: int, table: pa.Table, probabilities: Any) -> None:
        bad = chunk.bad_rows(self.scratch)
        skipped = np.array([row.position for row in bad], np.int64)
        places = np.delete(np.arange(chunk.rows + chunk.bad), skipped)
        keys = whole(table["key"]) if chunk.has_key else pa.nulls(chunk.rows, pa.string())
        if self.top_k:
            groups = whole(table["group"]).cast(pa.string())
            columns = {"group": groups, "row": before + places + 1, "key": keys}
            best = best_rows(pa.table(columns | {"probability": probabilities}), self.top_k)
            part = partitions.of_tokens(whole(best["group"]), self.parts)
            self.scratch.save_parts(f"best/{chunk.name}", best.drop("rank"), part, self.parts)
            return
        order = np.argsort(np.concatenate([places, skipped]))
        scores = pa.concat_arrays([pa.array(probabilities), pa.nulls(len(bad), pa.float32())])
        keys = pa.concat_arrays([keys, pa.array([row.key for row in bad], pa.string())])
        lines = scores_csv.lines([one.take(order) for one in [keys] * self.keyed + [scores]])
        self.scratch.write(f"lines/{chunk.name}", lines)

    def _merge(self, part: int) -> None:
        tables = [self.scratch.load(f"best/{chunk.name}", part) for chunk in self.chunks]
        best = best_rows(pa.concat_tables(tables), self.top_k or 0)
        names = ["group", "rank", "key" if self.keyed else "row", "probability"]
        lines = scores_csv.lines(best.select(names).columns)
        self.scratch.write(f"lines/{part}", lines)
