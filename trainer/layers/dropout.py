"""Dropout that draws 16 random bits per unit. Keras draws 32, a fifth of a small model's step."""

import keras
import tensorflow as tf

LEVELS = 2**16


class Dropout(keras.Layer):
    """In training, zeroes each unit of [batch, width] at `rate`, and scales up the others."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.dropped = min(round(rate * LEVELS), LEVELS - 1)
        self.seeds = keras.random.SeedGenerator()

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        if not training:
            return x
        units, seed = tf.size(x), tf.cast(self.seeds.next(), tf.int64)
        words = tf.random.stateless_uniform([(units + 1) // 2], seed, None, None, tf.int32)
        draws = tf.reshape(tf.reshape(tf.bitcast(words, tf.int16), [-1])[:units], tf.shape(x))
        kept = tf.cast(draws >= self.dropped - LEVELS // 2, x.dtype)
        return x * (kept * (LEVELS / (LEVELS - self.dropped)))
