"""Divides rows among tasks by a key, so that each task holds a bounded share."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline.columns.arrays import text_buffers
from pipeline.seeded import mix

PARTITION_ROWS = 2_500_000
MAX_PARTITIONS = 2**16 - 1


def needed(rows: int) -> int:
    """How many partitions this many rows take."""
    return min(MAX_PARTITIONS, 1 + rows // PARTITION_ROWS)


def of_tokens(tokens: pa.Array, parts: int) -> NDArray[np.uint16]:
    """A partition number for each token."""
    offsets, data = text_buffers(tokens)
    # Neighbouring bytes are multiplied, so that long tokens with one prefix still spread.
    terms = np.append(data, np.uint8(0)).astype(np.uint32) + np.uint32(0x9E3779B9)
    following = np.roll(terms, -1)
    following[offsets[1:] - 1] = 1
    terms *= terms * following
    terms[-1] = 0  # The spare byte, at which empty tokens at the end start.
    sums = np.add.reduceat(terms, offsets[:-1], dtype=np.uint32) * (np.diff(offsets) > 0)
    return (mix(sums, 0) % np.uint64(parts)).astype(np.uint16)
