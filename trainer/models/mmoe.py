"""MMoE, the Multi-gate Mixture-of-Experts (Ma et al., 2018)."""

from typing import ClassVar, Self

import keras
import tensorflow as tf
from pydantic import PositiveInt, model_validator

from trainer.config import Config
from trainer.layers.features import Features
from trainer.layers.mlp import MLP, Score


class WithTowers(Config):
    """Settings whose last `hidden` width is that of each label's tower."""

    @model_validator(mode="after")
    def _check_hidden(self) -> Self:
        if len(self.hidden) < 2:
            raise ValueError("hidden needs a width for the experts, and one for the towers")
        return self


class Gate(keras.Layer):
    """sum_e softmax(W x)_e expert_e, for experts' outputs of shape [batch, width]."""

    def __init__(self, experts: int) -> None:
        super().__init__()
        self.dense = keras.layers.Dense(experts, "softmax", use_bias=False)

    def call(self, x: tf.Tensor, experts: list[tf.Tensor]) -> tf.Tensor:
        shares = tf.split(self.dense(x), len(experts), axis=1)
        return tf.add_n([share * expert for share, expert in zip(shares, experts, strict=True)])


class Tower(keras.Layer):
    """One label's output, through the last of the `hidden` layers."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.mlp, self.score = MLP(config, slice(-1, None)), Score()

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        return self.score(self.mlp(x, training=training))


class MMoE(keras.Layer):
    """logit_k = tower_k(gate_k(x, experts(x))), where x = [v_1, ..., v_n, numbers].

    An expert is an MLP of all the `hidden` layers but the last, which is each label's tower.
    """

    uses, shares_labels = ("embeddings",), True
    space: ClassVar = {"experts": [2, 4, 8]}

    class Settings(WithTowers):
        experts: PositiveInt = 4

    def __init__(self, config: Settings, labels: int) -> None:
        super().__init__()
        self.experts = [MLP(config, slice(-1)) for _ in range(config.experts)]
        self.gates = [Gate(config.experts) for _ in range(labels)]
        self.towers = [Tower(config) for _ in range(labels)]

    def call(self, features: Features, training: bool = False) -> list[tf.Tensor]:
        x = features.stacked()
        experts = [expert(x, training=training) for expert in self.experts]
        heads = zip(self.gates, self.towers, strict=True)
        return [tower(gate(x, experts), training=training) for gate, tower in heads]
