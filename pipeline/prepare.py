"""From a raw log to a prepared folder, which is replaced whole or not at all."""

import os
from typing import Any, Literal

from pipeline.enrich import side_tables
from pipeline.fit.earlier import open_earlier, resolve
from pipeline.fit.living import Living
from pipeline.inputs import sources
from pipeline.inputs.sources import Paths, as_list
from pipeline.preparation import FITTED, REJECTED, Preparation
from pipeline.runners.engine import Engine
from pipeline.runners.scratch import resumed
from schemas.errors import UnavailableError, UserError
from schemas.files import storage
from schemas.files.output import HOME, Output
from schemas.files.work import jobs
from schemas.format.document import FORMAT_VERSION, fingerprint
from schemas.format.manifest import (
    SPLITS,
    Manifest,
)
from schemas.terminal import quiet

CONTENTS = (*(f"{split}/part-*.tfrecord" for split in SPLITS), *FITTED, REJECTED, Manifest.FILE)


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
    living: Living | None = None,
    **settings: Any,
) -> Manifest:
    """Prepares a log for training. `settings` are the keys of `DataSettings`.

    With `overwrite="if changed"`, a folder that is made from these files and settings stays.
    `living` is for `update`.
    """
    folder, engine = storage.absolute(output), engine or Engine()
    earlier = open_earlier(reuse, extend, folder)
    chosen, layout = resolve(settings, earlier)
    patterns = {None: as_list(inputs), "valid": as_list(valid_input), "test": as_list(test_input)}
    files, left_out = sources.find(dict(patterns))
    schema = layout.schema.located(patterns[None][0] if patterns[None] else folder)
    tables = [side_tables.files_of(join) for join in schema.join]
    files, joined = side_tables.apart(files, schema) if tables else (files, [])
    engine.check_paths(folder, *(source.file.path for some in [files, *tables] for source in some))
    job = fingerprint(
        FORMAT_VERSION,
        [(source.file, source.split) for source in files],
        chosen.to_dict() | {"schema": None},  # What it says counts, and not where it lies.
        schema.to_dict(),
        [[source.file for source in table] for table in tables],
        earlier and (earlier.manifest.transform_id, earlier.extend),
        earlier and earlier.manifest.state and earlier.manifest.data_id,
        living and (living.forget_after, living.clock),
    )
    if overwrite == "if changed" and _holds(folder, job):
        return Manifest.load(folder)
    with Output(folder, job, CONTENTS, bool(overwrite)) as out:
        if not out.drafted:
            scratch = resumed(out, retries=not engine.local)
            engine.check_sharing(scratch, files[0].file.path)
            schema = side_tables.resolved(schema, tables, files)
            preparation = Preparation(
                chosen, schema, tables, earlier, living, engine, scratch, out.draft
            )
            preparation.run(files, left_out + joined, job, patterns[None]).save(out.draft)
        out.publish()
    return Manifest.load(folder)


def _holds(folder: str, job: str) -> bool:
    try:
        manifest = Manifest.load(folder)
        manifest.verify(folder)
        manifest.verify_shards(folder)
    except UnavailableError:
        raise
    except UserError:
        return False
    return manifest.data_id == job and job not in jobs(f"{folder}/{HOME}")  # Nor half published.
