"""Several labels, from a log to its metrics, scores and export."""

import json

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from scipy.special import expit
from sklearn import metrics

from pipeline.predictor import Predictor
from pipeline.prepare import prepare
from pipeline.scoring import score
from schemas.errors import UserError
from tests import logs
from trainer.data import Data
from trainer.evaluation import evaluate
from trainer.evaluation.predictions import predict
from trainer.train import train

SCHEMA = """
labels:
  click: clicked
  purchase: {column: bought, after: click, weight: 2}
  minutes: {column: watched, kind: number}
  like: liked
split: time
features: [categorical: [a, b, c]]
"""
ROWS = 30_000


def truth(frame):
    click, rate = expit(frame["a"] - 4.0), expit(1.0 - frame["b"])
    minutes, like = 500 + 100 * frame["c"], expit(frame["c"] - frame["a"] - 1.0)
    return {"click": click, "purchase": click * rate, "minutes": minutes, "like": like}


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.integers(0, 5, (ROWS, 3)), columns=list("abc"))
    true, draws = truth(frame), random.random((4, ROWS))
    frame["clicked"] = (draws[0] < true["click"]).astype(int)
    frame["bought"] = (draws[0] < true["purchase"]).astype("Int64").where(frame["clicked"] == 1)
    frame["watched"] = (true["minutes"] + random.normal(0, 30, ROWS)).round().where(draws[1] < 0.7)
    frame["liked"] = (draws[2] < true["like"]).astype("Int64").where(draws[3] < 0.5)
    return frame


def prepared(frame, folder, schema=SCHEMA, **settings):
    frame.to_csv(folder / "log.csv", index=False)
    logs.save(folder, schema, "schema.yaml")
    prepare(folder / "log.csv", folder / "data", schema=folder / "schema.yaml", **settings)
    return folder / "data"


@pytest.fixture(scope="module")
def run(frame, tmp_path_factory):
    folder = tmp_path_factory.mktemp("labels")
    settings = {"hidden": [16, 8], "epochs": 3, "ensemble": 2, "teaching": 0.1, "dropout": 0}
    train(prepared(frame, folder), folder / "run", model="ple", **settings)
    return folder / "run"


def test_each_label_has_scikit_learns_metrics_on_the_rows_that_have_it(frame, run):
    rows = frame[27_000:]
    found = json.loads((run / "metrics.json").read_text())["test"]
    scores, labels = Predictor(run).predict(rows), found["labels"]
    liked, watched = rows["liked"].dropna(), rows["watched"].dropna()
    bought = rows["bought"].dropna()
    for own, label, name in [
        (found, rows["clicked"], "click"),
        (labels["click"], rows["clicked"], "click"),
        (labels["like"], liked, "like"),
        (labels["purchase"], rows["bought"].fillna(0), "purchase"),
        (labels["purchase"]["after"], bought, "purchase_after_click"),
    ]:
        pair = label.astype(int), scores[name][label.index]
        expected = len(label), metrics.roc_auc_score(*pair), metrics.log_loss(*pair)
        assert (own["rows"], own["auc"], own["logloss"]) == pytest.approx(expected, abs=1e-4)
    pair = watched, scores["minutes"][watched.index]
    errors = metrics.root_mean_squared_error(*pair), metrics.mean_absolute_error(*pair)
    assert (labels["minutes"]["rmse"], labels["minutes"]["mae"]) == pytest.approx(errors, rel=1e-4)
    assert labels["minutes"]["rmse"] < 33
    again = evaluate(run, run.parent / "data")["labels"]
    assert again["like"]["auc"] == pytest.approx(labels["like"]["auc"], abs=1e-4)
    assert "test purchase, after click" in (run / "report.html").read_text()


def test_scores_the_export_and_a_ranking_have_each_label_by_name(frame, run, tmp_path):
    rows, model = frame[["a", "b", "c"]][:200], Predictor(run)
    expected = model.predict(rows)
    assert list(expected) == ["click", "purchase", "minutes", "like", "purchase_after_click"]
    rows.to_csv(tmp_path / "rows.csv", index=False)
    score(run, tmp_path / "rows.csv", tmp_path / "scores.csv")
    serve = tf.saved_model.load(str(run / "export/1")).signatures["serving_default"]
    served = serve(**{name: tf.constant(rows[name].astype(str).tolist()) for name in rows})
    for found in pd.read_csv(tmp_path / "scores.csv"), served:
        for name in expected:
            assert np.asarray(found[name]) == pytest.approx(expected[name].to_numpy(), rel=1e-5)
    ranking = model.rank({}, rows, weights={"purchase": 1000, "minutes": 0.5})
    values = (1000 * expected["purchase"] + expected["minutes"] / 2).to_numpy()
    assert ranking.probabilities == pytest.approx(np.sort(values)[::-1])
    assert values[ranking.order] == pytest.approx(ranking.probabilities)
    assert model.rank({}, rows, 1).probabilities == pytest.approx([expected["click"].max()])
    with pytest.raises(UserError, match="purchase"):
        model.rank({}, rows, weights={"purchse": 1})
    score(run, tmp_path / "rows.csv", tmp_path / "best.csv", top_k=1, group_by="b")
    best = pd.read_csv(tmp_path / "best.csv")
    assert best["like"].to_numpy() == pytest.approx(expected["like"][best["row"] - 1].to_numpy())


@pytest.fixture(scope="module")
def thinned(frame, tmp_path_factory):
    return Data.open(str(prepared(frame, tmp_path_factory.mktemp("thinned"), keep_negatives=0.2)))


@pytest.mark.parametrize("model", ["lr", "fm", "deepfm", "fcn", "mmoe"])
def test_a_model_learns_every_label_and_thinning_keeps_them_calibrated(frame, thinned, model):
    rates = {key: {"rate": 0.2} for key in ("wide_optimizer", "embedding_optimizer")}
    learner, _ = logs.fit(thinned, model=model, hidden=[16, 8], dropout=0, epochs=4, **rates)
    found = predict(tf.function(learner.network.logits), thinned, "test").overall
    assert thinned.rows("train") < 0.6 * 24_000
    for name, true in truth(frame[27_000:]).items():
        own = found[name].summary()
        assert own["mean_prediction"] == pytest.approx(true.mean(), rel=0.08), name
        assert own["auc"] > 0.75 if name != "minutes" else own["rmse"] < 45


def test_one_label_can_be_a_number(frame, tmp_path):
    schema = "label: {column: watched, kind: number}\nfeatures: [categorical: c]"
    data = prepared(frame.dropna(subset="watched"), tmp_path, schema)
    assert train(data, tmp_path / "run", epochs=2).test["rmse"] < 33
    assert Predictor(tmp_path / "run").predict({"c": [0, 4]}) == pytest.approx([500, 900], abs=10)


def test_a_conversion_without_its_click_is_named(frame, tmp_path):
    rows = frame[:50].copy()
    rows.loc[7, ["clicked", "bought"]] = 0, 1
    with pytest.raises(UserError, match=r"line 9, column bought.*without click"):
        prepared(rows, tmp_path)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ("labels: {b: {column: y, after: c}, c: z}", "no binary label above it"),
        ("labels: {n: {column: z, kind: number}, b: {column: y, after: n}}", "no binary label"),
        ("label: y\nlabels: {b: z}", "either this key"),
        ("labels: {=b: z}", "letters, digits"),
        ("labels: {b: y, c: x}", "'x' is the label"),
    ],
)
def test_labels_that_cannot_be_are_refused(labels, message):
    with pytest.raises(UserError, match=message):
        logs.schema_of(f"{labels}\nfeatures: [categorical: x]")


def test_a_number_keeps_its_scale_when_a_later_log_has_another(tmp_path):
    item = np.arange(600) % 6
    schema = "label: {column: y, kind: number}\nfeatures: [categorical: item]"
    logs.prepared(tmp_path, schema, {"y": 10.0 + item, "item": item})
    train(tmp_path / "data", tmp_path / "run", epochs=3)
    later = pd.DataFrame({"y": 100.0 + 7 * item, "item": item})
    later.to_csv(tmp_path / "later.csv", index=False)
    prepare(tmp_path / "later.csv", tmp_path / "next", extend=tmp_path / "data", split="none")
    predicted = Predictor(tmp_path / "run").predict(later)
    measured = evaluate(tmp_path / "run", tmp_path / "next", "train")
    assert measured["mae"] == pytest.approx(np.abs(predicted - later.y).mean(), rel=1e-5)
    train(tmp_path / "next", tmp_path / "warm", warm_start=tmp_path / "run", epochs=0)
    assert np.array_equal(Predictor(tmp_path / "warm").predict(later), predicted)
