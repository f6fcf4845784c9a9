"""Typed columns as they travel between tasks, with tokens as text, and as they meet again."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline.columns.arrays import as_mask, whole
from pipeline.columns.tokens import dictionary_array
from pipeline.encode.graph_inputs import Columns


def decoded(column: Any, rows: Any = None) -> pa.Array:
    """A typed column, or some `rows` of it, without its dictionary."""
    values = pa.array(column) if isinstance(column, np.ndarray) else whole(column)
    values = values if rows is None else values.take(rows)
    if pa.types.is_fixed_size_list(values.type) and pa.types.is_dictionary(values.type.value_type):
        return values.cast(pa.list_(pa.string(), values.type.list_size))
    return values.dictionary_decode() if pa.types.is_dictionary(values.type) else values


def encoded(column: Any, rows: NDArray[np.integer]) -> pa.Array:
    """These rows of a `decoded` column, as a typed one."""
    values, width = _items(column)
    if not pa.types.is_string(values.type):
        return whole(column).take(rows)
    found = values.dictionary_encode()
    indices = found.indices.to_numpy().reshape(-1, width or 1).take(rows, axis=0)
    tokens = dictionary_array(found.dictionary, indices.ravel())
    return pa.FixedSizeListArray.from_arrays(tokens, width) if width else tokens


def blank_row(columns: pa.Schema) -> pa.Table:
    """One `decoded` row, with every value missing."""

    def blank(field: pa.Field) -> Any:
        width = getattr(field.type, "list_size", 0)
        kind = field.type.value_type if width else field.type
        value = "" if kind == pa.string() else 1 if field.name.startswith("weights/") else np.nan
        return [[value] * width if width else value]

    return pa.table({field.name: blank(field) for field in columns}, columns)


def with_added(own: Columns, added: Columns) -> Columns:
    """A row's typed columns and those that are added to it. Where it has a value, that wins."""
    merged = own | added
    for key in own.keys() & added.keys():
        lead = f"token/{key.partition('/')[2]}" if key.startswith("weights/") else key
        filled = _filled(decoded(own[lead]))
        both = pa.concat_arrays([decoded(own[key]), decoded(added[key])])
        merged[key] = encoded(both, np.arange(len(filled)) + len(filled) * ~filled)
    return merged


def _filled(column: pa.Array) -> NDArray[np.bool_]:
    values, width = _items(column)
    blank = pc.equal(values, "") if pa.types.is_string(values.type) else pc.is_nan(values)
    return np.asarray(~as_mask(blank).reshape(-1, width or 1).all(axis=1))


def _items(column: Any) -> tuple[pa.Array, int]:
    width = getattr(column.type, "list_size", 0)
    return whole(column).flatten() if width else whole(column), width
