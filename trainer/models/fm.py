"""Factorization Machines (Rendle, 2010)."""

from typing import ClassVar

import keras
import tensorflow as tf

from trainer.config import Config
from trainer.layers.features import Features


def pairwise(embeddings: tf.Tensor) -> tf.Tensor:
    """sum_{i<j} <v_i, v_j> in linear time: [batch, fields, dim] to [batch]."""
    total = tf.reduce_sum(embeddings, axis=1)
    squares = tf.reduce_sum(embeddings * embeddings, axis=[1, 2])
    return 0.5 * (tf.reduce_sum(total * total, axis=1) - squares)


class FM(keras.Layer):
    """logit = sum_i w_i x_i + sum_{i<j} <v_i, v_j>"""

    first_penalty = 0.3
    space: ClassVar = dict.fromkeys(["hidden", "dropout", "batch_norm"])

    def __init__(self, config: Config) -> None:
        super().__init__()

    def call(self, features: Features) -> tf.Tensor:
        return features.linear + pairwise(features.embeddings)
