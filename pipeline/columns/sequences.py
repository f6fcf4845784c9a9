"""Turns lists that run parallel into a record's slots: still lined up, and the newest first."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline.columns import lists, numerals, times
from pipeline.columns.arrays import any_per_row, as_mask, counting_up
from pipeline.columns.faults import Faults
from pipeline.columns.lists import Lengths
from schemas.columns import Column
from schemas.past import Past


def lined_up(
    raw: Mapping[str, Any], past: Past, now: Any, decimal: str | None, faults: Faults
) -> dict[str, pa.Array]:
    """The typed columns of a sequence, or of a history that is given. `now` is each row's time.

    A place is left out of all the lists if the first has no item there, or one from after `now`.
    """
    first = past.columns[0]
    items, lengths = lists.split(raw[past.name], first.separator, first.splits_items, first.missing)

    def beside(column: Column) -> pa.Array:
        """A list's item for each of the first list's. A row may leave the whole list blank."""
        cells = raw.get(column.name, pa.nulls(len(lengths), pa.string()))
        own, counts = lists.split(cells, column.separator, column.splits_items, column.missing)
        fits = counts == lengths
        reason = f"is not one item for each of {past.name}"
        faults.check(~fits & (counts > 0) & (lengths > 0), column.name, reason)
        source = np.full(len(items), -1)
        source[np.repeat(fits, lengths)] = np.flatnonzero(np.repeat(fits, counts))
        return _take(own, source)

    ages = np.full(len(items), np.nan)
    if past.times:
        ages = np.repeat(now, lengths) - times.parse(beside(past.times), past.times)
        reason = "has an item that is no time in the column's format; give another `format`"
        faults.check(any_per_row(np.isinf(ages), lengths), past.times.name, reason)
    elif past.timed:
        ages = numerals.numbers(beside(past.ages), past.ages, decimal).astype(float)
        faults.check(any_per_row(np.isinf(ages), lengths), past.ages.name, numerals.NOT_A_NUMBER)

    lead = lists.item_tokens(items, lengths, first, faults)
    present = as_mask(pc.not_equal(lead.dictionary, "")).take(lead.indices) & ~(ages < 0)
    source, typed = _newest(present, lengths, first), {}
    for column in past.columns:
        if column.depth:
            kept = _take(beside(column), source)
            slots = lists.token_list(kept, None, column.of_item, decimal, Faults())[column.key]
            typed[column.key] = pa.FixedSizeListArray.from_arrays(slots.values, column.width)
        else:
            own = (
                lead
                if column is first
                else lists.item_tokens(beside(column), lengths, column, faults)
            )
            typed[column.key] = lists.padded(own, source, column.items)
    if past.timed:
        kept = np.append(ages, np.nan).astype(np.float32).take(source)
        typed[past.ages.key] = pa.FixedSizeListArray.from_arrays(kept, first.items)
    return typed


def _take(items: pa.Array, source: Lengths) -> pa.Array:
    return items.take(pa.array(source, mask=source < 0))


def _newest(present: NDArray[np.bool_], lengths: Lengths, column: Column) -> Lengths:
    """Each slot's index among the items, with -1 for padding."""
    places = np.flatnonzero(present)
    ends = np.searchsorted(places, np.cumsum(lengths))
    counts = np.diff(ends, prepend=0)
    kept = np.minimum(counts, column.items)
    newest, step = (ends - 1, -1) if column.keeps_last else (ends - counts, 1)
    source = np.full((len(lengths), column.items), -1)
    filled = np.arange(column.items) < kept[:, None]
    source[filled] = places[np.repeat(newest, kept) + step * counting_up(kept)]
    return source.ravel()
