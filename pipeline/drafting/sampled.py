"""One column of a sample, and a guess at what it is."""

import dataclasses
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline.columns.arrays import as_mask, distinct, matches, whole

Floats = NDArray[np.float64]

MOSTLY = 0.9
MOST_MARKERS = 20


@dataclasses.dataclass(frozen=True)
class Guess:
    """A column's kind of feature and its keys, or no kind if it is left out; and the reason."""

    kind: str | None
    comment: str
    options: dict[str, Any] = dataclasses.field(default_factory=dict)
    role: str | None = None  # "key" or "time", if it could serve as that.
    times: tuple[float, int] = (0, 0)  # The seconds that its times span, and how many differ.


class Sampled:
    """A column's distinct `text`, with the `rows` and the `clicks` of each present value."""

    def __init__(
        self, name: str, cells: Any, missing: list[str], clicked: NDArray[np.bool_]
    ) -> None:
        cells = whole(cells)
        self.name, self.clicked = name, clicked
        self.present = ~as_mask(pc.is_in(cells, pa.array(["", *missing])))
        self.text, self.indices = distinct(cells.filter(self.present))
        self.rows = np.bincount(self.indices, minlength=len(self.text))
        self.clicks = np.bincount(self.indices, clicked[self.present], len(self.text))

    def share(self, values: NDArray[np.bool_]) -> float:
        """The share of the present rows that have one of these values."""
        return float(self.rows[values].sum() / max(1, int(self.rows.sum())))

    def markers(self, values: Floats) -> dict[str, Any] | None:
        """The `missing` key for the values that were not read, or None if they are too many."""
        unread = np.isinf(values)
        words = unread.sum() <= 3 and not matches(self.text, r"[1-9]")[unread].any()
        if not np.isfinite(values).any() or self.share(unread) > (MOSTLY if words else 0.02):
            return None
        if not unread.any():
            return {}
        commonest = np.flatnonzero(unread)[np.argsort(-self.rows[unread], kind="stable")]
        return {"missing": self.text.take(commonest[:MOST_MARKERS]).to_pylist()}

    @property
    def facts(self) -> str:
        missing = 1 - self.present.mean()
        return f"{len(self.text):,} distinct" + (f", {missing:.0%} missing" if missing else "")
