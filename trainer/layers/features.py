"""From a batch's table rows and numbers to what every model takes."""

from typing import Any, NamedTuple

import keras
import tensorflow as tf

from schemas.format.layout import Field, Layout
from trainer.config import Config
from trainer.layers.sides import Side, columns


class Features(NamedTuple):
    """A model's input."""

    embeddings: tf.Tensor  # [batch, fields, dim]
    numbers: tf.Tensor  # [batch, numbers]
    linear: tf.Tensor  # [batch]: the sum of the first-order terms, the wide part.
    fields: dict[str, tf.Tensor]  # Each embedded field by name, not pooled: [batch, items, dim].
    item_weights: dict[str, tf.Tensor]  # Of the lists among them: [batch, items]; 0 is padding.

    def stacked(self) -> tf.Tensor:
        """The embeddings and numbers side by side: [batch, fields * dim + numbers]."""
        _, fields, dim = self.embeddings.shape
        flat = tf.reshape(self.embeddings, [tf.shape(self.embeddings)[0], fields * dim])
        return tf.concat([flat, self.numbers], axis=1) if self.numbers.shape[1] else flat


class FeatureLayer(keras.Layer):
    """Pools lists, embeds numbers if the config says so, and sums the first-order terms."""

    def __init__(self, layout: Layout, sides: dict[str, Side], config: Config) -> None:
        super().__init__(dtype="float32")
        self._deep, self._wide = sides["embeddings"], sides["wide"]
        self._first_list_slot = min((field.slot for field in layout.of_kind("list")), default=0)
        self.number_weights = self.number_vectors = None
        if count := len(self._wide.numbers):
            self.number_weights = [
                self.add_weight(shape=(count,), initializer="zeros") for _ in layout.schema.labels
            ]
        if config.numbers == "embedded" and (count := len(self._deep.numbers)):
            normal = keras.initializers.RandomNormal(stddev=config.initial_deviation)
            self.number_vectors = self.add_weight(
                shape=(count, config.dimension), initializer=normal
            )

    def call(self, batch: dict[str, Any]) -> Features:
        """`embeddings` is [batch, slots, dim], and `wide` is [batch, slots, labels]."""
        embeddings = self._pool(batch["embeddings"], self._deep, batch)
        linear = tf.reduce_sum(self._pool(batch["wide"], self._wide, batch), axis=1)
        numbers = batch.get("numbers", tf.zeros([tf.shape(linear)[0], 0]))
        if self.number_weights is not None:
            linear += columns(numbers, self._wide.numbers) @ tf.stack(
                list(self.number_weights), axis=1
            )
        numbers = columns(numbers, self._deep.numbers)
        if self.number_vectors is not None:
            embeddings = tf.concat([embeddings, numbers[:, :, None] * self.number_vectors], axis=1)
            numbers = numbers[:, :0]
        names, widths = ([getattr(f, key) for f in self._deep.fields] for key in ("name", "width"))
        unpooled = tf.split(batch["embeddings"], widths, axis=1) if widths else []
        weights = {f.name: self._weights(f, batch) for f in self._deep.fields if f.kind == "list"}
        return Features(
            embeddings, numbers, linear, dict(zip(names, unpooled, strict=True)), weights
        )

    def _weights(self, field: Field, batch: dict[str, Any]) -> tf.Tensor:
        start = field.slot - self._first_list_slot
        return batch["item_weights"][:, start : start + field.width]

    def _pool(self, rows: tf.Tensor, side: Side, batch: dict[str, Any]) -> tf.Tensor:
        """[batch, slots, dim] to [batch, fields, dim]. A layout keeps its lists together."""
        lists = [field for field in side.fields if field.kind == "list"]
        if not lists:
            return rows
        before = side.fields.index(lists[0])
        sizes = [before, *(field.width for field in lists), len(side.fields) - before - len(lists)]
        head, *items, tail = tf.split(rows, sizes, axis=1)
        pooled = []
        for field, vectors in zip(lists, items, strict=True):
            weights = self._weights(field, batch)[:, :, None]
            pooled.append(pool_list(vectors * weights, weights, field.form))
        return tf.concat([head, *pooled, tail], axis=1)


def pool_list(weighted: tf.Tensor, weights: tf.Tensor, pooling: str) -> tf.Tensor:
    total_weight = tf.reduce_sum(tf.abs(weights), axis=1, keepdims=True)
    if pooling == "max":
        present = tf.where(tf.equal(weights, 0), tf.float32.min, weighted)
        return tf.where(total_weight > 0, tf.reduce_max(present, axis=1, keepdims=True), 0.0)
    total = tf.reduce_sum(weighted, axis=1, keepdims=True)
    return tf.math.divide_no_nan(total, total_weight) if pooling == "mean" else total
