"""Decides whether a new model is no worse than the live one, on rows that neither trained on."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from schemas.format.id_map import IdMap
from trainer.data import Batch, Data
from trainer.evaluation.exported import ExportedRun
from trainer.evaluation.predictions import scored_rows
from trainer.heads import paired
from trainer.heads.head import head_of
from trainer.heads.results import Results
from trainer.training.team import Team

Logits = Callable[[Batch], tf.Tensor]


class Check(NamedTuple):
    """One label's loss on some held-out rows, and its `change` from the live model's."""

    rows: str
    size: int
    label: str
    live: float
    change: paired.Difference
    tolerance: float

    @property
    def passed(self) -> bool:
        return self.change.low <= self.tolerance * self.live

    def __str__(self) -> str:
        value, low, high = self.change
        return (
            f"on {self.size:,} held-out rows of {self.rows}, the loss{self.label} goes from "
            f"{self.live:.4f} to {self.live + value:.4f} (95% interval: {low:+.4f} to {high:+.4f})"
        )


def checks(live: str, candidate: str, days: list[Data], tolerance: float) -> list[Check]:
    """`days` are the candidate's own, and then those before it, the newest first."""
    old, new = ExportedRun(live), ExportedRun(candidate)
    today, *recent = days
    found = [*_compared("the new files", [(today, old.on(today), new)], 0)]
    stale, earlier = np.zeros(today.manifest.table_rows, bool), []
    for later, day in zip(days, recent, strict=False):
        stale[IdMap.renewed(later.manifest, later.folder).ids] = True
        earlier.append((day, _hiding(stale, day, old), _hiding(stale, day, new)))
    return [*found, *_compared("recent files", earlier, tolerance)] if earlier else found


def _hiding(stale: np.ndarray, day: Data, model: Logits) -> Logits:
    """An id that has since gone to another token counts as out of vocabulary."""
    if not stale.any():
        return model
    hidden = tf.constant(stale)
    oov = [field.start + 1 for field in day.manifest.layout.fields for _ in range(field.width)]

    def logits(batch: Batch) -> tf.Tensor:
        ids = tf.where(tf.gather(hidden, batch["ids"]), tf.constant(oov, tf.int64), batch["ids"])
        return model(batch | {"ids": ids})

    return logits


def _compared(
    rows: str, days: list[tuple[Data, Logits, Logits]], tolerance: float
) -> Iterator[Check]:
    before = _results([(day, old) for day, old, _ in days])
    after = _results([(day, new) for day, _, new in days])
    for name, scores in before.overall.items():
        if scores.weights.sum():
            live, label = paired.loss(scores), f" of {name}" * (len(before.labels) > 1)
            change = paired.difference(paired.loss(after.overall[name]), live, scores.groups)
            yield Check(rows, len(scores.labels), label, live.value, change, tolerance)


def _results(days: list[tuple[Data, Logits]]) -> Results:
    parts = [scored_rows(logits, day, "valid", Team()) for day, logits in days]
    found = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return head_of(days[0][0].manifest).results(found.pop("logits"), found, "valid")
