import numpy as np
import pandas as pd
import pytest

import beamctr
from pipeline import summary
from trainer.data import Data


@pytest.fixture(scope="module")
def newcomers(tmp_path_factory):
    """Users click on nearly all or nearly nothing, and every later row has a new one."""
    folder, random = tmp_path_factory.mktemp("newcomers"), np.random.default_rng(0)
    user = np.concatenate([random.integers(0, 200, 16_000), 1000 + np.arange(4000)])
    item = random.integers(0, 10, len(user))
    logits = np.where(user % 4 == 0, 3, -4) + (item - 4.5) / 5
    rows = pd.DataFrame(
        {"y": random.random(len(user)) < 1 / (1 + np.exp(-logits)), "user": user, "item": item}
    )
    rows.to_csv(folder / "log.csv", index=False)
    (folder / "schema.yaml").write_text(
        "label: y\nsplit: time\nfeatures: [categorical: [user, item]]"
    )
    return folder, beamctr.prepare(
        folder / "log.csv", folder / "data", schema=folder / "schema.yaml"
    )


def test_a_new_user_gets_a_calibrated_score_and_the_column_is_pointed_out(newcomers):
    folder, manifest = newcomers
    taught, untaught = (
        beamctr.train(folder / "data", folder / str(at), epochs=5, **settings).test
        for at, settings in enumerate([{}, {"oov_rate": 0}])
    )
    assert taught["mean_prediction"] == pytest.approx(taught["mean_label"], rel=0.1)
    assert untaught["logloss"] > taught["logloss"] + 0.02
    note = "user is new to the model in 100% of the test rows"
    assert note in summary.prepared(manifest)
    assert note in (folder / "0/report.html").read_text()
    assert "item is new" not in summary.prepared(manifest)


def test_only_known_tokens_are_hidden_and_only_up_to_the_rate(shop):
    data = Data.open(str(shop.data))
    plain, hidden = (
        next(iter(data.training(3200, 1, 0, oov_rate=rate)))["ids"].numpy() for rate in (0, 0.1)
    )
    layout = data.manifest.layout
    assert (plain[plain != hidden] >= layout.reserved).all()
    for field in layout.token_fields:
        before, after = (ids[:, field.slot : field.slot + field.width] for ids in (plain, hidden))
        assert set(after[before != after]) <= set(
            range(field.start + 1, field.start + 1 + field.buckets)
        )
        if field.name in ("item", "tags"):
            assert (after[after != field.start] < layout.reserved).mean() == pytest.approx(
                0.1, abs=0.02
            )
        if field.name in ("device", "city"):  # A third are unknown already; or it is hashed.
            assert (before != after).mean() < 0.04
