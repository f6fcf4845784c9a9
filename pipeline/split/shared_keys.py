"""Counts the validation and test rows whose key is also that of a training row."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline import seeded
from pipeline.encode.graph_inputs import Columns
from pipeline.seeded import Hashes
from pipeline.split.assign import THINNED, TRAIN


def of_chunk(table: Columns, splits: NDArray[np.int8]) -> tuple[pa.Table, Hashes]:
    """A chunk's keys, which it holds as hashes, and what to regroup them by."""
    keys = np.asarray(table["key"]) if "key" in table else np.zeros(len(splits), np.int64)
    kept = (keys != 0) & (splits != THINNED)
    return pa.table({"key": keys[kept], "trains": splits[kept] == TRAIN}), seeded.mix(keys[kept], 0)


def count(_part: int, keys: pa.Table) -> int:
    hashes, trains = np.asarray(keys["key"]), np.asarray(keys["trains"])
    return int(pc.is_in(hashes[~trains], pa.array(hashes[trains])).true_count)
