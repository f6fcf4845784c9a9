"""DeepFM (Guo et al., 2017)."""

import keras
import tensorflow as tf

from trainer.config import Config
from trainer.layers.features import Features
from trainer.layers.mlp import MLP, Score
from trainer.models.fm import pairwise


class DeepFM(keras.Layer):
    """logit = sum_i w_i x_i + sum_{i<j} <v_i, v_j> + MLP([v_1, ..., v_n, numbers])

    The factorization machine and the MLP share the embeddings v.
    """

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.mlp = MLP(config)
        self.score = Score()

    def call(self, features: Features, training: bool = False) -> tf.Tensor:
        deep = self.score(self.mlp(features.stacked(), training=training))
        return features.linear + pairwise(features.embeddings) + deep
