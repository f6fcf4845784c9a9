"""The JSON files that describe a prepared folder and a run."""

import functools
import hashlib
import json
import os
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, Self

from pydantic import Field

from schemas.errors import UserError
from schemas.files import storage
from schemas.format.layout import Layout
from schemas.schema import SPELLING, Schema
from schemas.settings import DataSettings
from schemas.validation import Settings

FORMAT_VERSION = 1
SPLITS = ("train", "valid", "test")
TRANSFORM, METADATA = "transform_fn", "transformed_metadata"  # tf.Transform's own layout.
EXPORT_EXTRAS = "assets.extra"
ORIGINS = "origins.npy"  # The OOV id that each token appended by --extend had before.


def fingerprint(*parts: Any) -> str:
    """A short digest of plain values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


class Document(Settings):
    """A versioned JSON file that describes its folder."""

    FILE: ClassVar[str]
    FOLDER: ClassVar[str]

    format_version: int = FORMAT_VERSION

    @classmethod
    def load(cls, folder: str) -> Self:
        path = f"{folder}/{cls.FILE}"
        if not storage.is_file(path):
            raise UserError(f"{folder} is not a finished {cls.FOLDER}: it has no {cls.FILE}")
        try:
            document = json.loads(storage.read(path))
            version = int(document["format_version"])
        except (ValueError, KeyError, TypeError):
            raise UserError(f"{path} is damaged, or was not written by beamctr") from None
        if version > FORMAT_VERSION:
            raise UserError(
                f"{folder} has format version {version}, from a newer release of beamctr; "
                f"this one reads versions up to {FORMAT_VERSION}"
            )
        return cls.parse(document, path)

    def save(self, folder: str) -> None:
        storage.write(f"{folder}/{self.FILE}", json.dumps(self.to_dict(), indent=1) + "\n")


class Shard(Settings):
    """A TFRecord file, relative to the prepared folder."""

    path: str
    rows: int
    size: int


class Totals(Settings):
    """A split's clicks, and the sample weight of all its rows and of its clicks."""

    clicks: int
    weight: float
    click_weight: float

    @classmethod
    def sum(cls, parts: Iterable[Sequence[float]]) -> Self:
        sums = map(sum, zip((0, 0, 0), *parts, strict=True))
        return cls.model_validate(dict(zip(cls.model_fields, sums, strict=True)))


class Rates(Settings):
    """The shares of a column's cells that are missing and out of vocabulary."""

    missing: float
    oov: float | None = None
    added: float = 0.0  # Of tokens that were out of it until --extend made this folder.


class Manifest(Document):
    """manifest.json: what a prepared folder holds. It is written last, so it marks one as done."""

    FILE = "manifest.json"
    FOLDER = "prepared folder"

    rows: dict[str, int]
    thinned_rows: int
    totals: dict[str, Totals]
    shards: dict[str, tuple[Shard, ...]]
    fields: tuple[dict[str, Any], ...]
    numbers: tuple[str, ...]
    table_rows: int
    vocabulary_sizes: dict[str, int]
    rates: dict[str, dict[str, Rates]]
    data_id: str
    transform_id: str
    ancestors: tuple[str, ...] = ()  # The transforms that this one extends.
    inputs: tuple[str, ...]
    settings: DataSettings
    log_schema: Schema = Field(alias="schema")

    @functools.cached_property
    def layout(self) -> Layout:
        return Layout(self.log_schema, self.settings)

    def reading_schema(self, name: str | os.PathLike[str] | None) -> Schema:
        """The fitted schema, or a named one that describes the same log written otherwise."""
        if name is None:
            return self.log_schema
        schema = self.settings.model_copy(update={"schema_name": os.fspath(name)}).load_schema()
        if not schema.means(self.log_schema):
            keys = ", ".join(sorted(SPELLING))
            raise UserError(f"{name} may differ from the fitted schema only in {keys}")
        return schema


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

    def data(self, folder: str) -> Manifest:
        """The manifest of the data that this run trained on, which its export carries."""
        return Manifest.load(f"{folder}/{self.export}/{EXPORT_EXTRAS}")
