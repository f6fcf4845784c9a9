"""Logistic regression."""

from typing import ClassVar

import keras
import tensorflow as tf

from trainer.config import Config
from trainer.layers.features import Features


class LR(keras.Layer):
    """logit = sum_i w_i x_i, a weight for every id and number."""

    uses = ("wide",)
    defaults: ClassVar = {"wide_optimizer": {"rate": 0.06}}
    first_penalty = 0.3

    def __init__(self, config: Config) -> None:
        super().__init__()

    def call(self, features: Features) -> tf.Tensor:
        return features.linear
