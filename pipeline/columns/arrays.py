"""Views of Arrow arrays, for NumPy."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """A column as one array."""
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def as_mask(mask: pa.Array) -> NDArray[np.bool_]:
    """An Arrow mask without nulls, for NumPy."""
    return np.asarray(mask.to_numpy(zero_copy_only=False), bool)


def text_buffers(tokens: pa.Array) -> tuple[NDArray[np.int32], NDArray[np.uint8]]:
    """A view of a string array: where each token starts, from 0, and all their bytes."""
    _, offset_buffer, data = tokens.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32, len(tokens) + 1, 4 * tokens.offset)
    return offsets - offsets[0], np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]]
