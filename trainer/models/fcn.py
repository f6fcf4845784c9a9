"""FCN, the Fusing Cross Network, also published as DCNv3 (Li et al., 2024)."""

from typing import ClassVar

import keras
import tensorflow as tf
from pydantic import PositiveInt

from trainer.config import Config
from trainer.layers.dropout import Dropout
from trainer.layers.features import Features
from trainer.layers.mlp import Score


class MaskedCross(keras.Layer):
    """anchor * [c, c * relu(layer_norm(c))] + x, where c = W x + b has half the width of x."""

    def __init__(self, dropout: float, batch_norm: bool) -> None:
        super().__init__()
        self.batch_norm = keras.layers.BatchNormalization(momentum=0.9) if batch_norm else None
        self.layer_norm = keras.layers.LayerNormalization(epsilon=1e-5)
        self.dropout = Dropout(dropout) if dropout else None

    def build(self, anchor_shape: tuple[int, ...]) -> None:
        self.dense = keras.layers.Dense(anchor_shape[-1] // 2)

    def call(self, anchor: tf.Tensor, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        c = self.dense(x)
        c = self.batch_norm(c, training=training) if self.batch_norm else c
        x = anchor * tf.concat([c, c * tf.nn.relu(self.layer_norm(c))], axis=1) + x
        return self.dropout(x, training=training) if self.dropout else x


class FCN(keras.Layer):
    """Two branches with a logit each, whose probabilities are averaged. There is no MLP.

    The linear branch crosses with its input x1, and gains one order per layer. The exponential
    branch crosses with its own last output, and doubles the order.
    """

    uses = ("embeddings",)
    space: ClassVar = {"hidden": None, "linear_layers": [1, 2, 3], "exponential_layers": [1, 2, 3]}

    class Settings(Config):
        linear_layers: PositiveInt = 2
        exponential_layers: PositiveInt = 2

    def __init__(self, config: Settings) -> None:
        super().__init__()
        self.linear, self.exponential = (
            [MaskedCross(config.dropout[0], config.batch_norm) for _ in range(layers)]
            for layers in (config.linear_layers, config.exponential_layers)
        )
        self.scores = [Score(), Score()]

    def call(self, features: Features, training: bool = False) -> list[tf.Tensor]:
        linear = exponential = x1 = _two_views(features)
        for cross in self.linear:
            linear = cross(x1, linear, training=training)
        for cross in self.exponential:
            exponential = cross(exponential, exponential, training=training)
        return [self.scores[0](linear), self.scores[1](exponential)]


def _two_views(features: Features) -> tf.Tensor:
    """The first half of every embedding, and then the second: [batch, 2 * width].

    The paper has no plain numbers. Here they are in both views, and an odd dimension is padded.
    """
    padded = features.embeddings
    if padded.shape[2] % 2:
        padded = tf.pad(padded, [[0, 0], [0, 0], [0, 1]])
    views = [features._replace(embeddings=half).stacked() for half in tf.split(padded, 2, axis=2)]
    return tf.concat(views, axis=1)
