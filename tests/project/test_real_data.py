"""Checks on real samples, which are not part of the project. CTR_REAL_DATA names their folder."""

import tarfile

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import beamctr
from pipeline.drafting.draft import draft
from pipeline.predictor import Predictor
from pipeline.prepare import prepare
from pipeline.scoring import score
from schemas.features import Categorical
from schemas.schema import Schema
from tests import logs
from trainer.train import train

GENRES = """
label: {column: rating, at_least: 4}
time: timestamp
split: time
features:
  - categorical: [user_id, movie_id, title, gender, occupation, zip]
  - {list: genres, max_length: 6}
  - numeric: age
  - timestamp: timestamp
"""


def test_criteos_sample_from_archive_to_scores(real_data, tmp_path):
    manifest = prepare(real_data / "dac_small.tar.gz", tmp_path / "data")
    assert (manifest.rows["train"], sum(manifest.rows.values())) == (109_711, 137_139)
    assert train(tmp_path / "data", tmp_path / "deepfm", epochs=2).test["auc"] >= 0.756

    score(tmp_path / "deepfm", real_data / "dac_small.tar.gz", tmp_path / "test.csv")
    with tarfile.open(real_data / "dac_small.tar.gz") as archive:
        rows = pd.read_csv(
            archive.extractfile("test.txt"),
            sep="\t",
            names=manifest.log_schema.columns[1:],
            dtype=str,
        )
    found = pd.read_csv(tmp_path / "test.csv")["probability"].to_numpy()
    assert len(found) == 18_181
    assert found == pytest.approx(Predictor(tmp_path / "deepfm").predict(rows), abs=1e-6)

    unlabelled = real_data / "criteo_kaggle_form_unlabelled.csv"
    score(tmp_path / "deepfm", unlabelled, tmp_path / "kaggle.csv")
    assert (
        pd.read_csv(tmp_path / "kaggle.csv")["Id"].tolist()
        == pd.read_csv(unlabelled)["Id"].tolist()
    )


def test_criteos_three_forms_read_alike(real_data, tmp_path):
    kaggle, schema = real_data / "criteo_kaggle_form.csv", Schema.load("criteo")
    frame = pd.read_csv(kaggle, dtype=str).drop(columns="Id").rename(columns={"Label": "label"})
    frame.to_csv(tmp_path / "archive", sep="\t", header=False, index=False)
    frame.astype({f"I{at}": float for at in range(1, 14)}).to_csv(
        tmp_path / "tutorial", index=False
    )
    expected = logs.read(kaggle, schema)
    assert len(expected[0]["label"]) == 1999
    assert (
        logs.read(tmp_path / "archive", schema)
        == logs.read(tmp_path / "tutorial", schema)
        == expected
    )


@pytest.mark.parametrize(
    ("name", "schema", "rows"),
    [
        ("criteo_header_floats.csv", "criteo", 200),
        ("criteo_kaggle_form.csv", "criteo", 1999),
        ("avazu_head.csv.gz", "avazu", 9999),
        ("movielens_genres.csv", GENRES, 200),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_small_file_is_prepared_trained_on_and_exported(real_data, tmp_path, name, schema, rows):
    (tmp_path / "schema").write_text(schema)
    manifest = prepare(
        real_data / name,
        tmp_path / "data",
        schema=tmp_path / "schema" if "\n" in schema else schema,
    )
    assert sum(manifest.rows.values()) == rows
    train(tmp_path / "data", tmp_path / "run", epochs=3)
    scores = Predictor(tmp_path / "run").predict(pd.read_csv(real_data / name, dtype=str))
    labels = logs.read(real_data / name, manifest.log_schema)[0]["label"]
    assert roc_auc_score(labels, scores) > 0.65
    assert scores.mean() == pytest.approx(np.mean(labels), abs=0.05)


@pytest.mark.parametrize(
    ("name", "schema", "target"),
    [("movielens_samples.csv.gz", "movielens", 0.775), ("adult.data.gz", "adult", 0.915)],
)
def test_the_short_run_reaches_its_auc(real_data, tmp_path, name, schema, target):
    """benchmarks/accuracy.py measures the whole search, over several seeds."""
    prepare(real_data / name, tmp_path / "data", schema=schema)
    assert train(tmp_path / "data", tmp_path / "run", epochs=3).test["auc"] >= target


@pytest.mark.parametrize(
    ("name", "label", "leaks", "ids"),
    [
        ("movielens_samples.csv.gz", "label", ["rating"], ["movieId", "userId", "userRatedMovie1"]),
        (
            "talkingdata_sample.csv.gz",
            "is_attributed",
            ["attributed_time"],
            ["ip", "app", "device", "os", "channel"],
        ),
        (
            "avazu_head.csv.gz",
            "click",
            [],
            ["C1", "banner_pos", *(f"C{at}" for at in range(14, 22))],
        ),
        (
            "frappe/train.csv.gz",
            "label",
            [],
            ["user", "item", "daytime", "cost", "weather", "city"],
        ),
        ("ml-100k/u.data.gz", "3", [], ["column1", "column2"]),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_draft_leaves_out_what_gives_the_label_away_and_finds_the_ids(
    real_data, name, label, leaks, ids
):
    text = draft(real_data / name, label)
    assert [
        line.split()[3] for line in text.splitlines() if "gives the label away" in line
    ] == leaks
    assert set(ids) <= {column for column, _ in logs.schema_of(text).of_kind(Categorical)}


def test_talkingdata_goes_from_its_file_to_a_model_with_no_schema(real_data):
    model = beamctr.fit(real_data / "talkingdata_sample.csv.gz", label="is_attributed")
    assert "attributed_time" not in model.schema.input_columns
    assert 0.85 < model.run.valid["auc"] < 0.9999
