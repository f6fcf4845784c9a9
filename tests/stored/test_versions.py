"""Folders that earlier releases wrote, from synthetic rows, give the results that they gave then.

Each `version_N` was made by write.py with that release: version 1 is commit 69845c7. Never write
one again with later code.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pipeline.predictor import Predictor
from pipeline.prepare import prepare
from pipeline.scoring import score
from schemas.errors import UserError
from tests import logs
from tests.stored.write import UNFINISHED
from trainer.config import assignments
from trainer.evaluation import evaluate
from trainer.train import train

AFTER_TRAINING = 2e-4  # Processors round matrix products differently, and training adds that up.
# A bias before batch norm has a gradient of nothing but rounding, which Adam blows up. Version 1's
# own code ends 0.004 from its stored scores on another processor.
WITH_BATCH_NORM = {"one epoch": 2e-3, "three epochs": 0.03}


@pytest.fixture(params=sorted(Path(__file__).parent.glob("version_*")), ids=lambda path: path.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "stored")


@pytest.fixture
def expected(stored):
    return json.loads((stored / "expected.json").read_text())


def scores(run, stored):
    return Predictor(run).predict(pd.read_csv(stored / "day_3.csv", dtype=str))


def assert_same_metrics(found, expected):
    for key in "rows", "auc", "group_auc", "logloss", "mean_prediction":
        assert found[key] == pytest.approx(expected[key], abs=1e-5), key


def test_a_run_scores_files_and_frames(stored, expected, tmp_path):
    score(stored / "run", stored / "day_3.csv", tmp_path / "scores.csv")
    written = pd.read_csv(tmp_path / "scores.csv")["probability"].tolist()
    assert written == pytest.approx(expected["scores"], abs=1e-6)
    assert scores(stored / "run", stored) == pytest.approx(expected["scores"], abs=1e-6)


@pytest.mark.parametrize(
    ("data", "like"), [("data", "data"), ("examples", "data"), ("extended", "extended")]
)
def test_a_run_is_evaluated_on_each_kind_of_folder(stored, expected, data, like):
    found = evaluate(stored / "run", stored / data, "train")
    assert_same_metrics(found, expected["evaluated"][like])


@pytest.mark.parametrize("model", UNFINISHED)
def test_an_unfinished_run_resumes_to_its_old_result(stored, expected, model, caplog):
    run, before = stored / "unfinished" / model, expected["resumed"][model]
    with caplog.at_level("INFO", "beamctr"):
        train(stored / "data", run, model=model, **assignments(before["settings"]))
    assert "Resuming from step" in caplog.text
    normed = "batch_norm=true" in before["settings"]
    within = WITH_BATCH_NORM["three epochs"] if normed else AFTER_TRAINING
    assert scores(run, stored)[:20] == pytest.approx(before["scores"], abs=within)


def test_a_warm_start_on_an_extended_folder(stored, expected, tmp_path):
    train(stored / "extended", tmp_path / "run", warm_start=stored / "run", epochs=1, batch_size=32)
    found = scores(tmp_path / "run", stored)
    assert found == pytest.approx(expected["warm_started"], abs=WITH_BATCH_NORM["one epoch"])


def test_a_saved_config_repeats_its_run(stored, expected, tmp_path):
    train(stored / "data", tmp_path / "run", config=stored / "run/config.yaml")
    assert scores(tmp_path / "run", stored) == pytest.approx(
        expected["scores"], abs=WITH_BATCH_NORM["one epoch"]
    )


def test_an_extended_folder_is_extended_again(stored, expected, tmp_path):
    data, before = tmp_path / "data", expected["extended_again"]
    prepare(stored / "day_3.csv", data, extend=stored / "extended", split="none")
    assert (data / "transform_fn/assets/vocabulary").read_text().splitlines() == before[
        "vocabulary"
    ]
    assert_same_metrics(evaluate(stored / "run", data, "train"), before["evaluated"])


def test_its_log_is_prepared_into_the_same_training_rows_today(stored, tmp_path):
    prepare(stored / "day_1.csv", tmp_path / "data", schema=stored / "schema.yaml", oov_buckets=2)
    assert logs.vocabulary(tmp_path / "data") == logs.vocabulary(stored / "data")
    now, then = (logs.records(folder / "data", "train") for folder in (tmp_path, stored))
    assert all(np.array_equal(now[name], then[name]) for name in then)


@pytest.mark.parametrize("vocabulary", ["data/transform_fn/assets", "run/export/1/assets"])
def test_a_vocabulary_that_is_cut_short_is_refused(stored, vocabulary):
    path = stored / vocabulary / "vocabulary"
    path.write_bytes(path.read_bytes()[:400])
    with pytest.raises(UserError, match=f"{vocabulary}/vocabulary is missing or damaged"):
        evaluate(stored / "run", stored / "data")
