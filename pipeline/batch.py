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


class GraphInputs:
    """The inputs that `schemas.transform` describes, from a typed table or a dict of columns."""

    def __init__(self, columns: Any, rows: int, layout: Layout) -> None:
        schema, fields = layout.schema, layout.token_fields
        encoded = [token_column(columns[f"token/{field.name}"]) for field in fields]
        self._dictionaries = [text for text, _ in encoded]
        self._sizes = np.array([len(text) for text in self._dictionaries], np.int32)
        starts = np.cumsum(self._sizes, dtype=np.int32) - self._sizes
        weights = [
            floats(columns[f"items/{name}"])
            if listed.weights
            else np.broadcast_to(np.float32(1), (rows, listed.max_length))
            for name, listed in schema.of_kind(TokenList)
        ]
        numbers = [floats(columns[f"number/{name}"]) for name, _ in schema.of_kind(Numeric)]
        seconds = [floats(columns[f"seconds/{name}"]) for name, _ in schema.of_kind(Timestamp)]
        self._matrices = {
            "cells": _side_by_side([indices for _, indices in encoded], rows, np.int32),
            "item_weights": _side_by_side(weights, rows, np.float32),
            "numbers": _side_by_side(numbers, rows, np.float32),
            "seconds": _side_by_side(seconds, rows, np.float64),
        }
        self._matrices["cells"] += np.repeat(starts, [field.width for field in fields])

    def tokens(self) -> Arrays:
        """Every column's distinct tokens, to be looked up once."""
        text = pa.concat_arrays([pa.array([], pa.string()), *self._dictionaries])
        columns = np.repeat(np.arange(len(self._sizes), dtype=np.int32), self._sizes)
        return {"tokens": text.view("binary").to_numpy(False), "token_columns": columns}

    def rows(self, chosen: NDArray[np.intp]) -> Arrays:
        """The cells of the chosen rows. A few thousand at a time stay in the processor's cache."""
        return {name: matrix.take(chosen, axis=0) for name, matrix in self._matrices.items()}


def _side_by_side(blocks: list[NDArray[Any]], rows: int, dtype: type) -> NDArray[Any]:
    """Joins [rows, n] arrays, a tile at a time so that the strided writes stay in cache."""
    joined: NDArray[Any] = np.empty((rows, sum(block.shape[1] for block in blocks)), dtype)
    for start in range(0, rows if blocks else 0, TILE_ROWS):
        tile = slice(start, start + TILE_ROWS)
        np.concatenate([block[tile] for block in blocks], axis=1, out=joined[tile])
    return joined
