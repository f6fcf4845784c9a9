"""Evaluates a finished run's export on any split of a prepared folder."""

import os
from typing import Any

import tensorflow as tf

from schemas.errors import UserError, unknown
from schemas.files import storage
from schemas.format.manifest import SPLITS
from schemas.format.run import Run
from schemas.format.transform import load_saved_model
from schemas.terminal import quiet
from trainer.data import Batch, Data
from trainer.evaluation.predictions import predict


@quiet.quietly()
def evaluate(
    run: str | os.PathLike[str], data: str | os.PathLike[str], split: str = "test"
) -> dict[str, Any]:
    """The metrics of metrics.json, with `auc_interval` and `calibration` besides."""
    folder, prepared = storage.absolute(run), Data.open(os.fspath(data))
    if split not in SPLITS:
        raise UserError(unknown("split", split, SPLITS))
    if not prepared.manifest.rows[split]:
        filled = ", ".join(name for name in SPLITS if prepared.manifest.rows[name])
        raise UserError(f"{prepared.folder} has no {split} rows; --split can be {filled}")
    finished = Run.load(folder)
    id_map = prepared.ids_since(folder)
    prepared.check(split)
    model = load_saved_model(f"{folder}/{finished.export}")
    known = tf.constant(id_map.to_old)

    def logits(batch: Batch) -> tf.Tensor:
        """Tokens that --extend has added since the run are out of its vocabulary."""
        older = {"ids": tf.gather(known, batch["ids"])} if id_map.added else {}
        return model.encoded_logits(batch | older)

    scores = predict(logits, prepared, split)
    interval = scores.auc_interval() if scores.has_both_classes else None
    return scores.summary() | {"auc_interval": interval, "calibration": scores.calibration()}
