"""The settings that follow the size of the training data, unless the user gives them.

With few clicks a model memorises its ids, so it gets more epochs at lower rates, with dropout and
a penalty. With many, each of those costs accuracy, and so does a second epoch.
"""

import math
from typing import Any

FEW_CLICKS, MANY_CLICKS = 30_000, 300_000


def for_data(model: str, rows: int, clicks: int) -> dict[str, Any]:
    scarcity = math.log(MANY_CLICKS / max(clicks, 1)) / math.log(MANY_CLICKS / FEW_CLICKS)
    scarcity = min(1.0, max(0.0, scarcity))

    def between(plenty: float, scarce: float) -> float:
        return float(f"{plenty + scarcity * (scarce - plenty):.2g}")

    # A row's gradient shrinks with the variance of the label, and so must the penalty.
    variance = clicks / rows * (1 - clicks / rows)
    wide = {"name": "ftrl", "l1": 0.1} if model == "wide_deep" else {"name": "adagrad"}
    return {
        "epochs": 3 if rows < 50_000 else 2 if rows < 500_000 else 1,
        "batch_size": min(1024, max(16, 2 ** round(math.log2(1.7 * math.sqrt(rows))))),
        "dropout": between(0, 0.3),
        "embedding_optimizer": {
            "name": "adagrad",
            "rate": between(0.06, 0.03),
            "l2": between(0, 10 * variance),
        },
        "wide_optimizer": wide | {"rate": 0.06 if model == "lr" else between(0.05, 0.02)},
        "dense_optimizer": {"name": "adam", "rate": 0.003},
    }
