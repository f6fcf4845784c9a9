"""metrics.json, which describes a finished run."""

import os
import re
from typing import Any

from schemas.errors import UserError
from schemas.files import storage
from schemas.files.output import SAVED_MODEL
from schemas.format.document import Document
from schemas.format.ledger import RUNS, Ledger
from schemas.format.manifest import VOCABULARY, Manifest
from schemas.validation import Settings

EXPORT_EXTRAS = "assets.extra"


class Trial(Settings):
    """A run of the default search, with its validation metrics at the epoch it would export."""

    settings: dict[str, Any]
    epoch: int | None = None  # Where its loss was lowest.
    step: int | None = None
    logloss: float | None = None
    auc: float | None = None
    seconds: float = 0.0
    chosen: bool = False

    def __str__(self) -> str:
        tried = ", ".join(f"{key} {value}" for key, value in self.settings.items())
        return f"{tried}: " + (
            "diverged" if self.logloss is None else f"log loss {self.logloss:.4f}"
        )


class Ancestor(Settings):
    """A run in a line of warm starts, with its parent's metrics on its training rows."""

    run: str
    inputs: tuple[str, ...]  # The first few.
    more_inputs: int
    rows: int
    before: dict[str, Any] | None


class Run(Document):
    """metrics.json: how a training run did. It is written last, so it marks a finished run."""

    FILE = "metrics.json"
    FOLDER = "run"

    model: str
    valid: dict[str, Any] | None
    test: dict[str, Any] | None
    train_seconds: float
    rows_per_second: float
    steps: int
    checkpoint: str  # Of the exported weights, relative to the run folder.
    export: str
    search: tuple[Trial, ...] = ()
    parent: dict[str, dict[str, Any]] | None = None  # Its metrics on each of this run's splits.
    lineage: tuple[Ancestor, ...] = ()  # Of a warm start: this run, its parent, and so on.

    @classmethod
    def locate(cls, folder: str | os.PathLike[str]) -> str:
        """A store stands for the run of its live version."""
        folder = storage.absolute(folder)
        if storage.is_file(f"{folder}/{Ledger.FILE}"):
            folder = f"{folder}/{RUNS}/{Ledger.load(folder).require_live(folder).run}"
        return super().locate(folder)

    @property
    def exported_step(self) -> int:
        return int(re.sub(r"\D", "", self.checkpoint))

    def data(self, folder: str) -> Manifest:
        """The manifest of the data that this run trained on, which its export carries."""
        return Manifest.load(f"{folder}/{self.export}/{EXPORT_EXTRAS}")


def find_export(folder: str) -> str:
    """The SavedModel that a folder stands for: a run's, itself, or its highest version."""
    if storage.is_file(f"{folder}/{Run.FILE}"):
        return f"{folder}/{Run.load(folder).export}"
    found = re.compile(rf"(\d+/)?{SAVED_MODEL}").fullmatch
    if exports := [match[1] or "" for match in map(found, storage.names(folder)) if match]:
        return f"{folder}/{exports[-1]}".rstrip("/")
    raise UserError(f"{folder} is not a finished run or an export: it has no {Run.FILE}")


def verified(export: str) -> Manifest:
    """The manifest that an export carries, once its files are known to be whole."""
    manifest = Manifest.load(f"{export}/{EXPORT_EXTRAS}")
    manifest.verify(export, f"assets/{VOCABULARY}")
    return manifest
