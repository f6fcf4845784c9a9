"""Calls a prepared folder's tf.Transform graph, with TensorFlow alone.

The graph takes a batch with its tokens dictionary-encoded, so that the pipeline looks each
distinct token up once. The export passes raw cells, with every cell as an entry of its own.
"""

from typing import Any

import tensorflow as tf

from schemas import storage
from schemas.errors import UserError
from schemas.features import Timestamp
from schemas.layout import Layout
from schemas.manifest import TRANSFORM

VOCABULARY = "vocabulary"

# Counted tokens and numbers, which the analyzers read. They are empty once the graph is fitted.
STATISTICS = {
    "token_counts": tf.TensorSpec([None], tf.int64),
    "values": tf.TensorSpec([None], tf.float32),
    "value_columns": tf.TensorSpec([None], tf.int32),
    "value_counts": tf.TensorSpec([None], tf.int64),
}


def input_specs(layout: Layout) -> dict[str, tf.TensorSpec]:
    """The graph's inputs. `cells` holds an index into `tokens` for each token slot of each row."""
    list_slots = sum(field.width for field in layout.of_kind("list"))
    shapes = {
        "tokens": ([None], tf.string),
        "token_columns": ([None], tf.int32),
        "cells": ([None, layout.token_slots], tf.int32),
        "item_weights": ([None, list_slots], tf.float32),
        "numbers": ([None, len(layout.raw_numbers)], tf.float32),
        "seconds": ([None, len(layout.schema.of_kind(Timestamp))], tf.float64),
    }
    return {name: tf.TensorSpec(shape, dtype, name) for name, (shape, dtype) in shapes.items()}


def load_saved_model(path: str) -> Any:
    """Loads a SavedModel from any storage, and names it if that fails."""
    try:
        return tf.saved_model.load(storage.for_tensorflow(path))
    except (OSError, tf.errors.OpError) as error:
        raise UserError(f"{path} is missing or damaged: {str(error)[:200]}") from None


class Transform(tf.Module):
    """The fitted graph of a prepared folder."""

    def __init__(self, folder: str) -> None:
        super().__init__()
        self.saved = load_saved_model(f"{folder}/{TRANSFORM}")

    def __call__(self, inputs: dict[str, Any]) -> dict[str, tf.Tensor]:
        """Returns `ids`, `numbers` and `item_weights` per row, and `token_*` per token."""
        unused = {name: tf.zeros([0], spec.dtype) for name, spec in STATISTICS.items()}
        tensors = {name: tf.convert_to_tensor(value) for name, value in inputs.items()}
        outputs: dict[str, tf.Tensor] = self.saved.transform_fn(tensors | unused)
        return outputs
