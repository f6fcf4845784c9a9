import itertools
import tarfile

import numpy as np
import pytest

import beamctr
from pipeline.predictor import Predictor
from pipeline.prepare import prepare
from schemas.errors import UserError
from tests import logs
from trainer.evaluation import evaluate
from trainer.train import train


@pytest.fixture(scope="module")
def today(shop, tmp_path_factory):
    """A log whose items are mostly new, prepared with --extend."""
    day = logs.Shop(logs.shop_rows(4000, seed=2, first_item=1000), tmp_path_factory.mktemp("today"))
    day.frame.to_csv(day.log, index=False)
    flags = "--input", day.log, "--extend", shop.data, "--split", "none", "--output", day.data
    return day, logs.run("-m", "pipeline.run", *flags)


def test_extending_appends_tokens_and_shows_drift(shop, today):
    day, done = today
    old, new = logs.vocabulary(shop.data), logs.vocabulary(day.data)
    assert old.items() < new.items()
    counts = day.frame["item"].value_counts()
    assert {("item", token) for token in counts.index[counts >= 3]} <= set(new)
    assert [line.split()[0] for line in done.stdout.splitlines() if "<- changed" in line] == [
        "item"
    ]


def test_reusing_encodes_old_rows_as_before_and_flags_new_ones(shop, today, tmp_path):
    flags = (
        "--input",
        today[0].log,
        "--test_input",
        shop.log,
        "--reuse",
        shop.data,
        "--output",
        tmp_path,
    )
    done = logs.run("-m", "pipeline.run", *flags)
    assert [line.split()[0] for line in done.stdout.splitlines() if "<- changed" in line] == [
        "item"
    ]
    assert logs.snapshot(tmp_path / "transform_fn") == logs.snapshot(shop.data / "transform_fn")
    before, now = logs.records(shop.data, "test"), logs.records(tmp_path, "test")
    assert all(np.array_equal(now[name][3600:], before[name]) for name in before)
    with pytest.raises(UserError, match="was fitted with oov_buckets 2"):
        prepare(shop.log, tmp_path / "other", reuse=shop.data, oov_buckets=5)


def test_a_warm_start_begins_at_the_old_scores_even_two_extensions_on(shop, today, tmp_path):
    later = logs.shop_rows(1000, seed=3, first_item=2000)
    later.to_csv(tmp_path / "log", index=False)
    prepare(tmp_path / "log", tmp_path / "data", extend=today[0].data)
    train(tmp_path / "data", tmp_path / "run", warm_start=shop.run, epochs=0)
    for frame in today[0].frame, later:
        assert np.array_equal(
            Predictor(tmp_path / "run").predict(frame), Predictor(shop.run).predict(frame)
        )
    old, new = logs.weights(shop.run), logs.weights(tmp_path / "run")
    assert len(new["embeddings"]) > len(old["embeddings"])
    assert np.array_equal(
        new["embeddings/adagrad_0"][: len(old["embeddings"])], old["embeddings/adagrad_0"]
    )


def test_training_on_beats_the_stale_model(shop, today, tmp_path):
    day, _ = today
    stale = evaluate(shop.run, day.data, "train")
    scores = Predictor(shop.run).predict(day.frame)
    assert stale["mean_prediction"] == pytest.approx(
        np.average(scores, weights=day.frame["weight"].astype(int)), abs=1e-5
    )
    assert train(day.data, tmp_path / "run", warm_start=shop.run).valid is None
    logs.shop_rows(2000, seed=4, first_item=1000).to_csv(tmp_path / "tomorrow", index=False)
    prepare(tmp_path / "tomorrow", tmp_path / "data", extend=day.data, split="none")
    old, new = (
        evaluate(run, tmp_path / "data", "train")["auc"] for run in (shop.run, tmp_path / "run")
    )
    assert new > old + 0.04


def test_small_days_end_near_retraining_on_everything(real_data, tmp_path):
    with tarfile.open(real_data / "dac_small.tar.gz") as archive:
        lines = archive.extractfile("train.txt").readlines()
    edges = itertools.pairwise([0, *range(30_000, 75_001, 15_000), 100_000])
    *days, later = (logs.save(tmp_path, b"".join(lines[a:b]), f"{a}.txt") for a, b in edges)
    for day, log in enumerate(days):
        before = {"extend": tmp_path / f"data{day - 1}"} if day else {}
        prepare(log, tmp_path / f"data{day}", split="none", **before)
        start = {"warm_start": tmp_path / f"run{day - 1}"} if day else {"epochs": 2}
        train(tmp_path / f"data{day}", tmp_path / f"run{day}", **start)
    beamctr.fit(days, schema="criteo", output=tmp_path / "all", split="none", epochs=2)
    found = beamctr.compare([tmp_path / name for name in ("run3", "run0", "all")], later)
    gain = found.set_index(["metric", "run"]).difference
    assert gain["logloss", str(tmp_path / "run0")] > 0
    assert gain["auc", str(tmp_path / "all")] < 0.005


def test_other_vocabularies_or_another_model_are_refused(shop, today, tmp_path):
    prepare(today[0].log, tmp_path / "data", schema=shop.schema, min_count=3, oov_buckets=2)
    with pytest.raises(UserError, match="other vocabularies"):
        evaluate(shop.run, tmp_path / "data")
    with pytest.raises(UserError, match="other vocabularies"):
        train(tmp_path / "data", tmp_path / "run", warm_start=shop.run)
    with pytest.raises(UserError, match="is of another model"):
        train(shop.data, tmp_path / "run", warm_start=shop.run, dimension=5)
