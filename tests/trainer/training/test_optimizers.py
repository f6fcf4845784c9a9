"""Each optimizer against Keras's, which updates whole variables."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from trainer.config import Optimizer
from trainer.training.optimizers import UPDATERS, Progress

RATE, L1, L2, FIRST = 0.1, 0.3, 0.2, 0.5
KERAS = {
    "adagrad": lambda: keras.optimizers.Adagrad(RATE, FIRST),
    "adam": lambda: keras.optimizers.Adam(RATE),
    "ftrl": lambda: keras.optimizers.Ftrl(RATE, -0.5, FIRST, L1, L2 / 2),
}


def updater_of(name, initial):
    settings = Optimizer(
        name=name, rate=RATE, l2=L2, l1=L1 * (name == "ftrl"), initial_accumulator=FIRST
    )
    return UPDATERS[name](tf.Variable(initial), settings)


@pytest.mark.parametrize("rows", [None, [3, 1]])
@pytest.mark.parametrize("name", KERAS)
def test_an_update_equals_that_of_keras_and_spares_other_rows(name, rows):
    random, touched = np.random.default_rng(0), rows or list(range(5))
    # Keras's FTRL has no state for weights that start anywhere but at 0.
    initial = random.normal(0, 0.05 * (name != "ftrl"), (5, 8)).astype(np.float32)
    updater, oracle, expected = (
        updater_of(name, initial),
        KERAS[name](),
        keras.Variable(initial[touched]),
    )
    for step, factor in enumerate([1.0, 0.5, 0.25], 1):
        gradient = tf.constant(random.normal(size=expected.shape), tf.float32)
        progress = Progress(tf.constant(float(step)), tf.constant(factor))
        updater.apply(gradient, progress, rows and tf.constant(rows, tf.int64))
        if name != "ftrl":
            oracle.learning_rate = RATE * factor
            gradient += L2 * expected
        oracle.apply([gradient], [expected])
    assert updater.variable.numpy()[touched] == pytest.approx(expected.numpy(), abs=1e-5)
    assert np.array_equal(np.delete(updater.variable, touched, 0), np.delete(initial, touched, 0))
    assert len(updater.slots) == updater.SLOTS


def test_ftrl_keeps_the_weights_that_it_starts_from():
    initial = np.array([0.3, -0.01, 0], np.float32)
    updater = updater_of("ftrl", initial)
    updater.apply(tf.zeros(3), Progress(tf.constant(1.0), tf.constant(1.0)))
    assert updater.variable.numpy() == pytest.approx(initial, abs=1e-6)
