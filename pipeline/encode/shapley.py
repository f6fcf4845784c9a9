"""Each column's share of a row's output: its Shapley value, from a sample of orders.

A row starts with every column unknown, and gets them one after another. A column's share is what
the output gains when it arrives, so the shares add up whatever the orders. Each order is also
taken backwards, which is exact for a model of pairs such as `fm`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pipeline.encode.graph_inputs import Arrays
from schemas.format.layout import PAST_IDS, Layout

BASE = "(base)"
CELLS_AT_ONCE = 2_000_000


def shares(
    inputs: Arrays, layout: Layout, output: Callable[[Arrays], NDArray[Any]], orders: int
) -> dict[str, NDArray[np.float64]]:
    """For the inputs of the transform graph. BASE is the output when nothing is known."""
    owners, unknown = _owners(layout), _unknown(layout, inputs)
    names = list(dict.fromkeys(name for some in owners.values() for name in some))
    columns = {key: np.array([names.index(name) for name in owners[key]], int) for key in inputs}
    random, count = np.random.default_rng(0), len(inputs["token_ids"])
    drawn = [random.permutation(len(names)) for _ in range(orders)]
    steps = np.arange(len(names) + 1)[:, None]
    block = max(1, CELLS_AT_ONCE // len(steps) // sum(map(len, columns.values())))
    total = np.zeros((count, len(names)))
    for arrival in drawn + [len(names) - 1 - one for one in drawn]:
        known = {key: arrival[own] < steps for key, own in columns.items()}  # [steps, width]
        for start in range(0, count, block):
            rows = len(total[start : start + block]) * len(steps)
            mixed = {
                key: np.where(known[key], own[start : start + block, None], unknown[key])
                for key, own in inputs.items()
            }
            outputs = output({key: one.reshape(rows, one.shape[2]) for key, one in mixed.items()})
            total[start : start + block] += np.diff(outputs.reshape(-1, len(steps)))[:, arrival]
    base = output({key: one[None] for key, one in unknown.items()})
    return {BASE: base.repeat(count)} | dict(zip(names, total.T / (2 * orders), strict=True))


def _owners(layout: Layout) -> dict[str, list[str]]:
    """The column behind each position of each input."""
    owners = {
        key: [column.name for column in one.columns for _ in range(column.width)]
        for key, one in layout.row_inputs.items()
    }
    return owners | {PAST_IDS: [f.column for f in layout.past_fields for _ in range(f.width)]}


def _unknown(layout: Layout, inputs: Arrays) -> Arrays:
    """A row of new ids, which training has taught, with all else missing."""
    new = [
        field.start + (field.kind == "token" and not layout.spaces[space].hashed)
        for field, space in zip(layout.token_fields, layout.token_spaces, strict=True)
        for _ in range(field.width)
    ]
    empty = [field.start for field in layout.past_fields for _ in range(field.width)]
    blanks: dict[str, Any] = {
        "token_ids": new,
        PAST_IDS: empty,
        "token_hashes": 0,
        "item_weights": 1,
    }
    return {
        key: np.full(one.shape[1], blanks.get(key, np.nan), one.dtype)
        for key, one in inputs.items()
    }
