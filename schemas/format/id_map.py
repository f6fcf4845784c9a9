"""How the ids of a table relate to those of the table that it grew from."""

import dataclasses
import io
from typing import Self

import numpy as np
from numpy.typing import NDArray

from schemas.errors import UserError
from schemas.files import storage
from schemas.format.manifest import Manifest

ORIGINS = "origins.npy"  # For each token that --extend has ever added, the OOV id that it had.
RENEWED = "renewed.npy"  # The ids and the origins of the tokens that one update has added.

Ids = NDArray[np.integer]


@dataclasses.dataclass(frozen=True)
class IdMap:
    """Of the new table's `rows`, `ids` have new tokens, which used to have the OOV ids `origins`.

    Every other id that is in use means the same in both tables.
    """

    rows: int
    ids: Ids
    origins: Ids

    @classmethod
    def between(cls, old: Manifest, new: Manifest, folder: str, run: str) -> Self:
        """From the data that `run` trained on to the prepared `folder`, which `new` describes."""
        if old.transform_id == new.renews:
            return cls.renewed(new, folder)
        if old.transform_id not in (new.transform_id, *new.ancestors):
            raise UserError(
                f"{folder} has other vocabularies than the run {run}; prepare its log again, "
                "with --reuse or --extend of the folder that this run trained on"
            )
        ids = np.arange(old.table_rows, new.table_rows)
        return cls(new.table_rows, ids, _load(f"{folder}/{ORIGINS}")[-len(ids) :][: len(ids)])

    @classmethod
    def renewed(cls, manifest: Manifest, folder: str) -> Self:
        """From the day before, to one that `update` has prepared."""
        return cls(manifest.table_rows, *_load(f"{folder}/{RENEWED}").reshape(2, -1))

    @property
    def to_old(self) -> Ids:
        """The old id of every new one."""
        old = np.arange(self.rows)
        old[self.ids] = self.origins
        return old

    def save_extended(self, earlier: str, folder: str) -> None:
        """Stores the origins in a prepared folder, after those of the one that it extends."""
        _save(f"{folder}/{ORIGINS}", np.concatenate([_load(f"{earlier}/{ORIGINS}"), self.origins]))

    def save_renewed(self, folder: str) -> None:
        _save(f"{folder}/{RENEWED}", np.array([self.ids, self.origins], np.int32))


def _load(path: str) -> Ids:
    if not storage.is_file(path):
        return np.zeros(0, np.int32)
    return np.load(io.BytesIO(storage.read(path)))


def _save(path: str, ids: Ids) -> None:
    with storage.writing(path) as draft, open(draft, "wb") as file:
        np.save(file, ids)
