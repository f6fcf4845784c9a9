"""The hidden layers and the scoring layer that the deep models share."""

import keras
import tensorflow as tf

from trainer.config import Config
from trainer.layers.dropout import Dropout


class Hidden(keras.Layer):
    """dropout(relu(batch_norm(W x + b))): [batch, inputs] to [batch, width]."""

    def __init__(self, width: int, dropout: float, batch_norm: bool) -> None:
        super().__init__()
        self.dense = keras.layers.Dense(width)
        self.norm = keras.layers.BatchNormalization(momentum=0.9) if batch_norm else None
        self.dropout = Dropout(dropout) if dropout else None

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        x = self.dense(x)
        x = tf.nn.relu(self.norm(x, training=training) if self.norm else x)
        return self.dropout(x, training=training) if self.dropout else x


class MLP(keras.Layer):
    """The config's hidden layers, or `some` of them, one after another."""

    def __init__(self, config: Config, some: slice = slice(None)) -> None:
        super().__init__()
        self.hidden = [
            Hidden(width, rate, config.batch_norm) for width, rate in config.layers[some]
        ]

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        for layer in self.hidden:
            x = layer(x, training=training)
        return x


class Score(keras.Layer):
    """w . x, from [batch, width] to [batch]. The network adds the one bias."""

    def __init__(self) -> None:
        super().__init__()
        self.dense = keras.layers.Dense(1, use_bias=False)

    def call(self, x: tf.Tensor) -> tf.Tensor:
        return tf.squeeze(self.dense(x), axis=1)
