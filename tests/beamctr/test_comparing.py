import numpy as np
import pytest
from sklearn.metrics import log_loss, roc_auc_score

import beamctr
from schemas.errors import UserError
from tests import days, logs

OTHER_SCHEMA = "labels: {cost: {column: weight, kind: number}, click: clicked}\nfeatures: [categorical: device]"


@pytest.fixture(scope="module")
def other(shop, tmp_path_factory):
    """A poor run with another schema, and a later log."""
    folder = tmp_path_factory.mktemp("other")
    schema = logs.save(folder, OTHER_SCHEMA, "schema.yaml")
    beamctr.fit(shop.log, schema=schema, output=folder / "run", model="lr", epochs=1)
    frame = logs.shop_rows(3000, seed=5)
    frame.to_csv(folder / "log.csv", index=False)
    return folder, frame


def test_runs_of_different_schemas_are_measured_on_the_same_rows_and_segments(shop, other):
    folder, frame = other
    runs = [folder / "run", shop.run / "export/1"]
    found = beamctr.compare(runs, folder / "log.csv", by=["user", "unused"])
    assert found.attrs["notes"] == []
    known = frame["user"].isin([key[1] for key in logs.vocabulary(shop.data) if key[0] == "user"])
    segments = {"all": frame.index >= 0, "user is new": ~known, "user = u1": frame["user"] == "u1"}
    segments["unused = x"] = segments["all"]
    predictions = (
        beamctr.load(runs[0]).predict(frame)["click"],
        beamctr.load(runs[1]).predict(frame),
    )
    for segment, rows in segments.items():
        labels, weights = (frame[name][rows].astype(int) for name in ("clicked", "weight"))
        for name, metric in {"auc": roc_auc_score, "logloss": log_loss}.items():
            own = found[(found.segment == segment) & (found.metric == name)]
            values = [metric(labels, one[rows], sample_weight=weights) for one in predictions]
            assert own.value.tolist() == pytest.approx(values, abs=1e-5)
            assert own.difference.iloc[1] == pytest.approx(values[1] - values[0], abs=1e-5)
    overall = found.query("segment == 'all'").dropna().set_index("metric")
    assert overall.low["auc"] > 0 > overall.high["normalised_entropy"]
    assert "group_ndcg" in overall.index


def test_the_command_leaves_out_rows_that_any_run_cannot_read_and_notes_training_rows(shop, other):
    folder, frame = other
    frame.assign(price=frame["price"].mask(frame.index < 4, "dear")).to_csv(folder / "bad.csv")
    flags = "--input", folder / "bad.csv", shop.log, "--max_bad_rows", 4
    done = logs.run("-m", "beamctr", "compare", folder / "run", shop.run, *flags)
    assert done.stdout.startswith("all: 6,996 rows"), done.stderr
    assert "better" in done.stdout
    assert done.stdout.count("has trained on these rows") == 2


def test_later_rows_see_each_other_as_they_would_in_service(tmp_path):
    schema = "label: clicked\ntime: time\nfeatures: [categorical: site, counts: ad]"
    schema = logs.save(tmp_path, schema, "schema.yaml")
    model = beamctr.fit(days.rows(0), schema=schema, output=tmp_path / "run", model="lr", epochs=1)
    later, predicted = [days.rows(1), days.rows(2)], []
    for day, frame in enumerate(later, 1):
        days.write(tmp_path, day, frame)
        predicted.append(model.predict(frame))
        model.observe(frame)
    found = beamctr.compare([tmp_path / "run"], tmp_path / "logs").set_index("metric").value
    labels = np.concatenate([frame.clicked for frame in later])
    assert found["logloss"] == pytest.approx(log_loss(labels, np.concatenate(predicted)), abs=1e-6)


def test_mistakes_are_named(shop, other):
    log = other[0] / "log.csv"
    with pytest.raises(UserError, match="each once"):
        beamctr.compare([shop.run, shop.run], log)
    with pytest.raises(UserError, match="no column 'country'"):
        beamctr.compare([shop.run], log, by="country")
