"""Permutation importance: how much the log loss rises when one column is shuffled."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from trainer.data import Batch, Data
from trainer.heads.head import TARGETS, head_of

MOST_ROWS, FEWEST_ROWS = 8192, 256
CELL_BUDGET = 16_000_000  # Every column costs a pass over every cell of the sample.


def importances(
    logits: Callable[[Batch], tf.Tensor], data: Data, split: str
) -> tuple[dict[str, float], int]:
    """The importance of each column and cross, and the number of rows that it was measured on."""
    layout = data.manifest.layout
    places: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    lists = layout.of_kind("list")
    for field in layout.fields:
        slots = range(field.slot, field.slot + field.width)
        places[field.column]["ids"] += slots
        if field.kind == "list":
            places[field.column]["item_weights"] += [slot - lists[0].slot for slot in slots]
    for at, number in enumerate(layout.numbers):
        places[number.column]["numbers"].append(at)

    cells = len(places) * (layout.slots + len(layout.numbers))
    rows = min(MOST_ROWS, max(FEWEST_ROWS, CELL_BUDGET // cells))
    sample = next(data.evaluation(split, rows).as_numpy_iterator())
    targets = {name: sample.pop(name) for name in TARGETS if name in sample}
    head, order = (
        head_of(data.manifest),
        np.random.default_rng(0).permutation(len(targets["label"])),
    )

    def logloss(shuffled: dict[str, list[int]]) -> float:
        batch = {name: values.copy() for name, values in sample.items()}
        for name, columns in shuffled.items():
            batch[name][:, columns] = batch[name][:, columns][order]
        return head.results(logits(batch).numpy(), targets, split).loss()

    base = logloss({})
    return {column: logloss(shuffled) - base for column, shuffled in places.items()}, len(order)
