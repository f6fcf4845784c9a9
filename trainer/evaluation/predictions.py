"""Scores every row of a prepared split."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from trainer.data import Batch, Data
from trainer.heads.head import TARGETS, head_of
from trainer.heads.results import Results
from trainer.training.team import Team

BATCH_ROWS = 2048


def predict(
    logits_of: Callable[[Batch], tf.Tensor], data: Data, split: str, team: Team | None = None
) -> Results:
    """The scores of a split. Each worker of a team scores its share, and gets everyone's."""
    found = scored_rows(logits_of, data, split, team or Team())
    return head_of(data.manifest).results(found.pop("logits"), found, data.stored_as(split))


def scored_rows(
    logits_of: Callable[[Batch], tf.Tensor], data: Data, split: str, team: Team
) -> dict[str, NDArray[Any]]:
    """The rows' `logits` and targets, each end to end."""
    tensors = data.manifest.layout.tensors
    dtypes = {"logits": "float32"} | {n: tensors[n].dtype for n in TARGETS if n in tensors}
    parts = {name: [np.zeros(0, dtype)] for name, dtype in dtypes.items()}
    with data.naming_damage():
        for batch in data.evaluation(split, BATCH_ROWS, team.worker):
            targets = {name: batch.pop(name) for name in TARGETS if name in batch}
            for name, values in (targets | {"logits": logits_of(batch)}).items():
                parts[name].append(values.numpy().ravel())
    found = {name: team.gather(np.concatenate(parts.pop(name))) for name in dtypes}
    if not np.isfinite(found["logits"]).all():
        raise FloatingPointError("some predictions are not finite")
    return found
