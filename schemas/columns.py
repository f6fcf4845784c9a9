"""A raw column, in the terms that the readers and the export need.

Each kind of feature says what its columns are, so code that reads cells knows only these terms.
"""

import dataclasses
import re
from typing import Literal

Holds = Literal["token", "number", "seconds"]


@dataclasses.dataclass(frozen=True)
class Column:
    """A cell holds one value or, if `items` is not 0, a list or a vector with room for so many."""

    name: str
    holds: Holds
    missing: tuple[str, ...] = ()
    items: int = 0
    separator: str = ""
    weights: str | None = None  # The column with a weight for each item.
    format: str | None = None

    @property
    def key(self) -> str:
        """Its name in a table of typed rows."""
        return f"{self.holds}/{self.name}"

    @property
    def weights_key(self) -> str:
        return f"weights/{self.name}"

    @property
    def width(self) -> int:
        return self.items or 1

    @property
    def missing_numbers(self) -> list[float]:
        """The missing markers that are numbers, which match however the number is written."""
        return [float(one) for one in self.missing if re.fullmatch(r"[+-]?\d+\.?\d*", one)]
