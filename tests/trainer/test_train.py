import json
import shutil

import keras
import numpy as np
import pydantic
import pytest
import scipy.stats
import tensorflow as tf
from sklearn.metrics import roc_auc_score

from pipeline.predictor import Predictor
from pipeline.prepare import prepare
from pipeline.synthetic import archive as synthetic
from schemas.errors import UserError
from schemas.format.run import Run
from schemas.settings import data_section, read_config
from schemas.yaml_files import bundled
from tests import logs
from trainer.config import Config, assignments, merge
from trainer.data import Data
from trainer.evaluation import evaluate
from trainer.train import finish, train
from trainer.training.loop import rate_factor


def test_a_run_folder_holds_its_documented_files(shop):
    metrics = json.loads((shop.run / "metrics.json").read_text())
    keys = {"auc", "pr_auc", "logloss", "accuracy", "rows", "mean_label", "mean_prediction"}
    assert keys <= set(metrics["valid"]) & set(metrics["test"])
    assert metrics["rows_per_second"] > 0 < metrics["train_seconds"]
    (events,) = (shop.run / "tensorboard").iterdir()
    tags = {
        value.tag
        for event in tf.compat.v1.train.summary_iterator(str(events))
        for value in event.summary.value
    }
    assert {"train/logloss", "valid/auc"} <= tags
    assert (shop.run / "export/1/saved_model.pb").exists()


def test_a_saved_config_repeats_the_run_and_overwriting_adds_a_version(shop, tmp_path):
    shutil.copytree(shop.run, tmp_path, dirs_exist_ok=True)
    (tmp_path / "checkpoints/notes.txt").write_text("mine")
    with pytest.raises(UserError, match="--overwrite"):
        train(shop.data, tmp_path)
    again, first = (
        train(shop.data, tmp_path, config=tmp_path / "config.yaml", overwrite=True),
        Run.load(str(shop.run)),
    )
    assert (again.valid, again.test) == (first.valid, first.test)
    assert sorted(path.name for path in (tmp_path / "export").iterdir()) == ["1", "2"]
    assert (tmp_path / "checkpoints/notes.txt").read_text() == "mine"


def test_the_best_weights_are_exported_and_a_plateau_ends_the_run(shop, tmp_path):
    fast = {"rate": 0.5, "l2": 0}
    run = train(
        shop.data,
        tmp_path,
        schedule="plateau",
        epochs=30,
        embedding_optimizer=fast,
        batch_size=320,
        checkpoint_rows=640,
    )
    names = sorted(path.name for path in (tmp_path / "checkpoints").iterdir())
    with np.load(tmp_path / "checkpoints" / names[-1]) as archive:
        losses = [one["logloss"] for one in json.loads(archive["state.json"])["validations"]]
    assert len(losses) == np.argmin(losses) + 3 < 30
    assert len(names) == 6
    assert run.checkpoint == f"checkpoints/{names[0]}"
    assert evaluate(tmp_path, shop.data, "valid")["logloss"] == pytest.approx(min(losses), abs=1e-6)


def test_the_planned_schedule_warms_up_and_decays_to_nothing():
    factors = [rate_factor("decay", step, 1000, 0) for step in (0, 9, 500, 999)]
    assert factors == pytest.approx([0.05, 0.5, 0.5, 0.001])


def test_a_huge_rate_stops_the_command_without_an_export(shop, tmp_path):
    done = logs.run(
        "-m",
        "trainer.run",
        "--data",
        shop.data,
        "--output",
        tmp_path,
        "--set",
        "dense_optimizer.rate=1e6",
    )
    assert done.returncode == 2
    assert done.stderr.splitlines()[-1].startswith("error: the loss diverged at step 2;")
    assert not (tmp_path / "export").exists()


def test_thinned_training_gives_calibrated_probabilities(tmp_path):
    random = np.random.default_rng(0)
    a = random.integers(0, 10, 200_000)
    rows, valid = (
        {"y": (random.random(len(a)) < 0.004 * (1 + a)).astype(int), "a": a} for _ in range(2)
    )
    logs.prepared(tmp_path, "label: y\nfeatures: [categorical: a]", rows, valid, keep_negatives=0.1)
    run = train(tmp_path / "data", tmp_path / "run", hidden=8)
    assert run.valid["mean_prediction"] == pytest.approx(run.valid["mean_label"], rel=0.05)
    assert Predictor(tmp_path / "run").predict({"a": [2, 9]}) == pytest.approx(
        [0.012, 0.04], rel=0.15
    )
    assert evaluate(tmp_path / "run", tmp_path / "data", "train")["mean_label"] == pytest.approx(
        0.022, rel=0.05
    )


def test_a_users_own_model_trains_and_exports(shop, tmp_path):
    class Gated(keras.Layer):
        def __init__(self, config):
            super().__init__()
            self.layers = keras.Sequential(
                [
                    keras.layers.Dense(config.hidden[0], "gelu", kernel_regularizer="l2"),
                    keras.layers.Dense(1),
                ]
            )

        def call(self, features):
            return features.linear + self.layers(features.stacked())[:, 0]

    run = train(shop.data, tmp_path, model=Gated, hidden=8)
    assert run.test["auc"] > 0.7
    assert evaluate(tmp_path, shop.data)["auc"] == pytest.approx(run.test["auc"])


def test_mistakes_in_a_users_own_model_are_named(shop, tmp_path):
    class Broadcasting(keras.Layer):
        def call(self, features):
            return features.linear + features.stacked()[:, :1]

    with pytest.raises(UserError, match=r"must return \[batch\] logits"):
        train(shop.data, tmp_path, model=lambda _: Broadcasting())
    with pytest.raises(UserError, match="and not a layer"):
        train(shop.data, tmp_path, model=Broadcasting())


def test_evaluation_equals_scikit_learn_on_the_exports_scores(shop):
    frame, found = shop.frame[3600:], evaluate(shop.run, shop.data)
    scores = Predictor(shop.run).predict(frame)
    auc = roc_auc_score(
        frame["clicked"].astype(int), scores, sample_weight=frame["weight"].astype(int)
    )
    assert found["auc"] == pytest.approx(auc) == Run.load(str(shop.run)).test["auc"]
    assert found["auc_interval"][0] < auc < found["auc_interval"][1]
    assert 0.5 < found["group_auc"] <= 1
    assert sum(one["rows"] for one in found["calibration"]) == 400


def test_names_in_the_report_stay_text(tmp_path):
    name = "<script>alert(1)</script> $x^$ é"
    logs.prepared(tmp_path, f"label: y\nfeatures: [numeric: '{name}']", {name: np.arange(200) % 2})
    train(tmp_path / "data", tmp_path / "run", hidden=4)
    page = (tmp_path / "run/report.html").read_text()
    assert "<script" not in page
    assert "&lt;script&gt;alert(1)&lt;/script&gt; $x^$ é" in page
    assert page.count("<svg") == 2
    assert Predictor(tmp_path / "run").rank({}, {name: [0, 1]}).order.tolist() == [1, 0]


def test_flags_beat_the_config_which_beats_the_defaults():
    base = {
        "dimension": 4,
        "seed": 1,
        "wide_optimizer": {"name": "ftrl", "l1": 2},
        "dense_optimizer": "adagrad",
    }
    changes = assignments(
        ["seed=2", "hidden=8,4", "wide_optimizer.name=adam", "dense_optimizer.rate=1e-2"]
    )
    config = Config.resolve(merge(base, changes), "")
    assert (config.dimension, config.seed, config.hidden, config.model) == (4, 2, (8, 4), "deepfm")
    assert (config.wide_optimizer.name, config.wide_optimizer.l1) == ("adam", 0)
    assert (config.dense_optimizer.name, config.dense_optimizer.rate) == ("adagrad", 0.01)


@pytest.mark.parametrize("name", bundled("configs"))
def test_a_named_configuration_learns_more_than_the_base_rate(name, tmp_path):
    settings, log = read_config(name).get("data", {}), tmp_path / "log"
    if settings.get("schema") == "movielens":
        columns = logs.Schema.load("movielens").training_columns
        cells = np.random.default_rng(0).integers(0, 2, (2000, len(columns)))
        cells[:, 0] = cells[:, columns.index("movieId")]
        np.savetxt(log, cells, "%d", ",", header=",".join(columns), comments="")
    else:
        synthetic.write_archive(str(log), 2000)
    prepare(log, tmp_path / "data", **settings)
    run = train(tmp_path / "data", tmp_path / "run", config=name, epochs=2, batch_size=50)
    fitted = evaluate(tmp_path / "run", tmp_path / "data", "train")
    assert (run.model, fitted["auc"] > 0.58) == (read_config(name)["model"], True)
    assert fitted["logloss"] < scipy.stats.bernoulli(fitted["mean_label"]).entropy()


def test_data_prepared_otherwise_gets_the_command_to_run(shop, tmp_path):
    with pytest.raises(
        UserError, match=r"python -m pipeline.run --config deepfm_classic --input .*log.csv"
    ):
        train(shop.data, tmp_path, config="deepfm_classic")


def test_training_rows_of_one_class_are_refused(tmp_path):
    logs.prepared(tmp_path, "label: y\nfeatures: [categorical: a]", {"y": [0] * 9, "a": ["a"] * 9})
    with pytest.raises(UserError, match="have no clicks"):
        logs.fit(Data.open(str(tmp_path / "data")))


def test_neither_command_takes_over_the_others_folder(shop, tmp_path):
    data, run = (
        shutil.copytree(shop.data, tmp_path / "data"),
        shutil.copytree(shop.run, tmp_path / "run"),
    )
    with pytest.raises(UserError, match="another command's output"):
        train(data, data, overwrite=True)
    with pytest.raises(UserError, match="another command's output"):
        prepare(shop.log, run, schema=shop.schema, overwrite=True)
    assert (logs.snapshot(data), logs.snapshot(run)) == (
        logs.snapshot(shop.data),
        logs.snapshot(shop.run),
    )


def test_data_that_is_replaced_during_training_is_not_exported(shop, tmp_path, monkeypatch):
    data = shutil.copytree(shop.data, tmp_path / "data")

    def meanwhile(*arguments):
        prepare(shop.log, data, schema=shop.schema, min_count=50, overwrite=True)
        finish(*arguments)

    monkeypatch.setattr("trainer.train.finish", meanwhile)
    with pytest.raises(UserError, match="was prepared again during training"):
        train(data, tmp_path / "run", model="lr")
    assert not (tmp_path / "run/export").exists()


def test_a_runs_config_serves_the_pipeline_too(shop):
    assert data_section(str(shop.run / "config.yaml")) == {}


def test_a_models_own_settings_are_checked_and_saved_with_it_alone():
    class Gated(keras.Layer):
        class Settings(Config):
            gates: pydantic.PositiveInt = 2

    assert Config.resolve({"gates": "3"}, "", factory=Gated).to_dict()["gates"] == 3
    with pytest.raises(UserError, match="gates: Input should be greater than 0"):
        Config.resolve({"gates": 0}, "", factory=Gated)
    with pytest.raises(UserError, match="unknown key 'gates'"):
        Config.resolve({"gates": 3}, "")
    assert Config.resolve({"model": "dcn_v2"}, "").to_dict()["cross_layers"] == 2
    assert "cross_layers" not in Config.resolve({"model": "fm"}, "").to_dict()
    assert Config.resolve({"model": "fm", "cross_layers": 3}, "").model == "fm"


def test_evaluating_a_run_on_its_own_training_rows_is_remarked_on(shop, tmp_path):
    assert "has trained on these rows" in evaluate(shop.run, shop.data, "train")["note"]
    assert "note" not in evaluate(shop.run, shop.data, "test")
    shop.frame.to_parquet(tmp_path / "renamed")
    prepare(tmp_path / "renamed", tmp_path / "data", reuse=shop.data, split="random")
    assert "has trained on these rows" in evaluate(shop.run, tmp_path / "data", "test")["note"]
