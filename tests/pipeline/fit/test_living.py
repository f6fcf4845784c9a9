"""The vocabulary of `update`, against a dict that is kept by hand."""

import collections

import numpy as np
import pandas as pd
import pytest

from pipeline.enrich import state
from pipeline.fit.living import Living
from pipeline.prepare import prepare
from schemas.format.id_map import IdMap
from tests import logs

DAY = 86_400


def each_day(folder, schema, frames, forget_after=2.5 * DAY, **settings):
    """Each day ends in as many blank rows as are held out."""
    settings |= {"schema": logs.save(folder, schema, "schema.yaml"), "split": "time"}
    for day, frame in enumerate(frames):
        frame = frame.assign(y=np.arange(len(frame)) % 2).reindex(
            range(-(-len(frame) * 100 // (95 if day else 90)))
        )
        frame.assign(y=frame.y.fillna(0), time=DAY * (20_000 + day)).to_csv(folder / "log.csv")
        extend = folder / str(day - 1) if day else None
        living = Living(forget_after, 0, lambda _: None)
        yield prepare(
            folder / "log.csv", folder / str(day), extend=extend, living=living, **settings
        )


def known(folder):
    return {key[1]: one for key, one in logs.vocabulary(folder).items() if key[0] == "ad"}


def test_counts_carry_over_and_unseen_ids_give_their_rows_to_new_ones(tmp_path):
    random = np.random.default_rng(0)
    ads = [
        [f"a\\{n}" for n in 40 * day + random.integers(0, 120 - 9 * day, 270)] for day in range(7)
    ]
    schema = "label: y\ntime: time\nfeatures: [categorical: ad, {categorical: os, vocabulary: [x]}]"
    frames = [pd.DataFrame({"ad": one, "os": "y"}) for one in ads]
    counts, seen, before, largest = collections.Counter(), {}, {}, 0
    for day, manifest in enumerate(each_day(tmp_path, schema, frames, min_count=4)):
        counts.update(ads[day])
        seen |= dict.fromkeys(ads[day], day)
        counts = collections.Counter({ad: n for ad, n in counts.items() if seen[ad] > day - 3})
        now = {ad.replace("\\\\", "\\"): one for ad, one in known(tmp_path / str(day)).items()}
        assert now.keys() == {ad for ad, count in counts.items() if count >= 4}
        assert all(now[ad] == before[ad] for ad in now.keys() & before.keys())
        assert manifest.vocabulary_sizes == {"ad": len(now), "os": 1}
        largest = max(largest, len(now))
        assert manifest.table_rows == manifest.layout.reserved + 2 + largest
        ids = logs.records(tmp_path / str(day), "train")["ids"][:, 0]
        assert sorted(ids) == sorted(now.get(ad, 1) for ad in ads[day])
        if day:
            new = IdMap.renewed(manifest, str(tmp_path / str(day)))
            assert set(new.ids) == {now[ad] for ad in now.keys() - before.keys()}
            assert set(new.origins) == {1}
        before = now
    assert len(before) < largest


def test_a_full_cap_gives_way_to_newer_ids_and_a_plain_extension_keeps_all(tmp_path):
    frames = [
        pd.DataFrame({"ad": np.repeat(list(ads), 720 // len(ads))}) for ads in ("abcd", "aef")
    ]
    schema = "label: y\ntime: time\nfeatures: [categorical: ad]"
    first, second = each_day(tmp_path, schema, frames, max_vocabulary=4)
    assert set("aef") < known(tmp_path / "1").keys()
    assert second.table_rows == first.table_rows
    pd.DataFrame({"y": [0, 1] * 9, "time": 0, "ad": "z"}).to_csv(tmp_path / "more.csv")
    prepare(tmp_path / "more.csv", tmp_path / "more", extend=tmp_path / "1", max_vocabulary=9)
    assert known(tmp_path / "1").items() < known(tmp_path / "more").items()


@pytest.mark.parametrize(("window", "days"), [("all", 2), ("2d", 4)])
def test_counts_and_histories_forget_their_keys_once_no_window_reaches_them(tmp_path, window, days):
    frames = [pd.DataFrame({"ad": 1, "user": 10 * day + np.arange(270) % 10}) for day in range(5)]
    schema = f"""
        label: y
        time: time
        features: [categorical: ad, {{counts: user, windows: {window}}}, {{history: ad, of: user}}]
    """
    *_, last = each_day(tmp_path, schema, frames, forget_after=0.5 * DAY)
    for (part,) in last.state.values():
        keys = state.load(str(tmp_path / "4" / part.path))["key"]
        assert len(set(keys.to_pylist())) == 10 * days
