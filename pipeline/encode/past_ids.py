"""Lays histories and sequences out in their slots."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline.columns.arrays import whole
from schemas.columns import Column
from schemas.format.layout import AGE_BUCKETS, Layout

Ids = NDArray[np.int32]


def age_buckets(ages: NDArray[Any]) -> NDArray[np.int8]:
    """0 for no age, and otherwise 1 + floor(log2(seconds)), from the float's exponent."""
    within = np.clip(ages.astype(np.float32), 1, 2.0 ** (AGE_BUCKETS - 1))
    return ((within.view(np.int32) >> 23) - 126).astype(np.int8) * ~np.isnan(within)


def past_ids(
    typed: Mapping[str, Any], rows: int, layout: Layout, ids_of: Callable[[Column], Ids]
) -> Ids:
    """[rows, past slots]. A row's own lists, which `ids_of` looks up, win over built ones."""
    fields = {field.name: field for field in layout.past_fields}
    blank = np.repeat([f.start for f in fields.values()], [f.width for f in fields.values()])
    ids = np.tile(blank.astype(np.int32), (rows, 1))

    def slots(column: Column) -> Ids:
        return ids[:, fields[column.name].slot - layout.first_past_slot :][:, : column.width]

    def start(column: Column) -> np.int32:
        """What ages count from. Items come as ids."""
        return np.int32(fields[column.name].start * (column.holds == "number"))

    for past in layout.pasts:
        first = past.columns[0]
        if first.ids_key in typed:
            lengths = np.asarray(whole(typed[first.ids_key]).value_lengths())
            for column in past.inputs:
                room = np.arange(column.width, dtype=np.int32) // (column.depth or 1)
                built = np.asarray(whole(typed[column.ids_key]).flatten())
                slots(column)[room < lengths[:, None]] = built + start(column)
        if first.key in typed:
            given = ids_of(first)[:, :1] != fields[first.name].start
            for column in past.columns:
                np.copyto(slots(column), ids_of(column), where=given)
            if past.timed:
                ages = np.asarray(whole(typed[past.ages.key]).flatten()).reshape(-1, first.items)
                np.copyto(slots(past.ages), age_buckets(ages) + start(past.ages), where=given)
    return ids


def past_lists(
    typed: Mapping[str, Any], rows: int, layout: Layout, ids_of: Callable[[Column], Ids]
) -> list[pa.ListArray]:
    """The same as a list for each field and row, without the padding."""
    fields = layout.past_fields
    if not any(past.columns[0].key in typed for past in layout.pasts):
        built = [whole(typed[column.ids_key]) for past in layout.pasts for column in past.inputs]
        return [
            _lists(
                one.value_lengths(),
                np.add(one.flatten(), field.start * (field.kind == "ages"), dtype=np.int32),
            )
            for field, one in zip(fields, built, strict=True)
        ]
    padded, lists = past_ids(typed, rows, layout, ids_of), []
    for field in fields:
        own = padded[:, field.slot - layout.first_past_slot :][:, : field.width]
        kept = np.logical_or.accumulate(own[:, ::-1] != field.start, axis=1)[:, ::-1]
        lists.append(_lists(kept.sum(axis=1), own[kept]))
    return lists


def _lists(lengths: Any, ids: Ids) -> pa.ListArray:
    return pa.ListArray.from_arrays(np.append(0, np.cumsum(lengths)).astype(np.int32), ids)
