"""How a model did on a split, in every label."""

import dataclasses
import statistics
from typing import Any

from schemas.labels import Label
from trainer.heads.metrics import Errors, Scores


@dataclasses.dataclass(frozen=True)
class Results:
    """Each label's scores on the rows that have it, and on those that have the label before it."""

    labels: dict[str, Label]
    overall: dict[str, Scores | Errors]
    after: dict[str, Scores]

    @property
    def ranked(self) -> dict[str, Scores]:
        """The binary labels that have both classes here."""
        binary = {name: one for name, one in self.overall.items() if isinstance(one, Scores)}
        return {name: one for name, one in binary.items() if one.has_both_classes}

    def loss(self) -> float:
        """The labels' losses by their weights. For one binary label, that is its log loss."""
        return sum(
            self.labels[name].weight * (one.logloss() if isinstance(one, Scores) else one.loss())
            for name, one in self.overall.items()
        )

    def auc(self) -> float | None:
        """The mean of the labels' AUCs, by their weights."""
        if not (ranked := self.ranked):
            return None
        weights = [self.labels[name].weight for name in ranked]
        return statistics.fmean([one.auc() for one in ranked.values()], weights)

    def summary(self, named: bool, detailed: bool = False) -> dict[str, Any]:
        """The first label's metrics and, if the labels are `named`, each one's under `labels`."""
        each = {
            name: one.summary(detailed) if isinstance(one, Scores) else one.summary()
            for name, one in self.overall.items()
        }
        first = dict(next(iter(each.values())))
        for name, one in self.after.items():
            each[name]["after"] = {"label": self.labels[name].after} | one.summary(detailed)
        return first | {"labels": each} if named else first
