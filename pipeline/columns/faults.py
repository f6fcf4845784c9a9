"""The cells of a table that cannot be read, and why."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Fault(NamedTuple):
    """The rows in which one column is wrong in one way. `reason` follows the cell's value."""

    rows: NDArray[np.bool_]
    column: str
    reason: str


class Faults(list[Fault]):
    def check(self, wrong: NDArray[np.bool_], column: str, reason: str) -> None:
        if wrong.any():
            self.append(Fault(wrong, column, reason))
