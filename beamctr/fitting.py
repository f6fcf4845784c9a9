"""From a log or a table to a model in one call, and back from a folder to a model."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import pyarrow.parquet

import beamctr
from pipeline import summary
from pipeline.drafting.draft import draft
from pipeline.inputs.sources import Paths, as_list
from pipeline.read.in_memory import as_table
from schemas.errors import UserError
from schemas.files import storage
from schemas.format.run import Run
from schemas.settings import DataSettings, data_section, read_config
from schemas.terminal import quiet
from schemas.terminal.progress import watched
from trainer.config import Config, merge

if TYPE_CHECKING:
    from pipeline.predictor import Predictor

Path = str | os.PathLike[str]

SCHEMA, DATA = "schema.yaml", "data"


def load(folder: Path, schema: Path | None = None) -> "Predictor":
    """The model of a run's folder, or of a bare export."""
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
    temporary = tempfile.mkdtemp(prefix="beamctr-")
    try:
        with tempfile.TemporaryDirectory(prefix="beamctr-") as tables:
            fit_folder(
                _as_paths(rows, f"{tables}/the table"),
                output or temporary,
                label=label,
                valid_input=_as_paths(valid_input, f"{tables}/the validation table"),
                test_input=_as_paths(test_input, f"{tables}/the test table"),
                progress=watched() if progress is None else progress,
                **settings,
            )
        model = load(output or temporary)
    except BaseException:
        shutil.rmtree(temporary)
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

    `settings` are those of `prepare` and of `train`; they name a `schema` if there is no `label`.
    """
    folder, config = storage.absolute(output), os.fspath(config) if config else None
    preparing, training = _divide(settings)
    preparing = data_section(config) | preparing
    if (label is None) != ("schema" in preparing):
        raise UserError("give either the label, to have a schema drafted, or a schema")
    DataSettings.parse(preparing, "settings")
    training = merge({k: v for k, v in read_config(config).items() if k != "data"}, training)
    if not callable(training.get("model")):
        Config.check(training, config or "settings")
    if storage.is_file(f"{folder}/{Run.FILE}") and not overwrite:
        raise UserError(f"{folder} holds a finished result; --overwrite replaces it")

    from pipeline.runners.engine import Engine

    engine = Engine(beam_flags, progress)
    if label is not None:
        text = draft(as_list(log), str(label), encoding=encoding, positive=positive)
        preparing["schema"] = _save_draft(text, folder, overwrite)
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


def _as_paths(rows: Any, file: str) -> Paths:
    """Paths as they are, and a table as a Parquet file, for Beam's tasks to read."""
    several = rows if isinstance(rows, list | tuple) else [rows]
    if all(isinstance(one, str | os.PathLike) for one in several):
        return as_list(several)
    pyarrow.parquet.write_table(as_table(rows), file, row_group_size=100_000)
    return file


def _divide(settings: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings of `prepare`, and those of `train`. Both take the seed."""
    keys = set(DataSettings().to_dict())
    if not isinstance(settings.get("numbers"), dict):  # Each has a setting of this name.
        keys.remove("numbers")
    preparing = {k: v for k, v in settings.items() if k in keys and v is not None}
    if "schema" in preparing:
        preparing["schema"] = os.fspath(preparing["schema"])
    return preparing, {k: v for k, v in settings.items() if k not in keys - {"seed"}}


def _save_draft(text: str, folder: str, overwrite: bool) -> str:
    path = f"{folder}/{SCHEMA}"
    if storage.is_file(path) and storage.read(path) != text.encode():
        if not overwrite:
            raise UserError(
                f"{path} differs from the new draft; pass it as --schema in place of --label, "
                "or --overwrite to replace it"
            )
        storage.copy(path, f"{folder}/schema.previous.yaml")  # It may hold the user's edits.
    storage.write(path, text)
    return path
