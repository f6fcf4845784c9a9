"""DIN, the Deep Interest Network (Zhou et al., 2018)."""

from typing import Any

import keras
import tensorflow as tf
from pydantic import PositiveInt

from schemas.errors import UserError
from trainer.config import Config
from trainer.layers.dropout import Dropout
from trainer.layers.features import Features
from trainer.layers.histories import History, weighted_sum
from trainer.layers.mlp import Score


class Dice(keras.Layer):
    """p s + (1 - p) alpha s, where s = W x + b and p = sigmoid((s - E[s]) / sqrt(Var[s] + eps))."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.dense = keras.layers.Dense(width)
        self.norm = keras.layers.BatchNormalization(
            momentum=0.9, epsilon=1e-8, center=False, scale=False
        )
        self.alpha = self.add_weight(shape=(width,), initializer="zeros")

    def call(self, x: tf.Tensor, counted: Any = None, training: bool = False) -> tf.Tensor:
        s = self.dense(x)
        p = tf.sigmoid(self.norm(s, training=training, mask=counted))
        return s * (p + (1 - p) * self.alpha)


class Interest(keras.Layer):
    """sum_i a(k_i, q) k_i over items k and their target q. The weights are not normalised.

    As in the authors' code, the activation unit a sees k, q, their difference and their product.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.hidden, self.weight = Dice(width), keras.layers.Dense(1)

    def call(self, history: History, training: bool = False) -> tf.Tensor:
        items = tf.concat(history.items, axis=2)
        target = tf.broadcast_to(tf.concat(history.targets, axis=1)[:, None], tf.shape(items))
        pairs = tf.concat([items, target, items - target, items * target], axis=2)
        hidden = self.hidden(pairs, history.present > 0, training=training)
        return weighted_sum(items, self.weight(hidden)[:, :, 0] * history.present)


class DIN(keras.Layer):
    """logit = MLP([v_1, ..., v_n, numbers, interest of each history]), with Dice throughout."""

    uses, attends = ("embeddings",), True

    class Settings(Config):
        attention_hidden: PositiveInt = 36

    def __init__(self, config: Settings) -> None:
        super().__init__()
        self._attention_hidden = config.attention_hidden
        self.hidden = [Dice(width) for width, _ in config.layers]
        self.dropouts = [Dropout(rate) if rate else None for _, rate in config.layers]
        self.score = Score()

    def build(self, shapes: Features) -> None:
        if not shapes.histories:
            raise UserError("din needs a `history` or a `sequence` in the schema")
        self.interests = [Interest(self._attention_hidden) for _ in shapes.histories]

    def call(self, features: Features, training: bool = False) -> tf.Tensor:
        pairs = zip(self.interests, features.histories.values(), strict=True)
        interests = [interest(history, training=training) for interest, history in pairs]
        x = tf.concat([features.stacked(), *interests], axis=1)
        for hidden, dropout in zip(self.hidden, self.dropouts, strict=True):
            x = hidden(x, training=training)
            x = dropout(x, training=training) if dropout else x
        return self.score(x)
