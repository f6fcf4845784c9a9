"""From a batch's table rows and numbers to what every model takes."""

import itertools
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from schemas.format.layout import PAST_IDS, Field, Layout
from schemas.past import Past
from trainer.config import Config
from trainer.layers.histories import History, Pooling, weighted_sum
from trainer.layers.sides import Side, columns

SEVERAL = ("list", "items")  # The kinds of field that hold several tokens.


class Features(NamedTuple):
    """A model's input."""

    embeddings: tf.Tensor  # [batch, fields, dim]
    numbers: tf.Tensor  # [batch, numbers]
    linear: tf.Tensor  # [batch]: the sum of the first-order terms, the wide part.
    fields: dict[str, tf.Tensor]  # Each embedded field by name, not pooled: [batch, items, dim].
    item_weights: dict[str, tf.Tensor]  # Of the lists among them: [batch, items]; 0 is padding.
    histories: dict[str, History]  # Each history and sequence by name, not pooled.

    def stacked(self) -> tf.Tensor:
        """The embeddings and numbers side by side: [batch, fields * dim + numbers]."""
        _, fields, dim = self.embeddings.shape
        flat = tf.reshape(self.embeddings, [tf.shape(self.embeddings)[0], fields * dim])
        return tf.concat([flat, self.numbers], axis=1) if self.numbers.shape[1] else flat


class FeatureLayer(keras.Layer):
    """Pools lists, embeds numbers if the config says so, and sums the first-order terms.

    It pools histories too, unless the model `attends` to them itself.
    """

    def __init__(
        self, layout: Layout, sides: dict[str, Side], config: Config, attends: bool
    ) -> None:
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
        self._layout = layout
        self._pasts = [p for p in layout.pasts if p.name in {f.name for f in self._deep.fields}]
        self.poolings = [
            Pooling(past.pooling, len(past.columns), config.dimension)
            for past in self._pasts * (not attends)
        ]

    def call(self, batch: dict[str, Any]) -> Features:
        """`embeddings` is [batch, slots, dim], and `wide` is [batch, slots, labels]."""
        embeddings, items = self._pool(batch["embeddings"], self._deep, batch)
        histories = {p.name: self._history(p, embeddings, items, batch) for p in self._pasts}
        pairs = zip(self.poolings, histories.values(), strict=False)
        if pooled := [pooling(history) for pooling, history in pairs]:
            embeddings = tf.concat([embeddings, *pooled], axis=1)
        terms, items = self._pool(batch["wide"], self._wide, batch)
        linear = tf.reduce_sum(terms, axis=1)
        for field in (field for field in self._wide.fields if field.kind == "items"):
            linear += _mean(items[field.name], self._present(field, batch))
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
            embeddings, numbers, linear, dict(zip(names, unpooled, strict=True)), weights, histories
        )

    def _ids(self, field: Field, batch: dict[str, Any]) -> tf.Tensor:
        start = field.slot - self._layout.first_past_slot
        return batch[PAST_IDS][:, start : start + field.width] - field.start

    def _present(self, field: Field, batch: dict[str, Any]) -> tf.Tensor:
        return tf.cast(tf.not_equal(self._ids(field, batch), 0), tf.float32)

    def _history(
        self, past: Past, pooled: tf.Tensor, rows: dict[str, tf.Tensor], batch: dict[str, Any]
    ) -> History:
        fields, items = {field.name: field for field in self._layout.past_fields}, []
        for column in past.columns:
            own = rows[column.name]
            if column.depth:
                shape = [-1, column.items, column.depth]
                filled = tf.reshape(self._present(fields[column.name], batch), shape)
                own = _mean(tf.reshape(own, [*shape, own.shape[2]]), filled)
            items.append(own)
        names = [field.name for field in self._deep.fields if field.kind != "items"]
        targets = [pooled[:, names.index(target)] for target in past.targets]
        present = self._present(fields[past.name], batch)
        ages = (
            self._ids(fields[past.ages.name], batch)
            if past.timed
            else tf.zeros_like(present, tf.int64)
        )
        return History(items, targets, present, ages)

    def _weights(self, field: Field, batch: dict[str, Any]) -> tf.Tensor:
        start = field.slot - self._first_list_slot
        return batch["item_weights"][:, start : start + field.width]

    def _pool(
        self, rows: tf.Tensor, side: Side, batch: dict[str, Any]
    ) -> tuple[tf.Tensor, dict[str, tf.Tensor]]:
        """[batch, slots, dim] to [batch, fields, dim], and the rows of histories apart."""
        runs = [
            (run[0], sum(field.width for field in run))
            for _, fields in itertools.groupby(side.fields, lambda f: f.kind in SEVERAL and f.name)
            for run in [list(fields)]
        ]
        parts = tf.split(rows, [width for _, width in runs], axis=1) if runs[1:] else [rows]
        pooled, items = [], {}
        for (field, _), vectors in zip(runs, parts, strict=False):
            if field.kind == "items":
                items[field.name] = vectors
            elif field.kind == "list":
                weights = self._weights(field, batch)[:, :, None]
                pooled.append(pool_list(vectors * weights, weights, field.form))
            else:
                pooled.append(vectors)
        return tf.concat(pooled, axis=1) if pooled[1:] else (pooled or [rows[:, :0]])[0], items


def _mean(vectors: tf.Tensor, present: tf.Tensor) -> tf.Tensor:
    shares = tf.math.divide_no_nan(present, tf.reduce_sum(present, axis=-1, keepdims=True))
    return weighted_sum(vectors, shares)


def pool_list(weighted: tf.Tensor, weights: tf.Tensor, pooling: str) -> tf.Tensor:
    total_weight = tf.reduce_sum(tf.abs(weights), axis=1, keepdims=True)
    if pooling == "max":
        present = tf.where(tf.equal(weights, 0), tf.float32.min, weighted)
        return tf.where(total_weight > 0, tf.reduce_max(present, axis=1, keepdims=True), 0.0)
    total = tf.reduce_sum(weighted, axis=1, keepdims=True)
    return tf.math.divide_no_nan(total, total_weight) if pooling == "mean" else total
