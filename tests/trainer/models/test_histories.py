"""The pooling of a history, and DIN, against NumPy."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy.special import expit, softmax

from schemas.errors import UserError
from schemas.format.layout import Layout
from schemas.settings import DataSettings
from tests import logs
from tests.trainer.models.test_models import dense, even_head, score
from trainer.config import Config
from trainer.layers.histories import GAIN
from trainer.layers.network import Network

SCHEMA = """
label: y
time: t
features:
  - categorical: item
  - {list: tags, max_length: 2}
  - {history: item, of: user, with: tags, max_length: 3, pooling: %s}
"""
LENGTHS = [0, 1, 2, 3, 3]


class Example:
    """A network with random weights, a batch, and the batch's vectors by column: [rows, 2, ...]."""

    def __init__(self, pooling, model, factory=None):
        random = np.random.default_rng(0)
        layout = Layout(logs.schema_of(SCHEMA % pooling), DataSettings())
        config = Config.resolve({"model": model, "dimension": 4, "hidden": [5, 4]}, "")
        self.network = network = Network(layout, 60, config, even_head(), factory)
        network.allocate()
        for variable in [*(one.variable for one in network.tables.values()), *network.trainable]:
            variable.assign(random.normal(0, 0.4, variable.shape))
        for variable in network.state:
            if variable.dtype.is_floating:
                variable.assign(random.uniform(0.5, 1.5, variable.shape))
        _, _, items, tags, ages = layout.fields
        self.present = np.arange(3) < np.array(LENGTHS)[:, None]
        self.ages = random.integers(1, 33, (5, 3)) * self.present
        own, past = random.integers(40, 60, (5, 3)), random.integers(40, 60, (5, 3, 3))
        self.past_items = np.where(self.present, past[:, :, 0], items.start)
        self.past_tags = np.where(self.present[:, :, None], past[:, :, 1:], tags.start)
        self.past_tags[:, 0, 1] = tags.start  # The newest item has one tag.
        self.tagged = self.past_tags != tags.start
        ids = [own, self.past_items, self.past_tags.reshape(5, 6), ages.start + self.ages]
        self.own, self.newest_age = own, ages.start + self.ages[:, 0]
        batch = {"ids": tf.constant(np.hstack(ids)), "item_weights": tf.ones([5, 2])}
        self.found = network.logits(batch).numpy()[:, 0] - network.head.biases[0].numpy()

    def age(self, table="embeddings"):
        """The newest item's age is a field of its own."""
        return self.network.tables[table].variable.numpy()[self.newest_age]

    def vectors(self):
        table = self.network.tables["embeddings"].variable.numpy()
        targets = np.stack([table[self.own[:, 0]], table[self.own[:, 1:]].mean(1)], 1)
        tags = mean(table[self.past_tags], self.tagged)
        return targets, np.stack([table[self.past_items], tags], 1)


def mean(vectors, present):
    return (vectors * present[..., None]).sum(-2) / np.maximum(present.sum(-1), 1)[..., None]


@pytest.mark.parametrize("pooling", ["attention", "mean", "sum", "max"])
def test_a_history_becomes_its_pooled_items_and_their_products_with_the_target(pooling):
    probe = np.random.default_rng(1).normal(size=28).astype(np.float32)

    class Probe(keras.Layer):
        def call(self, features):
            return tf.linalg.matvec(features.stacked(), probe)

    example, expected = Example(pooling, "deepfm", lambda _: Probe()), []
    layer = example.network.dense.features[0].poolings[0]
    rows = zip(*example.vectors(), example.age(), example.ages, LENGTHS, strict=True)
    for targets, items, age, ages, length in rows:
        items, pooled = items[:, :length], np.zeros((2, 4))
        if length and pooling == "attention":
            scores = GAIN * np.einsum("cid,cd,cd->i", items, layer.scales.numpy(), targets)
            pooled = softmax(scores + layer.age_biases.numpy()[ages[:length]]) @ items
        elif length:
            pooled = getattr(items, pooling)(axis=1)
        expected.append(np.vstack([targets, age, pooled, pooled * targets]).ravel() @ probe)
    assert example.found == pytest.approx(expected, abs=1e-4)


def test_first_order_terms_take_the_mean_of_a_history():
    example = Example("attention", "lr")
    table, own = example.network.tables["wide"].variable.numpy(), example.own
    items = mean(table[example.past_items], example.present)
    tags = mean(table[example.past_tags.reshape(5, 6)], example.tagged.reshape(5, 6))
    expected = table[own[:, 0]] + table[own[:, 1:]].mean(1) + items + tags + example.age("wide")
    assert example.found == pytest.approx(expected[:, 0], abs=1e-5)


def dice(layer, x):
    s, norm = dense(layer.dense, x), layer.norm
    p = expit((s - norm.moving_mean.numpy()) / np.sqrt(norm.moving_variance.numpy()))
    return p * s + (1 - p) * layer.alpha.numpy() * s


def test_din_computes_its_formula():
    example = Example("attention", "din")
    model, (targets, items) = example.network.dense.towers[0].models[0], example.vectors()
    k, q = items.transpose(0, 2, 1, 3).reshape(5, 3, 8), targets.reshape(5, 1, 8).repeat(3, 1)
    (unit,) = model.interests
    weights = dense(unit.weight, dice(unit.hidden, np.dstack([k, q, k - q, k * q])))
    x = np.hstack([q[:, 0], example.age(), (weights * example.present[..., None] * k).sum(1)])
    for layer in model.hidden:
        x = dice(layer, x)
    assert example.found == pytest.approx(score(model, x), abs=1e-4)


def test_din_asks_for_a_history():
    config = Config.resolve({"model": "din"}, "")
    with pytest.raises(UserError, match="needs a `history` or a `sequence`"):
        Network(Layout(logs.SMALL, DataSettings()), 60, config, even_head())
