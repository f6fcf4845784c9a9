"""manifest.json, which describes a prepared folder."""

import functools
import os
from collections.abc import Iterable, Sequence
from typing import Any, Self

from pydantic import Field

from schemas.errors import UserError
from schemas.files import storage
from schemas.format.document import Document
from schemas.format.formats import Formats
from schemas.format.layout import Layout
from schemas.format.outcomes import Moments
from schemas.schema import SPELLING, Schema
from schemas.settings import DataSettings
from schemas.validation import Settings

SPLITS = ("train", "valid", "test")
TRANSFORM, METADATA = "transform_fn", "transformed_metadata"  # tf.Transform's own layout.
VOCABULARY, STATE = "vocabulary", "state"
VOCABULARY_FILE = f"{TRANSFORM}/assets/{VOCABULARY}"

Range = tuple[float, float] | None  # None for a number that is always missing.


def checksums(folder: str, names: Iterable[str]) -> dict[str, int]:
    whole = (name for name in names if not name.endswith(".partial"))
    return {name: storage.checksum(f"{folder}/{name}") for name in whole}


class Shard(Settings):
    """A file of records or of state, relative to the prepared folder."""

    path: str
    rows: int
    size: int


class Totals(Settings):
    """A split's clicks, and the sample weight of all its rows and of its clicks.

    Of several labels, the clicks are the first binary one's.
    """

    clicks: int
    weight: float
    click_weight: float
    labels: tuple[Moments, ...] = ()  # Format version 1 has none.

    @classmethod
    def sum(cls, parts: Sequence[dict[str, Any]]) -> Self:
        """Of the totals of some shards, each as `to_dict` gives it."""

        def added(keys: Iterable[str], some: Sequence[dict[str, Any]]) -> dict[str, Any]:
            return {key: sum(one[key] for one in some) for key in keys}

        by_label = zip(*(part["labels"] for part in parts), strict=True)
        moments = [added(Moments.model_fields, one) for one in by_label]
        return cls(**added(cls.model_fields.keys() - {"labels"}, parts), labels=moments)


class Rates(Settings):
    """The shares of a column's cells that are missing and out of vocabulary."""

    missing: float
    oov: float | None = None
    added: float = 0.0  # Of tokens that were out of it until --extend made this folder.
    outside: float | None = None  # Of numbers, which lie outside their range in training.


class Table(Settings):
    """A file, or a member of an archive, that was read."""

    name: str
    rows: int
    split: str | None  # Set for a ready-made split.
    digest: str  # Of its first rows and their number, whatever its name and form.
    head: str = ""  # Of its first rows alone.
    total: int = 0  # The sum of its rows' hashes in a few columns.


class LeftOut(Settings):
    """A file among the input that is no part of the log."""

    name: str
    reason: str


class Span(Settings):
    """The rows that counts and histories have taken in. Times are epoch seconds."""

    rows: int = 0
    tables: tuple[str, ...] = ()  # Their digests.
    priors: tuple[float, ...] = ()  # Each label's mean in the first training rows.
    since: float | None = None  # Earlier events are merged, so no earlier row can be answered.
    until: float | None = None  # Of the last event.
    tested_from: float | None = None  # Of the first test row.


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

    # Format version 1 has none of these.
    formats: Formats = Formats()
    ranges: tuple[Range, ...] = ()  # Of the layout's raw numbers, in training.
    tables: tuple[Table, ...] = ()
    left_out: tuple[LeftOut, ...] = ()
    notes: tuple[str, ...] = ()  # What a reader of the metrics should know about the splits.
    state: dict[str, tuple[Shard, ...]] = Field(default_factory=dict)  # Of joins and the past.
    span: Span = Span()
    unmatched: tuple[int, ...] = ()  # For each join, the rows whose key its table lacks.
    checksums: dict[str, int] = Field(default_factory=dict)  # CRC-32s; shards carry their own.
    census: tuple[Shard, ...] = ()  # If `update` made it: the counts of all recent tokens.
    renews: str | None = None  # And the transform of the day before, whose ids it may reuse.
    trained_before: tuple[str, ...] = ()  # In an export: the digests of its ancestors' tables.
    scales: tuple[Moments, ...] = ()  # Of the labels, in the rows that the transform was fitted on.

    @functools.cached_property
    def layout(self) -> Layout:
        return Layout(self.log_schema, self.settings)

    @property
    def training_tables(self) -> list[str]:
        """The digests of the tables that a model has trained on, if this is its manifest."""
        return [*self.trained_before, *(t.digest for t in self.tables if t.rows and not t.split)]

    def verify(self, folder: str, vocabulary: str = VOCABULARY_FILE) -> None:
        """Refuses a prepared folder or an export in which a file is not as it was written."""
        for name, checksum in self.checksums.items():
            path = f"{folder}/{name}"
            if not storage.is_file(path) or storage.checksum(path) != checksum:
                raise UserError(f"{path} is missing or damaged")
        path = f"{folder}/{vocabulary}"
        if not self.checksums and not (storage.is_file(path) and self._fits(storage.read(path))):
            raise UserError(f"{path} is missing or damaged")

    def verify_shards(self, folder: str, splits: Iterable[str] = SPLITS) -> None:
        """Checks each shard's size. Its records' own checksums are checked as they are read."""
        for split in splits:
            sizes = {file.path: file.size for file in storage.walk(f"{folder}/{split}")}
            for shard in self.shards[split]:
                path = f"{folder}/{shard.path}"
                if sizes.get(path) != shard.size:
                    state = "cut short or changed" if path in sizes else "missing"
                    raise UserError(f"the shard {path} is {state}; prepare the data again")

    def _fits(self, vocabulary: bytes) -> bool:
        """Without a checksum, a vocabulary file can only be checked for its number of lines."""
        return vocabulary.count(b"\n") == self.table_rows - self.layout.reserved

    def reading_schema(self, name: str | os.PathLike[str] | None) -> Schema:
        """The fitted schema, or a named one that describes the same log written otherwise."""
        if name is None:
            return self.log_schema
        schema = self.settings.model_copy(update={"schema_name": os.fspath(name)}).load_schema()
        if not schema.means(self.log_schema):
            keys = ", ".join(sorted(SPELLING))
            raise UserError(f"{name} may differ from the fitted schema only in {keys}")
        return schema.with_joins([{"provides": one.provides} for one in self.log_schema.join])
