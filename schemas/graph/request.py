"""A request to the export: raw columns as tensors, which are read as the pipeline reads cells."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import tensorflow as tf

from schemas.columns import Column
from schemas.format import tidying
from schemas.format.formats import Formats
from schemas.format.layout import AGE_BUCKETS, PAST_IDS, Layout, input_name
from schemas.graph.cells import Tensors, lined_up, token_list, tokens

DTYPES = {"token": tf.string, "number": tf.float32, "seconds": tf.float64}
NO_TIME = np.iinfo(np.int64).min


class Request:
    """Turns a request's cells into the inputs of `Transform.encode`.

    `specs` are the inputs of the export, and `raw_specs` those of the transform graph, where times
    are whole seconds, because tf.Transform's Keras layer would round a float64 to a float32.
    """

    def __init__(self, layout: Layout, formats: Formats) -> None:
        self._layout = layout
        self._columns = {column.name: formats.apply(column) for column in layout.schema.inputs}
        shapes: dict[str, tuple[list[int | None], tf.DType]] = {}
        for column in self._columns.values():
            items = None if column.holds == "token" or column.follows else column.items
            shapes[column.name] = [None, items] if column.items else [None], DTYPES[column.holds]
            if column.weights:
                shapes[column.weights] = [None, None], tf.float32
        self.specs = {name: tf.TensorSpec(*one, input_name(name)) for name, one in shapes.items()}
        self.raw_specs = {
            one.name: tf.TensorSpec(
                one.shape, tf.int64 if one.dtype == tf.float64 else one.dtype, one.name
            )
            for one in self.specs.values()
        }

    def raw(self, cells: Iterable[tf.Tensor]) -> Tensors:
        """The graph's inputs, from the export's in their order."""
        whole = (_whole_seconds(one) if one.dtype == tf.float64 else one for one in cells)
        return dict(zip(self.raw_specs, whole, strict=True))

    def parse(self, examples: tf.Tensor) -> Tensors:
        """The graph's inputs from tf.train.Examples, which leave a missing value out."""
        features: dict[str, Any] = {}
        for name, spec in zip(self.specs, self.raw_specs.values(), strict=True):
            shape, dtype = spec.shape[1:], spec.dtype
            blank = {tf.string: "", tf.float32: np.nan, tf.int64: NO_TIME}[dtype]
            if shape.is_fully_defined():
                default = tf.constant(blank, dtype, shape)
                features[name] = tf.io.FixedLenFeature(shape, dtype, default)
            else:
                features[name] = tf.io.FixedLenSequenceFeature([], dtype, True, blank)
        parsed = tf.io.parse_example(examples, features)
        return self.raw(parsed[name] for name in self.specs)

    def rows(self, raw: Tensors, lookup: Callable[[Tensors], Tensors]) -> Tensors:
        cells = {name: raw[spec.name] for name, spec in self.specs.items()}
        rows = tf.shape(next(iter(cells.values())))[0]
        tidied, weights = self._tokens(cells)
        found = self._look_up(tidied, rows, lookup) | {"item_weights": weights}

        def part(name: str, column: Column) -> tf.Tensor:
            if name in found:
                return found[name][column.name]
            return tf.reshape(
                _values(cells[column.name], self._columns[column.name]), [rows, column.width]
            )

        def join(parts: list[tf.Tensor], dtype: str) -> tf.Tensor:
            return tf.concat(parts, axis=1) if parts else tf.zeros([rows, 0], dtype)

        inputs = self._layout.assemble(part, join)
        if self._layout.pasts:
            ids = [
                found["token_ids"][field.name]
                if field.kind == "items"
                else field.start + _age_buckets(tidied[field.name])
                for field in self._layout.past_fields
            ]
            inputs[PAST_IDS] = tf.concat(ids, axis=1)
        return inputs

    def _tokens(self, cells: Tensors) -> tuple[Tensors, Tensors]:
        """Each token column, and any ages, as [rows, width]; and the weights of the lists."""
        tidied, weights = {}, {}
        alike: dict[Column, list[str]] = {}  # Tidied together, since each op has a fixed cost.
        for column in (self._columns[field.name] for field in self._layout.token_fields):
            if column.items:
                tidied[column.name], weights[column.name] = token_list(cells, column)
            else:
                alike.setdefault(dataclasses.replace(column, name=""), []).append(column.name)
        for rule, names in alike.items():
            together = tokens(tf.stack([cells[name] for name in names], axis=1), rule)
            tidied |= zip(names, tf.split(together, len(names), axis=1), strict=True)
        for past in self._layout.pasts:
            names = [column.name for column in past.inputs]
            tidied |= zip(names, lined_up(cells, [self._columns[n] for n in names]), strict=True)
        return tidied, weights

    def _look_up(
        self, tidied: Tensors, rows: tf.Tensor, lookup: Callable[[Tensors], Tensors]
    ) -> dict[str, Tensors]:
        """The ids and the hashes of each token column, from one call of the graph."""
        if not (fields := self._layout.token_fields + self._layout.of_kind("items")):
            return {}
        names, widths = [field.name for field in fields], [field.width for field in fields]
        sources = np.repeat(np.array([field.source for field in fields], np.int32), widths)
        flat = tf.reshape(tf.concat([tidied[name] for name in names], axis=1), [-1])
        found = lookup({"tokens": flat, "token_columns": tf.tile(sources, [rows])})
        matrices = {
            kind: tf.reshape(values, [rows, len(sources)]) for kind, values in found.items()
        }
        return {
            kind: dict(zip(names, tf.split(matrix, widths, axis=1), strict=True))
            for kind, matrix in matrices.items()
        }


def _whole_seconds(seconds: tf.Tensor) -> tf.Tensor:
    return tf.where(tf.abs(seconds) < 2.0**63, tf.cast(tf.floor(seconds), tf.int64), NO_TIME)


def _age_buckets(ages: tf.Tensor) -> tf.Tensor:
    """0 for no age, and otherwise 1 + floor(log2(seconds)), from the float's exponent."""
    exponents = tf.bitcast(tf.clip_by_value(ages, 1, 2.0 ** (AGE_BUCKETS - 1)), tf.int32) // 2**23
    return tf.where(tf.math.is_nan(ages), 0, exponents - 126)


def _values(cells: tf.Tensor, column: Column) -> tf.Tensor:
    """Numbers or seconds, with NaN for the missing markers."""
    if cells.dtype == tf.int64:
        cells = tf.where(tf.equal(cells, NO_TIME), np.float64("nan"), tf.cast(cells, tf.float64))
    blank = tf.constant(np.nan, cells.dtype)
    for marker in column.missing_numbers:
        cells = tf.where(tf.equal(cells, marker), blank, cells)
    if column.holds == "seconds" and column.format in (None, "epoch"):
        for _ in range(tidying.SMALLER_UNITS):
            cells = tf.where(tf.abs(cells) >= tidying.LARGEST_SECONDS, cells / 1000, cells)
    return cells
