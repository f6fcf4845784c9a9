import numpy as np
import pytest
import tensorflow as tf

from trainer.config import Optimizer
from trainer.training.optimizers import UPDATERS, Progress

RATE, L1, L2, FIRST = 0.1, 0.3, 0.2, 0.5


def adagrad(w, state, g, step, factor):
    g = g + L2 * w
    n = state.get("n", FIRST) + g**2
    return w - RATE * factor * g / np.sqrt(n), {"n": n}


def adam(w, state, g, step, factor):
    g = g + L2 * w
    m, v = 0.9 * state.get("m", 0) + 0.1 * g, 0.999 * state.get("v", 0) + 0.001 * g**2
    change = np.sqrt(1 - 0.999**step) / (1 - 0.9**step) * m / (np.sqrt(v) + 1e-7)
    return w - RATE * factor * change, {"m": m, "v": v}


def ftrl(w, state, g, step, factor):
    n = state.get("n", FIRST)
    z = state.get("z", -w * (np.sqrt(n) / RATE + L2) - L1 * np.sign(w))
    z = z + g - (np.sqrt(n + g**2) - np.sqrt(n)) / RATE * w
    w = np.where(abs(z) <= L1, 0, (np.sign(z) * L1 - z) / (np.sqrt(n + g**2) / RATE + L2))
    return w, {"n": n + g**2, "z": z}


@pytest.mark.parametrize("rows", [None, [3, 1]])
@pytest.mark.parametrize("formula", [adagrad, adam, ftrl])
def test_an_update_follows_its_formula_and_spares_other_rows(formula, rows):
    random, name = np.random.default_rng(0), formula.__name__
    initial = random.normal(0, 0.05, (5, 8)).astype(np.float32)
    settings = Optimizer(
        name=name, rate=RATE, l2=L2, l1=L1 * (name == "ftrl"), initial_accumulator=FIRST
    )
    updater = UPDATERS[name](tf.Variable(initial), settings)
    touched = rows or list(range(5))
    expected, state = initial[touched].astype(float), {}
    for step, factor in enumerate([1.0, 0.5, 0.25], 1):
        gradient = random.normal(size=expected.shape).astype(np.float32)
        progress = Progress(tf.constant(float(step)), tf.constant(factor))
        updater.apply(tf.constant(gradient), progress, rows and tf.constant(rows, tf.int64))
        expected, state = formula(expected, state, gradient, step, factor)
    assert updater.variable.numpy()[touched] == pytest.approx(expected, abs=1e-5)
    assert np.array_equal(np.delete(updater.variable, touched, 0), np.delete(initial, touched, 0))
    assert len(updater.slots) == updater.SLOTS
