import json
import socket
import time

import pytest
import tensorflow as tf

from pipeline.predictor import Predictor
from schemas.format.run import Run
from tests import logs
from trainer.data import Worker
from trainer.train import train
from trainer.training.team import Team

TWO_DEVICES = """
import sys
import trainer
import tensorflow as tf

(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
from trainer.training.team import Team
from trainer.train import train

assert Team.create("auto").strategy.num_replicas_in_sync == 2
train(sys.argv[1], sys.argv[2], config=sys.argv[3])
train(sys.argv[1], sys.argv[2] + "_norm", config=sys.argv[3], dropout=0.2, batch_norm=True, xla=True)
"""


def test_two_devices_end_with_the_weights_of_one(shop, tmp_path):
    train(
        shop.data,
        tmp_path / "one",
        model="wide_deep",
        hidden=[8],
        dropout=0,
        epochs=1,
        batch_size=128,
        embedding_optimizer={"table_l2": 0.5},
    )
    done = logs.run("-c", TWO_DEVICES, shop.data, tmp_path / "two", tmp_path / "one/config.yaml")
    assert done.returncode == 0, done.stderr
    one, two = logs.weights(tmp_path / "one"), logs.weights(tmp_path / "two")
    assert set(one) == set(two)
    for name in one:
        assert two[name] == pytest.approx(one[name], rel=1e-3, abs=2e-5), name
    assert Run.load(str(tmp_path / "two_norm")).test["auc"] > 0.7


def workers(*arguments):
    with (
        socket.create_server(("127.0.0.1", 0)) as first,
        socket.create_server(("127.0.0.1", 0)) as second,
    ):
        cluster = {"worker": [f"127.0.0.1:{one.getsockname()[1]}" for one in (first, second)]}
    configs = [
        json.dumps({"cluster": cluster, "task": {"type": "worker", "index": at}}) for at in range(2)
    ]
    return [
        logs.start("-m", "trainer.run", *arguments, env={"TF_CONFIG": config}) for config in configs
    ]


def finish(processes):
    try:
        return [process.communicate(timeout=300) for process in processes]
    finally:
        for process in processes:
            process.kill()


def test_two_workers_resume_after_a_kill_and_match_one_process(shop, tmp_path):
    settings = {"hidden": 16, "epochs": 3, "batch_size": 16, "checkpoint_rows": 1600, "dropout": 0}
    alone = train(shop.data, tmp_path / "one", **settings)
    flags = (
        "--data",
        shop.data,
        "--output",
        tmp_path / "two",
        "--set",
        *(f"{k}={v}" for k, v in settings.items()),
    )
    chief, other = workers(*flags)
    while not list(tmp_path.glob("two/checkpoints/step-*")) and chief.poll() is None:
        time.sleep(0.01)
    other.kill()
    (_, errors), _ = finish([chief, other])
    assert (chief.returncode, "lost contact with another worker" in errors) == (2, True), errors
    assert not (tmp_path / "two/metrics.json").exists()

    again = workers(*flags)
    (said, errors), (others_output, _) = finish(again)
    assert [process.returncode for process in again] == [0, 0], errors
    assert "Resuming from step" in errors
    assert ("Trained deepfm" in said, others_output) == (True, "")
    together = Run.load(str(tmp_path / "two"))
    assert (together.valid["rows"], together.test["rows"], together.steps) == (
        400,
        400,
        alone.steps,
    )
    assert together.valid["mean_label"] == pytest.approx(alone.valid["mean_label"])
    assert together.test["auc"] == pytest.approx(alone.test["auc"], abs=0.01)


def test_two_workers_end_with_uneven_shards_and_one_validation_row(tmp_path):
    (tmp_path / "a").write_text("y,a\n" + "1,p\n0,q\n" * 500)
    (tmp_path / "b").write_text("y;a\n" + "1;p\n0;q\n" * 5)
    (tmp_path / "valid").write_text("y,a\n1,p\n")
    (tmp_path / "schema").write_text("label: y\nfeatures: [categorical: a]")
    inputs = [tmp_path / "a", tmp_path / "b"]
    logs.prepare(
        inputs, tmp_path / "data", valid_input=tmp_path / "valid", schema=tmp_path / "schema"
    )
    processes = workers("--data", tmp_path / "data", "--output", tmp_path / "run", "--model", "lr")
    outputs = finish(processes)
    assert [process.returncode for process in processes] == [0, 0], outputs
    assert Run.load(str(tmp_path / "run")).valid["rows"] == 1
    assert "only one class" in outputs[0][0]


def test_only_a_broken_connection_is_called_lost_contact(shop, tmp_path, monkeypatch):
    def failing(*_):
        raise tf.errors.InvalidArgumentError(None, None, "a fault of ours")

    monkeypatch.setattr(Team, "create", lambda _: Team(worker=Worker(0, 2)))
    monkeypatch.setattr(Team, "announce", failing)
    with pytest.raises(tf.errors.InvalidArgumentError):
        train(shop.data, tmp_path, model="lr")


def test_machines_with_gpus_talk_through_nccl_and_take_memory_as_needed(monkeypatch, shop):
    """TensorFlow is told of a GPU that is not there, so this checks only what we ask of it."""
    growing, made = [], []
    for name in "list_physical_devices", "get_visible_devices":
        monkeypatch.setattr(tf.config, name, lambda kind=None: ["a GPU"] * (kind == "GPU"))
    monkeypatch.setattr(
        tf.config.experimental, "set_memory_growth", lambda *call: growing.append(call)
    )
    monkeypatch.setattr(
        tf.distribute, "MultiWorkerMirroredStrategy", lambda _, options: made.append(options)
    )
    monkeypatch.setenv(
        "TF_CONFIG", '{"cluster": {"worker": ["a", "b"]}, "task": {"type": "worker", "index": 0}}'
    )
    Team.create.__wrapped__(Team, "auto")
    assert made[0].implementation.name == "NCCL"
    Predictor(shop.run)
    assert growing == [("a GPU", True)] * 2


def test_two_workers_search_together(tastes, tmp_path):
    flags = (
        "--data",
        tastes[0] / "data",
        "--output",
        tmp_path,
        "--batch_size",
        2048,
        "--set",
        "hidden=32",
    )
    processes = workers(*flags, "embedding_optimizer.table_l2=5", "wide_optimizer.table_l2=5")
    outputs = finish(processes)
    assert [process.returncode for process in processes] == [0, 0], outputs
    run = Run.load(str(tmp_path))
    assert len(run.search) > 1
    assert [one.logloss for one in run.search if one.chosen] == [run.valid["logloss"]]
