"""The lazy penalty against NumPy, which shrinks every row after every step."""

import numpy as np
import pytest
import tensorflow as tf

from schemas.errors import UserError
from trainer.config import Config, Optimizer
from trainer.layers.embedding_table import EmbeddingTable, Touch
from trainer.training.optimizers import Progress

ROWS, WIDTH, RATE, PENALTY = 30, 4, 0.05, 0.7


def dense_step(name, weights, mean, square, rows, gradient, step, factor):
    if name == "adagrad":
        square[rows] += gradient**2
        weights[rows] -= RATE * factor * gradient / np.sqrt(square[rows])
    else:
        mean[rows] = 0.9 * mean[rows] + 0.1 * gradient
        square[rows] = 0.999 * square[rows] + 0.001 * gradient**2
        unbiased = np.sqrt(1 - 0.999**step) / (1 - 0.9**step)
        weights[rows] -= RATE * factor * unbiased * mean[rows] / (np.sqrt(square[rows]) + 1e-7)
        square = square / (1 - 0.999**step)
    weights *= np.exp(-PENALTY * factor * RATE / (np.sqrt(square) + 1e-7))


@pytest.mark.parametrize("name", ["adagrad", "adam"])
def test_lazy_and_dense_penalties_give_the_same_weights(name, monkeypatch):
    monkeypatch.setattr("trainer.training.table_penalty.SETTLED_TOGETHER", 7)
    table = EmbeddingTable(
        "t", (ROWS, WIDTH), [0], Optimizer(name=name, rate=RATE, table_l2=PENALTY)
    )
    table.allocate(1.0, seed=0)
    weights, mean = table.variable.numpy().astype(float), np.zeros((ROWS, WIDTH))
    square, random = mean + (name == "adagrad"), np.random.default_rng(0)
    for step, factor in enumerate(np.linspace(1, 0.1, 60), 1):
        rows = np.unique(random.zipf(1.5, 4) % (ROWS - 1))  # The last row is never touched.
        ids, target = tf.constant(rows[:, None]), 20 * random.normal(size=(len(rows), WIDTH))
        touch = Touch([table], ids)
        gradient = table.look_up(ids)[:, 0] - target.astype(np.float32)  # It depends on the read.
        touch.update(
            {"t": gradient}, Progress(tf.constant(float(step)), tf.constant(factor, "float32"))
        )
        dense_step(name, weights, mean, square, rows, weights[rows] - target, step, factor)
        if step in (25, 60):
            table.settle()
            assert table.variable.numpy() == pytest.approx(weights, abs=1e-5)
    assert np.abs(weights).max() > 0.1


@pytest.mark.parametrize("key", ["wide_optimizer", "dense_optimizer"])
def test_it_is_refused_where_l2_already_covers_every_weight(key):
    with pytest.raises(UserError, match="table_l2"):
        Config.resolve({"model": "wide_deep", key: {"table_l2": 1}}, "flags")
