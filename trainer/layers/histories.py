"""A history's or a sequence's items, and their pooling by attention to the target."""

from typing import NamedTuple

import keras
import tensorflow as tf

from schemas.format.layout import AGE_BUCKETS

GAIN = 10.0  # Embeddings are small, so their products need this to tell items apart.


class History(NamedTuple):
    """The newest item comes first. `items` and `targets` have an entry for each column."""

    items: list[tf.Tensor]  # [batch, length, dim]
    targets: list[tf.Tensor]  # [batch, dim]: the row's own item, and its side columns.
    present: tf.Tensor  # [batch, length]: 1 for an item, and 0 for padding.
    ages: tf.Tensor  # [batch, length]: 1 + floor(log2(seconds)), or 0 for no age.


class Pooling(keras.Layer):
    """From a `History` to two fields for each column: sum_i a_i k_i, and that times the target.

    With attention, a = softmax_i(sum_columns <k_i, w * target> + b[age_i]).
    """

    def __init__(self, pooling: str, columns: int, dimension: int) -> None:
        super().__init__(dtype="float32")
        self._pooling = pooling
        if pooling == "attention":
            self.scales = self.add_weight(shape=(columns, dimension), initializer="ones")
            self.age_biases = self.add_weight(shape=(1 + AGE_BUCKETS,), initializer="zeros")

    def call(self, history: History) -> tf.Tensor:
        """[batch, 2 * columns, dim]. An empty history gives zeros."""
        present = history.present[:, :, None]
        if self._pooling == "max":
            any_item = tf.reduce_max(present, axis=1)
            lowered = (items + (present - 1) * 1e9 for items in history.items)
            pooled = [tf.reduce_max(items, axis=1) * any_item for items in lowered]
        else:
            shares = self._shares(history)
            pooled = [weighted_sum(items, shares) for items in history.items]
        products = [one * target for one, target in zip(pooled, history.targets, strict=True)]
        return tf.stack(pooled + products, axis=1)

    def _shares(self, history: History) -> tf.Tensor:
        present = history.present
        if self._pooling == "sum":
            return present
        if self._pooling == "mean":
            return tf.math.divide_no_nan(present, tf.reduce_sum(present, axis=1, keepdims=True))
        scores = tf.gather(tf.convert_to_tensor(self.age_biases), history.ages)
        for at, (items, target) in enumerate(zip(history.items, history.targets, strict=True)):
            scores += tf.linalg.matvec(items, GAIN * self.scales[at] * target)
        return tf.nn.softmax(scores + (present - 1) * 1e9) * present


def weighted_sum(vectors: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """[..., items, dim] and [..., items] to [..., dim]."""
    return tf.linalg.matvec(vectors, weights, transpose_a=True)
