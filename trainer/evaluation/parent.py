"""How the run that a warm start continues does on the new rows, and the runs before it."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from schemas.format.manifest import SPLITS, Manifest
from schemas.format.run import Ancestor, Run
from trainer.data import Batch, Data
from trainer.evaluation.exported import ExportedRun
from trainer.evaluation.predictions import predict

MOST_ANCESTORS, MOST_INPUTS = 30, 3


class Parent:
    """It has not seen the new training rows, so they test it even where none are held out."""

    def __init__(self, folder: str, data: Data) -> None:
        self._folder, self._data = folder, data
        self.logits: Callable[[Batch], tf.Tensor] = ExportedRun(folder).on(data)
        self._run = Run.load(folder)
        self._trained_on = self._run.data(folder)
        self.tables = self._trained_on.training_tables
        self.scores = {one: predict(self.logits, data, one) for one in SPLITS if data.rows(one)}
        named = bool(data.manifest.log_schema.named_labels)
        self.metrics = {split: one.summary(named) for split, one in self.scores.items()}

    def lineage(self, child: str) -> tuple[Ancestor, ...]:
        earlier = self._run.lineage or [_ancestor(self._folder, self._trained_on, None)]
        own = _ancestor(child, self._data.manifest, self.metrics["train"])
        return (own, *earlier)[:MOST_ANCESTORS]


def _ancestor(run: str, data: Manifest, before: dict[str, Any] | None) -> Ancestor:
    inputs, more = data.inputs[:MOST_INPUTS], len(data.inputs[MOST_INPUTS:])
    return Ancestor(
        run=run, inputs=inputs, more_inputs=more, rows=data.rows["train"], before=before
    )
