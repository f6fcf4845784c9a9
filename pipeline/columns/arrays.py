"""Views of Arrow arrays, for NumPy."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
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


def all_bytes(text: pa.Array) -> bytes:
    """A string array's data, in which a search is far quicker than one in each value."""
    data = text.buffers()[2]
    return data.to_pybytes() if data else b""


def matches(text: pa.Array, pattern: str) -> NDArray[np.bool_]:
    return as_mask(pc.match_substring_regex(text, pattern))


def distinct(cells: Any) -> tuple[pa.Array, NDArray[np.int32]]:
    """A column's distinct values, null among them, and each row's index into them."""
    if pa.types.is_dictionary(cells.type) or pa.types.is_null(cells.type):
        cells = cells.cast(getattr(cells.type, "value_type", pa.string()))
    if isinstance(kind := cells.type, pa.BaseExtensionType):
        values, indices = distinct(whole(cells).storage)
        return pa.ExtensionArray.from_storage(kind, values), indices
    encoded = pc.dictionary_encode(cells, null_encoding="encode")
    parts = getattr(encoded, "chunks", [encoded]) or [whole(encoded)]  # They share a dictionary.
    return parts[0].dictionary, np.concatenate([part.indices.to_numpy() for part in parts])


def any_per_row(flags: NDArray[np.bool_], lengths: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Whether each row of a column of lists has a flagged item."""
    rows = np.searchsorted(np.cumsum(lengths), np.flatnonzero(flags), "right")
    return np.bincount(rows, minlength=len(lengths)) > 0


def counting_up(lengths: NDArray[np.integer]) -> NDArray[np.int64]:
    """Each item's position in its list, for lists of these lengths."""
    return np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)


def by_name(table: pa.Table) -> dict[str, Any]:
    return dict(zip(table.column_names, table.columns, strict=True))


def one_batch(table: pa.Table) -> pa.RecordBatch:
    (batch,) = table.combine_chunks().to_batches() or [pa.RecordBatch.from_pylist([], table.schema)]
    return batch
