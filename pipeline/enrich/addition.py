"""What joins, counts and histories have in common: rows ask by key, and events answer.

A Beam job brings each key's questions and events together, and `Predictor` holds all the events in
memory. Both call the methods of `Addition`, so they give the same columns.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline import seeded
from pipeline.columns.arrays import as_mask
from pipeline.encode.graph_inputs import Columns, Lookup, token_column
from pipeline.seeded import Hashes

Places = NDArray[np.integer]
Lanes = NDArray[np.int8]

NO_KEY = 0
# A row's lane says whose events it may see. Without a time, training rows are dealt into folds.
STORED, FIRST_FOLD, FOLDS = 0, 1, 10
TRAINING, VALIDATION, TESTING = range(FIRST_FOLD + FOLDS, FIRST_FOLD + FOLDS + 3)


def seen_from(lane: int, lanes: Lanes) -> NDArray[np.bool_]:
    """A row sees its own split and those before it, and one in a fold sees the other folds."""
    return lanes <= lane if lane >= TRAINING else (lanes != lane) & (lanes < TRAINING)


class Rows(NamedTuple):
    """Typed rows. Those that are `labelled` are events too, for the rows that come after them."""

    columns: Columns
    lanes: Lanes
    labelled: bool = False

    @classmethod
    def new(cls, columns: Columns, count: int) -> "Rows":
        """Rows to score, which see all earlier events."""
        return cls(columns, np.full(count, TESTING, np.int8))


def keys_of(columns: Columns, names: Iterable[str], salt: int = 0) -> Hashes:
    """A hash of each row's tokens in these columns, or NO_KEY if one of them is missing."""
    keys: Any = np.uint64(salt)
    blank: Any = False
    for name in names:
        text, indices = token_column(columns[f"token/{name}"])
        keys = seeded.mix(keys + seeded.token_hashes(text).take(indices[:, 0]), 0)
        blank = blank | as_mask(pc.equal(text, "")).take(indices[:, 0])
    return np.where(blank, np.uint64(NO_KEY), keys)


class Addition(Protocol):
    """One entry of a schema. Its tables of questions and of events have a column `key`."""

    @property
    def name(self) -> str: ...

    @property
    def load(self) -> float:
        """How many rows of a shuffle one of its answers counts for."""

    @property
    def questions_per_row(self) -> int: ...

    def ask(self, rows: Rows) -> tuple[pa.Table, Places]:
        """The rows' questions, which may be events too, and what `spread` needs of them."""

    def index(self, table: pa.Table, lookup: Lookup) -> Any:
        """The events in a table, ready to be asked. It has them as `events`."""

    def answer(self, indexes: Sequence[Any], questions: pa.Table) -> pa.Table:
        """A row for each question, from indexes in the order in which they were made."""

    def spread(self, answers: pa.Table, places: Places) -> Columns:
        """The rows' new typed columns."""

    def kept(self, index: Any, since: float) -> pa.Table:
        """The events to store, from which any row from that time on can be answered."""
