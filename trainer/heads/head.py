"""The head of a binary label."""

import math
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from schemas.format.manifest import Manifest, Totals
from trainer.heads.metrics import Scores

TARGETS = ("label", "weight", "group")  # The tensors of a record that a head reads.


class Head(keras.Layer):
    """Adds the label's bias to a model's output, and says how good the resulting logits are.

    `totals` describe the `rows` training rows, which hold the share `keep_negatives` of the log's
    negatives. Logits are those of the whole log: only the loss allows for the thinning.
    """

    def __init__(self, totals: Totals, rows: int, keep_negatives: float = 1.0) -> None:
        super().__init__(dtype="float32")
        self._totals, self._rows, self._keep_negatives = totals, rows, keep_negatives
        self._thinning_offset = -math.log(keep_negatives)

    def build(self, _: Any) -> None:
        clicks, others = self._totals.click_weight, self._totals.weight - self._totals.click_weight
        base_logit = math.log(clicks / others) - self._thinning_offset
        self.bias = self.add_weight(shape=(), initializer=keras.initializers.Constant(base_logit))

    def call(self, output: tf.Tensor) -> tf.Tensor:
        return tf.reshape(tf.cast(output, tf.float32), [-1]) + self.bias

    def probabilities(self, logits: tf.Tensor) -> tf.Tensor:
        return tf.sigmoid(logits)

    def expected_labels(self, logits: tf.Tensor) -> tf.Tensor:
        """The probabilities among the training rows, which may be thinned."""
        return tf.sigmoid(logits + self._thinning_offset)

    def row_losses(self, logits: tf.Tensor, targets: dict[str, tf.Tensor]) -> tf.Tensor:
        """Each training row's log loss, times its weight over the mean weight: [batch]."""
        logits += self._thinning_offset
        losses = tf.nn.softplus(logits) - targets["label"][:, 0] * logits
        if "weight" not in targets:
            return losses
        return targets["weight"][:, 0] / (self._totals.weight / self._rows) * losses

    def scores(self, logits: NDArray[Any], targets: dict[str, NDArray[Any]], split: str) -> Scores:
        """What the metrics of a split are computed from."""
        flat = {name: values.ravel() for name, values in targets.items()}
        labels = flat["label"] > 0
        weights = flat.get("weight", np.ones(len(labels), np.float32))
        if split == "train":  # A negative that was kept stands for those that were not.
            weights = np.where(labels, weights, weights / self._keep_negatives)
        return Scores(logits, labels, weights, flat.get("group"))


def head_of(manifest: Manifest) -> Head:
    return Head(manifest.totals["train"], manifest.rows["train"], manifest.settings.keep_negatives)
