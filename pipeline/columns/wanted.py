"""Which columns rows are read for, and how."""

import dataclasses
import functools
from typing import Any, Self

import pyarrow as pa

from schemas.columns import Column
from schemas.format.formats import UNDECIDED, Formats
from schemas.labels import Label
from schemas.past import Past
from schemas.schema import Schema
from schemas.tables import Join, Spelling


@dataclasses.dataclass(frozen=True)
class Wanted:
    """The columns of training, which needs labels, or of scoring, which may group its rows."""

    schema: Schema
    training: bool
    formats: Formats = UNDECIDED
    by_time: bool = False
    group_by: str | None = None
    drafting: bool = False  # Then any column may turn out to hold lists.
    side: Join | None = None  # If the rows are those of this join's table.
    extras: tuple[str, ...] = ()  # Columns to carry along as tokens, with labelled rows.
    sought: tuple[str, ...] = ()  # Further columns, to find out whether a table has them.

    @classmethod
    def of_table(cls, schema: Schema, join: Join, **rest: Any) -> Self:
        """For a side table. Its key tells its rows from a title, as a log's label does."""
        key = Label(column=next(iter(join.by.values())), positive=("any",))
        roles = {"only_label": key, "named_labels": {}, "key": None, "time": None}
        spelling = {name: getattr(join, name) for name in Spelling.model_fields}
        return cls(schema.model_copy(update=roles | spelling), False, side=join, **rest)

    @functools.cached_property
    def features(self) -> list[Column]:
        columns = self.schema.read
        if self.side:
            keys = [
                dataclasses.replace(self.schema.keys[a], name=b) for a, b in self.side.by.items()
            ]
            columns = keys + [column for column in columns if column.name in self.side.provides]
        return [self.formats.apply(column) for column in columns]

    @functools.cached_property
    def rules(self) -> dict[str, int]:
        """A number for each feature, which is equal for those whose cells are read alike."""
        numbers: dict[Column, int] = {}
        return {
            column.name: numbers.setdefault(dataclasses.replace(column, name=""), len(numbers))
            for column in self.features
        }

    @functools.cached_property
    def pasts(self) -> list[Past]:
        apply = self.formats.apply
        return [
            dataclasses.replace(
                one, columns=tuple(map(apply, one.columns)), times=one.times and apply(one.times)
            )
            for one in self.schema.pasts
        ]

    @functools.cached_property
    def time(self) -> Column | None:
        """The column that orders the rows, if the split or a feature goes by it."""
        column = self.schema.time_column if self.by_time or self.schema.needs_time else None
        return column and self.formats.apply(column)

    @functools.cached_property
    def essential(self) -> list[str]:
        """The columns by which a table is recognised."""
        side = self.side
        return [*side.by.values(), *side.provides] if side else self.schema.input_columns

    @functools.cached_property
    def optional(self) -> list[str]:
        """The columns that are added to the rows that lack them."""
        return [] if self.side else self.schema.added_columns

    @functools.cached_property
    def required(self) -> list[str]:
        if not self.training:
            return self.essential + ([self.group_by] if self.group_by else [])
        schema = self.schema
        time = self.time.name if self.time else None
        roles = [*schema.label_columns, schema.weight, schema.group, time]
        roles += [*schema.flags, *self.essential, *self.extras]
        return list(dict.fromkeys(filter(None, roles)))

    @functools.cached_property
    def names(self) -> list[str]:
        """All that are read where a table has them."""
        key = [self.schema.key] if self.schema.key else []
        names = [*self.schema.label_columns, *self.required, *key, *self.optional, *self.sought]
        return list(dict.fromkeys(names))

    def decimal(self, of_file: str | None = None) -> str | None:
        """The schema's decimal sign, or else the one that a file shows, or else training's."""
        return self.schema.decimal or of_file or self.formats.decimal

    def types(self, decimal: str | None) -> dict[str, pa.DataType]:
        """The type to parse each column's text as. Text serves for all, and floats are quicker."""
        schema, types = self.schema, dict.fromkeys(self.names, pa.string())
        roles = {
            schema.key,
            schema.group,
            self.group_by,
            self.time and self.time.name,
            *self.extras,
        }
        roles |= {column.name for column in self.features if column.holds == "token"}
        for column in self.features if decimal != "," else ():
            if column.holds == "number" and not column.items and column.name not in roles:
                types[column.name] = pa.float32()
        return types
