import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tensorflow as tf

from pipeline.predictor import Predictor
from pipeline.prepare import prepare
from pipeline.scoring import score
from schemas.errors import UserError
from tests import logs
from tests.pipeline.test_reading import tar


@pytest.fixture(scope="module")
def new(shop):
    """Unlabelled rows, and the export's scores of them."""
    frame = logs.shop_rows(700, seed=1).drop(columns=["clicked", "weight"])
    serve = tf.saved_model.load(str(shop.run / "export/1")).signatures["serving_default"]
    return frame, serve(**logs.shop_request(frame))["probability"].numpy()


@pytest.fixture
def scored(shop, tmp_path, monkeypatch):
    monkeypatch.setattr("pipeline.read.chunk.MAX_CHUNK_ROWS", 150)
    monkeypatch.setattr("pipeline.runners.partitions.PARTITION_ROWS", 300)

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


def test_the_python_api_takes_each_kind_of_table(shop, new):
    (frame, expected), predictor = new, Predictor(shop.run)
    typed = frame.assign(
        item=frame["item"].astype(float),
        price=pd.to_numeric(frame["price"]),
        seen=pd.to_datetime(frame["seen"]),
        tags=frame["tags"].str.split("|"),
    ).rename(columns=str.upper)
    for rows in frame, typed, pa.table(typed), typed.to_dict("list"), typed.to_dict("records"):
        assert predictor.predict(rows) == pytest.approx(expected, abs=1e-6)
    assert predictor.predict(frame.iloc[3].to_dict()) == pytest.approx(expected[3:4], abs=1e-6)
    assert predictor.predict([]).tolist() == []
    with pytest.raises(UserError, match="no column 'item'"):
        predictor.predict(frame.drop(columns="item"))
    with pytest.raises(UserError, match="row 0, column price: 'free' is not a finite number"):
        predictor.predict(frame.assign(price="free"))


def test_ranking_joins_one_context_to_many_candidates(shop, new):
    predictor, frame = Predictor(shop.run), new[0][:50]
    context, candidates = frame.iloc[0].to_dict(), frame[["item", "price"]]
    expected = predictor.predict(pd.DataFrame([context] * 50).assign(**candidates))
    ranking = predictor.rank(context, candidates, top_k=5)
    assert ranking.probabilities == pytest.approx(np.sort(expected)[::-1][:5], abs=1e-6)
    assert expected[ranking.order] == pytest.approx(ranking.probabilities, abs=1e-6)


def test_a_rows_score_does_not_depend_on_how_its_neighbours_are_given(shop, new):
    (frame, expected), predictor = new, Predictor(shop.run)
    for name, separator in ("tags", "|"), ("words", " "):
        cells = [
            cell.split(separator) if at % 2 and cell else cell
            for at, cell in enumerate(frame[name])
        ]
        mixed = frame.to_dict("list") | {name: cells}
        assert predictor.predict(mixed) == pytest.approx(expected, abs=1e-6)
    written = frame.assign(tags=frame["tags"].str.split("|").map(str))
    for rows in frame.to_dict(), written:
        assert predictor.predict(rows) == pytest.approx(expected, abs=1e-6)
    with pytest.raises(UserError, match="'item' takes one value per row"):
        predictor.predict(frame.iloc[0].to_dict() | {"item": ["4", "5"]})


def test_a_context_is_one_row_in_any_form(shop, new):
    (frame, expected), predictor = new, Predictor(shop.run)
    frame, expected = frame[frame["seen"] != ""], expected[frame["seen"] != ""]
    row, first = frame.iloc[0], frame[:1]
    timed = row.to_dict() | {"seen": np.datetime64(pd.Timestamp(row["seen"]), "s")}
    assert predictor.predict(row) == pytest.approx(expected[:1], abs=1e-6)
    for context in row, first, first.to_dict("list"), pa.table(first), timed:
        ranking = predictor.rank(context, first[["item"]])
        assert ranking.probabilities == pytest.approx(expected[:1], abs=1e-6)
    with pytest.raises(UserError, match="must be one row"):
        predictor.rank(frame[:2], first[["item"]])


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
