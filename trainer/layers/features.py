"""From a batch's table rows and numbers to what every model takes."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from schemas.errors import UserError, unknown
from schemas.format.layout import Field, Layout, Number
from trainer.config import Config


class Features(NamedTuple):
    """A model's input."""

    embeddings: tf.Tensor  # [batch, fields, dim]
    numbers: tf.Tensor  # [batch, numbers]
    linear: tf.Tensor  # [batch]: the sum of the first-order terms, the wide part.

    def stacked(self) -> tf.Tensor:
        """The embeddings and numbers side by side: [batch, fields * dim + numbers]."""
        _, fields, dim = self.embeddings.shape
        flat = tf.reshape(self.embeddings, [tf.shape(self.embeddings)[0], fields * dim])
        return tf.concat([flat, self.numbers], axis=1) if self.numbers.shape[1] else flat


class Side(NamedTuple):
    """The fields, and the columns of `numbers`, that feed the embeddings or the wide part."""

    fields: tuple[Field, ...]
    numbers: tuple[int, ...]

    @property
    def slots(self) -> list[int]:
        return [field.slot + item for field in self.fields for item in range(field.width)]


def choose_sides(layout: Layout, config: Config, uses: Sequence[str]) -> dict[str, Side]:
    """What feeds each table. Crosses are for the wide part, unless `deep` names them."""
    everything: list[Field | Number] = [*layout.fields, *layout.numbers]
    known = [name for one in everything for name in (one.name, one.column)]
    for key, names in ("deep", config.deep), ("wide", config.wide):
        for name in set(names or ()) - set(known):
            raise UserError(f"{key}: {unknown('feature', name, known)}")

    def side(names: Sequence[str] | None, crosses: bool, numbers: bool) -> Side:
        def named(one: Field | Number) -> bool:
            if names is None:
                return crosses or getattr(one, "kind", "") != "cross"
            return one.name in names or one.column in names

        chosen = tuple(at for at, number in enumerate(layout.numbers) if numbers and named(number))
        return Side(tuple(filter(named, layout.fields)), chosen)

    sides = {
        "embeddings": side(config.deep, False, config.numbers in ("plain", "embedded")),
        "wide": side(config.wide, True, config.numbers != "none"),
    }
    sides = {name: one if name in uses else Side((), ()) for name, one in sides.items()}
    if not any(sides["embeddings" if "embeddings" in uses else "wide"]):
        raise UserError(f"these settings leave {config.model} no feature to learn from")
    return sides


def columns(tensor: tf.Tensor, chosen: Sequence[int]) -> tf.Tensor:
    """The chosen positions along axis 1."""
    if list(chosen) == list(range(tensor.shape[1])):
        return tensor
    return tf.gather(tensor, tf.constant(chosen, tf.int64), axis=1)


class FeatureLayer(keras.Layer):
    """Pools lists, embeds numbers if the config says so, and sums the first-order terms."""

    def __init__(self, layout: Layout, sides: dict[str, Side], config: Config) -> None:
        super().__init__(dtype="float32")
        self._deep, self._wide = sides["embeddings"], sides["wide"]
        self._first_list_slot = min((field.slot for field in layout.of_kind("list")), default=0)
        self.number_weights = self.number_vectors = None
        if count := len(self._wide.numbers):
            self.number_weights = self.add_weight(shape=(count,), initializer="zeros")
        if config.numbers == "embedded" and (count := len(self._deep.numbers)):
            normal = keras.initializers.RandomNormal(stddev=config.initial_deviation)
            self.number_vectors = self.add_weight(
                shape=(count, config.dimension), initializer=normal
            )

    def call(self, batch: dict[str, Any]) -> Features:
        """`embeddings` is [batch, slots, dim], and `wide` is [batch, slots, 1]."""
        embeddings = self._pool(batch["embeddings"], self._deep, batch)
        linear = tf.reduce_sum(self._pool(batch["wide"], self._wide, batch), axis=[1, 2])
        numbers = batch.get("numbers", tf.zeros([tf.shape(linear)[0], 0]))
        if self.number_weights is not None:
            linear += tf.reduce_sum(columns(numbers, self._wide.numbers) * self.number_weights, 1)
        numbers = columns(numbers, self._deep.numbers)
        if self.number_vectors is not None:
            embeddings = tf.concat([embeddings, numbers[:, :, None] * self.number_vectors], axis=1)
            numbers = numbers[:, :0]
        return Features(embeddings, numbers, linear)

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
            start = field.slot - self._first_list_slot
            weights = batch["item_weights"][:, start : start + field.width, None]
            pooled.append(_pool_list(vectors * weights, weights, field.form))
        return tf.concat([head, *pooled, tail], axis=1)


def _pool_list(weighted: tf.Tensor, weights: tf.Tensor, pooling: str) -> tf.Tensor:
    total_weight = tf.reduce_sum(tf.abs(weights), axis=1, keepdims=True)
    if pooling == "max":
        present = tf.where(tf.equal(weights, 0), tf.float32.min, weighted)
        return tf.where(total_weight > 0, tf.reduce_max(present, axis=1, keepdims=True), 0.0)
    total = tf.reduce_sum(weighted, axis=1, keepdims=True)
    return tf.math.divide_no_nan(total, total_weight) if pooling == "mean" else total
