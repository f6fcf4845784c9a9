"""One member of an ensemble: a model for each label, over embeddings that they share."""

import keras
import tensorflow as tf

from trainer.config import Config
from trainer.layers.features import Features
from trainer.models import Factory


class Towers(keras.Layer):
    """From `Features` whose `linear` is [batch, labels], to each branch's output for each label.

    A model that `shares_labels` is made once, and gives all the outputs itself. Of any other,
    each label after the first sees the embeddings rescaled, so even `fm` can tell labels apart.
    """

    def __init__(self, factory: Factory, config: Config, labels: int) -> None:
        super().__init__(dtype="float32")
        self._shared = getattr(factory, "shares_labels", False)
        self.models = (
            [factory(config, labels)] if self._shared else [factory(config) for _ in range(labels)]
        )

    def build(self, shapes: Features) -> None:
        shape = shapes.embeddings[1:]
        self.scales = [self.add_weight(shape=shape, initializer="ones") for _ in self.models[1:]]

    def call(self, features: Features, training: bool = False) -> list[list[tf.Tensor]]:
        if self._shared:
            return [self.models[0](features, training=training)]
        by_label = []
        for at, model in enumerate(self.models):
            own = features._replace(linear=features.linear[:, at])
            if at:
                own = own._replace(embeddings=own.embeddings * self.scales[at - 1])
            by_label.append(tf.nest.flatten(model(own, training=training)))
        return [list(branch) for branch in zip(*by_label, strict=True)]
