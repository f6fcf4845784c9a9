"""The settings that follow the size of the training data, unless the user gives them.

With few clicks a model memorises its ids, so it gets more epochs at lower rates, with dropout and
a penalty. With many, each of those costs accuracy, and so does a second epoch.
"""

import math
from typing import Any

FEW_CLICKS, MANY_CLICKS = 30_000, 300_000
WIDE_RATE = 0.05


def for_data(rows: int, clicks: int, own: dict[str, Any]) -> dict[str, Any]:
    """The defaults for so many training rows and clicks, with a model's `own` changes."""
    scarcity = math.log(MANY_CLICKS / max(clicks, 1)) / math.log(MANY_CLICKS / FEW_CLICKS)
    scarcity = min(1.0, max(0.0, scarcity))

    def between(plenty: float, scarce: float) -> float:
        return float(f"{plenty + scarcity * (scarce - plenty):.2g}")

    # A row's gradient shrinks with the variance of the label, and so must the penalty.
    variance = clicks / rows * (1 - clicks / rows)
    usual: dict[str, Any] = {
        "epochs": 3 if rows < 50_000 else 2 if rows < 500_000 else 1,
        "batch_size": min(1024, max(16, 2 ** round(math.log2(1.7 * math.sqrt(rows))))),
        "dropout": between(0, 0.3),
        "embedding_optimizer": {
            "name": "adagrad",
            "rate": between(0.06, 0.03),
            "l2": between(0, 10 * variance),
        },
        "wide_optimizer": {"name": "adagrad", "rate": between(WIDE_RATE, 0.02)},
        "dense_optimizer": {"name": "adam", "rate": 0.003},
    }
    return usual | {k: usual[k] | v if isinstance(v, dict) else v for k, v in own.items()}


def for_warm_start(inherited: dict[str, Any]) -> dict[str, Any]:
    """What a warm start changes in the earlier run's settings, unless it is given `epochs`.

    A second pass over one day memorises it. The days are rather one long pass, in which nothing
    needs a penalty, Adagrad lowers its own rates, and the dense layers only follow slowly.
    """
    changes: dict[str, Any] = {"epochs": 1}
    if inherited.get("schedule") == "decay":
        dense, wide = inherited["dense_optimizer"], inherited["wide_optimizer"]
        changes |= {"schedule": "constant", "embedding_optimizer": {"l2": 0}}
        if dense["name"] == "adam":
            changes["dense_optimizer"] = {"rate": float(f"{float(dense['rate']) / 10:.2g}")}
        if wide["name"] == "adagrad":
            changes["wide_optimizer"] = {"rate": max(float(wide["rate"]), WIDE_RATE)}
    return changes
