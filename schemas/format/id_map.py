"""How the ids of an extended table relate to those of the table that it grew from."""

import dataclasses
import io
from typing import Self

import numpy as np
from numpy.typing import NDArray

from schemas.errors import UserError
from schemas.files import storage
from schemas.format.manifest import Manifest

ORIGINS = "origins.npy"  # For each token that --extend has ever added, the OOV id that it had.


@dataclasses.dataclass(frozen=True)
class IdMap:
    """The first `old_rows` ids mean the same in both tables. Each later one has an origin."""

    old_rows: int
    origins: NDArray[np.integer]

    @classmethod
    def between(cls, old: Manifest, new: Manifest, folder: str, run: str) -> Self:
        """From the data that `run` trained on to the prepared `folder`, which `new` describes."""
        if old.transform_id not in (new.transform_id, *new.ancestors):
            raise UserError(
                f"{folder} has other vocabularies than the run {run}; prepare its log again, "
                "with --reuse or --extend of the folder that this run trained on"
            )
        added = new.table_rows - old.table_rows
        return cls(old.table_rows, _stored(folder)[-added:] if added else np.zeros(0, np.int32))

    @property
    def added(self) -> int:
        return len(self.origins)

    @property
    def to_old(self) -> NDArray[np.integer]:
        """The old id of every new one."""
        return np.concatenate([np.arange(self.old_rows), self.origins])

    def save(self, earlier: str, folder: str) -> None:
        """Stores the origins in a prepared folder, after those of the one that it extends."""
        with storage.writing(f"{folder}/{ORIGINS}") as path, open(path, "wb") as file:
            np.save(file, np.concatenate([_stored(earlier), self.origins]))


def _stored(folder: str) -> NDArray[np.integer]:
    path = f"{folder}/{ORIGINS}"
    return (
        np.load(io.BytesIO(storage.read(path))) if storage.is_file(path) else np.zeros(0, "int32")
    )
