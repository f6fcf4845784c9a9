"""Teaches the OOV rows, by hiding a few known tokens from the model while it trains.

Otherwise a column with no rare tokens in training would leave its OOV row as it was drawn, and a
new user or item would get an arbitrary score.
"""

import numpy as np
import tensorflow as tf

from schemas.format.manifest import Manifest

MOST_TIMES = 10  # Where validation has more new tokens, `oov_rate` grows by up to this factor.


class Hiding:
    """Tops each column's share of OOV tokens up to `oov_rate`."""

    def __init__(self, manifest: Manifest, oov_rate: float) -> None:
        layout, self._reserved = manifest.layout, manifest.layout.reserved
        self.chances = np.zeros(layout.token_slots, np.float32)
        self._first, self._buckets = np.ones((2, layout.token_slots), np.int32)
        for field in layout.token_fields:
            rates = (manifest.rates[split].get(field.column) for split in ("train", "valid"))
            training, validation = ((rate and rate.oov) or 0 for rate in rates)
            wanted = max(oov_rate, min(validation, MOST_TIMES * oov_rate))
            slots = slice(field.slot, field.slot + field.width)
            self.chances[slots] = (wanted - training) / (1 - training) if wanted > training else 0
            self._first[slots], self._buckets[slots] = field.start + 1, field.buckets

    def __call__(self, ids: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
        """[rows, slots] ids, with some known ones replaced."""
        if not self.chances.any():
            return ids
        tokens, others = ids[:, : len(self.chances)], ids[:, len(self.chances) :]
        drawn = tf.random.stateless_uniform(tf.shape(tokens), seed) < self.chances
        oov = self._first + (tokens % self._buckets if self._buckets.max() > 1 else 0)
        return tf.concat([tf.where(drawn & (tokens >= self._reserved), oov, tokens), others], 1)
