"""The trainer, `score`, `Predictor` and the bare export agree on what rows have seen."""

import pickle
import shutil
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import beamctr
from pipeline.enrich import survey
from pipeline.enrich.timeline import Timeline
from pipeline.prepare import prepare
from pipeline.scoring import score
from schemas.errors import UserError
from schemas.format.layout import input_name
from tests import events
from tests.events import DAY, START
from trainer.train import train

OWN = ["time", "user", "item"]
SMALL = {"epochs": 1, "hidden": [8], "dimension": 4, "initial_deviation": 0.3}


class Trained(NamedTuple):
    run: object
    rows: pd.DataFrame  # With the oracle's columns, and the trainer's `score`.


@pytest.fixture(scope="module", params=[("1d", DAY), ("live", 0)], ids=["1d", "live"])
def trained(tmp_path_factory, request):
    (freshness, period), folder = request.param, tmp_path_factory.mktemp("events")
    rows = events.log(1000)
    given = events.write(folder / "in", rows, f"{events.SCHEMA}freshness: {freshness}\n")
    prepare(**given)
    train(given["output"], folder / "run", model="deepfm" if period else "din", **SMALL)
    export, scores = tf.saved_model.load(str(folder / "run/export/1")), {}
    for split in "train", "valid", "test":
        for batch in beamctr.dataset(given["output"], split):
            inputs = {name: batch[name] for name in ("ids", "numbers", "item_weights")}
            found = tf.sigmoid(export.encoded_logits(inputs))
            scores |= zip(batch["weight"].numpy().ravel(), found.numpy().ravel(), strict=True)
    rows = rows.assign(split=events.records(given["output"]).split, score=rows.number.map(scores))
    shutil.rmtree(folder / "in")  # An export needs neither the tables nor the prepared folder.
    return Trained(
        folder / "run", events.expected(rows, period, rows.clicked[rows.split == 0].mean())
    )


def test_rows_that_the_state_covers_are_answered_as_of_their_own_time(trained, tmp_path):
    run, rows = trained
    np.testing.assert_allclose(beamctr.load(run).predict(rows[OWN]), rows.score, atol=1e-5)
    rows[OWN].to_csv(tmp_path / "rows.csv", index=False)
    scored = score(run, tmp_path / "rows.csv", tmp_path / "scores.csv")
    np.testing.assert_allclose(
        pd.read_csv(tmp_path / "scores.csv").probability, rows.score, atol=1e-5
    )
    assert scored.notes[0].startswith(f"{rows.brand.isna().sum()} rows have no match")


def test_replaying_the_test_rows_gives_the_trainers_scores(trained):
    model = beamctr.load(trained.run)
    tested = trained.rows.query("split == 2").sort_values("time", kind="stable")
    with pytest.raises(UserError, match="so it may have counted that row"):
        model.observe(tested[[*OWN, "clicked"]])
    model.rewind()
    if model.schema.freshness == "live":
        assert np.abs(model.predict(tested[OWN]) - tested.score).max() > 1e-3
    for row in tested[[*OWN, "clicked", "score"]].to_dict("records"):
        assert model.predict(row)[0] == pytest.approx(row["score"], abs=1e-5)
        model.observe(row)
    for copy in model, pickle.loads(pickle.dumps(model)):
        np.testing.assert_allclose(copy.predict(trained.rows[OWN]), trained.rows.score, atol=1e-5)


def test_events_may_be_observed_in_any_order(trained):
    later = events.log(300, seed=1).assign(time=START + 8 * DAY + 997 * np.arange(300))
    at_once, shuffled = beamctr.load(trained.run), beamctr.load(trained.run)
    before = at_once.predict(later)
    at_once.observe(later)
    for part in np.split(np.random.default_rng(0).permutation(300), [200, 240, 248, 249]):
        shuffled.observe(later.iloc[part])
    np.testing.assert_array_equal(shuffled.predict(later), at_once.predict(later))
    assert np.abs(at_once.predict(later) - before).max() > 1e-3


def test_the_bare_export_takes_the_added_columns(trained):
    serve = tf.saved_model.load(str(trained.run / "export/1")).signatures["serving_default"]
    request = {}
    for column in beamctr.load(trained.run).schema.inputs:
        cells, token = trained.rows[column.name].tolist(), column.holds == "token"
        if column.follows:
            cells = [[*cell, *["" if token else np.nan] * 5][:5] for cell in cells]
        tensor = tf.constant(cells, tf.string if token else tf.float32)
        request[input_name(column.name)] = tensor[:, None] if column.name == "tags" else tensor
    np.testing.assert_allclose(serve(**request)["probability"], trained.rows.score, atol=1e-5)


def test_a_given_value_wins_over_the_stored_one(trained):
    model, rows = beamctr.load(trained.run), trained.rows
    strangers = rows[[*model.schema.added_columns, *OWN]].assign(
        user=rows.user.replace(r".+", "new", regex=True)
    )
    np.testing.assert_allclose(model.predict(strangers), rows.score, atol=1e-5)
    row = {"user": "u1", "item": 5, "time": START + 9 * DAY}
    stored, blank, other = model.predict([row, row | {"price": None}, row | {"price": 40}])
    assert stored == blank != other


def test_ranking_needs_only_ids_and_a_time(trained):
    model, now = beamctr.load(trained.run), pd.Timestamp("2024-01-01", tz="UTC")
    best = model.rank({"user": "u1", "time": now}, {"item": [3, 99, 4]})
    alone = [
        model.predict({"user": "u1", "time": now.timestamp(), "item": one})[0] for one in (3, 99, 4)
    ]
    np.testing.assert_allclose(best.probabilities, sorted(alone, reverse=True), atol=1e-6)
    assert len(model.predict([])) == 0
    with pytest.raises(UserError, match="no column 'time'"):
        model.rank({"user": "u1"}, {"item": [3]})


def test_a_row_from_before_the_merged_state_and_a_damaged_state_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(survey, "EXACT_ROWS", 10)
    monkeypatch.setattr(survey.time_cut, "STRIDE", 5)
    given = events.write(tmp_path, rows := events.log(500))
    prepare(**given)
    train(given["output"], tmp_path / "run", model="lr", epochs=1)
    with pytest.raises(UserError, match="go back only to 2023-11-21 00:00:00"):
        beamctr.load(tmp_path / "run").predict(rows)
    with pytest.raises(UserError, match="go back only to"):
        score(tmp_path / "run", given["inputs"], tmp_path / "scores.csv")
    next(tmp_path.glob("run/export/1/assets.extra/state/history-0/*")).write_bytes(b"")
    with pytest.raises(UserError, match="is missing or damaged"):
        beamctr.load(tmp_path / "run")


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 30)), max_size=90))
def test_a_timeline_finds_each_keys_events_before_a_time(pairs):
    keys, times = np.array(pairs, np.uint64).reshape(-1, 2).T
    lanes = np.zeros(len(keys), np.int8)
    timeline = Timeline(pa.table({"key": keys, "time": times.astype(float), "lane": lanes}))
    asked, cutoffs = np.repeat(np.arange(4, dtype=np.uint64), 32), np.tile(np.arange(32.0), 4)
    starts, ends = timeline.spans(asked)
    found = map(slice, starts, timeline.reach(starts, ends, cutoffs))
    for key, cutoff, span in zip(asked, cutoffs, found, strict=True):
        assert timeline.times[span].tolist() == sorted(
            t for k, t in pairs if k == key and t < cutoff
        )
