"""Finds columns that give the label away, as those that are filled in after a click do."""

import numpy as np
from numpy.typing import NDArray

from pipeline.drafting import names
from pipeline.drafting.sampled import Sampled

GIVEN_AWAY, SUSPECT = 0.97, 0.6
FEWEST_ROWS = 5  # Of each class, for an AUC that means anything.
BY_CHANCE = 1e-4
FEW_STATES = 12


def reason(column: Sampled, numbers: NDArray[np.float64]) -> str | None:
    """`numbers` are the column's distinct values as numbers, where they are."""
    clicked = column.clicked
    values = np.full(len(clicked), len(column.text))  # Missing is one more value.
    values[column.present] = column.indices
    rows, clicks = np.bincount(values), np.bincount(values, clicked)
    if min(clicked.sum(), (~clicked).sum()) >= FEWEST_ROWS:
        others = (clicks[values] - clicked) / np.maximum(rows[values] - 1, 1)
        scores = [np.where(rows[values] > 1, others, clicked.mean())]
        if np.isfinite(numbers).any():
            sizes = np.append(np.where(np.isfinite(numbers), numbers, -np.inf), -np.inf)[values]
            scores += [sizes, -sizes]
        if (best := max(auc(one, clicked) for one in scores)) >= GIVEN_AWAY:
            return f"it gives the label away, with an AUC of {best:.2f}"
        if names.is_outcome(column.name) and best > SUSPECT:
            return f"it seems to be measured after the click, and has an AUC of {best:.2f}"
    if _marks(values != (rows - clicks).argmax(), clicked):
        return "it gives the label away, being set only on clicked rows"
    # One user may click on everything, but one of a few states that does so follows the click.
    states = np.flatnonzero((clicks >= 0.995 * rows) & (clicks > 0.05 * clicked.sum()))
    few = len(column.text) <= FEW_STATES and not names.is_entity(column.name)
    if few and any(_marks(values == state, clicked) for state in states):
        return "it gives the label away, having a value that only clicked rows have"
    if _marks(column.present, ~clicked) and column.present[~clicked].mean() > 0.2:
        return "it gives the label away, being set only on rows without a click"
    return None


def _marks(is_set: NDArray[np.bool_], outcome: NDArray[np.bool_]) -> bool:
    """Whether all but a few stray rows that are set have the outcome, and not by chance."""
    if not is_set.any() or outcome.all() or not outcome.any():
        return False
    pure = (
        outcome[is_set].mean() >= 0.95 and is_set[~outcome].mean() <= 0.02 * is_set[outcome].mean()
    )
    return bool(pure and outcome.mean() ** (is_set & outcome).sum() < BY_CHANCE)


def auc(scores: NDArray[np.floating], clicked: NDArray[np.bool_]) -> float:
    others = np.sort(scores[~clicked])
    below = np.searchsorted(others, scores[clicked]) + np.searchsorted(
        others, scores[clicked], "right"
    )
    return float(below.sum() / 2 / max(1, len(others) * clicked.sum()))
