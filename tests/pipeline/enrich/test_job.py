"""Joins, counts and histories in a prepared folder, against pandas."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from pipeline.enrich import survey
from pipeline.prepare import prepare
from pipeline.read import chunk
from pipeline.runners import shuffle
from schemas.errors import UserError
from tests import events
from tests.events import DAY, HOUR, START
from trainer.train import train


def oracle(rows, found, period):
    rows = rows.assign(split=found.split.to_numpy())
    return events.expected(rows, period, rows.clicked[rows.split == 0].mean())


@pytest.mark.parametrize(
    ("freshness", "period", "split", "slices"),
    [("1d", DAY, "time", 64), ("live", 0, "random", 64), ("5h", 5 * HOUR, "random", 2)],
)
def test_each_feature_equals_pandas_on_a_shuffled_log_with_ties(
    tmp_path, monkeypatch, freshness, period, split, slices
):
    monkeypatch.setattr(chunk, "MAX_CHUNK_ROWS", 200)
    monkeypatch.setattr(shuffle, "PARTITION_ROWS", 400)
    monkeypatch.setattr(shuffle, "SLICES", slices)  # With 2, shuffles take two rounds.
    rows = events.log(1000)
    given = events.write(tmp_path, rows, f"{events.SCHEMA}freshness: {freshness}\n")
    manifest = prepare(**given, split=split)
    assert len(manifest.shards["train"]) > 3
    assert len(manifest.state["counts-0"]) > 3
    found = events.records(given["output"])
    assert found.number.tolist() == rows.number.tolist()
    wanted = oracle(rows, found, period)
    events.assert_equal(found, wanted, given["output"])
    assert manifest.unmatched == (wanted.brand.isna().sum(), (wanted.country == "").sum())
    assert f"{manifest.unmatched[0]} rows have no match in" in manifest.notes[0]


def test_extending_goes_on_from_a_merged_state_and_thinning_changes_no_count(tmp_path, monkeypatch):
    monkeypatch.setattr(survey, "EXACT_ROWS", 10)
    monkeypatch.setattr(survey.time_cut, "STRIDE", 5)
    rows = events.log(1500, days=12).sort_values("time", kind="stable", ignore_index=True)
    rows["number"], schema = 1 + rows.index, f"{events.SCHEMA}freshness: live\n"
    first = events.write(tmp_path / "first", rows[:1000], schema)
    before = prepare(**first)
    assert before.span.since == before.span.until - DAY
    assert sum(part.rows for part in before.state["history-0"]) < 0.4 * rows.clicked[:1000].sum()

    second = events.write(tmp_path / "second", rows[1000:], schema)
    manifest = prepare(**second, extend=first["output"], split="none", keep_negatives=0.5)
    assert manifest.span.rows == 1500
    found = events.records(second["output"])
    wanted = events.expected(rows.assign(split=0), 0, rows.clicked[:800].mean())
    events.assert_equal(found, wanted.iloc[found.number - 1], second["output"], wanted[:800])

    again = events.write(tmp_path / "again", rows[1000:], schema)
    with pytest.raises(UserError, match="already counted the rows of"):
        prepare(**again, extend=second["output"])
    rows[1200:].to_csv(again["inputs"], index=False)
    with pytest.raises(UserError, match="so it may have counted them"):
        prepare(**again, extend=second["output"], overwrite=True)


def test_without_a_time_counts_come_from_other_training_rows(tmp_path):
    """Each user has two rows, so a row's count and rate can only be those of the other."""
    clicked = np.random.default_rng(0).integers(0, 2, 2000)
    rows = pd.DataFrame({"number": 1 + np.arange(2000), "user": np.arange(2000) // 2, "y": clicked})
    schema = "{label: y, weight: number, features: [{counts: user, scale: log, smoothing: 1}]}"
    given = events.write(tmp_path, rows, schema)
    prepare(**given)
    found, other = events.records(given["output"]), np.arange(2000) ^ 1
    counts, trains = np.expm1(found["user:count:all:log"]).round(), found.split.to_numpy() == 0
    assert (counts[~trains] == trains[other][~trains]).all()
    assert (counts[trains] <= trains[other][trains]).all()
    assert 0.85 < counts[trains & trains[other]].mean() < 0.95
    rates = (counts * clicked[other] + clicked[trains].mean()) / (counts + 1)
    np.testing.assert_allclose(np.expm1(found["user:rate:all:log"]), rates, rtol=1e-5)


@pytest.mark.parametrize("split", ["time", "random"])
def test_coin_flips_cannot_be_predicted(tmp_path, split):
    rows = events.log(30_000)
    rows["user"] = np.random.default_rng(1).integers(0, 10_000, len(rows))
    given = events.write(tmp_path, rows, f"{events.SCHEMA}freshness: live\n")
    prepare(**given, split=split)
    run = train(given["output"], tmp_path / "run", epochs=1, hidden=[16], dimension=4)
    assert run.test["auc"] == pytest.approx(0.5, abs=0.03)
    rates = events.records(given["output"])["user:rate:all:log"]
    assert roc_auc_score(rows.clicked, rates) == pytest.approx(0.5, abs=0.01)


def test_each_label_has_its_own_rate_and_a_flag_chooses_a_history(tmp_path):
    rows = pd.DataFrame(
        {
            "number": [1, 2, 3, 4],
            "time": START + np.arange(4),
            "user": "u",
            "item": list("abcd"),
            "click": [1, 1, 0, 1],
            "buy": [1, None, None, 0],
            "saved": ["no", "yes", "", "yes"],
        }
    )
    schema = """
        labels: {click: click, sale: {column: buy, after: click}}
        time: time
        weight: number
        freshness: live
        features:
          - categorical: item
          - {counts: user, labels: [sale], smoothing: 3, scale: log}
          - {history: item, of: user, when: saved, max_length: 1}
    """
    given = events.write(tmp_path, rows, schema)
    prepare(**given, split="none")
    found = events.records(given["output"])
    rates = np.expm1(found["user:sale_rate:all:log"])
    np.testing.assert_allclose(rates, [1 / 3, 2 / 4, 2 / 4, 2 / 5], rtol=1e-5)
    assert (found["user:saved:item"] == pd.Series([found.item[1]] * 4)).tolist() == [0, 0, 1, 1]
