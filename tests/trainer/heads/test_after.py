import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import beamctr
from tests import logs

FEATURES = "\nfeatures: [categorical: [user, item]]"
BOTH = "labels: {click: clicked, purchase: {column: bought, after: click}}"


def test_after_beats_a_model_of_clicked_rows_alone_on_rare_conversions(tmp_path):
    """As in ESMM's paper, the baseline's rate is multiplied by the same model's click rate."""
    random, count = np.random.default_rng(0), 160_000
    user, item = random.integers(0, 1000, (2, count))
    keen, good, own = random.normal(size=(3, 1000))
    appeal = keen[user] + good[item]
    clicked = random.random(count) < expit(appeal - 3.5)
    bought = clicked & (random.random(count) < expit(0.8 * appeal + 0.3 * own[item] - 4.5))
    rows = pd.DataFrame({"user": user, "item": item, "clicked": clicked, "bought": bought})
    train, test = rows[:60_000], rows[60_000:]
    assert train.bought.mean() < 0.006

    def scores(log, labels):
        schema = logs.save(tmp_path, labels + FEATURES, "schema.yaml")
        return beamctr.fit(log, schema=schema, split="none", epochs=2, hidden=[16, 8]).predict(test)

    both, alone = scores(train, BOTH), scores(train[train.clicked], "label: bought")
    found = [roc_auc_score(test.bought, one) for one in (both.purchase, alone * both.click, alone)]
    assert found[0] > found[1] > found[2]
