"""Which columns rows are read for, and how."""

import dataclasses
import functools

import pyarrow as pa

from schemas.columns import Column
from schemas.format.formats import UNDECIDED, Formats
from schemas.schema import Schema


@dataclasses.dataclass(frozen=True)
class Wanted:
    """The columns of training, which needs labels, or of scoring, which may group its rows."""

    schema: Schema
    training: bool
    formats: Formats = UNDECIDED
    by_time: bool = False
    group_by: str | None = None
    drafting: bool = False  # Then any column may turn out to hold lists.

    @functools.cached_property
    def features(self) -> list[Column]:
        return [self.formats.apply(column) for column in self.schema.inputs]

    @functools.cached_property
    def time(self) -> Column | None:
        """The column that orders the rows, if they are split by it."""
        column = self.schema.time_column if self.by_time else None
        return column and self.formats.apply(column)

    @functools.cached_property
    def required(self) -> list[str]:
        if not self.training:
            return self.schema.input_columns + ([self.group_by] if self.group_by else [])
        schema = self.schema
        roles = [*schema.label_columns, schema.weight, schema.group, self.time and self.time.name]
        return list(dict.fromkeys([name for name in roles if name] + schema.input_columns))

    @functools.cached_property
    def names(self) -> list[str]:
        """All that are read where a table has them."""
        key = [self.schema.key] if self.schema.key else []
        return list(dict.fromkeys([*self.schema.label_columns, *self.required, *key]))

    def decimal(self, of_file: str | None = None) -> str | None:
        """The schema's decimal sign, or else the one that a file shows, or else training's."""
        return self.schema.decimal or of_file or self.formats.decimal

    def types(self, decimal: str | None) -> dict[str, pa.DataType]:
        """The type to parse each column's text as. Text serves for all, and floats are quicker."""
        schema, types = self.schema, dict.fromkeys(self.names, pa.string())
        roles = {schema.key, schema.group, self.group_by, self.time and self.time.name}
        for column in self.features if decimal != "," else ():
            if column.holds == "number" and not column.items and column.name not in roles:
                types[column.name] = pa.float32()
        return types
