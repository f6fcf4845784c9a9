"""manifest.json, which describes a prepared folder."""

import functools
import os
from collections.abc import Iterable, Sequence
from typing import Any, Self

from pydantic import Field

from schemas.errors import UserError
from schemas.format.document import Document
from schemas.format.layout import Layout
from schemas.schema import SPELLING, Schema
from schemas.settings import DataSettings
from schemas.validation import Settings

SPLITS = ("train", "valid", "test")
TRANSFORM, METADATA = "transform_fn", "transformed_metadata"  # tf.Transform's own layout.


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
