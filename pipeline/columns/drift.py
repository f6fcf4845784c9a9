"""Each column's share of missing and out-of-vocabulary cells, which shows drift at a glance."""

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from schemas.format.layout import Layout
from schemas.format.manifest import Rates

# Per column: cells, missing cells, tokens, tokens out of vocabulary, and tokens just added to it.
Tallies = dict[str, list[int]]


def tally(
    cells: dict[str, NDArray[Any]], layout: Layout, first_added: int | None = None
) -> Tallies:
    """Counts from rows as `graph_inputs.row_inputs` lays them out."""
    ids = cells["token_ids"]
    rows, tallies = len(ids), {}
    starts = np.repeat(
        [f.start for f in layout.token_fields], [f.width for f in layout.token_fields]
    )
    missing, reserved = _count(ids == starts.astype(np.int32)), _count(ids < layout.reserved)
    added = _count(ids >= first_added) if first_added else 0 * missing
    for field, space in zip(layout.token_fields, layout.token_spaces, strict=True):
        slots = slice(field.slot, field.slot + field.width)
        blank = int(missing[slots].sum())
        present = 0 if layout.spaces[space].hashed else rows * field.width - blank
        oov = int(reserved[slots].sum()) - blank if present else 0
        new = int(added[slots].sum())
        tallies[field.column] = [rows, int(missing[field.slot]), present, oov, new]
    others = layout.row_inputs["numbers"].columns + layout.row_inputs["seconds"].columns
    names = [column.name for column in others for _ in range(column.width)]
    absent = [*_count(np.isnan(cells["numbers"])), *_count(np.isnan(cells["seconds"]))]
    for name, count in zip(names, absent, strict=True):
        seen, blank, *_ = tallies.get(name, [0, 0])
        tallies[name] = [seen + rows, blank + int(count), 0, 0, 0]
    return tallies


def _count(mask: NDArray[np.bool_]) -> NDArray[np.int64]:
    """Column sums. NumPy is slow along short rows, so 255 long strips are added as bytes first."""
    strip, cells = len(mask) // 255, mask.view(np.uint8)
    strips = cells[: 255 * strip].reshape(255, strip, mask.shape[1]).sum(axis=0, dtype=np.uint8)
    return np.concatenate([strips, cells[255 * strip :]]).sum(axis=0, dtype=np.int64)


def add(tallies: Iterable[Tallies]) -> Tallies:
    totals: Tallies = {}
    for one in tallies:
        for name, counts in one.items():
            totals[name] = list(map(operator.add, totals.get(name, [0] * len(counts)), counts))
    return totals


def combine(tallies: Iterable[Tallies]) -> dict[str, Rates]:
    return {
        name: Rates(
            missing=missing / cells,
            oov=oov / present if present else None,
            added=added / max(1, present),
        )
        for name, (cells, missing, present, oov, added) in add(tallies).items()
        if cells
    }
