"""Each column's share of missing, unknown and out-of-range cells, which shows drift at a glance."""

import operator
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from schemas.format.layout import PAST_IDS, Layout
from schemas.format.manifest import Range, Rates


class Tally(NamedTuple):
    """Counts of one column's cells."""

    cells: int
    missing: int
    tokens: int = 0
    oov: int = 0
    added: int = 0  # Tokens that --extend has just put in the vocabulary.
    numbers: int = 0
    outside: int = 0


Tallies = dict[str, Sequence[int]]  # As tasks hand them on, through JSON.


def tally(
    rows: dict[str, NDArray[Any]],
    layout: Layout,
    ranges: Sequence[Range],
    first_added: int | None = None,
    lists: Sequence[Any] = (),
) -> Tallies:
    """Counts from rows as `graph_inputs.row_inputs` lays them out, and any `past_lists`."""
    ids, fields = rows["token_ids"], layout.token_fields
    count, tallies = len(ids), list[Tallies]()
    starts = np.repeat([field.start for field in fields], [field.width for field in fields])
    missing, reserved = _count(ids == starts.astype(np.int32)), _count(ids < layout.reserved)
    added = _count(ids >= first_added) if first_added else 0 * missing
    for field, space in zip(fields, layout.token_spaces, strict=True):
        slots = slice(field.slot, field.slot + field.width)
        blank = int(missing[slots].sum())
        present = 0 if layout.spaces[space].hashed else count * field.width - blank
        oov = int(reserved[slots].sum()) - blank if present else 0
        new = int(added[slots].sum())
        tallies.append({field.column: Tally(count, int(missing[field.slot]), present, oov, new)})

    numbers = rows["numbers"]
    blanks, outside = _count(np.isnan(numbers)).tolist(), [0] * numbers.shape[1]
    if ranges:
        lows, highs = np.array([one or (np.inf, -np.inf) for one in ranges], np.float32).T
        outside = _count((numbers < lows) | (numbers > highs)).tolist()
    for (name, _), blank, beyond in zip(layout.raw_numbers, blanks, outside, strict=True):
        tallies.append(
            {name: Tally(count, blank, numbers=(count - blank) * bool(ranges), outside=beyond)}
        )
    blanks = _count(np.isnan(rows["seconds"])).tolist()
    for column, blank in zip(layout.row_inputs["seconds"].columns, blanks, strict=True):
        tallies.append({column.name: Tally(count, blank)})
    for at, field in enumerate(layout.past_fields):
        if field.name == field.column:
            empty = (
                np.asarray(lists[at].value_lengths()) == 0
                if lists
                else rows[PAST_IDS][:, field.slot - layout.first_past_slot] == field.start
            )
            tallies.append({field.name: Tally(count, int(empty.sum()))})
    return add(tallies)


def _count(mask: NDArray[np.bool_]) -> NDArray[np.int64]:
    """Column sums. NumPy is slow along short rows, so 255 long strips are added as bytes first."""
    strip, cells = len(mask) // 255, mask.view(np.uint8)
    strips = cells[: 255 * strip].reshape(255, strip, mask.shape[1]).sum(axis=0, dtype=np.uint8)
    return np.concatenate([strips, cells[255 * strip :]]).sum(axis=0, dtype=np.int64)


def add(tallies: Iterable[Tallies]) -> Tallies:
    totals: Tallies = {}
    for one in tallies:
        for name, counts in one.items():
            totals[name] = (
                list(map(operator.add, totals[name], counts)) if name in totals else counts
            )
    return totals


def combine(tallies: Iterable[Tallies]) -> dict[str, Rates]:
    totals = {name: Tally(*counts) for name, counts in add(tallies).items()}
    return {
        name: Rates(
            missing=one.missing / one.cells,
            oov=one.oov / one.tokens if one.tokens else None,
            added=one.added / max(1, one.tokens),
            outside=one.outside / one.numbers if one.numbers else None,
        )
        for name, one in totals.items()
        if one.cells
    }


def mostly_new(rates: dict[str, dict[str, Rates]]) -> list[str]:
    """A note on each column whose test rows, unlike its training rows, are mostly unknown."""
    return [
        f"{name} is new to the model in {rate.oov:.0%} of the test rows, and in {before:.0%} of "
        "the training rows"
        for name, rate in rates["test"].items()
        for before in [rates["train"][name].oov or 0]
        if (rate.oov or 0) > max(0.5, before + 0.2)
    ]
