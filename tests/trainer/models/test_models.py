"""Each model against a NumPy rendering of its paper's formula."""

import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy.special import expit, softmax

from schemas.format.layout import Layout
from schemas.format.manifest import Totals
from schemas.settings import DataSettings
from tests import logs
from trainer.config import Config
from trainer.data import Data
from trainer.heads.head import Head
from trainer.layers.dropout import Dropout
from trainer.layers.network import Network
from trainer.models import MODELS
from trainer.train import train

WITHOUT_HISTORY = [name for name in MODELS if name != "din"]
SCHEMA = """
label: y
features:
  - categorical: [a, b]
  - {list: summed, max_length: 2, pooling: sum}
  - {list: mean, max_length: 2, pooling: mean}
  - {list: largest, max_length: 2, pooling: max}
  - {numeric: [x, z], scale: log, buckets: [], fill: 0}
  - {cross: [a, b], hash_buckets: 5}
"""


def even_head():
    return Head(logs.SMALL.labels, Totals(clicks=1, weight=2, click_weight=1), rows=2)


def relu(x):
    return np.maximum(x, 0)


def dense(layer, x):
    return x @ layer.kernel.numpy() + (layer.bias.numpy() if layer.use_bias else 0)


def mlp(model, x):
    for layer in model.mlp.hidden:
        x = relu(dense(layer.dense, x))
    return x


def score(model, x):
    return dense(model.score.dense, x)[:, 0]


def pairs(v):
    return sum((v[:, i] * v[:, j]).sum(1) for i, j in itertools.combinations(range(v.shape[1]), 2))


def deep_crossing(model, v, x, linear):
    for unit in model.units:
        x = relu(x + relu(dense(unit.restore, relu(dense(unit.inner.dense, x)))))
    return score(model, x)


def dcn_v2(model, v, x0, linear):
    x = x0
    for cross in model.crosses:
        x = x0 * dense(cross.dense, x) + x
    return score(model, np.hstack([x, mlp(model, x0)]))


def fcn(model, v, x, linear):
    v, numbers = np.pad(v, [(0, 0), (0, 0), (0, 1)]), x[:, -2:]
    x1 = np.hstack([v[:, :, :2].reshape(7, -1), numbers, v[:, :, 2:].reshape(7, -1), numbers])
    logits = []
    for layers, last in zip((model.linear, model.exponential), model.scores, strict=True):
        x = x1
        for layer in layers:
            c, norm = dense(layer.dense, x), layer.layer_norm
            normed = (c - c.mean(1, keepdims=True)) / np.sqrt(c.var(1, keepdims=True) + 1e-5)
            masked = c * relu(norm.gamma.numpy() * normed + norm.beta.numpy())
            x = (x1 if layers is model.linear else x) * np.hstack([c, masked]) + x
        logits.append(dense(last.dense, x)[:, 0])
    return logits


def final_mlp(model, v, x, linear):
    outputs = []
    for gate, stream in zip(model.gates, model.streams, strict=True):
        context = v[:, [1, 3]].reshape(7, -1) if gate.context else gate.learned.numpy()
        h = 2 * expit(dense(gate.output_layer, relu(dense(gate.hidden, context)))) * x
        for layer in stream.hidden:
            h = relu(dense(layer.dense, h))
        outputs.append(h)
    heads = zip(
        np.hsplit(outputs[0], 2),
        model.fusion.bilinear.numpy(),
        np.hsplit(outputs[1], 2),
        strict=True,
    )
    return score(model.fusion, np.hstack(outputs)) + sum((a @ w * b).sum(1) for a, w, b in heads)


def mixed(gate, x, experts):
    return np.einsum("be,ebw->bw", softmax(dense(gate.dense, x), axis=1), np.stack(experts))


def expert(layers, x):
    for layer in layers.hidden:
        x = relu(dense(layer.dense, x))
    return x


def mmoe(model, v, x, linear):
    found = mixed(model.gates[0], x, [expert(one, x) for one in model.experts])
    return score(model.towers[0], mlp(model.towers[0], found))


def ple(model, v, x, linear):
    first, last = model.levels
    own, shared = ([expert(one, x) for one in some] for some in first.experts)
    inputs = [mixed(gate, x, own + shared) for gate in first.gates]
    own, shared = (
        [expert(e, at) for e in some] for some, at in zip(last.experts, inputs, strict=True)
    )
    return score(
        model.towers[0], mlp(model.towers[0], mixed(last.gates[0], inputs[0], own + shared))
    )


FORMULAS = {
    "mmoe": mmoe,
    "ple": ple,
    "fcn": fcn,
    "final_mlp": final_mlp,
    "lr": lambda model, v, x, linear: linear,
    "fm": lambda model, v, x, linear: linear + pairs(v),
    "deepfm": lambda model, v, x, linear: linear + pairs(v) + score(model, mlp(model, x)),
    "wide_deep": lambda model, v, x, linear: linear + score(model, mlp(model, x)),
    "deep_crossing": deep_crossing,
    "dcn_v2": dcn_v2,
}


@pytest.mark.parametrize(
    ("name", "numbers"),
    [
        *((name, "plain") for name in WITHOUT_HISTORY),
        *(("deepfm", use) for use in ("embedded", "linear", "none")),
    ],
)
def test_a_model_computes_its_formula(name, numbers):
    random = np.random.default_rng(0)
    settings = {"model": name, "dimension": 3, "hidden": [5, 4], "numbers": numbers, "dropout": 0.5}
    settings |= {"heads": 2, "first_context": ["b", "mean"]}
    settings |= {"hidden": [6, 5, 4], "shared_experts": 2} if name == "ple" else {}
    network = Network(
        Layout(logs.schema_of(SCHEMA), DataSettings()),
        40,
        Config.resolve(settings, ""),
        even_head(),
    )
    network.allocate()
    for variable in [*(table.variable for table in network.tables.values()), *network.trainable]:
        variable.assign(random.normal(0, 0.5, variable.shape))
    ids, x = random.integers(0, 40, (7, 9)), random.normal(size=(7, 2)).astype(np.float32)
    weights = random.uniform(0.5, 2, (7, 3, 2)).astype(np.float32)
    weights[:3, :, 1] = 0

    def pooled(table, width):
        rows = (
            network.tables[table].variable.numpy()[ids]
            if table in network.tables
            else np.zeros((7, 9, width))
        )
        items = rows[:, 2:8].reshape(7, 3, 2, width) * weights[..., None]
        mean = items[:, 1].sum(1) / weights[:, 1].sum(1, keepdims=True)
        largest = np.where(weights[:, 2, :, None] > 0, items[:, 2], -np.inf).max(1)
        return np.stack([rows[:, 0], rows[:, 1], items[:, 0].sum(1), mean, largest, rows[:, 8]], 1)

    features, v = (
        network.dense.features[0],
        pooled("embeddings", 3)[:, :-1],
    )  # The cross is wide only.
    linear = pooled("wide", 1).sum((1, 2))
    if "wide" in network.tables and numbers != "none":
        linear += x @ features.number_weights[0].numpy()
    if numbers == "embedded":
        v = np.hstack([v, x[:, :, None] * features.number_vectors.numpy()])
    stacked = np.hstack([v.reshape(7, -1), x[:, : 2 * (numbers == "plain")]])
    expected = (
        FORMULAS[name](network.dense.towers[0].models[0], v, stacked, linear)
        + network.head.biases[0].numpy()
    )
    if name == "fcn":
        expected = np.log(expit(expected).sum(0) / expit(-expected).sum(0))
    batch = {"ids": tf.constant(ids), "numbers": x, "item_weights": weights.reshape(7, 6)}
    batch = {name: tf.convert_to_tensor(values) for name, values in batch.items()}
    assert network.logits(batch).numpy()[:, 0] == pytest.approx(expected, abs=1e-4, rel=1e-5)


@pytest.fixture(scope="module")
def interaction(tmp_path_factory):
    """Clicks that depend on two columns together, and on neither alone."""
    folder, (a, b) = (
        tmp_path_factory.mktemp("xor"),
        np.random.default_rng(0).integers(0, 10, (2, 12_000)),
    )
    rows = {"y": (a + b) % 2, "a": a, "b": b}
    parts = [
        {name: values[part] for name, values in rows.items()}
        for part in (slice(10_000), slice(10_000, None))
    ]
    logs.prepared(folder, "label: y\nfeatures: [categorical: [a, b]]", *parts)
    return Data.open(str(folder / "data"))


@pytest.mark.parametrize("name", WITHOUT_HISTORY)
def test_only_lr_fails_on_a_pure_interaction(interaction, name):
    _, state = logs.fit(interaction, model=name)
    auc = state.validations[-1]["auc"]
    assert auc < 0.56 if name == "lr" else auc > 0.99


@pytest.mark.parametrize("name", sorted(set(WITHOUT_HISTORY) - {"deepfm"}))
def test_a_model_trains_and_exports_with_every_kind_of_feature(shop, tmp_path, name):
    run = train(shop.data, tmp_path, model=name, hidden=[16, 8])
    assert run.test["auc"] > 0.7
    serve = tf.saved_model.load(str(tmp_path / run.export)).signatures["serving_default"]
    scores = serve(**logs.shop_request(shop.frame[3600:]))["probability"]
    weights = shop.frame["weight"][3600:].astype(float)
    assert np.average(scores, weights=weights) == pytest.approx(
        run.test["mean_prediction"], abs=1e-5
    )


def test_deep_and_wide_take_chosen_features(shop):
    config = Config.resolve(
        {"model": "wide_deep", "deep": ["item", "price"], "wide": "item x device"}, ""
    )
    manifest = Data.open(str(shop.data)).manifest
    sides = Network(manifest.layout, manifest.table_rows, config, even_head()).sides
    assert [f.name for f in sides["embeddings"].fields] == [
        "item",
        "price:quantile_bucket",
        "price:log_bucket",
    ]
    assert (sides["embeddings"].numbers, sides["wide"].numbers) == ((0, 1), ())
    assert [f.name for f in sides["wide"].fields] == ["item x device"]


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
def test_dropout_drops_its_share_afresh_each_time_and_keeps_the_mean(rate):
    keras.utils.set_random_seed(0)
    layer, ones = Dropout(rate), tf.ones([1001, 99])
    first, second = (layer(ones, training=True).numpy() for _ in range(2))
    assert np.unique(first) == pytest.approx([0, 1 / (1 - rate)], rel=1e-3)
    assert (first == 0).mean() == pytest.approx(rate, abs=0.005)
    assert ((first == 0) & (second == 0)).mean() == pytest.approx(rate**2, abs=0.005)
    assert (layer(ones).numpy() == 1).all()


def test_a_model_sees_each_field_by_name_before_pooling():
    class Probe(keras.Layer):
        def call(self, features):
            second_item = features.fields["mean"][:, 1, 0] * features.item_weights["mean"][:, 1]
            return features.fields["b"][:, 0, 0] + second_item

    layout, config = Layout(logs.schema_of(SCHEMA), DataSettings()), Config.resolve({}, "")
    network = Network(layout, 40, config, even_head(), lambda _: Probe())
    network.allocate()
    network.tables["embeddings"].variable.assign(np.arange(40.0)[:, None].repeat(16, axis=1))
    batch = {
        "ids": tf.constant([[10, 11, 12, 13, 14, 15, 16, 17, 18]], tf.int64),
        "numbers": tf.zeros([1, 2]),
        "item_weights": tf.constant([[1, 1, 1, 2.0, 1, 1]]),
    }
    assert network.logits(batch).numpy().tolist() == [[11 + 15 * 2]]
