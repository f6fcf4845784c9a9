"""Which settings the default search tries next, given how the earlier ones did.

The first trial is a short run at the usual defaults, which is best where ids are many and rare. The
others run for longer, with batch norm and a penalty on the whole table, which is best where ids
recur and interact. They climb a ladder of penalties, and then one of lengths.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from trainer.config import Config
from trainer.data import Data
from trainer.heads.head import clicks_of

Settings = dict[str, Any]

FIRST_PENALTY, PENALTY_STEP = 10.0, 3.0  # For batches of 1,024 at a click rate of one half.
FIRST_EPOCHS, MOST_EPOCHS = 5, 20
MOST_TRIALS, FRUITLESS_TRIALS = 6, 3  # Of longer runs; and of those, while none is promising.
# A longer run's loss over the short run's, at which it is worth choosing, and worth climbing from.
BETTER, PROMISING = 0.999, 0.997
RATE, DENSE_RATE, DROPOUT = 0.03, 0.002, 0.1
SHORT_RUN: Settings = {"keep": "last"}  # While rates are high, an epoch ends poorly calibrated.


class Result(NamedTuple):
    loss: float
    best_epoch: int


def loss_of(logloss: float, auc: float) -> float:
    """What trials are compared by. A share gained in either error counts the same."""
    return math.sqrt(logloss * (1 - auc))


def longer_run(first: Config, data: Data, strength: float, epochs: int) -> Settings:
    """What a longer run changes in the defaults. `strength` is its penalty, on a common scale."""
    rows, rate = data.rows("train"), clicks_of(data.manifest).rate
    penalty = float(f"{strength * 4 * rate * (1 - rate) * first.batch_size / 1024:.2g}")
    tables = {
        "adagrad": {"rate": RATE, "l2": 0, "table_l2": penalty},
        "adam": {"l2": 0, "table_l2": penalty},
        # FTRL's penalty is on the loss summed over the whole run.
        "ftrl": {"l2": float(f"{penalty * epochs * rows / first.batch_size:.2g}")},
    }
    return SHORT_RUN | {
        "epochs": epochs,
        "batch_norm": True,
        "dropout": DROPOUT,
        "embedding_optimizer": tables[first.embedding_optimizer.name],
        "wide_optimizer": tables[first.wide_optimizer.name],
        "dense_optimizer": {"rate": DENSE_RATE} if first.dense_optimizer.name == "adam" else {},
    }


def climb(train: Callable[[float, int], Result], short_loss: float, first_strength: float) -> None:
    """Calls `train` for a few pairs of a strength and a number of epochs, each once."""
    results: dict[tuple[int, int], Result] = {}  # By the rung of the penalty, and the epochs.

    def loss(rung: int, epochs: int) -> float:
        if (rung, epochs) not in results and len(results) < MOST_TRIALS:
            results[rung, epochs] = train(first_strength * PENALTY_STEP**rung, epochs)
        return results[rung, epochs].loss if (rung, epochs) in results else math.inf

    # Under too strong a penalty a model learns nothing, and its loss shows no way to go.
    rungs, epochs = range(0, -FRUITLESS_TRIALS, -1), FIRST_EPOCHS
    rung = next((one for one in rungs if loss(one, epochs) < PROMISING * short_loss), None)
    if rung is None:
        return
    for step in -1, 1:
        while len(results) < MOST_TRIALS - 1 and loss(rung + step, epochs) < loss(rung, epochs):
            rung += step
    while (best_epoch := results[rung, epochs].best_epoch) == epochs:
        if epochs >= MOST_EPOCHS or loss(rung, 2 * epochs) >= loss(rung, epochs):
            return
        epochs *= 2
    loss(rung, best_epoch)


def choose(losses: list[float], short: int) -> int:
    """The position of the best trial. The one at `short` wins what may be a tie."""
    return losses.index(min(losses)) if min(losses) < BETTER * losses[short] else short
