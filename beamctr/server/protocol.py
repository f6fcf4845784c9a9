"""The JSON of TensorFlow Serving's REST API, and of `rank`, to and from columns of cells."""

import base64
import binascii
from collections.abc import Mapping
from typing import Any, NamedTuple

import pydantic_core

from beamctr.server.options import Options
from pipeline.columns.tokens import bytes_as_text
from pipeline.ranking import Floats
from pipeline.read.in_memory import separators
from schemas.errors import UserError
from schemas.format.layout import input_name
from schemas.schema import Schema

DEFAULT, EXAMPLES = "serving_default", "examples"

Cells = dict[str, list[Any]]


class TooLargeError(UserError):
    """A request is past one of the server's limits."""


class Rows(NamedTuple):
    cells: Cells
    size: int


def parse(body: bytes, *keys: str) -> dict[str, Any]:
    """NaN and Infinity are numbers here. The parser stops at a depth of 200."""
    try:
        request = pydantic_core.from_json(body)
    except ValueError as error:
        raise UserError(f"the body is not JSON: {error}") from None
    if not isinstance(request, dict):
        raise UserError(f"the body must be a JSON object, with keys among {', '.join(keys)}")
    return request


class Reader:
    """A column may go by its own name or by its input's. Any other key is passed over."""

    def __init__(self, schema: Schema, options: Options) -> None:
        self._inputs = {n for column in schema.inputs for n in (column.name, column.weights) if n}
        own = [*schema.input_columns, *schema.added_columns, *schema.event_columns]
        self.export_only = self._inputs - set(own)  # A sequence's ages, where the log has times.
        own += [*self.export_only, *(name.partition(".")[0] for name in own)]  # And the structs.
        self._names = {input_name(name): name for name in own} | {name: name for name in own}
        self._keys = [name for name in schema.input_columns if name not in self._inputs]
        self._weights = {column.weights for column in schema.inputs}
        self._lists, self._options = separators(schema).keys(), options

    def predict(self, request: dict[str, Any]) -> Rows:
        """Where there is only one input, a request need not name it."""
        if ("instances" in request) == ("inputs" in request):
            raise UserError("give either `instances`, a list of rows, or `inputs`, the columns")
        key = "instances" if "instances" in request else "inputs"
        given, unnamed = request[key], len(self._inputs) == 1
        if unnamed and isinstance(given, list) and not any(map(_is_named, given[:1])):
            given = dict.fromkeys(self._inputs, given)
        rows = self.rows(given, key)
        if self._keys and self._inputs <= rows.cells.keys():  # It needs nothing from the state.
            return Rows(dict.fromkeys(self._keys, [None] * rows.size) | rows.cells, rows.size)
        return rows

    def rank(self, request: dict[str, Any]) -> Rows:
        """The candidates, each with the context's cells where they have no such column."""
        context, (cells, count) = (
            request.get("context", {}),
            self.rows(request.get("candidates"), "candidates"),
        )
        if not isinstance(context, dict):
            raise UserError("`context` must be one row, as an object")
        if count and not cells:
            raise UserError("the candidates have none of the model's columns")
        shared = self.rows([context], "context").cells
        if count * len(pydantic_core.to_json(shared)) > self._options.max_body_bytes:
            raise TooLargeError("the context, once for each candidate, is past --max_body_bytes")
        return Rows({name: cell * count for name, cell in shared.items()} | cells, count)

    def rows(self, given: Any, key: str) -> Rows:
        """From a list of rows, or from an object with a list for each column."""
        names = self._names
        if isinstance(given, list):
            count = self._counted(given)
            if not all(isinstance(row, dict) for row in given):
                raise UserError(
                    f"each of the `{key}` must be an object, with a key for each column"
                )
            keys = given[0] if count == 1 else dict.fromkeys(k for row in given for k in row)
            cells = {names[k]: [row.get(k) for row in given] for k in keys if k in names}
        elif isinstance(given, dict):
            cells = {names[k]: values for k, values in given.items() if k in names}
            for name in (name for name, values in cells.items() if not isinstance(values, list)):
                raise UserError(f"`{key}` must have a list for the column {name!r}")
            if len(counts := set(map(self._counted, cells.values()))) > 1:
                raise UserError(f"the columns differ in length: {sorted(counts)}")
            if not counts:
                raise UserError(f"`{key}` has none of the model's columns")
            count = counts.pop()
        else:
            raise UserError(f"`{key}` must be a list of rows, or an object of columns")
        for name, values in cells.items():
            if name in self._lists or dict in map(type, values):
                cells[name] = [_plain(cell, name in self._lists) for cell in values]
            if name in self._weights:  # The export takes NaN for 1.
                cells[name] = [
                    [1.0 if item != item else item for item in cell]
                    if isinstance(cell, list)
                    else cell
                    for cell in cells[name]
                ]
        return Rows(cells, count)

    def examples(self, request: dict[str, Any]) -> list[bytes]:
        given = request.get("instances", request.get("inputs"))
        given = given.get(EXAMPLES) if isinstance(given, dict) else given
        if isinstance(given, list) and self._counted(given):
            found = [one.get(EXAMPLES, one) if isinstance(one, dict) else one for one in given]
            if all(map(_is_binary, found)):
                return list(map(_decoded, found))
        raise UserError('the signature `examples` takes a list of {"b64": "..."}')

    def _counted(self, rows: list[Any]) -> int:
        if len(rows) > (most := self._options.max_rows):
            raise TooLargeError(f"{len(rows):,} rows are more than --max_rows, {most:,}")
        return len(rows)


def predictions(request: dict[str, Any], outputs: Mapping[str, Floats]) -> dict[str, Any]:
    """The answer in the request's own form. Where there is only one output, it is not named."""
    columns = {name: values.tolist() for name, values in outputs.items()}
    key = "predictions" if "instances" in request else "outputs"
    if len(columns) == 1:
        return {key: next(iter(columns.values()))}
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    return {key: list(rows) if "instances" in request else columns}


def _plain(cell: Any, listed: bool) -> Any:
    """Bytes as text. As in the export, a list's only item may be all of it, joined."""
    if _is_binary(cell):
        return bytes_as_text(_decoded(cell))
    if not (listed and isinstance(cell, list)):
        return cell
    if any(isinstance(item, list) for item in cell):
        return cell
    items = [_plain(item, False) for item in cell]
    return items[0] if len(items) == 1 and isinstance(items[0], str) else items


def _is_binary(cell: Any) -> bool:
    return isinstance(cell, dict) and cell.keys() == {"b64"}


def _is_named(instance: Any) -> bool:
    return isinstance(instance, dict) and not _is_binary(instance)


def _decoded(cell: dict[str, Any]) -> bytes:
    try:
        return base64.b64decode(cell["b64"], validate=True)
    except (binascii.Error, TypeError, ValueError):
        raise UserError(f"{str(cell['b64'])[:40]!r} is not base64") from None
