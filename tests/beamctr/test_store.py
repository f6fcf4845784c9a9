import gzip
import json
import os
import re
import shutil
import signal
import threading
import time

import numpy as np
import pytest
import yaml
from sklearn.metrics import log_loss

import beamctr
from beamctr.store import arrivals, gate
from schemas.errors import UserError
from schemas.files import storage
from schemas.format.ledger import Ledger
from tests import days, logs

LATER = days.rows(2, 500)


class Killed(BaseException):
    pass


def update(place, **options):
    return beamctr.update(place / "logs/*", place / "store", **options)


def scores(folder):
    return beamctr.load(folder).predict(LATER)


def folders(place, kind):
    return sorted(int(path.name) for path in (place / "store" / kind).iterdir())


def lineage(place, version):
    return json.loads((place / f"store/versions/{version}/assets.extra/lineage.json").read_text())


def test_an_update_scores_the_live_model_and_publishes_a_better_one(two_days):
    place, (first, second) = two_days
    assert (first.version, second.version, second.files) == (1, 2, [str(place / "logs/day_1.csv")])
    assert lineage(place, 2) == {"version": 2, "restores": None, "parent": 1, "files": second.files}
    today, parent = days.rows(1), second.run.parent
    predicted = beamctr.load(place / "store/versions/1").predict(today)
    total = sum(one["logloss"] * one["rows"] for one in parent.values())
    assert total / len(today) == pytest.approx(log_loss(today.clicked, predicted), abs=1e-5)
    assert second.run.valid["logloss"] < parent["valid"]["logloss"]
    assert (
        f"from {parent['valid']['logloss']:.4f} to {second.run.valid['logloss']:.4f}"
        in second.checks[0]
    )
    assert f"recent files, the loss goes from {first.run.valid['logloss']:.4f}" in second.checks[1]
    assert np.array_equal(scores(place / "store"), scores(place / "store/versions/2"))
    report = (place / "store/runs/2/report.html").read_text()
    assert all(text in report for text in ("Lineage", "day_0.csv", "parent, train"))
    assert "site = 3" in (place / "store/runs/1/report.html").read_text()


def test_a_file_counts_once_under_any_name_date_or_packing(place):
    first, second = sorted((place / "logs").iterdir())
    os.utime(first, (0, 1000))
    shutil.copy(first, place / "logs/again.csv")
    second.with_suffix(".csv.gz").write_bytes(gzip.compress(second.read_bytes()))
    second.unlink()
    done = update(place)
    assert (done.version, done.refusals, len(done.copies)) == (None, [], 3)
    assert update(place) == type(done)()
    with first.open("a") as file:
        file.write("1700006400,1,1,1\n")
    assert "has changed since version 1" in update(place).refusals[0].reason
    assert update(place).held == [str(first)]
    first.rename(first.with_suffix(".csv.1"))
    assert "begins with the same ones" in update(place, retry=True).refusals[0].reason


def test_flipped_labels_are_refused_and_leave_no_trace_until_the_user_decides(place):
    before, flipped = logs.snapshot(place / "store"), days.rows(7).eval("clicked = 1 - clicked")
    path = days.write(place, 7, flipped)
    done = logs.run("-m", "beamctr", "update", "--logs", place / "logs", "--store", place / "store")
    assert done.returncode == 3
    assert re.search("Refused .*day_7.csv: the new model is worse: .* of recent files", done.stdout)
    after = logs.snapshot(place / "store")
    assert [name for name in before | after if before.get(name) != after.get(name)] == [
        "store.json"
    ]
    days.write(place, 2)
    done = update(place)
    assert (done.version, done.held) == (3, [str(path)])
    assert set(beamctr.load(place / "store").embeddings("ad").index) == set(
        map(str, range(20, 100))
    )
    assert update(place, force=True).files == [str(path)]
    assert (folders(place, "versions"), folders(place, "runs")) == ([2, 3, 4], [2, 3, 4])
    assert len(list((place / "store/runs/4/checkpoints").iterdir())) == 1


def test_a_malformed_file_is_refused_and_taken_once_it_is_mended(place):
    days.write(place, 2, days.rows(2).assign(clicked="maybe"))
    days.write(place, 4, days.rows(4, 50))
    done = update(place)
    assert [(len(one.files), "maybe" in one.reason) for one in done.refusals] == [(1, True)]
    assert "takes 200 rows" in done.waiting[str(place / "logs/day_4.csv")]
    with pytest.raises(UserError, match="was fitted with oov_buckets"):
        update(place, oov_buckets=3)
    days.write(place, 2)
    assert len(update(place).files) == 2


def test_the_first_days_training_settings_are_not_forced_on_later_days(two_days):
    first, second = (
        yaml.safe_load((two_days[0] / f"store/runs/{n}/config.yaml").read_text()) for n in (1, 2)
    )
    assert (first["epochs"], second["epochs"], second["schedule"]) == (2, 1, "constant")
    assert (second["hidden"], second["batch_size"]) == ([8], 128)
    found = beamctr.compare([two_days[0] / "store"], two_days[0] / "logs/day_0.csv")
    assert "has trained on these rows" in found.attrs["notes"][0]


def test_a_reused_row_starts_from_the_oov_row(place):
    days.write(place, 2)
    before = scores(place / "store")
    update(place, epochs=0)
    old, new = (logs.vocabulary(place / f"store/data/{day}") for day in (2, 3))
    assert set(old.values()) == set(new.values())
    assert old.keys() != new.keys()
    assert np.array_equal(scores(place / "store"), before)


def test_a_rollback_goes_live_under_a_new_number_and_holds_the_undone_files(place):
    second = scores(place / "store")
    assert (
        "versions/3 is live"
        in logs.run("-m", "beamctr", "rollback", "--store", place / "store").stdout
    )
    assert lineage(place, 3)["restores"] == 1
    assert np.array_equal(scores(place / "store/versions"), scores(place / "store/versions/1"))
    undone = place / "logs/day_1.csv"
    assert update(place).held == [str(undone)]
    undone.with_suffix(".csv.gz").write_bytes(gzip.compress(undone.read_bytes()))
    undone.unlink()
    assert update(place).held == [f"{undone}.gz"]
    with pytest.raises(UserError, match="version 1, the first"):
        beamctr.rollback(place / "store")
    with pytest.raises(UserError, match="has no version 9"):
        beamctr.rollback(place / "store", 9)
    assert update(place, retry=True).version == 4
    assert np.array_equal(scores(place / "store"), second)
    assert [beamctr.rollback(place / "store", 2).number for _ in range(2)] == [5, 5]


def test_kills_between_any_two_steps_change_no_result(place, monkeypatch):
    def kill_once(owner, name, before, wanted=lambda *_: True):
        real = getattr(owner, name)

        def killing(*arguments, **options):
            if not wanted(*arguments):
                return real(*arguments, **options)
            setattr(owner, name, real)
            if not before:
                real(*arguments, **options)
            raise Killed

        monkeypatch.setattr(owner, name, killing)

    def result():
        ledger = Ledger.load(place / "store")
        kept = [folders(place, kind) for kind in ("versions", "runs", "data")]
        return ledger.to_dict(), kept, logs.weights(place / "store/runs/3")["embeddings"].tolist()

    days.write(place, 2)
    shutil.copytree(place / "store", place / "unkilled")
    update(place, keep_versions=2)
    expected = result()
    shutil.rmtree(place / "store")
    (place / "unkilled").rename(place / "store")
    for kill in [
        (Ledger, "save", False),
        (storage, "link", False, lambda _, target: "data/3" in target),
        (storage, "link", False, lambda _, target: "runs/3" in target),
        (gate, "checks", True),
        (Ledger, "save", False, lambda ledger, _: len(ledger.versions) == 3),
        (storage, "link", False, lambda _, target: "/version/" in target),
        (storage, "remove", False, lambda path: "versions/1" in path),
    ]:
        kill_once(*kill)
        with pytest.raises(Killed):
            update(place, keep_versions=2)
        assert folders(place, "versions") in ([1, 2], [1, 2, 3])
    assert update(place).version is None
    assert result() == expected


def test_a_file_that_is_being_written_is_not_taken(tmp_path):
    names = "open.csv", "growing.csv", "day.csv.tmp", "whole.csv"
    files = [storage.stat(str(logs.save(tmp_path, "a,b\n", name))) for name in names]
    threading.Timer(0.1, logs.save, [tmp_path, "a,b\n1,2\n", "growing.csv"]).start()
    with (tmp_path / "open.csv").open("a"):
        assert arrivals.whole(files, 1) == files[-1:]


def test_watching_takes_a_file_as_it_arrives(place):
    flags = "--logs", place / "logs", "--store", place / "store", "--watch"
    watcher, deadline = logs.start("-m", "beamctr", "update", *flags), time.time() + 200
    try:
        assert watcher.stderr.readline().startswith("Watching")
        days.write(place, 2)
        assert any(
            line.startswith("Published") or time.time() > deadline for line in watcher.stdout
        )
        watcher.send_signal(signal.SIGTERM)
        assert watcher.wait(60) == 0
    finally:
        watcher.kill()
    assert folders(place, "versions") == [1, 2, 3]


@pytest.mark.parametrize(
    ("store", "settings", "message"),
    [
        ("new", {}, "needs --schema"),
        ("new", {"schema": "criteo"}, "no file matches"),
        ("new", {"schema": "criteo", "forget_after": "soon"}, "a duration like"),
        ("used", {"schema": "criteo"}, "is in use"),
    ],
)
def test_mistakes_are_named_and_touch_nothing(tmp_path, store, settings, message):
    logs.save(tmp_path, "mine", "used/data/1/file")
    with pytest.raises(UserError, match=message):
        beamctr.update(tmp_path / "*.csv", tmp_path / store, **settings)
    assert logs.snapshot(tmp_path) == {"used/data/1/file": b"mine"}
