import numpy as np
import pandas as pd
import pytest

from pipeline.predictor import Predictor
from pipeline.prepare import prepare
from pipeline.scoring import score
from schemas.errors import UserError
from tests import logs
from tests.logs import tar


@pytest.fixture
def scored(shop, tmp_path, monkeypatch):
    monkeypatch.setattr("pipeline.read.chunk.MAX_CHUNK_ROWS", 150)
    monkeypatch.setattr("pipeline.runners.shuffle.PARTITION_ROWS", 300)

    def scored(content, **options):
        (tmp_path / "log").write_bytes(content if isinstance(content, bytes) else content.encode())
        score(shop.run, tmp_path / "log", tmp_path / "scores.csv", **options)
        assert sorted(path.name for path in tmp_path.iterdir()) == ["log", "scores.csv"]
        return pd.read_csv(tmp_path / "scores.csv", dtype={"impression": str})

    return scored


def test_an_archives_unlabelled_member_is_scored_in_order_with_its_keys(shop, new, scored):
    frame, expected = new
    found = scored(tar({"a.csv": shop.log.read_text(), "b.csv": frame.to_csv(index=False)}))
    assert list(found) == ["impression", "probability"]
    assert found["impression"].tolist() == frame["impression"].tolist()
    assert found["probability"].to_numpy() == pytest.approx(expected, abs=1e-6)
    with pytest.raises(UserError, match="--overwrite"):
        scored("")
    assert len(scored(tar({"a.csv": shop.log.read_text()}), overwrite=True)) == 4000


@pytest.mark.parametrize("keyed", [True, False])
def test_a_skipped_row_keeps_its_line(new, scored, keyed):
    frame, expected = new[0].copy(), new[1].copy()
    frame.loc[[0, 333], "price"], expected[[0, 333]] = "free", np.nan
    text = frame.iloc[:, int(not keyed) :].to_csv(index=False) + "too,short\n"
    found = scored(text, max_bad_rows=3)
    assert found["probability"].to_numpy() == pytest.approx(
        [*expected, np.nan], abs=1e-6, nan_ok=True
    )
    assert found.get("impression", frame["impression"])[333] == "k1-333"


def test_top_k_keeps_each_groups_best(new, scored):
    frame = new[0].assign(probability=new[1])
    found = scored(new[0].to_csv(index=False), top_k=2, group_by="user")
    best = frame.sort_values("probability", ascending=False).groupby("user").head(2)
    best["rank"] = best.groupby("user").cumcount() + 1
    assert list(found) == ["user", "rank", "impression", "probability"]
    assert sorted(found.iloc[:, :3].to_numpy().tolist()) == sorted(
        best[list(found)[:3]].to_numpy().tolist()
    )


def test_keys_stay_text_in_a_spreadsheet(new, scored):
    keys = ["=1+1", "@x", "-5", 'a,"b"', "007", "1.0"]
    found = scored(new[0][:6].assign(impression=keys).to_csv(index=False))
    assert found["impression"].tolist() == ["'=1+1", "'@x", *keys[2:]]


def test_a_later_file_may_be_written_otherwise_but_not_mean_otherwise(shop, new, tmp_path):
    (frame, expected), schema = new, tmp_path / "schema"
    seen = pd.to_datetime(frame["seen"]).dt.strftime("%S.%M.%H %d.%m.%Y")
    parts = [tmp_path / "a", tmp_path / "b"]
    for path, rows in zip(parts, (slice(7), slice(7, None)), strict=True):
        frame.assign(seen=seen, clicked=1, weight=1)[rows].to_csv(
            path, index=False, encoding="utf-16"
        )
    spelled = 'timestamp: seen\n    format: "%S.%M.%H %d.%m.%Y"'
    schema.write_text(logs.SHOP_SCHEMA.replace("timestamp: seen", spelled) + "encoding: utf-16\n")
    flags = "--input", parts[0], "--input", parts[1], "--schema", schema
    done = logs.run("-m", "pipeline.score", "--run", shop.run, *flags, "--output", tmp_path / "out")
    assert done.returncode == 0, done.stderr
    assert pd.read_csv(tmp_path / "out")["probability"].tolist() == pytest.approx(
        expected, abs=1e-6
    )
    manifest = prepare(parts, tmp_path / "data", extend=shop.data, schema=schema, split="none")
    assert manifest.rows["train"] == len(frame)
    with pytest.raises(UserError, match="may differ from the fitted schema only in"):
        Predictor(shop.run, "criteo")


def test_a_labelled_archive_is_scored_beside_an_unlabelled_file(shop, new, tmp_path):
    labelled = logs.save(
        tmp_path, logs.zipped({"a.csv": shop.frame[:50].to_csv(index=False)}), "a.zip"
    )
    first, last = (
        logs.save(tmp_path, new[0][at : at + 5].to_csv(index=False), f"u{at}.csv") for at in (0, 5)
    )
    score(shop.run, [first, labelled, last], tmp_path / "scores.csv")
    keys = [*new[0]["impression"][:5], *shop.frame["impression"][:50], *new[0]["impression"][5:10]]
    assert pd.read_csv(tmp_path / "scores.csv")["impression"].tolist() == keys


def test_scores_never_replace_an_input_under_another_name(shop, tmp_path):
    log = logs.save(tmp_path, shop.log.read_text(), "real/a.csv")
    (tmp_path / "link").symlink_to(tmp_path / "real")
    with pytest.raises(UserError, match="not one of the inputs"):
        score(shop.run, log, tmp_path / "link/a.csv", overwrite=True)
    assert log.read_text() == shop.log.read_text()
