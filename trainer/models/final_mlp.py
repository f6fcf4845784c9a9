"""FinalMLP (Mao et al., 2023)."""

from typing import ClassVar, Self

import keras
import tensorflow as tf
from pydantic import PositiveInt, model_validator

from schemas.errors import UserError, unknown
from schemas.features import Names
from trainer.config import Config
from trainer.layers.features import Features, pool_list
from trainer.layers.mlp import MLP, Score


class Gate(keras.Layer):
    """2 sigmoid(MLP(x)), where x is the `context` fields' embeddings, or else a learned vector."""

    def __init__(self, context: tuple[str, ...], dimension: int, hidden: int, width: int) -> None:
        super().__init__()
        self.context = context
        if not context:
            self.learned = self.add_weight(shape=(1, dimension), initializer="zeros")
        self.hidden = keras.layers.Dense(hidden, "relu", bias_initializer="random_uniform")
        self.output_layer = keras.layers.Dense(width)

    def call(self, features: Features) -> tf.Tensor:
        for name in set(self.context) - set(features.fields):
            raise UserError(f"a stream's context: {unknown('field', name, features.fields)}")
        chosen = [_mean(features, name) for name in self.context]
        x = tf.concat(chosen, axis=1) if chosen else self.learned
        return 2 * tf.sigmoid(self.output_layer(self.hidden(x)))


def _mean(features: Features, name: str) -> tf.Tensor:
    """A field's embedding, or the mean of a list's: [batch, dim]."""
    if name not in features.item_weights:
        return features.fields[name][:, 0]
    weights = features.item_weights[name][:, :, None]
    return pool_list(features.fields[name] * weights, weights, "mean")[:, 0]


class Fusion(keras.Layer):
    """The sum over heads j of w1 . o1_j + w2 . o2_j + o1_j W_j o2_j. A head is a part of each o."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.score, self.split = Score(), (-1, heads, width // heads)
        part = width // heads
        normal = keras.initializers.RandomNormal(stddev=1 / width)
        self.bilinear = self.add_weight(shape=(heads, part, part), initializer=normal)

    def call(self, o1: tf.Tensor, o2: tf.Tensor) -> tf.Tensor:
        left = tf.einsum("bhi,hij->bhj", tf.reshape(o1, self.split), self.bilinear)
        products = tf.reduce_sum(left * tf.reshape(o2, self.split), axis=[1, 2])
        return self.score(tf.concat([o1, o2], axis=1)) + products


class FinalMLP(keras.Layer):
    """logit = fusion(MLP1(gate1 * e), MLP2(gate2 * e)), where e = [v_1, ..., v_n, numbers]."""

    uses = ("embeddings",)
    space: ClassVar = {"heads": [1, 2, 4]}

    class Settings(Config):
        first_context: Names = ()
        second_context: Names = ()
        gate_hidden: PositiveInt = 64
        heads: PositiveInt = 1

        @model_validator(mode="after")
        def _check_heads(self) -> Self:
            if not self.hidden or self.hidden[-1] % self.heads:
                raise ValueError(f"heads must divide the last hidden width, and is {self.heads}")
            return self

    def __init__(self, config: Settings) -> None:
        super().__init__()
        self._config, self.streams = config, [MLP(config), MLP(config)]
        self.fusion = Fusion(config.hidden[-1], config.heads)

    def build(self, shapes: Features) -> None:
        config, (_, fields, dim) = self._config, shapes.embeddings
        sizes = dim, config.gate_hidden, fields * dim + shapes.numbers[1]
        self.gates = [Gate(one, *sizes) for one in (config.first_context, config.second_context)]

    def call(self, features: Features, training: bool = False) -> tf.Tensor:
        e, streams = features.stacked(), zip(self.gates, self.streams, strict=True)
        return self.fusion(*(mlp(gate(features) * e, training=training) for gate, mlp in streams))
