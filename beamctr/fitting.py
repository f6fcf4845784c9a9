"""From a log or a table to a model in one call, and back from a folder to a model."""

import contextlib
import itertools
import os
import shutil
import tempfile
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow.parquet
import yaml

import beamctr
from beamctr.settings import divide
from pipeline import summary
from pipeline.drafting.draft import draft
from pipeline.inputs.sources import Paths, as_list
from pipeline.read.in_memory import as_table
from schemas.errors import UserError
from schemas.files import storage
from schemas.format.manifest import Manifest
from schemas.format.run import Run
from schemas.schema import Schema
from schemas.settings import DataSettings, data_section, read_config
from schemas.terminal import quiet
from schemas.terminal.progress import watched
from trainer.config import Config, merge

if TYPE_CHECKING:
    from pipeline.predictor import Predictor

Path = str | os.PathLike[str]

SCHEMA, DATA = "schema.yaml", "data"


def load(folder: Path, schema: Path | None = None) -> "Predictor":
    """The model of a run's folder or a bare export, or a store's live one."""
    return beamctr.Predictor(folder, schema)


def fit(
    rows: Any,
    label: str | int | None = None,
    *,
    output: Path | None = None,
    valid_input: Any = (),
    test_input: Any = (),
    progress: bool | None = None,
    **settings: Any,
) -> "Predictor":
    """Trains a model on paths, a DataFrame or an Arrow table. The rest is as for `fit_folder`.

    Without `output`, the files last as long as the model. Progress and the drafted schema are
    shown at a terminal and in a notebook, unless `progress` says otherwise.
    """
    if not isinstance(label, str | int | np.integer | None):
        raise UserError("`label` is a column's name; for X and y apart, use beamctr.Classifier")
    temporary = tempfile.mkdtemp(prefix="beamctr-")
    folder = storage.absolute(output or temporary)
    try:
        _refuse_taken(folder, bool(settings.get("overwrite")))
        with contextlib.ExitStack() as tables:
            fit_folder(
                _as_paths(rows, folder, "the table", tables),
                output or temporary,
                label=label,
                valid_input=_as_paths(valid_input, folder, "the validation table", tables),
                test_input=_as_paths(test_input, folder, "the test table", tables),
                progress=watched() if progress is None else progress,
                **settings,
            )
        model = load(folder)
    except BaseException:
        shutil.rmtree(temporary, ignore_errors=True)
        raise
    weakref.finalize(model, shutil.rmtree, temporary, ignore_errors=True)
    return model


@quiet.quietly()
def fit_folder(
    log: Paths,
    output: Path,
    *,
    label: str | int | None = None,
    positive: Sequence[Any] = (),
    encoding: str = "utf-8",
    valid_input: Paths = (),
    test_input: Paths = (),
    config: Path | None = None,
    overwrite: bool = False,
    progress: bool = False,
    beam_flags: Sequence[str] = (),
    **settings: Any,
) -> Run:
    """Makes `output` a run's folder, with the prepared rows in `data` and any drafted schema.

    `settings` are the keys of `DataSettings` and `Config`. Without a `label`, one is `schema`.
    """
    folder, config = storage.absolute(output), os.fspath(config) if config else None
    preparing, training = divide(settings)
    preparing = data_section(config) | preparing
    if (label is None) != ("schema" in preparing):
        raise UserError("give either the label, to have a schema drafted, or a schema")
    if label is None and (np.size(positive) or encoding != "utf-8"):
        raise UserError("--positive and --encoding are for a draft; a schema has its own keys")
    given = preparing.pop("schema") if isinstance(preparing.get("schema"), Schema) else None
    DataSettings.parse(preparing, "settings")
    training = merge({k: v for k, v in read_config(config).items() if k != "data"}, training)
    if not callable(training.get("model")):
        Config.check(training, config or "settings")
    _refuse_taken(folder, overwrite)

    from pipeline.runners.engine import Engine

    engine = Engine(beam_flags, progress)
    if given:
        preparing["schema"] = _save_schema(
            yaml.safe_dump(given.beside(SCHEMA).to_dict()), folder, overwrite
        )
    if label is not None:
        text = draft(as_list(log), str(label), encoding=encoding, positive=positive)
        preparing["schema"] = _save_schema(text, folder, overwrite)
        if progress:
            print(
                text,
                f"Saved as {output}/{SCHEMA}, to edit and pass as the schema.\n",
                sep="\n",
                flush=True,
            )
    manifest = beamctr.prepare(
        log,
        f"{folder}/{DATA}",
        valid_input=valid_input,
        test_input=test_input,
        overwrite=overwrite or "if changed",
        engine=engine,
        **preparing,
    )
    if progress:
        print(summary.prepared(manifest), end="\n\n", flush=True)
    beamctr.train(f"{folder}/{DATA}", folder, overwrite=overwrite, progress=progress, **training)
    return Run.load(folder)


def _refuse_taken(folder: str, overwrite: bool) -> None:
    """Before any work, what training would find only after it."""
    if storage.is_file(folder) or storage.is_file(f"{folder}/{Manifest.FILE}"):
        raise UserError(f"{folder} is a file or a prepared folder; choose another --output")
    if storage.is_file(f"{folder}/{Run.FILE}") and not overwrite:
        raise UserError(f"{folder} holds a finished result; --overwrite replaces it")


def _as_paths(rows: Any, folder: str, name: str, cleanup: contextlib.ExitStack) -> Paths:
    """Paths as they are, and a table as a Parquet file in the run's folder, for Beam's tasks."""
    several = rows if isinstance(rows, list | tuple) else [rows]
    if all(isinstance(one, str | os.PathLike) for one in several):
        return as_list(several)
    table, path = as_table(rows), f"{folder}/.tables/{name}"
    cleanup.callback(storage.remove, path, up_to=folder)
    with storage.writing(path, durable=False) as local:
        pyarrow.parquet.write_table(table, local, row_group_size=100_000)
        # A job knows its input by size and time. With this time, the same rows resume a run.
        os.utime(local, (0, storage.checksum(local) >> 1))
    return path


def _save_schema(text: str, folder: str, overwrite: bool) -> str:
    path = f"{folder}/{SCHEMA}"
    if storage.is_file(path) and storage.read(path) != text.encode():
        if not overwrite:
            raise UserError(
                f"{path} differs from the new draft; pass it as --schema in place of --label, "
                "or --overwrite to replace it"
            )
        backups = (f"{folder}/schema.{number}.yaml" for number in itertools.count(1))
        storage.copy(path, next(itertools.filterfalse(storage.is_file, backups)))
    storage.write(path, text)
    return path
