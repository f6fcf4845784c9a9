"""The commands against both stand-ins, with the local results as their oracle."""

import collections
import functools
import itertools
import os
import re
import shutil
import struct

import numpy as np
import pytest
import tensorflow as tf

from pipeline.predictor import Predictor
from pipeline.prepare import prepare
from pipeline.runners.engine import Engine
from pipeline.scoring import score
from schemas.errors import UnavailableError, UserError
from schemas.files import storage
from schemas.format.manifest import Manifest
from schemas.format.run import Run, verified
from tests import logs
from tests.cloud.proxy import DROP
from tests.servers import wait_until
from trainer import shard_stream
from trainer.data import Data
from trainer.datasets import dataset
from trainer.evaluation import evaluate
from trainer.train import train

SMALL = {"hidden": 8, "dimension": 2, "epochs": 1}
# A job is rerun after one in so many of its kills. `make test-long` reruns it after every one.
RERUN_EVERY = int(os.environ.get("RERUN_EVERY", 25))


@pytest.fixture(autouse=True)
def tensorflow_sees_no_bucket(monkeypatch):
    """Its own client would leave loopback."""

    def local_only(real, *arguments, **options):
        assert not any("://" in one for one in arguments if isinstance(one, str))
        return real(*arguments, **options)

    for module, name in (
        (tf.saved_model, "load"),
        (tf.saved_model, "save"),
        (tf.summary, "create_file_writer"),
    ):
        monkeypatch.setattr(module, name, functools.partial(local_only, getattr(module, name)))


def encoded(files):
    return {name: one for name, one in files.items() if re.search(r"tfrecord|vocabulary|npy", name)}


def test_the_daily_loop_gives_the_local_results(cloud, shop, tmp_path):
    for name, rows in {"day1": shop.frame, "day2": logs.shop_rows(900, 2, first_item=40)}.items():
        rows.to_parquet(tmp_path / name, partition_cols=["device"])
    storage.copy_folder(str(tmp_path), cloud.folder)  # It writes no object for a folder.
    settings = SMALL | {"epochs": 3, "batch_size": 16, "checkpoint_rows": 1100}

    def loop(top, before_training=lambda: None):
        prepare(f"{top}/day1", f"{top}/data1", schema=shop.schema, min_count=3)
        before_training()
        first = train(f"{top}/data1", f"{top}/run1", **settings)
        prepare(f"{top}/day2/*/*.parquet", f"{top}/data2", extend=f"{top}/data1", split="none")
        metrics = evaluate(f"{top}/run1", f"{top}/data2", "train")
        train(f"{top}/data2", f"{top}/run2", warm_start=f"{top}/run1", epochs=1)
        score(f"{top}/run2", f"{top}/day2", f"{top}/scores.csv")
        ranked = Predictor(f"{top}/run2/export").predict(shop.frame).tolist()
        return first.test, metrics, storage.read(f"{top}/scores.csv"), ranked

    def killed_trainer():
        code = "import runpy, schemas.files.lock as lock; lock.LEASE_SECONDS = 2; runpy.run_module('trainer.run', run_name='__main__')"
        flags = "--data", f"{cloud.folder}/data1", "--output", f"{cloud.folder}/run1", "--set"
        process = logs.start("-c", code, *flags, *(f"{k}={v}" for k, v in settings.items()))
        checkpoints = f"{cloud.folder}/run1/checkpoints"
        wait_until(lambda: storage.names(checkpoints) or process.poll() is not None)
        process.kill()
        assert process.wait() == -9, process.communicate()
        assert not storage.is_file(f"{cloud.folder}/run1/metrics.json")
        cloud.proxy.behave()

    assert loop(cloud.folder, killed_trainer) == loop(str(tmp_path))
    assert not any(re.match(r"(PUT|POST).*step-000000068", call) for call in cloud.proxy.calls)
    remote = cloud.files(cloud.folder)
    assert encoded(remote) == encoded(logs.snapshot(tmp_path))
    assert {name.rpartition("/")[2] for name in remote if ".beamctr" in name} == {"files.json"}
    assert any(name.startswith("run1/tensorboard/events") for name in remote)


def test_where_workers_cannot_share_tf_transforms_files_the_launcher_analyses(
    cloud, shop, monkeypatch
):
    monkeypatch.setattr("pipeline.fit.job.TENSORFLOW_WRITES", ("",))
    engine = Engine()
    engine.local = False
    prepare(shop.log, cloud.folder, schema=shop.schema, min_count=3, oov_buckets=2, engine=engine)
    assert encoded(cloud.files(cloud.folder)) == encoded(logs.snapshot(shop.data))


class Preparing:
    def __init__(self, shop, folder):
        self._shop, self.folder = shop, folder

    def run(self, seed):
        prepare(self._shop.log, self.folder, schema=self._shop.schema, seed=seed, overwrite=True)

    def whole(self, folder):
        """What tells one whole result from another."""
        data = Data.open(folder)
        data.check("train", "valid", "test")
        return data.manifest.data_id, encoded(logs.snapshot(data.folder))


class Training(Preparing):
    def run(self, seed):
        train(self._shop.data, self.folder, seed=seed, overwrite=True, **SMALL)

    def whole(self, folder):
        for model in folder.glob("export/*/saved_model.pb"):
            verified(str(model.parent))
        found = Run.locate(folder)
        run = Run.load(found)
        verified(f"{found}/{run.export}")
        weights = {name: one.tobytes() for name, one in logs.weights(found).items()}
        return run.test, weights, storage.read(f"{found}/config.yaml")


class Scoring(Preparing):
    def run(self, seed):
        best = {"top_k": 1 + seed, "group_by": "user"}
        score(self._shop.run, self._shop.log, f"{self.folder}/scores.csv", overwrite=True, **best)

    def whole(self, folder):
        return (folder / "scores.csv").read_text()


@pytest.fixture(params=[Preparing, Training, Scoring])
def command(request, cloud, shop, tmp_path):
    command = request.param(shop, cloud.folder)

    def result(files=None):
        shutil.rmtree(tmp_path / "copy", ignore_errors=True)
        for name, content in (files or cloud.files(cloud.folder)).items():
            logs.save(tmp_path / "copy", content, name)
        return command.whole(tmp_path / "copy")

    command.result = result
    return command


def test_an_overwriting_run_finishes_although_every_call_fails_at_first(
    cloud, command, monkeypatch
):
    monkeypatch.setattr("schemas.files.stores.store.PAUSES", (0,) * 12)  # A copy is two calls.
    command.run(1)
    expected = command.result()
    command.run(0)
    attempts = collections.Counter()

    def twice_in_three(call):
        attempts[call] += 1
        return (None, 503, DROP)[attempts[call] % 3]

    cloud.proxy.behave(twice_in_three)
    command.run(1)
    assert command.result() == expected


def test_a_kill_at_any_call_of_an_overwriting_run_leaves_one_whole_result(cloud, command):
    """What the store holds after each change is what a kill before the next would leave."""
    command.run(0)
    old, states = command.result(), []

    def changed(call):
        if ".beamctr/lock" not in call:
            files = cloud.files(cloud.folder).items()
            states.append({name: one for name, one in files if not name.endswith("/lock")})

    cloud.proxy.behave(changed=changed)
    command.run(1)
    cloud.proxy.behave()
    new = command.result()
    assert new != old
    assert [one for one, _ in itertools.groupby(map(command.result, states))] == [old, new]
    for state in states[-RERUN_EVERY // 3 :: -RERUN_EVERY]:
        cloud.restore(cloud.folder, state)
        command.run(1)
        assert command.result() == new
    print(f"{len(states)} states")


@pytest.mark.parametrize("form", ["packed", "example"])
def test_remote_shards_stream_in_the_local_order_from_the_first_block(
    cloud, shop, tmp_path, form, monkeypatch
):
    monkeypatch.setattr("pipeline.read.chunk.MAX_CHUNK_ROWS", 8000)
    monkeypatch.setattr("trainer.data.WINDOW_BYTES", 30_000)
    monkeypatch.setattr(shard_stream, "BUFFERED_BYTES", 60_000)  # Less than a record for each.
    logs.shop_rows(30_000).to_csv(tmp_path / "log.csv", index=False)
    manifest = prepare(tmp_path / "log.csv", tmp_path / "data", schema=shop.schema, records=form)
    storage.copy_folder(str(tmp_path / "data"), cloud.folder)
    local, remote = (
        Data.open(one).training(100, 200, seed=3) for one in (tmp_path / "data", cloud.folder)
    )
    cloud.proxy.behave()
    batches = iter(remote)
    first = next(batches)
    assert cloud.proxy.bytes_sent < sum(shard.size for shard in manifest.shards["train"]) / 2
    for expected, found in zip(local.take(450), itertools.chain([first], batches), strict=False):
        assert all(np.array_equal(found[name], expected[name]) for name in expected)
    assert sum(len(batch["label"]) for batch in dataset(cloud.folder, "test")) == 3000


@pytest.mark.parametrize("fault", ["record", "length", "denied"])
def test_a_remote_shard_that_cannot_be_read_is_named(cloud, shop, tmp_path, fault):
    storage.copy_folder(str(shop.data), cloud.folder)
    shard = f"{cloud.folder}/{Manifest.load(shop.data).shards['train'][0].path}"
    content = storage.read(shard)
    if fault == "denied":
        cloud.proxy.behave(lambda call: 403 if "tfrecord" in call and "bytes=" in call else None)
    else:
        at = 5000 if fault == "record" else 0
        storage.write(shard, content[:at] + struct.pack("<Q", 2**50) + content[at + 8 :])
    kind, cause = (UnavailableError, "denied") if fault == "denied" else (UserError, "corrupt")
    with pytest.raises(kind, match=f"part-00000.tfrecord.* is {cause}"):
        train(cloud.folder, tmp_path, **SMALL)
