"""How well each group's rows are ranked."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]


class Groups(NamedTuple):
    """The groups that have both classes. `rows` has one row of each."""

    rows: NDArray[np.intp]
    weights: Floats
    aucs: Floats
    ndcgs: Floats


def of_groups(
    logits: Floats, labels: NDArray[np.bool_], weights: Floats, groups: NDArray[np.int64] | None
) -> Groups | None:
    """Tied rows share their places. NDCG takes every row that has any weight once."""
    if groups is None or not len(rows := np.flatnonzero((groups != 0) & (weights > 0))):
        return None
    rows = rows[np.lexsort((-logits[rows], groups[rows]))]
    logits, labels, weights = logits[rows], labels[rows], weights[rows].astype(float)
    new_group = np.append(True, groups[rows][1:] != groups[rows][:-1])
    ties = np.flatnonzero(new_group | np.append(True, logits[1:] != logits[:-1]))
    firsts, owners = np.flatnonzero(new_group), np.cumsum(new_group) - 1

    def by_tie(values: NDArray[Any]) -> Floats:
        return np.add.reduceat(values, ties, dtype=float)

    def by_group(of_ties: Floats) -> NDArray[Any]:
        return np.bincount(owners[ties], of_ties)

    clicks, others = by_tie(weights * labels), by_tie(weights * ~labels)
    above = np.cumsum(clicks) - clicks
    above = above - above[new_group[ties]][owners[ties]] + clicks / 2
    wins, clicks, others = map(by_group, (others * above, clicks, others))
    if not (mixed := (clicks > 0) & (others > 0)).any():
        return None

    places = np.arange(len(rows)) - firsts[owners]
    discounts = 1 / np.log2(2 + np.arange(places.max() + 1))
    gains = by_tie(labels) * by_tie(discounts[places]) / np.diff(ties, append=len(rows))
    ideal = np.cumsum(discounts)[by_group(by_tie(labels))[mixed].astype(int) - 1]
    aucs = wins[mixed] / (clicks * others)[mixed]
    return Groups(
        rows[firsts[mixed]], (clicks + others)[mixed], aucs, by_group(gains)[mixed] / ideal
    )
