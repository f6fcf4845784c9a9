"""From a raw log to a prepared folder: read, split, fit, write."""

import dataclasses
import importlib
import json
import os
import threading
from typing import Any, Literal

from pipeline.columns import drift
from pipeline.columns.typed import Purpose
from pipeline.fit.counting import Counting
from pipeline.inputs import sources
from pipeline.inputs.sources import Paths, as_list
from pipeline.read.blocks import Reader
from pipeline.read.chunk import Chunk, chunk_rows
from pipeline.read.job import Staging
from pipeline.runners.engine import Engine
from pipeline.runners.scratch import Scratch
from pipeline.split.assign import tenths
from pipeline.split.job import plan
from schemas.errors import UserError
from schemas.files import storage
from schemas.files.output import Output
from schemas.format.document import FORMAT_VERSION, fingerprint
from schemas.format.id_map import ORIGINS
from schemas.format.layout import Layout
from schemas.format.manifest import METADATA, SPLITS, TRANSFORM, Manifest, Totals
from schemas.schema import Schema
from schemas.settings import DataSettings
from schemas.terminal import quiet
from schemas.terminal.progress import log

REJECTED = "rejected.jsonl"
CONTENTS = (*SPLITS, TRANSFORM, METADATA, REJECTED, ORIGINS, Manifest.FILE)
LARGE_INPUT = 50 << 20  # Bytes that take long enough to read for TensorFlow to load meanwhile.
FEWEST_CHUNK_ROWS = 20_000
FITTED_SETTINGS = ("schema", "min_count", "max_vocabulary", "oov_buckets", "numbers")


@dataclasses.dataclass(frozen=True)
class Earlier:
    """A prepared folder whose transform a new log is encoded with."""

    folder: str
    manifest: Manifest
    extend: bool


@quiet.quietly()
def prepare(
    inputs: Paths,
    output: str | os.PathLike[str],
    *,
    valid_input: Paths = (),
    test_input: Paths = (),
    reuse: str | os.PathLike[str] | None = None,
    extend: str | os.PathLike[str] | None = None,
    overwrite: bool | Literal["if changed"] = False,
    engine: Engine | None = None,
    **settings: Any,
) -> Manifest:
    """Prepares a log for training. `settings` are the keys of `DataSettings`.

    With `overwrite="if changed"`, a folder that is made from these files and settings stays.
    """
    folder, engine = storage.absolute(output), engine or Engine()
    earlier = _earlier(reuse, extend, folder)
    chosen, layout = _resolve(settings, earlier)
    patterns = {None: as_list(inputs), "valid": as_list(valid_input), "test": as_list(test_input)}
    files = sources.find(dict(patterns))
    engine.check_paths(folder, *(source.file.path for source in files))
    job = fingerprint(
        FORMAT_VERSION,
        [(source.file, source.split) for source in files],
        chosen.to_dict(),
        layout.schema.to_dict(),
        earlier and (earlier.manifest.transform_id, earlier.extend),
    )
    if overwrite == "if changed" and _holds(folder, job):
        return Manifest.load(folder)
    with Output(folder, job, CONTENTS, bool(overwrite)) as out:
        if not out.drafted:
            out.start()
            scratch = Scratch(out.scratch)
            engine.check_sharing(scratch, files[0].file.path)
            preparation = _Preparation(chosen, layout.schema, earlier, engine, scratch, out.draft)
            preparation.run(files, job, patterns[None]).save(out.draft)
        out.publish()
    return Manifest.load(folder)


def _holds(folder: str, job: str) -> bool:
    try:
        return Manifest.load(folder).data_id == job
    except UserError:
        return False


def _earlier(reuse: Any, extend: Any, output: str) -> Earlier | None:
    if reuse and extend:
        raise UserError("give either --reuse or --extend")
    if not (reuse or extend):
        return None
    folder = storage.absolute(reuse or extend)
    if folder == output:
        raise UserError("--reuse and --extend read an earlier folder, so --output must be another")
    return Earlier(folder, Manifest.load(folder), bool(extend))


def _resolve(given: dict[str, Any], earlier: Earlier | None) -> tuple[DataSettings, Layout]:
    """The settings and layout. An earlier transform fixes everything that it was fitted with."""
    given = {k: os.fspath(v) if isinstance(v, os.PathLike) else v for k, v in given.items()}
    settings = DataSettings.parse(given, "settings")
    if earlier:
        before, now = earlier.manifest.settings.to_dict(), settings.to_dict()
        free = {"schema", "min_count", "max_vocabulary"} if earlier.extend else {"schema"}
        for key in set(given) & set(FITTED_SETTINGS) - free:
            if now[key] != before[key]:
                raise UserError(
                    f"{earlier.folder} was fitted with {key} {before[key]}, which stays"
                )
        settings = DataSettings.parse({k: before[k] for k in FITTED_SETTINGS} | given, "settings")
        schema = earlier.manifest.reading_schema(given.get("schema"))
    else:
        schema = settings.load_schema()
    settings = settings.model_copy(update={"split": settings.split or schema.split})
    return settings, Layout(schema, settings)


@dataclasses.dataclass(frozen=True)
class _Preparation:
    settings: DataSettings
    schema: Schema
    earlier: Earlier | None
    engine: Engine
    scratch: Scratch
    draft: str

    def run(self, files: list[sources.Source], job: str, inputs: list[str]) -> Manifest:
        settings, schema, engine, scratch = self.settings, self.schema, self.engine, self.scratch
        ends = tenths(settings.split or "none", {s.split for s in files if s.split})
        by_time = bool(settings.split == "time" and schema.time and ends)
        loading = threading.Thread(target=_load_later_stages)
        if sum(source.file.size for source in files) > LARGE_INPUT and not settings.max_rows:
            loading.start()
        staged = self._read(files, by_time)
        chunks = [chunk for chunk in staged if chunk.rows]
        settings = settings.for_rows(sum(chunk.rows for chunk in chunks))
        layout = Layout(schema, settings)
        splitter = plan(settings, ends, chunks, by_time, engine, scratch)

        # TensorFlow takes seconds to import, so a mistake in the input is reported before this.
        loading.join() if loading.ident else _load_later_stages()
        from pipeline.fit import job as fit
        from pipeline.write import job as encode

        main = [chunk for chunk in chunks if chunk.split is None]
        counting = Counting(layout, splitter, main, scratch)
        id_map = None
        if not self.earlier:
            fit.analyse(counting, engine, self.draft)
        elif self.earlier.extend:
            id_map = fit.extend(counting, engine, self.earlier.folder, self.draft)
        else:
            fit.reuse(self.earlier.folder, self.draft)
        storage.remove_folder(scratch.path("counts"))
        table_rows, sizes = fit.table_size(self.draft, layout)
        before = self.earlier.manifest if self.earlier else None
        grown = bool(id_map and id_map.added)
        encoding = encode.Encoding(
            layout, splitter, scratch, self.draft, id_map.old_rows if id_map else None
        )
        written = encoding.run(engine, chunks)

        parts = {name: [one[name] for one in written if name in one] for name in SPLITS}
        rows = {name: sum(part["shard"]["rows"] for part in parts[name]) for name in SPLITS}
        if not rows["train"]:
            raise UserError(f"no training rows are left of {splitter.rows}; try --split none")
        described = {
            "rows": rows | {"rejected": self._set_aside(staged)},
            "thinned_rows": sum(chunk.rows for chunk in chunks) - sum(rows.values()),
            "totals": {name: Totals.sum(part["totals"] for part in parts[name]) for name in SPLITS},
            "shards": {name: [part["shard"] for part in parts[name]] for name in SPLITS},
            "fields": [dataclasses.asdict(field) for field in layout.fields],
            "numbers": [number.name for number in layout.numbers],
            "table_rows": table_rows,
            "vocabulary_sizes": sizes,
            "rates": {name: drift.combine(p["tallies"] for p in parts[name]) for name in SPLITS},
            "data_id": job,
            "transform_id": before.transform_id if before and not grown else job,
            "ancestors": (*before.ancestors, before.transform_id) if before else (),
            "inputs": inputs,
            "settings": settings,
            "schema": layout.schema,
        }
        return Manifest.model_validate(described)

    def _read(self, files: list[sources.Source], by_time: bool) -> list[Chunk]:
        settings = self.settings
        rows = min(
            chunk_rows(Layout(self.schema, settings)),
            max(settings.max_rows or 2**62, FEWEST_CHUNK_ROWS),
        )
        reader = Reader(Purpose(self.schema, training=True, by_time=by_time), rows)
        staging = Staging(reader, self.scratch, settings.max_bad_rows, settings.max_rows)
        chunks, skipped = staging.run(self.engine, files)
        for name in dict.fromkeys(source.split for source in files):
            if not any(chunk.rows for chunk in chunks if chunk.split == name):
                first = next(source.file.path for source in files if source.split == name)
                bad = [row for chunk in chunks[:1] for row in chunk.bad_rows(self.scratch)[:1]]
                causes = "; ".join([*skipped[:3], *map(str, bad)]) or f"{first} holds none"
                raise UserError(f"found no {name or 'training'} rows: {causes}")
        for reason in skipped:
            log.info("Left out: %s", reason)
        return chunks

    def _set_aside(self, chunks: list[Chunk]) -> int:
        if rejected := sum(chunk.bad for chunk in chunks):
            with storage.writing(f"{self.draft}/{REJECTED}") as path, open(path, "w") as file:
                for row in (row for chunk in chunks for row in chunk.bad_rows(self.scratch)):
                    file.write(json.dumps(row.report()) + "\n")
        return rejected


def _load_later_stages() -> None:
    quiet.load_tensorflow()
    # tf.Transform would set this for good, and so turn the caller's tf.keras into Keras 2.
    with quiet.environment(TF_USE_LEGACY_KERAS="1"):
        importlib.import_module("pipeline.fit.job")
