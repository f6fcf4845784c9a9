"""PLE, Progressive Layered Extraction (Tang et al., 2020)."""

from typing import ClassVar

import keras
import tensorflow as tf
from pydantic import PositiveInt

from trainer.layers.features import Features
from trainer.layers.mlp import MLP
from trainer.models.mmoe import Gate, Tower, WithTowers


class Extraction(keras.Layer):
    """One level, from an input for each label and a shared one to the same.

    A label's gate mixes its own experts with the shared ones. The shared gate mixes them all, and
    the last level has none.
    """

    def __init__(self, config: "PLE.Settings", labels: int, level: int) -> None:
        super().__init__()
        own, shared = config.own_experts, config.shared_experts
        self.experts = [
            [MLP(config, slice(level, level + 1)) for _ in range(count)]
            for count in [own] * labels + [shared]
        ]
        is_last = level == len(config.hidden) - 2
        sizes = [own + shared] * labels + [own * labels + shared] * (not is_last)
        self.gates = [Gate(size) for size in sizes]

    def call(self, inputs: list[tf.Tensor], training: bool = False) -> list[tf.Tensor]:
        *own, shared = (
            [expert(x, training=training) for expert in experts]
            for x, experts in zip(inputs, self.experts, strict=True)
        )
        seen = [some + shared for some in own] + [[one for some in own for one in some] + shared]
        return [gate(x, some) for gate, x, some in zip(self.gates, inputs, seen, strict=False)]


class PLE(keras.Layer):
    """A level of extraction for each `hidden` width but the last, which is each label's tower."""

    uses, shares_labels = ("embeddings",), True
    space: ClassVar = {"own_experts": [1, 2], "shared_experts": [1, 2, 4]}

    class Settings(WithTowers):
        own_experts: PositiveInt = 1
        shared_experts: PositiveInt = 1

    def __init__(self, config: Settings, labels: int) -> None:
        super().__init__()
        self.levels = [Extraction(config, labels, at) for at in range(len(config.hidden) - 1)]
        self.towers = [Tower(config) for _ in range(labels)]

    def call(self, features: Features, training: bool = False) -> list[tf.Tensor]:
        inputs = [features.stacked()] * (len(self.towers) + 1)
        for level in self.levels:
            inputs = level(inputs, training=training)
        return [tower(x, training=training) for tower, x in zip(self.towers, inputs, strict=True)]
