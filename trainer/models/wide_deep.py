"""Wide & Deep (Cheng et al., 2016)."""

from typing import ClassVar

import keras
import tensorflow as tf

from trainer.config import Config
from trainer.layers.features import Features
from trainer.layers.mlp import MLP, Score


class WideDeep(keras.Layer):
    """logit = w . [x, crosses(x)] + MLP([v_1, ..., v_n, numbers])

    Both parts train jointly, each with its own optimizer; the wide one defaults to FTRL with L1.
    """

    defaults: ClassVar = {"wide_optimizer": {"name": "ftrl", "l1": 0.1}}

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.mlp = MLP(config)
        self.score = Score()

    def call(self, features: Features, training: bool = False) -> tf.Tensor:
        return features.linear + self.score(self.mlp(features.stacked(), training=training))
