"""Days of a synthetic log in which ads come and go."""

import numpy as np
import pandas as pd
from scipy.special import expit

SCHEMA = "label: clicked\ntime: time\nfeatures: [categorical: [ad, site]]"
SMALL = {"hidden": [8], "dimension": 4, "epochs": 2, "batch_size": 128, "settle_seconds": 0}
START = 1_700_006_400


def rows(day, count=3000):
    """Each day 20 of 60 ads are new. Even ads draw clicks, and so do the first sites."""
    random = np.random.default_rng(day)
    ad, site = 20 * day + random.integers(0, 60, count), random.integers(0, 8, count)
    clicked = random.random(count) < expit(1.5 * (ad % 2 == 0) - 0.5 * site)
    time = START + 86_400 * day + random.integers(0, 86_400, count)
    return pd.DataFrame({"time": time, "ad": ad, "site": site, "clicked": clicked.astype(int)})


def write(folder, day, frame=None):
    (folder / "logs").mkdir(exist_ok=True)
    path = folder / f"logs/day_{day}.csv"
    (rows(day) if frame is None else frame).to_csv(path, index=False)
    return path
