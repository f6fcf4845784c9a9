"""Turns a table of raw columns into typed ones, and finds the cells that are wrong.

The result has a column per use: `token/C`, `number/C`, `seconds/C` and `weights/C` (a list's
weights) for features, and `label`, `weight`, `group`, `time` and `key` for the roles.
"""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline.columns import numerals, times, tokens
from pipeline.columns.arrays import as_mask, whole
from schemas.columns import Column
from schemas.errors import UserError
from schemas.schema import NO, YES, Schema

NOT_A_NUMBER = "is not a finite number within the range of float32"
NOT_A_TIME = "is not a time that reads in only one way; give its `format` in the schema"


class Fault(NamedTuple):
    """The rows in which one column is wrong in one way."""

    rows: NDArray[np.bool_]
    column: str
    reason: str


@dataclasses.dataclass(frozen=True)
class Purpose:
    """What rows are read for: training, which needs labels, or scoring, which keeps keys."""

    schema: Schema
    training: bool
    by_time: bool = False
    group_by: str | None = None

    @property
    def required(self) -> list[str]:
        if not self.training:
            return self.schema.input_columns + ([self.group_by] if self.group_by else [])
        time = self.schema.time
        unused = time.column if time and not self.by_time else None
        names = [name for name in self.schema.training_columns if name != unused]
        return list(dict.fromkeys(names + self.schema.input_columns))

    @property
    def wanted(self) -> list[str]:
        key = [self.schema.key] if self.schema.key and not self.training else []
        return list(dict.fromkeys([self.schema.label.column, *self.required, *key]))

    def types(self, decimal: str | None) -> dict[str, pa.DataType]:
        """The type to parse each column as. Text serves for all, and floats are quicker."""
        schema = self.schema
        types = dict.fromkeys(self.wanted, pa.string())
        roles = {schema.key, schema.group, self.group_by, schema.time and schema.time.column}
        for column in schema.inputs:
            plain = column.holds == "number" and not column.items and column.name not in roles
            if plain and decimal != ",":
                types[column.name] = pa.float32()
        return types


class Cells:
    """The typed `columns` of one raw table, and its `faults`."""

    def __init__(self, raw: Any, purpose: Purpose, decimal: str | None = None) -> None:
        self._raw, self._decimal = raw, decimal or purpose.schema.decimal
        self._schema = schema = purpose.schema
        self.columns: dict[str, Any] = {}
        self.faults: list[Fault] = []
        self._current = ""
        try:
            if purpose.training:
                self._add_training_roles(purpose.by_time)
            else:
                self._add_scoring_roles(purpose.group_by)
            for column in schema.inputs:
                self.columns[column.key] = self._feature(column)
        except (pa.ArrowNotImplementedError, pa.ArrowInvalid, pa.ArrowTypeError) as error:
            kind = raw[self._current].type
            raise UserError(f"the column {self._current!r} cannot hold {kind}: {error}") from None

    @property
    def table(self) -> pa.Table:
        return pa.table(self.columns)

    def _get(self, name: str) -> Any:
        self._current = name
        return self._raw[name]

    def _check(self, wrong: NDArray[np.bool_], column: str, reason: str) -> None:
        if wrong.any():
            self.faults.append(Fault(wrong, column, reason))

    def _add_training_roles(self, by_time: bool) -> None:
        schema = self._schema
        self.columns["label"] = self._labels()
        if schema.weight:
            weights = self._floats(self._get(schema.weight))
            wrong = ~((weights >= 0) & np.isfinite(weights))
            self._check(wrong, schema.weight, "is not a weight of 0 or more")
            self.columns["weight"] = weights
        if schema.group:
            self.columns["group"] = tokens.tokens(self._get(schema.group), schema.missing)
        if schema.time and by_time:
            order = self._seconds(schema.time.column, schema.time_format, clock=False)
            self._check(
                np.isnan(order), schema.time.column, "is no time; --split random needs none"
            )
            self.columns["time"] = order

    def _add_scoring_roles(self, group_by: str | None) -> None:
        key = self._schema.key
        if key and key in getattr(self._raw, "column_names", ()):
            self.columns["key"] = tokens.as_text(whole(self._get(key)))
        if group_by:
            self.columns["group"] = tokens.tokens(self._get(group_by))

    def _labels(self) -> NDArray[np.int8]:
        label = self._schema.label
        column = self._get(label.column)
        if label.at_least is not None:
            values = self._floats(column)
            self._check(~np.isfinite(values), label.column, NOT_A_NUMBER)
            return (values >= np.float32(label.at_least)).astype(np.int8)
        encoded = tokens.tokens(column, self._schema.missing)
        text, indices = pc.utf8_lower(encoded.dictionary), encoded.indices.to_numpy()

        def among(words: tuple[str, ...]) -> NDArray[np.bool_]:
            spelled = pc.utf8_lower(tokens.tokens(pa.array(words)).dictionary)
            return as_mask(pc.is_in(text, spelled))

        if label.positive:
            clicked = among(label.positive)
            known = clicked | (among(label.negative) if label.negative else ~among(("",)))
            expected = ", ".join(label.positive + (label.negative or ("any other value",)))
        else:
            values = numerals.numbers(text, (), self._decimal)
            clicked = among(YES) | (values == 1)
            known, expected = clicked | among(NO) | (values == 0), "0 or 1"
        self._check(~known[indices], label.column, f"is not a label ({expected})")
        return clicked.astype(np.int8)[indices]

    def _floats(self, column: Any) -> NDArray[np.float32]:
        with np.errstate(over="ignore"):
            values = numerals.numbers(column, self._schema.missing, self._decimal)
            floats = values.astype(np.float32, copy=False)
        for marker in Column("", "number", self._schema.missing).missing_numbers:
            floats = np.where(floats == np.float32(marker), np.float32("nan"), floats)
        return floats

    def _feature(self, column: Column) -> Any:
        if column.holds == "number":
            return self._numeric(column.name, column)
        if column.holds == "seconds":
            return self._seconds(column.name, column.format)
        if column.items:
            return self._list(column.name, column)
        return tokens.tokens(self._get(column.name), column.missing)

    def _numeric(self, name: str, numeric: Column) -> Any:
        if not numeric.items:
            values = self._floats(self._get(name))
            self._check(np.isinf(values), name, NOT_A_NUMBER)
            return values
        items, lengths = tokens.split(self._get(name), numeric.separator)
        values, fits = self._floats(items), lengths == numeric.items
        absent = (lengths == 0) | ((lengths == 1) & _any_per_row(np.isnan(values), lengths))
        self._check(~fits & ~absent, name, f"is not a vector of {numeric.items} numbers")
        self._check(_any_per_row(np.isinf(values), lengths), name, NOT_A_NUMBER)
        vectors = np.full((len(lengths), numeric.items), np.nan, np.float32)
        vectors[fits] = values[np.repeat(fits, lengths)].reshape(-1, numeric.items)
        return pa.FixedSizeListArray.from_arrays(vectors.ravel(), numeric.items)

    def _list(self, name: str, listed: Column) -> Any:
        items, lengths = tokens.split(self._get(name), listed.separator)
        encoded = tokens.tokens(items, self._schema.missing)
        padded, source = tokens.padded(encoded, lengths, listed.items)
        if not listed.weights:
            return padded
        given, counts = tokens.split(self._get(listed.weights), listed.separator)
        values, fits = self._floats(given), counts == lengths
        weights = np.full(len(items) + 1, np.nan, np.float32)
        weights[:-1][np.repeat(fits, lengths)] = values[np.repeat(fits, counts)]
        slots = np.where(source < 0, np.float32(1), weights[source])
        wrong = np.asarray(~np.isfinite(slots).reshape(-1, listed.items).all(axis=1))
        self._check(wrong, listed.weights, f"is not one number for each item of {name}")
        self.columns[listed.weights_key] = pa.FixedSizeListArray.from_arrays(slots, listed.items)
        return padded

    def _seconds(self, name: str, spelling: str | None, clock: bool = True) -> times.Seconds:
        values = times.seconds(self._get(name), self._schema.missing, spelling, clock)
        reason = f"does not fit the format {spelling}" if spelling else NOT_A_TIME
        self._check(np.isinf(values), name, reason)
        return values


def _any_per_row(flags: NDArray[np.bool_], lengths: NDArray[np.int64]) -> NDArray[np.bool_]:
    rows = np.repeat(np.arange(len(lengths)), lengths)
    return np.bincount(rows[flags], minlength=len(lengths)) > 0
