"""Lays typed rows out as the inputs of the transform graph."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline.tokens import whole
from schemas.features import Numeric, Timestamp, TokenList
from schemas.layout import Layout

TILE_ROWS = 2048


def token_column(column: Any) -> tuple[pa.Array, NDArray[np.signedinteger]]:
    """A column's distinct tokens, and the [rows, slots] indices into them."""
    array = column.chunk(0) if getattr(column, "num_chunks", 0) == 1 else whole(column)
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


def graph_inputs(columns: Any, rows: int, layout: Layout) -> dict[str, NDArray[Any]]:
    """The inputs that `schemas.transform.input_specs` describes, from a table or a dict."""
    encoded = [token_column(columns[f"token/{field.name}"]) for field in layout.token_fields]
    sizes = np.array([len(tokens) for tokens, _ in encoded], np.int32)
    tokens = pa.concat_arrays([pa.array([], pa.binary())] + [t.view("binary") for t, _ in encoded])
    cells = _side_by_side([indices for _, indices in encoded], rows, np.int32)
    cells += np.repeat(np.cumsum(sizes) - sizes, [field.width for field in layout.token_fields])

    lists = dict(layout.schema.of_kind(TokenList))
    weights = [
        floats(columns[f"items/{field.name}"])
        if lists[field.name].weights
        else np.broadcast_to(np.float32(1), (rows, field.width))
        for field in layout.of_kind("list")
    ]
    numbers = [floats(columns[f"number/{name}"]) for name, _ in layout.schema.of_kind(Numeric)]
    seconds = [floats(columns[f"seconds/{name}"]) for name, _ in layout.schema.of_kind(Timestamp)]
    return {
        "tokens": tokens.to_numpy(zero_copy_only=False),
        "token_columns": np.repeat(np.arange(len(sizes), dtype=np.int32), sizes),
        "cells": cells,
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
