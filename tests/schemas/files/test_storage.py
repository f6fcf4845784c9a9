"""The commands on other storage, against servers on loopback."""

import functools
import http.server
import threading
import zipfile

import boto3
import pandas as pd
import pytest
from moto.server import ThreadedMotoServer

from pipeline.predictor import Predictor
from pipeline.prepare import prepare
from pipeline.scoring import score
from schemas.errors import UserError
from schemas.files import storage
from schemas.files.lock import locked
from tests import logs
from trainer.train import train


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.get_host_and_port()[1]}")
        for name in "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY":
            patch.setenv(name, "test")
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        patch.setenv("BEAMCTR_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("AWS_ENDPOINT_URL_S3", raising=False)
        # Arrow's C++ client ignores the suite's block on sockets, so check where it points first.
        (_, (options,)) = storage._locate("s3://clicks")[0].fs.__reduce__()
        assert "127.0.0.1" in options["endpoint_override"]
        boto3.client("s3").create_bucket(Bucket="clicks")
        yield "s3://clicks"
    server.stop()


def test_prepare_train_and_score_on_s3_match_the_local_results(bucket, shop):
    storage.copy(str(shop.log), f"{bucket}/logs/day_1.csv")
    prepare(
        f"{bucket}/logs/*.csv", f"{bucket}/data", schema=shop.schema, min_count=3, oov_buckets=2
    )
    shard = "train/part-00000.tfrecord"
    assert storage.read(f"{bucket}/data/{shard}") == (shop.data / shard).read_bytes()
    assert storage.names(f"{bucket}/data/.beamctr") == ["files.json"]

    train(f"{bucket}/data", f"{bucket}/run", config=shop.run / "config.yaml")
    assert storage.names(f"{bucket}/run/tensorboard")
    score(f"{bucket}/run", f"{bucket}/logs", f"{bucket}/scores.csv")
    with storage.reader(f"{bucket}/scores.csv") as file:
        scores = pd.read_csv(file)["probability"].to_numpy()
    assert scores == pytest.approx(Predictor(shop.run).predict(shop.frame), abs=1e-6)


def test_two_jobs_cannot_hold_one_lock_on_s3(bucket):
    with (
        locked(f"{bucket}/lock", "out"),
        pytest.raises(UserError, match="another job"),
        locked(f"{bucket}/lock", "out"),
    ):
        pass
    assert not storage.is_file(f"{bucket}/lock")


@pytest.mark.parametrize("name", ["log.csv", "log.csv.gz", "log.zip", "log.parquet"])
def test_input_from_the_web_reads_like_a_local_file(shop, tmp_path, name, monkeypatch):
    monkeypatch.setenv("BEAMCTR_CACHE", str(tmp_path / "cache"))
    shop.frame.to_csv(tmp_path / "log.csv", index=False)
    shop.frame.to_csv(tmp_path / "log.csv.gz", index=False)
    shop.frame.to_parquet(tmp_path / "log.parquet")
    with zipfile.ZipFile(tmp_path / "log.zip", "w") as archive:
        archive.write(shop.log, "log.csv")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url, schema = f"http://127.0.0.1:{server.server_port}", logs.schema_of(logs.SHOP_SCHEMA)
        try:
            found, _ = logs.read(f"{url}/{name}", schema)
        finally:
            server.shutdown()
    assert found["label"] == shop.frame["clicked"].astype(int).tolist()
    assert found["token/user"] == shop.frame["user"].tolist()


def test_output_to_storage_that_is_only_read_is_refused(shop):
    with pytest.raises(UserError, match="output goes to a local path, gs:// or s3://"):
        prepare(shop.log, "http://127.0.0.1:1/data", schema=shop.schema)
