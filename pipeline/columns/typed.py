"""Turns a table of raw columns into typed ones, and finds the cells that are wrong.

The result has each feature's `Column.key`, each label's `label_key`, each flag's `flag_key`, each
extra's `extra_key`, and `weight`, `group`, `time` and `key` for the other roles.
A cell's value depends on the cell, the schema and the stored formats alone.
"""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from pipeline.columns import labels, lists, numerals, sequences, times, tokens
from pipeline.columns.arrays import whole
from pipeline.columns.faults import Faults
from pipeline.columns.wanted import Wanted
from schemas.columns import Column
from schemas.errors import UserError
from schemas.labels import Label
from schemas.past import Past

NO_TIME = -1e300  # Before every time, so that rows without one are never tested on.
FEW_ROWS = 512
PLAIN = {pa.string(), pa.int64(), pa.float64(), pa.null()}  # The types of JSON's values.


def label_key(position: int) -> str:
    return f"label/{position}" if position else "label"


def flag_key(name: str) -> str:
    return f"flag/{name}"


def extra_key(name: str) -> str:
    return f"extra/{name}"


class Typed(NamedTuple):
    columns: dict[str, Any]
    faults: Faults


def typed_columns(raw: Mapping[str, Any], wanted: Wanted, decimal: str | None = None) -> Typed:
    """`raw` holds Arrow columns by the schema's names, and `decimal` is the sign in their file."""
    if wanted.formats.tidying > 1:
        raw = {name: times.durations_as_seconds(cells) for name, cells in raw.items()}
    reader, columns = _Reader(raw, wanted, wanted.decimal(decimal), Faults()), dict[str, Any]()
    for name, read in reader.steps():
        try:
            columns |= read()
        except (pa.ArrowNotImplementedError, pa.ArrowInvalid, pa.ArrowTypeError) as error:
            raise UserError(f"the column {name!r} cannot hold {raw[name].type}: {error}") from None
    return Typed(columns, reader.faults)


def hashes(text: pa.Array) -> NDArray[np.int64]:
    """A hash of each text that is the same in every process, or 0 for an empty one."""
    values = text.to_numpy(zero_copy_only=False)
    return np.where(values == "", 0, pd.util.hash_array(values, categorize=False).view(np.int64))


@dataclasses.dataclass
class _Reader:
    raw: Mapping[str, Any]
    wanted: Wanted
    decimal: str | None
    faults: Faults
    _labels: dict[str, labels.Values] = dataclasses.field(default_factory=dict)

    def steps(self) -> Iterator[tuple[str, Callable[[], dict[str, Any]]]]:
        """Each raw column, with what makes its typed ones."""
        wanted, schema = self.wanted, self.wanted.schema
        if wanted.training:
            for name, label in schema.labels.items():
                yield label.column, functools.partial(self._label, name, label)
            for name in schema.flags:
                yield name, functools.partial(self._flag, name)
        if wanted.training and schema.weight:
            yield schema.weight, functools.partial(self._weight, schema.weight)
        if group := schema.group if wanted.training else wanted.group_by:
            yield group, functools.partial(self._group, group)
        for name in wanted.extras:
            yield name, functools.partial(self._extra, name)
        if wanted.time:
            yield wanted.time.name, functools.partial(self._time, wanted.time)
        if schema.key and schema.key in self.raw:
            yield schema.key, functools.partial(self._key, schema.key)
        features = [one for one in wanted.features if one.name in self.raw and not one.follows]
        together = self._together(features)
        for column in features:
            done = {column.key: together[column.name]} if column.name in together else None
            yield column.name, done.copy if done else functools.partial(self._feature, column)
        for past in wanted.pasts:
            if past.name in self.raw:
                yield past.name, functools.partial(self._past, past)

    def _together(self, features: list[Column]) -> dict[str, Any]:
        """A request's few rows, with the columns that are read alike taken end to end.

        That saves each column's fixed cost. A fault is left for its own column to find and name.
        """
        alike: dict[tuple[int, pa.DataType], list[Column]] = {}
        for column in features:
            cells = self.raw[column.name]
            if isinstance(cells, pa.Array) and 0 < len(cells) <= FEW_ROWS and cells.type in PLAIN:
                alike.setdefault((self.wanted.rules[column.name], cells.type), []).append(column)
        found: dict[str, Any] = {}
        for first, *others in alike.values():
            if others and not first.items and first.holds != "seconds":
                names, faults = [column.name for column in (first, *others)], Faults()
                cells = pa.concat_arrays([self.raw[name] for name in names])
                if first.holds == "token":
                    parts = tokens.divided(tokens.tokens(cells, first, faults), len(names))
                else:
                    values = numerals.checked(cells, first, self.decimal, faults)
                    parts = list(values.reshape(len(names), -1))
                found |= {} if faults else zip(names, parts, strict=True)
        return found

    def _label(self, name: str, label: Label) -> dict[str, Any]:
        schema, faults, key = self.wanted.schema, self.faults, label_key(len(self._labels))
        cells, optional = self.raw[label.column], not schema.only_label
        values = labels.values(cells, label, schema.missing, self.decimal, faults, optional)
        if label.after:
            values = labels.following(values, self._labels[label.after], label, faults)
        self._labels[name] = values
        return {key: values}

    def _flag(self, name: str) -> dict[str, Any]:
        rule, missing = Label(column=name), self.wanted.schema.missing
        values = labels.values(self.raw[name], rule, missing, self.decimal, self.faults, True)
        return {flag_key(name): values}

    def _past(self, past: Past) -> dict[str, Any]:
        now = self._seconds(self.wanted.time) if past.times and self.wanted.time else None
        return sequences.lined_up(self.raw, past, now, self.decimal, self.faults)

    def _weight(self, name: str) -> dict[str, Any]:
        column = Column(name, "number", self.wanted.schema.missing)
        weights = numerals.numbers(self.raw[name], column, self.decimal)
        wrong = ~((weights >= 0) & np.isfinite(weights))
        self.faults.check(wrong, name, "is not a weight of 0 or more")
        return {"weight": weights}

    def _group(self, name: str) -> dict[str, Any]:
        column = Column(name, "token", self.wanted.schema.missing if self.wanted.training else ())
        return {"group": tokens.tokens(self.raw[name], column, self.faults)}

    def _extra(self, name: str) -> dict[str, Any]:
        return {extra_key(name): self._group(name)["group"]}

    def _time(self, column: Column) -> dict[str, Any]:
        return {"time": np.nan_to_num(self._seconds(column, clock=False), nan=NO_TIME)}

    def _key(self, name: str) -> dict[str, Any]:
        """Scoring carries keys through. Training only looks for one that is in two splits."""
        cells = whole(self.raw[name])
        text = tokens.as_text(cells)
        if self.wanted.training:
            return {"key": hashes(text)}
        if pa.types.is_floating(cells.type) and (lost := tokens.rounded(text)) is not None:
            self.faults.check(lost, name, tokens.ROUNDED_ID)
        return {"key": text}

    def _feature(self, column: Column) -> dict[str, Any]:
        cells, decimal, faults = self.raw[column.name], self.decimal, self.faults
        if column.holds == "seconds":
            return {column.key: self._seconds(column)}
        if column.holds == "number":
            read = lists.vector if column.items else numerals.checked
            return {column.key: read(cells, column, decimal, faults)}
        if column.items:
            weights = self.raw.get(column.weights or "", pa.nulls(len(cells), pa.string()))
            return lists.token_list(cells, weights, column, decimal, faults)
        return {column.key: tokens.tokens(cells, column, faults)}

    def _seconds(self, column: Column, clock: bool = True) -> NDArray[np.float64]:
        cells = self.raw[column.name]
        # Only a model of format version 1 has no stored format.
        spelling = column.format or times.detect(cells, column, clock) or times.ISO
        seconds = times.parse(cells, dataclasses.replace(column, format=spelling))
        reason = f"is not a time in the column's format, {spelling}; give another `format`"
        if spelling == times.ISO:
            reason = "is not a time that reads in only one way; give its `format`"
        self.faults.check(
            np.isinf(seconds), column.name, f"{reason}, or list it as `missing`, in the schema"
        )
        return seconds
