"""Scores every row of a prepared split."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from trainer.data import Batch, Data
from trainer.evaluation.metrics import Scores
from trainer.training.team import Team

BATCH_ROWS = 2048


def predict(
    logits_of: Callable[[Batch], tf.Tensor], data: Data, split: str, team: Team | None = None
) -> Scores:
    """The scores of a split. Each worker of a team scores its share, and gets everyone's."""
    team = team or Team()
    tensors = data.manifest.layout.tensors
    kept = {"logits": "float32"} | {
        n: tensors[n].dtype for n in ("label", "weight", "group") if n in tensors
    }
    parts = {name: [np.zeros(0, dtype)] for name, dtype in kept.items()}
    with data.naming_damage():
        for batch in data.evaluation(split, BATCH_ROWS, team.worker):
            roles = {name: batch.pop(name) for name in kept if name in batch}
            for name, values in (roles | {"logits": logits_of(batch)}).items():
                parts[name].append(values.numpy().ravel())
    found = {name: team.gather(np.concatenate(parts.pop(name))) for name in kept}
    labels = found["label"] > 0
    weights = found.get("weight", np.ones(len(labels), np.float32))
    if split == "train":  # A negative that was kept stands for those that were not.
        weights = np.where(labels, weights, weights / data.manifest.settings.keep_negatives)
    return Scores(found["logits"], labels, weights, found.get("group"))
