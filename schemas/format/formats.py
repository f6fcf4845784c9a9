"""What was decided once, from the training input, about how its cells are written."""

import dataclasses
from typing import Literal

from pydantic import Field

from schemas.columns import Column
from schemas.format import tidying
from schemas.validation import Settings


class Formats(Settings):
    """Whatever the schema declares wins over these. The defaults are those of format version 1."""

    tidying: int = 1
    times: dict[str, str] = Field(default_factory=dict)  # Each time column's format.
    decimal: Literal[".", ","] | None = None
    whole_items: tuple[str, ...] = ()  # The lists whose items hold the separator themselves.

    def apply(self, column: Column) -> Column:
        whole = column.built or column.name in self.whole_items
        splits = self.tidying > 1 and column.holds == "token" and not whole
        return dataclasses.replace(
            column,
            format=column.format or self.times.get(column.name),
            tidying=self.tidying,
            splits_items=splits,
        )


UNDECIDED = Formats(tidying=tidying.NEWEST)
