"""The exported SavedModel: the transform graph and the trained weights, behind raw columns."""

import tempfile
from typing import Any

import numpy as np
import tensorflow as tf

from schemas.errors import StorageError
from schemas.features import Categorical, Numeric, Timestamp, TokenList
from schemas.files import storage
from schemas.format.layout import Layout, input_name
from schemas.format.run import EXPORT_EXTRAS
from schemas.format.tidying import BOOLEANS, SPACES, WHOLE_FLOAT
from schemas.format.transform import Transform, row_specs
from trainer.data import Data
from trainer.layers.features import columns
from trainer.layers.network import Batch, Network

NO_TIME = np.iinfo(np.int64).min


def export(network: Network, data: Data, path: str) -> None:
    """Writes a SavedModel that needs nothing but TensorFlow.

    It tracks plain copies of the variables. A tracked Keras object would fail in Serving's loader.
    """
    layout = network.layout
    module = tf.Module()
    module.transform = transform = Transform(data.folder, layout)
    with tf.device("CPU"):
        weights = {n: tf.Variable(v.numpy(), trainable=False) for n, v in network.weights.items()}
    module.weights = list(weights.values())

    def encoded_logits(batch: Batch) -> tf.Tensor:
        return network.logits(batch, weights)

    def row_logits(rows: Batch) -> tf.Tensor:
        encoded = transform.encode(rows)
        return module.encoded_logits(
            {n: tf.cast(encoded[n], s.dtype) for n, s in network.inputs.items()}
        )

    def score_columns(*cells: tf.Tensor) -> Batch:
        rows = _row_inputs(dict(zip(specs, cells, strict=True)), layout, transform)
        return {"probability": tf.sigmoid(module.row_logits(rows))}

    def score_examples(examples: tf.Tensor) -> Batch:
        return score_columns(*_parse(examples, layout, specs).values())

    def function(body: Any, *signature: Any) -> Any:
        return tf.function(body, input_signature=signature, autograph=False)

    specs = column_specs(layout)
    module.encoded_logits = function(encoded_logits, network.inputs)
    module.row_logits = function(row_logits, row_specs(layout))
    signatures = {
        "serving_default": function(score_columns, *specs.values()),
        "examples": function(score_examples, tf.TensorSpec([None], tf.string, "examples")),
    }
    with tempfile.TemporaryDirectory(prefix="beamctr-") as local:
        try:
            tf.saved_model.save(module, local, signatures)
        except tf.errors.ResourceExhaustedError as error:
            raise StorageError(f"cannot write the export: {error.message}") from None
        data.manifest.save(f"{local}/{EXPORT_EXTRAS}")
        storage.copy_folder(local, path)


def column_specs(layout: Layout) -> dict[str, tf.TensorSpec]:
    """The type and shape of each raw column in a request."""
    schema = layout.schema
    kinds: dict[str, tuple[list[int | None], tf.DType]] = {}
    kinds |= {name: ([], tf.string) for name, _ in schema.of_kind(Categorical)}
    kinds |= {name: ([], tf.float64) for name, _ in schema.of_kind(Timestamp)}
    for name, numeric in schema.of_kind(Numeric):
        kinds[name] = [numeric.length] if numeric.length else [], tf.float32
    for name, listed in schema.of_kind(TokenList):
        kinds[name] = [None], tf.string
        if listed.weights:
            kinds[listed.weights] = [None], tf.float32
    return {
        n: tf.TensorSpec([None, *shape], dtype, input_name(n))
        for n, (shape, dtype) in kinds.items()
    }


def _parse(examples: tf.Tensor, layout: Layout, specs: dict[str, tf.TensorSpec]) -> Batch:
    """Raw columns from tf.train.Examples, in which a missing value is an absent feature."""
    features: dict[str, Any] = {}
    for name, spec in specs.items():
        shape, dtype = spec.shape[1:], tf.int64 if spec.dtype == tf.float64 else spec.dtype
        blank = {tf.string: "", tf.float32: np.nan, tf.int64: NO_TIME}[dtype]
        if shape.is_fully_defined():
            features[name] = tf.io.FixedLenFeature(shape, dtype, tf.constant(blank, dtype, shape))
        else:
            features[name] = tf.io.FixedLenSequenceFeature([], dtype, True, blank)
    parsed = tf.io.parse_example(examples, features)
    for name, _ in layout.schema.of_kind(Timestamp):
        seconds = tf.cast(parsed[name], tf.float64)
        parsed[name] = tf.where(tf.equal(parsed[name], NO_TIME), np.float64("nan"), seconds)
    return {name: parsed[name] for name in specs}


def _row_inputs(cells: Batch, layout: Layout, transform: Transform) -> Batch:
    """What the pipeline's reader makes of a file's rows, from a request's cells."""
    schema, rows = layout.schema, tf.shape(next(iter(cells.values())))[0]

    def matrix(parts: list[tf.Tensor], dtype: tf.DType) -> tf.Tensor:
        blocks = [part[:, None] if part.shape.rank == 1 else part for part in parts]
        return tf.concat(blocks, axis=1) if blocks else tf.zeros([rows, 0], dtype)

    single = matrix([cells[field.name] for field in layout.of_kind("token")], tf.string)
    tokens, weights = [_tidy(single, schema.missing)], []
    for name, listed in schema.of_kind(TokenList):
        items = _tidy(cells[name], schema.missing)
        present, shape = tf.not_equal(items, ""), [None, listed.max_length]
        given = cells[listed.weights] if listed.weights else tf.ones_like(items, tf.float32)
        tokens.append(tf.ragged.boolean_mask(items, present).to_tensor("", shape=shape))
        weights.append(tf.ragged.boolean_mask(given, present).to_tensor(1.0, shape=shape))
    flat = tf.reshape(matrix(tokens, tf.string), [-1])
    sources = [field.source for field in layout.token_fields for _ in range(field.width)]
    numbers = matrix([cells[name] for name, _ in schema.of_kind(Numeric)], tf.float32)
    for marker in schema.missing_numbers:
        numbers = tf.where(tf.equal(numbers, marker), np.nan, numbers)
    found = transform.lookup(
        {"tokens": flat, "token_columns": tf.tile(tf.constant(sources, tf.int32), [rows])}
    )
    ids, hashes = (
        tf.reshape(found[n], [rows, len(sources)]) for n in ("token_ids", "token_hashes")
    )
    return {
        "token_ids": ids,
        "token_hashes": columns(hashes, [field.slot for field in layout.crossed_tokens]),
        "item_weights": matrix(weights, tf.float32),
        "numbers": numbers,
        "seconds": matrix([cells[name] for name, _ in schema.of_kind(Timestamp)], tf.float64),
    }


def _tidy(tokens: tf.Tensor, missing: tuple[str, ...]) -> tf.Tensor:
    """The rule of `schemas.tokens`, so that a request may hold a cell as the log did."""
    tokens = tf.strings.regex_replace(tokens, f"^[{SPACES}]+|[{SPACES}]+$", "")
    tokens = tf.strings.regex_replace(tokens, WHOLE_FLOAT, r"\1")
    for spelled, token in (BOOLEANS | dict.fromkeys(missing, "")).items():
        tokens = tf.where(tf.equal(tokens, spelled), token, tokens)
    return tokens
