"""A request to the export: raw columns as tensors, which are read as the pipeline reads cells."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import tensorflow as tf

from schemas.columns import Column
from schemas.format import tidying
from schemas.format.formats import Formats
from schemas.format.layout import Layout, input_name

Tensors = dict[str, tf.Tensor]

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
            items = None if column.holds == "token" else column.items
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
        tokens, weights = self._tokens(cells)
        found = self._look_up(tokens, rows, lookup) | {"item_weights": weights}

        def part(name: str, column: Column) -> tf.Tensor:
            if name in found:
                return found[name][column.name]
            return tf.reshape(
                _values(cells[column.name], self._columns[column.name]), [rows, column.width]
            )

        def join(parts: list[tf.Tensor], dtype: str) -> tf.Tensor:
            return tf.concat(parts, axis=1) if parts else tf.zeros([rows, 0], dtype)

        return self._layout.assemble(part, join)

    def _tokens(self, cells: Tensors) -> tuple[Tensors, Tensors]:
        """Each token column as [rows, width], and the weights of the lists among them."""
        tokens, weights = {}, {}
        alike: dict[Column, list[str]] = {}  # Tidied together, since each op has a fixed cost.
        for column in self._columns.values():
            if column.holds == "token" and column.items:
                tokens[column.name], weights[column.name] = _list(cells, column)
            elif column.holds == "token":
                alike.setdefault(dataclasses.replace(column, name=""), []).append(column.name)
        for rule, names in alike.items():
            tidied = _tokens(tf.stack([cells[name] for name in names], axis=1), rule)
            tokens |= zip(names, tf.split(tidied, len(names), axis=1), strict=True)
        return tokens, weights

    def _look_up(
        self, tokens: Tensors, rows: tf.Tensor, lookup: Callable[[Tensors], Tensors]
    ) -> dict[str, Tensors]:
        """The ids and the hashes of each token column, from one call of the graph."""
        if not (fields := self._layout.token_fields):
            return {}
        names, widths = [field.name for field in fields], [field.width for field in fields]
        sources = np.repeat(np.arange(len(fields), dtype=np.int32), widths)
        flat = tf.reshape(tf.concat([tokens[name] for name in names], axis=1), [-1])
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


def _list(cells: Tensors, column: Column) -> tuple[tf.Tensor, tf.Tensor]:
    """The items that a list keeps, and their weights, both [rows, items]."""
    items = cells[column.name]
    if column.splits_items:
        joined = tf.strings.reduce_join(
            _unbracketed(_trim(items), column), axis=1, separator=column.separator
        )
        items = tf.strings.split(joined, column.separator).to_tensor("")
    if column.weights:  # The two tensors may be padded to different widths.
        width = tf.shape(items)[1]
        weights = tf.pad(cells[column.weights], [[0, 0], [0, width]], constant_values=1)[:, :width]
        weights = tf.where(tf.math.is_finite(weights), weights, 1.0)
    elif column.weight_separator:
        items = _trim(items)
        written = tf.strings.regex_replace(items, column.weighted_item, r"\2")
        carries = tf.strings.regex_full_match(items, column.weighted_item)
        weights = tf.strings.to_number(tf.where(carries, written, "1"))
        items = tf.strings.regex_replace(items, column.weighted_item, r"\1")
    else:
        weights = tf.ones_like(items, tf.float32)
    items = _tokens(items, column)

    def kept(values: tf.Tensor, padding: Any) -> tf.Tensor:
        present = tf.ragged.boolean_mask(values, tf.not_equal(items, ""))
        present = present[:, -column.items :] if column.keeps_last else present
        return present.to_tensor(padding, shape=[None, column.items])

    return kept(items, ""), kept(weights, 1.0)


def _unbracketed(items: tf.Tensor, column: Column) -> tf.Tensor:
    """Joins the items of a list that is sent as one cell in brackets, like `['a', 'b']`."""
    alone = tf.reduce_sum(tf.cast(tf.not_equal(items, ""), tf.int32), axis=1, keepdims=True) == 1
    bracketed = alone & tf.strings.regex_full_match(items, r"""\[('[^']*'|"[^"]*"|[^][])*\]""")
    for marker in column.missing:
        bracketed &= tf.not_equal(items, marker)
    inner = tf.strings.regex_replace(items, r"^\[|\]$", "")
    spaced = tf.strings.regex_full_match(inner, r"([\s\d.eE+-]|nan)*")  # As NumPy writes numbers.
    inner = tf.where(spaced, tf.strings.regex_replace(inner, r"\.?(\s+|$)", ","), inner)
    item = r"""[\s,]*(?:'([^']*)'|"([^"]*)"|(?:None|null|nan)\s*(?:,|$)|([^,]+))|[\s,]+$"""
    joint = column.separator.replace("\\", "\\\\")
    return tf.where(bracketed, tf.strings.regex_replace(inner, item, rf"\1\2\3{joint}"), items)


def _tokens(cells: tf.Tensor, column: Column) -> tf.Tensor:
    """Cells as tokens, with "" where they are missing."""
    tokens, markers = _tidy(cells, column), tf.constant(column.missing, tf.string)
    if not column.missing:
        return tokens
    markers = _tidy(markers, column) if column.tidying > 1 else markers
    return tf.where(tf.reduce_any(tf.equal(tokens[..., None], markers), axis=-1), "", tokens)


def _tidy(text: tf.Tensor, column: Column) -> tf.Tensor:
    text = tf.strings.regex_replace(_trim(text), *tidying.ADDED_ZEROS[column.tidying])
    if column.tidying > 1:
        scientific = tf.strings.regex_full_match(text, tidying.EXACT_SCIENTIFIC)
        numbers = tf.strings.to_number(tf.where(scientific, text, "0.5"), tf.float64)
        written_out = tf.strings.as_string(tf.cast(numbers, tf.int64))
        text = tf.where(tf.equal(numbers, tf.floor(numbers)), written_out, text)
    if column.lowercase:
        for letter, lower in tidying.SPECIAL_CASES.items():
            text = tf.strings.regex_replace(text, letter, lower)
        return tf.strings.lower(text, "utf-8")
    for spelled, token in tidying.BOOLEANS.items():
        text = tf.where(tf.equal(text, spelled), token, text)
    return text


def _trim(text: tf.Tensor) -> tf.Tensor:
    return tf.strings.regex_replace(text, f"^[{tidying.SPACES}]+|[{tidying.SPACES}]+$", "")
