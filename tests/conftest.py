import gc
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings
from sklearn.metrics import roc_auc_score

# Cloud clients otherwise probe a metadata address for credentials.
os.environ |= {"NO_GCE_CHECK": "true", "AWS_EC2_METADATA_DISABLED": "true"}
os.environ["TF_ENABLE_ONEDNN_OPTS"] = "1"  # As in the commands, whose results tests compare.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
gc.set_threshold(50_000)  # As the commands do. The default spends a sixth of the time on rescans.

import tensorflow as tf  # noqa: E402

from pipeline.prepare import prepare  # noqa: E402
from tests import logs  # noqa: E402
from trainer.train import train  # noqa: E402


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    """A log with every kind of feature, its prepared folder, and a DeepFM trained on it."""
    folder = tmp_path_factory.mktemp("shop")
    shop = logs.Shop(logs.shop_rows(4000), folder)
    shop.frame.to_csv(shop.log, index=False)
    shop.schema.write_text(logs.SHOP_SCHEMA)
    prepare(shop.log, shop.data, schema=shop.schema, min_count=3, oov_buckets=2)
    train(shop.data, shop.run, hidden=[16, 8], dimension=4, dropout=0.1, batch_norm=True)
    return shop


@pytest.fixture(scope="session")
def tastes(tmp_path_factory):
    """A log whose clicks come only from products of users' and items' vectors, and their AUC."""
    folder, random = tmp_path_factory.mktemp("tastes"), np.random.default_rng(0)
    user, item = random.integers(0, [[300], [150]], (2, 30_000))
    logits = (random.normal(size=(300, 3))[user] * random.normal(size=(150, 3))[item]).sum(axis=1)
    clicked = random.random(len(logits)) < 1 / (1 + np.exp(-logits))
    pd.DataFrame({"y": clicked, "user": user, "item": item}).to_csv(folder / "log.csv", index=False)
    (folder / "schema.yaml").write_text(
        "label: y\nsplit: time\nfeatures: [categorical: [user, item]]"
    )
    prepare(folder / "log.csv", folder / "data", schema=folder / "schema.yaml")
    return folder, roc_auc_score(clicked[27_000:], logits[27_000:])


@pytest.fixture(scope="session")
def sequences(tmp_path_factory):
    """A log that lists recent items, and whose clicks are on those seen within the hour."""
    folder, random, rows = tmp_path_factory.mktemp("sequences"), np.random.default_rng(0), []
    for now in 1_700_000_000 + 60 * np.arange(12_000):
        item, recent = random.integers(8), random.integers(0, 8, random.integers(7))
        ages = np.sort(random.choice([100, 1000, 10_000, 100_000], len(recent)))[::-1]
        lists = {"recent": recent, "recent_shops": recent % 3, "seen": now - ages}
        rows.append(
            {"y": item in recent[ages < 3600], "time": now, "item": item, "shop": item % 3}
            | {name: "|".join(map(str, values)) for name, values in lists.items()}
        )
    pd.DataFrame(rows).to_csv(folder / "log.csv", index=False)
    (folder / "schema.yaml").write_text("""
        label: y
        time: time
        features:
          - categorical: [item, shop]
          - {sequence: [recent, recent_shops], target: [item, shop], times: seen, max_length: 6}
    """)
    prepare(folder / "log.csv", folder / "data", schema=folder / "schema.yaml")
    return folder


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("CTR_REAL_DATA"):
        pytest.skip("CTR_REAL_DATA does not name the folder of real samples")
    return Path(os.environ["CTR_REAL_DATA"])


@pytest.fixture(scope="session")
def new(shop):
    """Unlabelled rows, and the export's scores of them."""
    frame = logs.shop_rows(700, seed=1).drop(columns=["clicked", "weight"])
    serve = tf.saved_model.load(str(shop.run / "export/1")).signatures["serving_default"]
    return frame, serve(**logs.shop_request(frame))["probability"].numpy()
