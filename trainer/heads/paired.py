"""Intervals for the difference between two models on the same rows.

To first order a metric is a sum of each row's influence. Two models' influences mostly cancel, row
by row, and what is left gives the variance. A group's rows are not independent, so they are added
up first, as a bootstrap of whole groups would do.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import stdtrit

from trainer.heads.metrics import Errors, Floats, Scores, entropy

LEVEL = 0.95


class Estimate(NamedTuple):
    value: float
    influences: NDArray[Any]


class Difference(NamedTuple):
    """A difference, and the ends of its interval."""

    value: float
    low: float
    high: float


def difference(one: Estimate, base: Estimate, groups: NDArray[np.int64] | None) -> Difference:
    """`one` less `base`. A row of group 0 stands alone."""
    influences, value = one.influences - base.influences, one.value - base.value
    if groups is not None:
        sums = np.bincount(pd.factorize(groups[groups != 0])[0], influences[groups != 0])
        influences = np.append(sums, influences[groups == 0])
    if (count := len(influences)) < 2:
        return Difference(value, -math.inf, math.inf)
    error = math.sqrt(influences @ influences * count / (count - 1))
    margin = float(stdtrit(count - 1, (1 + LEVEL) / 2)) * error
    return Difference(value, value - margin, value + margin)


def loss(scores: Scores | Errors) -> Estimate:
    return _mean(scores.row_losses, scores.weights)


def estimates(scores: Scores | Errors) -> dict[str, Estimate]:
    """The metrics that these rows have, by their keys in metrics.json."""
    if isinstance(scores, Errors):
        errors = scores.predictions - scores.labels
        squares = _mean(errors * errors, scores.weights)
        root = math.sqrt(squares.value)
        rmse = Estimate(root, squares.influences / (2 * root or 1))
        return {"rmse": rmse, "mae": _mean(np.abs(errors), scores.weights)}
    logloss = loss(scores)
    if not scores.has_both_classes:
        return {"logloss": logloss}
    rate, of_rate = _mean(scores.labels, scores.weights)
    ratio = logloss.value / entropy(rate)
    of_ratio = (logloss.influences - ratio * math.log((1 - rate) / rate) * of_rate) / entropy(rate)
    found = {
        "auc": _auc(scores),
        "logloss": logloss,
        "normalised_entropy": Estimate(ratio, of_ratio),
    }
    if groups := scores.by_group:
        means = {
            "group_auc": _mean(groups.aucs, groups.weights),
            "group_ndcg": _mean(groups.ndcgs, np.ones(len(groups.rows))),
        }
        for name, (value, of_groups) in means.items():
            found[name] = Estimate(value, np.bincount(groups.rows, of_groups, len(scores.labels)))
    return found


def _mean(values: NDArray[Any], weights: Floats) -> Estimate:
    shares = weights / weights.sum(dtype=float)
    mean = float(shares @ values)
    return Estimate(mean, shares * (values - mean))


def _auc(scores: Scores) -> Estimate:
    """DeLong's: a row's influence follows from the share of the other class that it is right on."""
    ranks, auc = np.unique(scores.logits, return_inverse=True)[1], scores.auc()
    influences = np.zeros(len(ranks))
    for own, order in (scores.labels, ranks), (~scores.labels, ranks.max() - ranks):
        rest = np.bincount(order, scores.weights * ~own)
        right = (np.cumsum(rest) - rest / 2)[order[own]] / rest.sum()
        influences[own] = scores.weights[own] * (right - auc) / scores.weights[own].sum(dtype=float)
    return Estimate(auc, influences)
