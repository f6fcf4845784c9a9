import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.framework import types_pb2
from tensorflow.python.framework import kernels

from pipeline.predictor import Predictor
from tests import logs
from trainer.data import Data
from trainer.models import MODELS
from trainer.train import train
from trainer.training.setup import build, configure
from trainer.training.step import RunningLoss
from trainer.training.team import Team


def step_once(data, **settings):
    team = Team.create("auto")
    learner = build(data, configure(settings, data), team)
    batches = data.training(64, 1, 0)
    before = {name: variable.numpy() for name, variable in learner.variables.items()}
    learner.steps(iter(batches), 1, [1.0], RunningLoss(tf.constant(0.0), tf.constant(0, tf.int64)))
    (trace,) = learner.traced_steps._list_all_concrete_functions()
    return learner, before, next(batches.as_numpy_iterator()), trace.graph


@pytest.mark.parametrize("optimizer", ["adagrad", "adam", "ftrl"])
def test_rows_that_a_batch_does_not_touch_stay_bit_identical(shop, optimizer):
    settings = {"name": optimizer, "l2": 0.5}
    learner, before, batch, _ = step_once(
        Data.open(str(shop.data)), embedding_optimizer=settings, wide_optimizer=settings
    )
    for name, variable in learner.variables.items():
        if name.startswith(("embeddings", "wide")):
            changed = np.flatnonzero((variable.numpy() != before[name]).any(axis=1))
            assert set() < set(changed) <= set(batch["ids"].ravel())


def test_a_repeated_id_gets_one_update_from_its_summed_weighted_gradient(shop):
    data = Data.open(str(shop.data))
    learner, _, batch, _ = step_once(data, model="lr", wide="device", wide_optimizer={"rate": 0.5})
    frame, slot = shop.frame[:3200], data.manifest.layout.fields[4].slot
    weights = frame["weight"].astype(float)
    base_rate = np.average(frame["clicked"].astype(float), weights=weights)
    errors = (base_rate - batch["label"][:, 0]) * batch["weight"][:, 0] / weights.mean()
    gradient = np.bincount(batch["ids"][:, slot], errors, data.manifest.table_rows)
    expected = -0.5 * gradient / np.sqrt(1 + gradient**2)
    assert learner.network.tables["wide"].variable.numpy()[:, 0] == pytest.approx(
        expected, abs=1e-5
    )


def test_the_dense_part_compiles_once_under_xla_and_learns_the_same(shop):
    data, settings = (
        Data.open(str(shop.data)),
        {"hidden": 8, "epochs": 2, "dropout": 0, "batch_norm": True},
    )
    compiled, state = logs.fit(data, xla=True, **settings)
    assert compiled.dense_step.experimental_get_tracing_count() == 1
    assert compiled.traced_steps.experimental_get_tracing_count() == 1
    assert state.best_logloss == pytest.approx(logs.fit(data, **settings)[1].best_logloss, abs=1e-3)


def test_mixed_precision_trains_in_bfloat16_and_predicts_in_float32(shop, tmp_path):
    data = Data.open(str(shop.data))
    learner, state = logs.fit(data, mixed_precision=True, hidden=16)
    assert learner.network.dense.towers[0].models[0].mlp.hidden[0].dense.compute_dtype == "bfloat16"
    assert {v.dtype for v in learner.variables.values() if v.dtype.is_floating} == {tf.float32}
    assert state.best_logloss == pytest.approx(logs.fit(data, hidden=16)[1].best_logloss, abs=0.003)
    train(shop.data, tmp_path, mixed_precision=True, hidden=16, batch_norm=True)
    assert len(set(Predictor(tmp_path).predict(shop.frame))) > 0.99 * len(shop.frame)


def has_gpu_kernel(node):
    def allows(constraint):
        value = node.attr[constraint.name]
        used = value.list.type or [value.type]
        return (value.type == types_pb2.DT_INVALID and not value.list.type) or set(used) <= set(
            constraint.allowed_values.list.type
        )

    found = kernels.get_registered_kernels_for_op(node.op).kernel
    return any(
        one.device_type in ("GPU", "DEFAULT") and all(map(allows, one.constraint)) for one in found
    )


with_gpu_kernels = pytest.mark.skipif(
    not tf.test.is_built_with_cuda(), reason="this TensorFlow has no GPU kernels"
)


@with_gpu_kernels
@pytest.mark.parametrize(
    "settings",
    [
        *({"model": name} for name in MODELS if name != "din"),
        {"embedding_optimizer": "adam", "dense_optimizer": "adagrad", "numbers": "embedded"},
        {"embedding_optimizer": {"name": "adam", "table_l2": 1}, "wide_optimizer": {"table_l2": 1}},
        {"dense_optimizer": "ftrl", "mixed_precision": True, "batch_norm": True},
    ],
    ids=str,
)
def test_every_op_of_the_step_has_a_gpu_kernel(shop, settings):
    assert lacking_gpu_kernels(shop.data, settings) == set()


@with_gpu_kernels
@pytest.mark.parametrize("model", ["deepfm", "din"])
def test_attention_has_its_gpu_kernels_too(sequences, model):
    assert lacking_gpu_kernels(sequences / "data", {"model": model}) == set()


def lacking_gpu_kernels(data, settings):
    graph = step_once(Data.open(str(data)), **settings)[3].as_graph_def()
    nodes = [
        *graph.node,
        *(node for function in graph.library.function for node in function.node_def),
    ]
    assert len(nodes) > 50
    lacking = {
        (node.op, types_pb2.DataType.Name(node.attr["T"].type))
        for node in nodes
        if not has_gpu_kernel(node)
    }
    return {one for one in lacking if one[0] != "Placeholder"}


@pytest.mark.parametrize("optimizer", ["adagrad", "adam", "ftrl"])
def test_no_tensor_in_the_step_is_as_long_as_the_table(shop, optimizer):
    data, settings = Data.open(str(shop.data)), {"name": optimizer, "l2": 0.5}
    settings["table_l2"] = 0.5 * (optimizer != "ftrl")
    graph = step_once(data, embedding_optimizer=settings, wide_optimizer=settings)[3]
    (loop,) = (one for one in graph.get_operations() if one.type == "While")
    operations = loop._body_graph.get_operations()
    assert len(operations) > 50
    shapes = [output.shape for operation in operations for output in operation.outputs]
    assert data.manifest.table_rows not in {shape[0] for shape in shapes if shape.rank}
