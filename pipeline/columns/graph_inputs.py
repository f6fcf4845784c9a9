"""Lays typed rows out as the inputs of the transform graph."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline.columns.arrays import text_buffers, whole
from schemas.features import Numeric, Timestamp, TokenList
from schemas.format.layout import Field, Layout

TILE_ROWS = 2048

Arrays = dict[str, NDArray[Any]]


def token_column(column: Any) -> tuple[pa.Array, NDArray[np.signedinteger]]:
    """A column's distinct tokens, and the [rows, slots] indices into them."""
    array = whole(column)
    width = getattr(array.type, "list_size", 0)
    array = array.flatten() if width else array
    return array.dictionary, array.indices.to_numpy().reshape(-1, width or 1)


def floats(column: Any) -> NDArray[Any]:
    """A column of numbers, or of vectors, as [rows, width]."""
    if width := getattr(getattr(column, "type", None), "list_size", 0):
        return np.asarray(whole(column).flatten()).reshape(-1, width)
    return np.asarray(column).reshape(-1, 1)


def raw_numbers(columns: Any, layout: Layout) -> Iterator[NDArray[np.float32]]:
    """Each of the layout's raw numbers, for all rows."""
    for name, _ in layout.schema.of_kind(Numeric):
        yield from floats(columns[f"number/{name}"]).T


def row_inputs(columns: Any, rows: int, layout: Layout, lookup: Callable[[Any], Any]) -> Arrays:
    """The inputs of `Transform.encode`, from a typed table or a dict of columns.

    `lookup` is `Transform.lookup_joined`, and gets each column's distinct tokens once.
    """
    schema, fields = layout.schema, layout.token_fields
    encoded = [token_column(columns[f"token/{field.name}"]) for field in fields]
    sizes = [len(text) for text, _ in encoded]
    text = pa.concat_arrays([pa.array([], pa.string()), *(text for text, _ in encoded)])
    sources = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
    offsets, data = text_buffers(text)
    found = lookup({"text": data.tobytes(), "offsets": offsets, "token_columns": sources})
    starts = np.cumsum([0, *sizes])

    def gathered(name: str, chosen: list[Field]) -> list[NDArray[Any]]:
        values = np.asarray(found[name])
        return [values[starts[f.source] :].take(encoded[f.source][1]) for f in chosen]

    weights = [
        floats(columns[f"items/{name}"])
        if listed.weights
        else np.broadcast_to(np.float32(1), (rows, listed.max_length))
        for name, listed in schema.of_kind(TokenList)
    ]
    numbers = [floats(columns[f"number/{name}"]) for name, _ in schema.of_kind(Numeric)]
    seconds = [floats(columns[f"seconds/{name}"]) for name, _ in schema.of_kind(Timestamp)]
    return {
        "token_ids": _side_by_side(gathered("token_ids", fields), rows, np.int32),
        "token_hashes": _side_by_side(
            gathered("token_hashes", layout.crossed_tokens), rows, np.int32
        ),
        "item_weights": _side_by_side(weights, rows, np.float32),
        "numbers": _side_by_side(numbers, rows, np.float32),
        "seconds": _side_by_side(seconds, rows, np.float64),
    }


def _side_by_side(blocks: list[NDArray[Any]], rows: int, dtype: type) -> NDArray[Any]:
    """Joins [rows, n] arrays, a tile at a time so that the strided writes stay in cache."""
    joined: NDArray[Any] = np.empty((rows, sum(block.shape[1] for block in blocks)), dtype)
    for start in range(0, rows if blocks else 0, TILE_ROWS):
        tile = slice(start, start + TILE_ROWS)
        np.concatenate([block[tile] for block in blocks], axis=1, out=joined[tile])
    return joined
