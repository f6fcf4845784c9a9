"""Turns the tables that Python programs have into Arrow columns, under the schema's names."""

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from pipeline.columns import tokens
from pipeline.read import headers
from schemas.errors import UserError
from schemas.schema import Schema

_NOT_FOR_ARROW = pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError, OverflowError


class Given:
    """Reads DataFrames, Arrow tables, dicts of columns, lists of dicts, and single rows."""

    def __init__(self, schema: Schema) -> None:
        self._names = schema.input_columns
        self._separators = {
            name: column.separator
            for column in schema.inputs
            if column.items
            for name in (column.name, column.weights or column.name)
        }

    def columns(self, rows: Any, one_row: bool = False) -> dict[str, Any]:
        """The schema's columns among `rows`. `one_row` settles a dict that holds only lists."""
        if isinstance(rows, list | tuple):
            names = dict.fromkeys(name for row in rows for name in row) or self._names
            named = self._named({name: [row.get(name) for row in rows] for name in names})
        elif isinstance(rows, Mapping | pd.Series):
            named = self._from_dict(self._named(dict(rows)), one_row)
        else:
            named = self._named(rows)
        return {name: self._array(name, values) for name, values in named.items()}

    def _named(self, rows: Any) -> dict[str, Any]:
        keys = list(rows.column_names if isinstance(rows, pa.Table | pa.RecordBatch) else rows)
        if set(keys) <= set(self._names):
            return {key: rows[key] for key in keys}
        places = headers.match_columns([str(key) for key in keys], self._names, "the table")
        return {name: rows[keys[place]] for name, place in places.items()}

    def _from_dict(self, named: dict[str, Any], one_row: bool) -> dict[str, Any]:
        if named and all(isinstance(values, Mapping) for values in named.values()):
            index = dict.fromkeys(key for values in named.values() for key in values)
            return {name: [values.get(key) for key in index] for name, values in named.items()}
        undecided = named.keys() <= self._separators.keys()
        if (one_row and undecided) or not all(map(_is_several, named.values())):
            return {name: [value] for name, value in named.items()}
        return named

    def _array(self, name: str, values: Any) -> Any:
        if isinstance(values, np.ndarray) and values.ndim > 1:
            values = list(values)
        if not isinstance(values, pa.Array | pa.ChunkedArray):
            values = self._convert(name, values)
        if pa.types.is_nested(values.type) and name not in self._separators:
            raise _not_single(name)
        return values

    def _convert(self, name: str, values: Any) -> Any:
        # Arrow would take a string among lists for a list of its characters.
        mixed = (
            name in self._separators
            and any(map(_is_several, values))
            and any(isinstance(cell, str | bytes) for cell in values)
        )
        if not mixed:
            with contextlib.suppress(*_NOT_FOR_ARROW):
                return pa.array(values, from_pandas=True)
        if name in self._separators:
            return pa.array([self._items(name, cell) for cell in values], pa.list_(pa.string()))
        if any(map(_is_several, values)):
            raise _not_single(name)
        return pa.array([_text(cell) for cell in values], pa.string())

    def _items(self, name: str, cell: Any) -> list[str | None]:
        if _is_several(cell):
            return [_text(item) for item in cell]
        items, _ = tokens.split(pa.array([_text(cell)], pa.string()), self._separators[name])
        return list(items.to_pylist())


def _is_several(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes)


def _text(value: Any) -> str | None:
    if isinstance(value, bytes):
        return value.decode()
    return None if np.all(pd.isna(value)) else str(value)


def _not_single(name: str) -> UserError:
    return UserError(f"the column {name!r} takes one value per row, and was given several")
