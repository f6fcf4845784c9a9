"""JSON Lines: an object on each line, in which a key that is left out is a missing value."""

import contextlib
import dataclasses
import functools
import json
import re
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from pipeline.columns.faults import Faults
from pipeline.columns.wanted import Wanted
from pipeline.inputs.left_out import Unread, UnrelatedError
from pipeline.read import headers, in_memory
from pipeline.read.forms import Records
from pipeline.read.text.dialect import Dialect
from pipeline.read.text.record_ends import Text
from schemas.errors import UserError, nearest

Path = tuple[str, ...]  # The keys that lead to a value.

ONE_DOCUMENT = "is one JSON document; write an object on each line"
_TYPES = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.string()}


def is_json(head: bytes) -> bool:
    return bool(re.match(rb'\s*\[?\s*\{\s*"[^"]*"\s*:', head))


def first_values(head: bytes, name: str) -> dict[Path, list[Any]]:
    """The values of each key in a file's first lines."""
    records = list(map(_parse, filter(bytes.strip, head.split(b"\n"))))
    if 2 * records.count(None) > len(records):
        raise UnrelatedError(Unread(name, ONE_DOCUMENT))
    values: dict[Path, list[Any]] = {}
    for record in filter(None, records):
        for path, value in _leaves(record, ()):
            values.setdefault(path, []).append(value)
    return values


@dataclasses.dataclass(frozen=True)
class JsonLines:
    """The form of a file: where each column is, and the types that its first lines have."""

    paths: dict[str, Path]
    types: pa.Schema
    width: int
    unseen: tuple[str, ...]  # The columns that the first lines lack.
    unused: tuple[str, ...]  # The keys that they have besides the schema's.
    decimal = None
    dialect = Dialect(separator="\x1e", newline=b"\n", quoted=False, width=1)

    @classmethod
    def detect(cls, head: bytes, name: str, wanted: Wanted) -> Self:
        if (
            head.lstrip().startswith(b"[")
            and json.dumps(wanted.schema.label.column).encode() in head
        ):
            raise UserError(f"{name} {ONE_DOCUMENT}")
        values = first_values(head, name)
        found, keys = list(values), [".".join(path) for path in values]
        positions = headers.match_columns(keys, wanted.names, name)
        label, unused = (
            wanted.schema.label.column,
            set(keys) - {keys[at] for at in positions.values()},
        )
        unseen = [
            column for column in wanted.required if column not in positions and column != label
        ]
        renamed = any(nearest(column, unused, likeness=0.8) for column in unseen)
        if renamed or 2 * len(unseen) > len(wanted.required):
            headers.locate(keys, wanted, name)  # Names what is absent.
        paths = {column: found[at] for column, at in positions.items()}
        paths |= {column: tuple(column.split(".")) for column in unseen}
        types = _struct({path: _type(values.get(path, [])) for path in paths.values()})
        return cls(paths, pa.schema(types), len(keys), tuple(unseen), tuple(sorted(unused)))

    def lacks(self, text: Text) -> list[str]:
        """The columns that neither the first lines nor this text have."""
        return [n for n in self.unseen if json.dumps(self.paths[n][-1]).encode() not in text.data]

    def quickly(self, text: Text, wanted: Wanted) -> pa.Table | None:
        # Arrow's parser crashes on a block that starts with a line such as `null`.
        objects = text.data.startswith(b"{") + text.data.count(b"\n{")
        if objects != text.records or self._respells_a_key(text):
            return None
        reading = pyarrow.json.ReadOptions(False, max(1 << 20, 2 * text.longest))
        parsing = pyarrow.json.ParseOptions(self.types, unexpected_field_behavior="ignore")
        with contextlib.suppress(pa.ArrowInvalid):
            table = pyarrow.json.read_json(pa.BufferReader(text.data), reading, parsing)
            table.validate(full=True)  # Arrow's parser lets bytes through that are not UTF-8.
            if len(table) == text.records:
                return pa.table({name: _column(table, path) for name, path in self.paths.items()})
        return None

    def carefully(self, text: Text, line: int, wanted: Wanted) -> Records:
        lines = [(at, one) for at, one in enumerate(text.data.split(b"\n"), line) if one.strip()]
        records = [_parse(one) for _, one in lines]
        objects = [record for record in records if record is not None]
        loose = [{_loosely(path): value for path, value in _leaves(one, ())} for one in objects]
        joints, columns, faults = in_memory.separators(wanted.schema), {}, Faults()
        for name, path in self.paths.items():
            key, allowed = _loosely(path), name in joints or wanted.drafting
            cells = [_value(one, path) for one in objects]
            cells = [
                other.get(key) if cell is None else cell
                for cell, other in zip(cells, loose, strict=True)
            ]
            nested = np.array(
                [isinstance(cell, dict if allowed else dict | list) for cell in cells], bool
            )
            for row in np.flatnonzero(nested):
                nested[row], cells[row] = (
                    bool(cells[row]),
                    json.dumps(cells[row]) if cells[row] else None,
                )
            faults.check(nested, name, "is several values, where the column takes one")
            columns[name] = in_memory.as_array(cells, joints.get(name, "|"))
        return Records(
            pa.table(columns),
            np.array([one is not None for one in records], bool),
            np.array([at for at, _ in lines], np.int64),
            faults,
            lambda position: lines[position][1].decode(errors="replace").strip(),
            lambda _: "the line is no JSON object",
        )

    def _respells_a_key(self, text: Text) -> bool:
        """Whether the last line writes a key otherwise than the first, as joined files may."""
        last = _parse(text.data[text.data.rfind(b"\n", 0, -1) + 1 :]) or {}
        known = set(self.paths.values())
        others = {_loosely(path) for path, _ in _leaves(last, ()) if path not in known}
        return bool(others & set(map(_loosely, known)))


@functools.lru_cache(maxsize=1 << 16)
def _loosely(path: Path) -> str:
    return headers.loosely("".join(path))


def _column(table: pa.Table, path: Path) -> pa.ChunkedArray:
    return pc.struct_field(table[path[0]], list(path[1:])) if path[1:] else table[path[0]]


def _parse(line: bytes | bytearray) -> dict[str, Any] | None:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None


def _leaves(value: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(inner, (*path, key))
    elif isinstance(value, list) and value and isinstance(value[0], dict):
        for inner, _ in _leaves(value[0], path):
            yield inner, _value(value, inner[len(path) :])
    else:
        yield path, value


def _value(value: Any, path: Path) -> Any:
    if not path:
        return value
    if isinstance(value, list):
        return [_value(item, path) for item in value]
    return _value(value.get(path[0]), path[1:]) if isinstance(value, dict) else None


def _type(values: list[Any]) -> pa.DataType:
    """Arrow would guess anew in each block, and take some text for dates."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds == {list}:
        return pa.list_(_type([item for value in values for item in value or ()]))
    if kinds == {int, float}:
        return pa.float64()
    return _TYPES.get(kinds.pop(), pa.string()) if len(kinds) == 1 else pa.string()


def _struct(types: dict[Path, pa.DataType]) -> dict[str, pa.DataType]:
    fields = {}
    for key in dict.fromkeys(path[0] for path in types):
        inner = {path[1:]: kind for path, kind in types.items() if path[0] == key and path[1:]}
        fields[key] = pa.struct(_struct(inner)) if inner else types[(key,)]
    return fields
