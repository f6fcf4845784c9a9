"""Exact metrics from every row's score, with sample weights."""

import dataclasses
import functools
import math
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from trainer.heads.groups import Groups, of_groups

Floats = NDArray[np.floating]

NORMAL_95 = 1.959964


@dataclasses.dataclass(frozen=True)
class Scores:
    """The logit, label and weight of each row, and its group if the schema has one."""

    logits: Floats
    labels: NDArray[np.bool_]
    weights: Floats
    groups: NDArray[np.int64] | None = None

    def subset(self, rows: Any) -> Self:
        return type(self)(self.logits[rows], self.labels[rows], self.weights[rows])

    @property
    def probabilities(self) -> Floats:
        return np.asarray(np.exp(-np.logaddexp(0, -self.logits)))

    @functools.cached_property
    def _ties(self) -> tuple[Floats, Floats]:
        """The weight of clicks and of other rows at each distinct score, from the highest down."""
        order = np.argsort(self.logits)[::-1]
        logits = self.logits[order]
        starts = np.flatnonzero(np.concatenate([[True], logits[1:] != logits[:-1]]))
        weights, labels = self.weights[order], self.labels[order]
        clicks, others = (
            np.add.reduceat(weights * y, starts, dtype=float) for y in (labels, ~labels)
        )
        return clicks, others

    @property
    def has_both_classes(self) -> bool:
        return bool(len(self.labels)) and all(side.sum() > 0 for side in self._ties)

    def auc(self) -> float:
        clicks, others = self._ties
        return float(others @ (np.cumsum(clicks) - clicks / 2) / clicks.sum() / others.sum())

    def auc_interval(self) -> tuple[float, float]:
        """A 95% interval by DeLong's method, with each class's effective number of rows."""
        clicks, others = self._ties
        auc, variance = self.auc(), 0.0
        for own, rest, label in (others, clicks, False), (clicks[::-1], others[::-1], True):
            placement = (np.cumsum(rest) - rest / 2) / rest.sum()
            weights = self.weights[self.labels == label].astype(float)
            effective_rows = weights.sum() ** 2 / (weights @ weights)
            spread = float(own @ (placement - auc) ** 2 / own.sum())
            variance += spread / max(float(effective_rows) - 1, 1)
        margin = NORMAL_95 * float(np.sqrt(variance))
        return max(auc - margin, 0.0), min(auc + margin, 1.0)

    def roc(self) -> tuple[Floats, Floats]:
        """The false and the true positive rate at each threshold."""
        clicks, others = (np.cumsum(np.append(0, side)) for side in self._ties)
        return others / others[-1], clicks / clicks[-1]

    def precision_recall(self) -> tuple[Floats, Floats]:
        clicks, others = (np.cumsum(side) for side in self._ties)
        return clicks / np.maximum(clicks + others, 1e-300), clicks / clicks[-1]

    def pr_auc(self) -> float:
        """Average precision."""
        precision, recall = self.precision_recall()
        return float(precision @ np.diff(recall, prepend=0))

    @property
    def row_losses(self) -> Floats:
        return np.logaddexp(0, np.where(self.labels, -self.logits, self.logits))

    def logloss(self) -> float:
        return _mean(self.row_losses, self.weights)

    def calibration(self, bins: int = 10) -> list[dict[str, float]]:
        """The mean prediction and mean label in bins of equally many rows."""
        parts = np.array_split(np.argsort(self.logits), bins)
        return [self.subset(rows)._means() for rows in parts if len(rows)]

    def normalised_entropy(self) -> float:
        """The log loss, over that of predicting these rows' own click rate (He et al., 2014)."""
        return self.logloss() / entropy(_mean(self.labels, self.weights))

    @functools.cached_property
    def by_group(self) -> Groups | None:
        return of_groups(self.logits, self.labels, self.weights, self.groups)

    def group_auc(self) -> float | None:
        """The mean of the AUCs of the groups that have both classes, by the groups' weight."""
        groups = self.by_group
        return None if groups is None else _mean(groups.aucs, groups.weights)

    def group_ndcg(self) -> float | None:
        """The plain mean of the same groups' NDCGs."""
        return None if self.by_group is None else float(self.by_group.ndcgs.mean())

    def _means(self) -> dict[str, float]:
        return _means(self.labels, self.probabilities, self.weights)

    def summary(self, detailed: bool = False) -> dict[str, Any]:
        """The metrics of metrics.json; if `detailed`, with the AUC's interval and calibration."""
        ranked = self.has_both_classes
        summary: dict[str, Any] = {
            "auc": self.auc() if ranked else None,
            "pr_auc": self.pr_auc() if ranked else None,
            "logloss": self.logloss(),
            "normalised_entropy": self.normalised_entropy() if ranked else None,
            "accuracy": _mean((self.logits > 0) == self.labels, self.weights),
            **self._means(),
        }
        if self.groups is not None:
            summary |= {"group_auc": self.group_auc(), "group_ndcg": self.group_ndcg()}
        if detailed:
            summary["auc_interval"] = self.auc_interval() if ranked else None
            summary["calibration"] = self.calibration()
        if not ranked:
            summary["note"] = "this split has only one class, so it has no AUC"
        return summary


@dataclasses.dataclass(frozen=True)
class Errors:
    """The prediction, label and weight of each row, for a number of this training `deviation`."""

    predictions: Floats
    labels: Floats
    weights: Floats
    deviation: float
    groups: NDArray[np.int64] | None = None

    @property
    def row_losses(self) -> Floats:
        """What training minimises: half the squared error of the z-score."""
        return ((self.predictions - self.labels) / self.deviation) ** 2 / 2

    def loss(self) -> float:
        return _mean(self.row_losses, self.weights)

    def summary(self) -> dict[str, Any]:
        """The metrics of metrics.json."""
        errors = self.predictions - self.labels
        return {
            "rmse": _mean(errors * errors, self.weights) ** 0.5,
            "mae": _mean(np.abs(errors), self.weights),
            **_means(self.labels, self.predictions, self.weights),
        }


def entropy(rate: float) -> float:
    return -rate * math.log(rate) - (1 - rate) * math.log1p(-rate)


def _mean(values: NDArray[Any], weights: Floats) -> float:
    total = weights.sum(dtype=float)
    return float((values * weights).sum(dtype=float) / total) if total else 0.0


def _means(labels: NDArray[Any], predictions: Floats, weights: Floats) -> dict[str, float]:
    label, prediction = _mean(labels, weights), _mean(predictions, weights)
    return {"rows": len(labels), "mean_label": label, "mean_prediction": prediction}
