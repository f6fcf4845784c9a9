"""Exact metrics from every row's score, with sample weights."""

import dataclasses
import functools
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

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
            variance += own @ (placement - auc) ** 2 / own.sum() / max(effective_rows - 1, 1)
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

    def logloss(self) -> float:
        return _mean(
            np.logaddexp(0, np.where(self.labels, -self.logits, self.logits)), self.weights
        )

    def calibration(self, bins: int = 10) -> list[dict[str, float]]:
        """The mean prediction and mean label in bins of equally many rows."""
        parts = np.array_split(np.argsort(self.logits), bins)
        return [self.subset(rows)._means() for rows in parts if len(rows)]

    def group_auc(self) -> float | None:
        """The mean of the AUCs of the groups that have both classes, by the groups' weight."""
        if self.groups is None or not len(rows := np.flatnonzero(self.groups)):  # 0 is no group.
            return None
        rows = rows[np.lexsort((self.logits[rows], self.groups[rows]))]
        logits, groups = self.logits[rows], self.groups[rows]
        new_group = np.concatenate([[True], groups[1:] != groups[:-1]])
        ties = np.flatnonzero(new_group | np.concatenate([[True], logits[1:] != logits[:-1]]))
        weights, labels = self.weights[rows].astype(float), self.labels[rows]
        clicks, others = (np.add.reduceat(weights * y, ties) for y in (labels, ~labels))
        group = np.cumsum(new_group[ties]) - 1
        below = np.cumsum(others) - others
        below = below - below[new_group[ties]][group] + others / 2
        wins, clicks, others = (np.bincount(group, one) for one in (clicks * below, clicks, others))
        if not (mixed := (clicks > 0) & (others > 0)).any():
            return None
        aucs = wins[mixed] / (clicks * others)[mixed]
        return float(np.average(aucs, weights=(clicks + others)[mixed]))

    def _means(self) -> dict[str, float]:
        return _means(self.labels, self.probabilities, self.weights)

    def summary(self, detailed: bool = False) -> dict[str, Any]:
        """The metrics of metrics.json; if `detailed`, with the AUC's interval and calibration."""
        ranked = self.has_both_classes
        summary: dict[str, Any] = {
            "auc": self.auc() if ranked else None,
            "pr_auc": self.pr_auc() if ranked else None,
            "logloss": self.logloss(),
            "accuracy": _mean((self.logits > 0) == self.labels, self.weights),
            **self._means(),
        }
        if self.groups is not None:
            summary["group_auc"] = self.group_auc()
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

    def loss(self) -> float:
        """What training minimises: half the squared error of the z-score."""
        errors = (self.predictions - self.labels) / self.deviation
        return _mean(errors * errors, self.weights) / 2

    def summary(self) -> dict[str, Any]:
        """The metrics of metrics.json."""
        errors = self.predictions - self.labels
        return {
            "rmse": _mean(errors * errors, self.weights) ** 0.5,
            "mae": _mean(np.abs(errors), self.weights),
            **_means(self.labels, self.predictions, self.weights),
        }


def _mean(values: NDArray[Any], weights: Floats) -> float:
    total = weights.sum(dtype=float)
    return float((values * weights).sum(dtype=float) / total) if total else 0.0


def _means(labels: NDArray[Any], predictions: Floats, weights: Floats) -> dict[str, float]:
    label, prediction = _mean(labels, weights), _mean(predictions, weights)
    return {"rows": len(labels), "mean_label": label, "mean_prediction": prediction}
