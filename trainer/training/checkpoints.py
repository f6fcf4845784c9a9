"""Checkpoints: one NumPy archive of every variable, with the loop's state as JSON.

A single file appears whole or not at all on every kind of storage, and carries checksums.
"""

import contextlib
import errno
import json
import re
import zipfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from schemas.errors import UserError
from schemas.files import storage
from schemas.format.id_map import IdMap
from trainer.training.step import Learner

KEPT = 5
STATE = "state.json"
_DAMAGE = EOFError, KeyError, RuntimeError, ValueError, zipfile.BadZipFile


def name(step: int) -> str:
    return f"checkpoints/step-{step:09}.npz"


def steps(folder: str) -> list[int]:
    """The steps that a run folder has checkpoints of."""
    files = storage.names(f"{folder}/checkpoints")
    return [int(match[1]) for file in files if (match := re.fullmatch(r"step-(\d{9})\.npz", file))]


def save(path: str, variables: dict[str, tf.Variable], state: dict[str, Any]) -> None:
    with storage.writing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        archive.writestr(STATE, json.dumps(state))
        for key, variable in variables.items():  # One at a time, since a table may be large.
            with archive.open(f"{key}.npy", "w", force_zip64=True) as file:
                np.save(file, variable.numpy())


@contextlib.contextmanager
def _opened(path: str) -> Iterator[Any]:
    try:
        with storage.reader(path) as file, np.load(file) as archive:
            yield archive
    except (OSError, *_DAMAGE) as error:
        raise UserError(f"the checkpoint {path} is missing or damaged: {error}") from None


def whole_state(path: str) -> dict[str, Any] | None:
    """The loop's state in a checkpoint, if every part of the file passes its checksum."""
    try:
        with storage.reader(path) as file, zipfile.ZipFile(file) as archive:
            return None if archive.testzip() else json.loads(archive.read(STATE))
    except _DAMAGE:
        return None
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.EINVAL):  # A bad offset gives the second.
            raise
        return None


def restore(path: str, learner: Learner, id_map: IdMap | None = None) -> dict[str, Any]:
    """Loads every variable, and returns the loop's state.

    `id_map` relates the checkpoint's ids to the learner's, if tokens have been added since.
    """
    variables = learner.variables
    new: dict[str, Any] = {}
    with _opened(path) as archive:
        if set(archive.files) != {STATE, *variables}:
            raise _mismatch(path)
        if id_map and len(id_map.ids):
            for table in learner.network.tables.values():
                new |= table.new_rows(archive, id_map)
        for key, variable in variables.items():
            values = archive[key]
            if id_map and key in new:
                values = np.pad(values, [(0, id_map.rows - len(values)), (0, 0)])
                values[id_map.ids] = new[key]
            if values.shape != tuple(variable.shape):
                raise _mismatch(path)
            for copy in getattr(variable, "values", [variable]):
                copy.assign(values)
        state: dict[str, Any] = json.loads(archive[STATE])
    return state


def _mismatch(path: str) -> UserError:
    return UserError(f"{path} is of another model; its layers and optimizers must stay the same")
