import json
import shutil

import numpy as np
import pytest
import tensorflow as tf

from schemas.settings import read_config
from tests import logs
from trainer.config import Config
from trainer.data import Data
from trainer.training import checkpoints
from trainer.training.setup import build
from trainer.training.team import Team

LOADER = """
import json, sys
import numpy as np, tensorflow as tf

request = {name: np.array(cells, dtype) for name, (cells, dtype) in json.load(open("request.json")).items()}
serve = tf.saved_model.load("moved").signatures["serving_default"]
rows = lambda part: {name: cells[part] for name, cells in request.items()}
eager = lambda part: serve(**{n: tf.constant(c) for n, c in rows(part).items()})["probability"].numpy().tolist()
with tf.compat.v1.Session(graph=tf.Graph()) as session:
    signature = tf.compat.v1.saved_model.loader.load(session, ["serve"], "moved").signature_def["serving_default"]
    feeds = {signature.inputs[name].name: cells for name, cells in request.items()}
    in_session = session.run(signature.outputs["probability"].name, feeds).tolist()
assert not {"schemas", "trainer", "tensorflow_transform", "apache_beam"} & set(sys.modules)
print(json.dumps([eager(slice(None)), in_session, [eager(slice(i, i + 1))[0] for i in range(20)]]))
"""


@pytest.fixture(scope="module")
def trainers_scores(shop):
    """The checkpoint's scores of the last 800 rows, from the TFRecords."""
    data = Data.open(str(shop.data))
    learner = build(data, Config.resolve(read_config(str(shop.run / "config.yaml")), ""), Team())
    checkpoints.restore(
        str(shop.run / json.loads((shop.run / "metrics.json").read_text())["checkpoint"]), learner
    )
    batches = [batch for split in ("valid", "test") for batch in data.evaluation(split, 1000)]
    return np.concatenate([tf.sigmoid(learner.network.logits(batch)[:, 0]) for batch in batches])


@pytest.fixture(scope="module")
def model(shop):
    return tf.saved_model.load(str(shop.run / "export/1"))


def test_a_moved_export_gives_the_trainers_scores_with_tensorflow_alone(
    shop, trainers_scores, tmp_path
):
    shutil.copytree(shop.run / "export/1", tmp_path / "moved")
    request = {
        name: (np.char.decode(cells.numpy().astype(bytes)).tolist(), "O")
        if cells.dtype == tf.string
        else (cells.numpy().tolist(), cells.dtype.name)
        for name, cells in logs.shop_request(shop.frame[3000:]).items()
    }
    (tmp_path / "request.json").write_text(json.dumps(request))
    hidden = shop.data.rename(shop.folder / "hidden")
    try:
        done = logs.run("-c", LOADER, cwd=tmp_path, env={"PYTHONPATH": ""})
    finally:
        hidden.rename(shop.data)
    assert done.returncode == 0, done.stderr
    batched, in_session, singly = json.loads(done.stdout)
    assert batched[200:] == pytest.approx(trainers_scores, abs=1e-5)
    assert in_session == pytest.approx(batched, abs=1e-6)
    assert singly == pytest.approx(batched[:20], abs=1e-6)


def test_serialized_examples_score_like_columns_with_missing_values_left_out(
    shop, model, trainers_scores
):
    request, examples = logs.shop_request(shop.frame[3200:3300]), []
    for row in range(100):
        example = tf.train.Example()
        for name, cells in request.items():
            values = [
                v
                for v in np.ravel(cells[row].numpy()).tolist()
                if v == v and v != b"" and (v or name == "position")
            ]
            kind = (
                "bytes_list"
                if cells.dtype == tf.string
                else "int64_list"
                if name == "seen"
                else "float_list"
            )
            if values:
                feature = example.features.feature[name.replace("last_", "last ")]
                getattr(feature, kind).value.extend(map(int, values) if name == "seen" else values)
        examples.append(example.SerializeToString())
    scores = model.signatures["examples"](examples=tf.constant(examples))["probability"]
    assert scores.numpy() == pytest.approx(trainers_scores[:100], abs=1e-5)


def test_unseen_tokens_and_extreme_numbers_get_finite_scores(shop, model):
    request = logs.shop_request(shop.frame[:6]) | {
        "item": tf.constant(["never seen", b"\xff", "a\nb", "", "4", " 4.0 "]),
        "price": tf.constant([-1e6, 1.6e18, np.inf, -np.inf, 3e38, np.nan]),
        "position": tf.fill([6, 2], -3e38),
        "seen": tf.constant([-1, 1e300, np.inf, np.nan, 0, 1], tf.float64),
        "words": tf.zeros([6, 0], tf.string),
    }
    scores = model.signatures["serving_default"](**request)["probability"].numpy()
    assert ((scores >= 0) & (scores <= 1)).all()


def test_a_request_tidies_tokens_as_the_reader_does(shop, model):
    request = logs.shop_request(shop.frame.iloc[[0] * 7])
    request["item"] = tf.constant(["4", " 4.0\u00a0", "04", "4e0", "", "?", "never seen"])
    a, b, c, d, e, f, g = (
        model.signatures["serving_default"](**request)["probability"].numpy().round(6)
    )
    assert (a, e) == (b, f)
    assert a not in (c, d, e, g)
    assert e != g


def test_the_export_holds_no_python_or_compiled_ops(shop):
    from tensorflow.core.protobuf import saved_model_pb2

    saved = saved_model_pb2.SavedModel.FromString(
        (shop.run / "export/1/saved_model.pb").read_bytes()
    )
    (graph,) = saved.meta_graphs
    names = {op.name for op in graph.meta_info_def.stripped_op_list.op}
    assert all(hasattr(tf.raw_ops, name) for name in names)
    assert not [name for name in names if "PyFunc" in name or "Xla" in name or "Collective" in name]


def test_an_item_whose_weight_is_not_sent_weighs_one(shop, model):
    request = logs.shop_request(shop.frame[:1]) | {"tags": tf.constant([["t0", "t1"]])}
    scores = [
        model.signatures["serving_default"](**request | {"tag_weights": tf.constant([weights])})
        for weights in ([3.0, 1.0], [3.0, np.nan], [3.0])
    ]
    assert len({float(one["probability"][0]) for one in scores}) == 1
