"""Deep Crossing (Shan et al., 2016)."""

import keras
import tensorflow as tf

from trainer.config import Config
from trainer.layers.features import Features
from trainer.layers.mlp import Hidden, Score


class ResidualUnit(keras.Layer):
    """relu(x + relu(W2 relu(W1 x + b1) + b2)), where W2 restores the width of x."""

    def __init__(self, width: int, dropout: float, batch_norm: bool) -> None:
        super().__init__()
        self.inner = Hidden(width, dropout, batch_norm)

    def build(self, shape: tuple[int, ...]) -> None:
        self.restore = keras.layers.Dense(shape[-1], "relu")

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        return tf.nn.relu(x + self.restore(self.inner(x, training=training)))


class DeepCrossing(keras.Layer):
    """logit = w . units([v_1, ..., v_n, numbers]), with a residual unit per hidden width."""

    uses = ("embeddings",)

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.units = [ResidualUnit(width, rate, config.batch_norm) for width, rate in config.layers]
        self.score = Score()

    def call(self, features: Features, training: bool = False) -> tf.Tensor:
        x = features.stacked()
        for unit in self.units:
            x = unit(x, training=training)
        return self.score(x)
