"""A raw column, in the terms that the readers and the export need.

Each kind of feature says what its columns are, so code that reads cells knows only these terms.
"""

import dataclasses
import functools
import re
from typing import Literal

from schemas.format import tidying

Holds = Literal["token", "number", "seconds"]


@dataclasses.dataclass(frozen=True)
class Column:
    """A cell holds one value or, if `items` is not 0, a list or a vector with room for so many."""

    name: str
    holds: Holds
    missing: tuple[str, ...] = ()
    format: str | None = None  # Of a time.
    lowercase: bool = False
    tidying: int = tidying.NEWEST

    items: int = 0
    separator: str = ""
    keeps_last: bool = False
    splits_items: bool = False  # Whether an item that holds the separator is several items.
    weights: str | None = None  # The column with a weight for each item.
    weight_separator: str | None = None  # Or what joins each item to its own weight.

    follows: str = ""  # Of a history or a sequence: its first column, with which this one lines up.
    depth: int = 0  # If each of its items is a list itself, the room in that.
    built: bool = False  # Whether it is made from earlier rows.

    @property
    def key(self) -> str:
        """Its name in a table of typed rows."""
        return f"{self.holds}/{self.name}"

    @property
    def weights_key(self) -> str:
        return f"weights/{self.name}"

    @property
    def ids_key(self) -> str:
        """Of a history that is built, which comes with its tokens looked up."""
        return f"ids/{self.name}"

    @property
    def of_item(self) -> "Column":
        """How each item is read, where that is a list."""
        return dataclasses.replace(self, items=self.depth, depth=0, splits_items=True)

    @property
    def width(self) -> int:
        return (self.items or 1) * (self.depth or 1)

    @property
    def weighted(self) -> bool:
        return bool(self.weights or self.weight_separator)

    @property
    def weighted_item(self) -> str:
        """The pattern of an item that carries its weight, like `sale:0.5`."""
        joint = re.escape(self.weight_separator or "")
        return rf"(?s)^(?P<item>.*){joint} *(?P<weight>{tidying.NUMBER}) *$"

    @functools.cached_property
    def missing_numbers(self) -> list[float]:
        """The missing markers that are numbers, which match however the number is written."""
        number = re.compile(rf"{tidying.NUMBER}|[+-]?inf(inity)?", re.IGNORECASE | re.ASCII)
        return [float(marker) for marker in self.missing if number.fullmatch(marker)]
