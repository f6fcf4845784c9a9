"""DCN V2 (Wang et al., 2021), in its parallel form."""

from typing import ClassVar

import keras
import tensorflow as tf
from pydantic import PositiveInt

from trainer.config import Config
from trainer.layers.features import Features
from trainer.layers.mlp import MLP, Score


class CrossLayer(keras.Layer):
    """x0 * (W x + b) + x, all of shape [batch, width]."""

    def build(self, x0_shape: tuple[int, ...]) -> None:
        self.dense = keras.layers.Dense(x0_shape[-1])

    def call(self, x0: tf.Tensor, x: tf.Tensor) -> tf.Tensor:
        return x0 * self.dense(x) + x


class DCNv2(keras.Layer):
    """logit = w . [cross(x0), MLP(x0)], where x0 = [v_1, ..., v_n, numbers]."""

    uses = ("embeddings",)
    space: ClassVar = {"cross_layers": [1, 2, 3]}

    class Settings(Config):
        cross_layers: PositiveInt = 2

    def __init__(self, config: Settings) -> None:
        super().__init__()
        self.crosses = [CrossLayer() for _ in range(config.cross_layers)]
        self.mlp = MLP(config)
        self.score = Score()

    def call(self, features: Features, training: bool = False) -> tf.Tensor:
        x = x0 = features.stacked()
        for cross in self.crosses:
            x = cross(x0, x)
        return self.score(tf.concat([x, self.mlp(x0, training=training)], axis=1))
