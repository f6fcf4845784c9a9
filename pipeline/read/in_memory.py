"""Turns the tables that Python programs have into Arrow columns."""

import contextlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.columns import lists, tokens
from pipeline.columns.arrays import whole
from pipeline.read import headers
from schemas.errors import UserError
from schemas.schema import Schema

_NOT_FOR_ARROW = pa.ArrowException, OverflowError, TypeError, ValueError
_BLANKS = {type(None), type(pd.NA), type(pd.NaT)}


class Given:
    """Reads DataFrames, Arrow tables, dicts of columns, lists of dicts, and single rows."""

    def __init__(self, schema: Schema, names: list[str]) -> None:
        self._names, self._separators = names, separators(schema)
        self._numbers = {column.name for column in schema.read if column.holds == "number"}
        self._numbers |= {column.weights for column in schema.read if column.weights}
        self._structs = {name.split(".")[0].casefold() for name in self._names if "." in name}

    def columns(self, rows: Any, one_row: bool = False) -> dict[str, Any]:
        """The schema's columns among `rows`. `one_row` settles a dict that holds only lists."""
        if isinstance(rows, Mapping | pd.Series):
            named = self._from_dict(self._named(dict(rows)), one_row)
        else:
            named = self._named(_by_column(rows) or {name: [] for name in self._names})
        arrays = {
            name: as_array(values, self._separators.get(name, "|"), name in self._numbers)
            for name, values in named.items()
        }
        for name, values in arrays.items():
            if pa.types.is_nested(values.type) and name not in self._separators:
                raise UserError(
                    f"the column {name!r} takes one value per row, and was given several"
                )
        return arrays

    def _named(self, columns: dict[Any, Any]) -> dict[str, Any]:
        if columns.keys() <= set(self._names):
            return columns
        for key in [key for key in columns if str(key).casefold() in self._structs]:
            columns |= _fields(key, columns[key])
        keys = list(columns)
        places = headers.match_columns([str(key) for key in keys], self._names, "the table")
        return {name: columns[keys[place]] for name, place in places.items()}

    def _from_dict(self, named: dict[str, Any], one_row: bool) -> dict[str, Any]:
        if named and all(isinstance(values, Mapping) for values in named.values()):
            index = dict.fromkeys(key for values in named.values() for key in values)
            return {name: [values.get(key) for key in index] for name, values in named.items()}
        undecided = named.keys() <= self._separators.keys()
        if (one_row and undecided) or not all(map(is_several, named.values())):
            return {name: [value] for name, value in named.items()}
        return named


def separators(schema: Schema) -> dict[str, str]:
    """The separator of each column that holds several items."""
    return {
        name: column.separator
        for column in schema.read
        if column.items
        for name in (column.name, column.weights or column.name)
    }


def as_table(rows: Any) -> pa.Table:
    """All the columns of any table, with a column for each field of a struct."""
    columns = dict(rows) if isinstance(rows, Mapping) else _by_column(rows)
    arrays = [
        pair for key, values in columns.items() for pair in flattened(str(key), as_array(values))
    ]
    if len(lengths := {len(values) for _, values in arrays}) > 1:
        raise UserError(f"the columns differ in length: {sorted(lengths)}")
    return pa.table(dict(arrays))


def flattened(name: str, cells: Any) -> Iterator[tuple[str, Any]]:
    """A struct's fields as columns like `ctx.os`. A list of structs gives a list for each field."""
    kind = cells.type
    if pa.types.is_struct(kind):
        for field in kind:
            yield from flattened(f"{name}.{field.name}", pc.struct_field(cells, [field.name]))
    elif pa.types.is_list(kind) and pa.types.is_struct(kind.value_type):
        cells = whole(cells)
        ends = np.append(0, np.cumsum(pc.list_value_length(cells).fill_null(0))).astype(np.int32)
        for inner, items in flattened(name, cells.flatten()):
            yield inner, pa.ListArray.from_arrays(ends, items)
    else:
        yield name, cells


def as_array(values: Any, separator: str = "|", numbers: bool = False) -> Any:
    """Values as an Arrow column. Mixed ones become text, so that none changes another's meaning."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if isinstance(values, np.ndarray) and values.ndim > 1:
        values = list(values)
    if getattr(values, "dtype", object) != object or _are_alike(values):  # noqa: E721
        with contextlib.suppress(*_NOT_FOR_ARROW):
            array = pa.array(values, from_pandas=True)
            if "<pandas." not in str(array.type):  # Intervals and periods are tokens, as text.
                return array
    values = list(map(_unmistakable, values)) if numbers else values
    present = [cell for cell in values if is_several(cell) or _text(cell) is not None]
    if present and all(isinstance(cell, Mapping) for cell in present):
        rows = [cell if isinstance(cell, Mapping) else {} for cell in values]
        fields = {str(key): as_array(column) for key, column in _by_column(rows).items()}
        return (
            pa.StructArray.from_arrays(list(fields.values()), list(fields))
            if fields
            else pa.nulls(len(rows))
        )
    if any(is_several(cell) and not isinstance(cell, Mapping) for cell in present):
        return pa.array([_items(cell, separator) for cell in values], pa.list_(pa.string()))
    return pa.array([_text(cell) for cell in values], pa.string())


def is_several(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes)


def _by_column(rows: Any) -> dict[Any, Any]:
    if isinstance(rows, list | tuple):
        if not all(isinstance(row, Mapping | pd.Series) for row in rows):
            raise UserError("a list of rows must hold a dict for each")
        keys = dict.fromkeys(key for row in rows for key in row.keys())  # noqa: SIM118
        return {key: [row.get(key) for row in rows] for key in keys}
    if isinstance(rows, pd.DataFrame):
        pairs = list(rows.items())
    elif hasattr(rows, "__arrow_c_stream__"):
        table = pa.table(rows)
        pairs = list(zip(table.column_names, table.columns, strict=True))
    else:
        raise UserError(
            f"rows are a DataFrame, an Arrow table, a dict or a list of dicts, "
            f"not {type(rows).__name__}"
        )
    if twice := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
        raise UserError(f"the table has several columns named {twice[0]!r}")
    return dict(pairs)


def _fields(name: str, cells: Any) -> dict[str, Any]:
    """The fields of a column of structs, or of one row's struct."""
    if not isinstance(cells, Mapping):
        return dict(flattened(name, as_array(cells))) if is_several(cells) else {}
    fields = {f"{name}.{key}": value for key, value in cells.items()}
    nested = (_fields(key, value) for key, value in fields.items() if isinstance(value, Mapping))
    return fields | {key: value for inner in nested for key, value in inner.items()}


def _are_alike(values: Sequence[Any]) -> bool:
    """Whether values have one type. Arrow would take a number among dates for microseconds."""
    kinds = set(map(type, values)) - _BLANKS
    if len(kinds) > 1 and not any(isinstance(cell, float) and cell == cell for cell in values):
        kinds.discard(float)  # They are all NaN.
    return len(kinds) <= 1 or kinds == {int, float}


def _unmistakable(cell: Any) -> Any:
    """A number as text, in which 1.234 cannot be taken for a thousand."""
    if isinstance(cell, list | tuple | np.ndarray):
        return list(map(_unmistakable, cell))
    return f"{cell:.17e}" if isinstance(cell, float | np.floating) and np.isfinite(cell) else cell


def _items(cell: Any, separator: str) -> list[str | None]:
    if is_several(cell) and not isinstance(cell, Mapping):
        return [_text(item) for item in cell]
    items, _ = lists.split(pa.array([_text(cell)], pa.string()), separator)
    return list(items.to_pylist())


def _text(value: Any) -> str | None:
    if isinstance(value, bytes):
        return tokens.bytes_as_text(value)
    if isinstance(value, float) and "e" in repr(float(value)):
        return str(tokens.as_text(pa.array([value]))[0])
    return None if np.all(pd.isna(value)) else str(value).encode(errors="replace").decode()
