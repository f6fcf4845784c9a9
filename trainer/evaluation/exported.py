"""Evaluates a finished run's export on any split of a prepared folder."""

import os
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from schemas.format.manifest import Manifest
from schemas.format.run import Run, verified
from schemas.graph.transform import load_saved_model
from schemas.terminal import quiet
from trainer.data import Batch, Data
from trainer.evaluation.predictions import predict


class ExportedRun:
    """A finished run's logits, for records with the ids that it was trained with."""

    def __init__(self, folder: str) -> None:
        self._folder, export = folder, f"{folder}/{Run.load(folder).export}"
        verified(export)
        self._model = load_saved_model(export)

    def __call__(self, batch: Batch) -> tf.Tensor:
        return self._model.encoded_logits(batch)

    def on(self, data: Data) -> Callable[[Batch], tf.Tensor]:
        """For a later folder's records. The tokens added since are out of the run's vocabulary."""
        id_map = data.ids_since(self._folder)
        if not len(id_map.ids):
            return self
        known = tf.constant(id_map.to_old)
        return lambda batch: self(batch | {"ids": tf.gather(known, batch["ids"])})


@quiet.quietly()
def evaluate(
    run: str | os.PathLike[str], data: str | os.PathLike[str], split: str = "test"
) -> dict[str, Any]:
    """The metrics of metrics.json, with `auc_interval` and `calibration` besides."""
    folder, prepared = Run.locate(run), Data.open(os.fspath(data))
    prepared.require_rows(split)
    prepared.check(split)
    logits, trained_on = ExportedRun(folder).on(prepared), Run.load(folder).data(folder)
    named = bool(prepared.manifest.log_schema.named_labels)
    metrics = predict(logits, prepared, split).summary(named, detailed=True)
    if _may_have_trained(trained_on, prepared.manifest, split):
        seen = "the run has trained on these rows, or on some of them, so they flatter it"
        metrics["note"] = "; ".join([*filter(None, [metrics.get("note")]), seen])
    return metrics


def _may_have_trained(trained_on: Manifest, evaluated: Manifest, split: str) -> bool:
    def divided(one: Manifest) -> object:
        tables = [(table.digest, table.split) for table in one.tables]
        return tables or one.data_id, one.settings.split, one.settings.seed, one.log_schema.time

    if divided(trained_on) == divided(evaluated):
        return split == "train"
    training = set(trained_on.training_tables)
    ready_made = [table for table in evaluated.tables if table.split == split]
    tables = ready_made or [table for table in evaluated.tables if not table.split]
    return any(table.digest in training for table in tables)
