"""What the read stage needs of each form of file."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline.columns.faults import Faults
from pipeline.columns.wanted import Wanted


class Records(NamedTuple):
    """Every record of a block. `table` has the raw cells of those that `fit` the file's form."""

    table: pa.Table
    fit: NDArray[np.bool_]
    lines: NDArray[np.int64]  # Each record's line, or its row in a Parquet file.
    faults: Faults  # Of the table's rows.
    text: Callable[[int], str | None]  # A record as it is written, by its position.
    problem: Callable[[int], str]  # Why a record does not fit.


class Form(Protocol):
    """How a table is written. Blocks of equal forms can be parsed as one chunk."""

    @property
    def width(self) -> int:
        """How many columns the table has."""

    @property
    def decimal(self) -> str | None:
        """The decimal sign that its first rows show."""

    def quickly(self, data: Any, wanted: Wanted) -> pa.Table | None:
        """A block's raw columns, under the schema's names, if nothing about it is untidy."""

    def carefully(self, data: Any, line: int, wanted: Wanted) -> Records:
        """The same for any block, whose first line or row has the number `line`."""
