"""Evaluates a finished run's export on any split of a prepared folder."""

import os
from typing import Any

import tensorflow as tf

from schemas.format.manifest import Manifest
from schemas.format.run import Run, verified
from schemas.graph.transform import load_saved_model
from schemas.terminal import quiet
from trainer.data import Batch, Data
from trainer.evaluation.predictions import predict


@quiet.quietly()
def evaluate(
    run: str | os.PathLike[str], data: str | os.PathLike[str], split: str = "test"
) -> dict[str, Any]:
    """The metrics of metrics.json, with `auc_interval` and `calibration` besides."""
    folder, prepared = Run.locate(run), Data.open(os.fspath(data))
    prepared.require_rows(split)
    finished = Run.load(folder)
    id_map = prepared.ids_since(folder)
    prepared.check(split)
    trained_on = verified(f"{folder}/{finished.export}")
    model = load_saved_model(f"{folder}/{finished.export}")
    known = tf.constant(id_map.to_old)

    def logits(batch: Batch) -> tf.Tensor:
        """Tokens that --extend has added since the run are out of its vocabulary."""
        older = {"ids": tf.gather(known, batch["ids"])} if id_map.added else {}
        return model.encoded_logits(batch | older)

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
    training = {table.digest for table in trained_on.tables if table.rows and not table.split}
    ready_made = [table for table in evaluated.tables if table.split == split]
    tables = ready_made or [table for table in evaluated.tables if not table.split]
    return any(table.digest in training for table in tables)
