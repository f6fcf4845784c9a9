"""Lays typed rows out as the inputs of the transform graph."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline.columns.arrays import text_buffers, whole
from pipeline.columns.typed import label_key
from pipeline.encode.past_ids import past_ids
from schemas.columns import Column
from schemas.format.layout import PAST_IDS, Field, Layout
from schemas.schema import Schema

TILE_ROWS = 2048

Arrays = dict[str, NDArray[Any]]
Columns = dict[str, Any]  # Typed ones, by their keys.
Lookup = Callable[[Any], Any]  # `Transform.lookup_joined`, for arrays.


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


def labels(typed: Any, schema: Schema) -> NDArray[np.float32]:
    """[rows, labels], with NaN for a blank."""
    return np.hstack([floats(typed[label_key(at)]) for at in range(len(schema.labels))])


def raw_numbers(typed: Any, layout: Layout) -> Iterator[NDArray[np.float32]]:
    """Each of the layout's raw numbers, for all rows."""
    for column in layout.row_inputs["numbers"].columns:
        yield from floats(typed[column.key]).T


def token_fields(typed: Columns, layout: Layout) -> list[Field]:
    """The fields that these rows have as tokens. A built history comes as ids instead."""
    return layout.token_fields + [f for f in layout.of_kind("items") if f"token/{f.name}" in typed]


def look_up(texts: list[pa.Array], sources: list[int], lookup: Lookup) -> Arrays:
    """The ids and hashes of tokens end to end, each text as the token column at its source."""
    offsets, data = text_buffers(pa.concat_arrays([pa.array([], pa.string()), *texts]))
    columns = np.repeat(np.array(sources, np.int32), np.array(list(map(len, texts)), int))
    found = lookup({"text": data.tobytes(), "offsets": offsets, "token_columns": columns})
    return {name: np.asarray(values) for name, values in found.items()}


def row_inputs(
    typed: Columns, rows: int, layout: Layout, lookup: Lookup, past: Callable[..., Any] = past_ids
) -> Arrays:
    """The inputs of `Transform.encode`, from typed columns.

    `lookup` gets each column's distinct tokens once, and `past` lays out the histories.
    """
    fields = token_fields(typed, layout)
    encoded = {field.name: token_column(typed[f"token/{field.name}"]) for field in fields}
    texts = [text for text, _ in encoded.values()]
    found = look_up(texts, [field.source for field in fields], lookup)
    starts = dict(zip(encoded, itertools.accumulate(map(len, texts), initial=0), strict=False))

    def cells(name: str, column: Column) -> NDArray[Any]:
        if name in found:
            return found[name][starts[column.name] :].take(encoded[column.name][1])
        if name != "item_weights":
            return floats(typed[column.key])
        if column.weighted:
            return floats(typed[column.weights_key])
        return np.broadcast_to(np.float32(1), (rows, column.items))

    inputs = layout.assemble(cells, functools.partial(_side_by_side, rows))
    if layout.pasts:
        inputs[PAST_IDS] = past(typed, rows, layout, functools.partial(cells, "token_ids"))
    return inputs


def _side_by_side(rows: int, parts: list[NDArray[Any]], dtype: str) -> NDArray[Any]:
    """Joins [rows, n] arrays, a tile at a time so that the strided writes stay in cache."""
    joined: NDArray[Any] = np.empty((rows, sum(part.shape[1] for part in parts)), dtype)
    for start in range(0, rows if parts else 0, TILE_ROWS):
        tile = slice(start, start + TILE_ROWS)
        np.concatenate([part[tile] for part in parts], axis=1, out=joined[tile])
    return joined
