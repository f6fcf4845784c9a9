"""Metrics for segments of a sample, in the categorical columns that matter most."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import tensorflow as tf

from schemas.format import vocabulary
from schemas.format.manifest import VOCABULARY_FILE
from trainer.data import Batch, Data
from trainer.evaluation import segments
from trainer.evaluation.predictions import BATCH_ROWS
from trainer.heads.head import TARGETS, head_of

MOST_BATCHES, MOST_COLUMNS, FEWEST_ROWS = 16, 6, 30


def measure(
    logits: Callable[[Batch], tf.Tensor], data: Data, split: str, columns: Iterable[str]
) -> dict[str, dict[str, Any]]:
    """The metrics of "all" the sample, and of its segments. `columns` are in order of interest."""
    layout, head = data.manifest.layout, head_of(data.manifest)
    single = {field.name: field for field in layout.of_kind("token")}
    fields, parts = [single[name] for name in columns if name in single][:MOST_COLUMNS], []
    if not fields:
        return {}
    for batch in data.evaluation(split, BATCH_ROWS).take(MOST_BATCHES):
        targets = {name: batch.pop(name) for name in TARGETS if name in batch}
        ids = batch["ids"].numpy()[:, [field.slot for field in fields]]
        parts.append(targets | {"logits": logits(batch), "ids": ids})
    sample = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    masks = {"all": np.ones(len(sample["ids"]), bool)}
    tokens = vocabulary.tokens(f"{data.folder}/{VOCABULARY_FILE}", layout, sample["ids"])
    for field, ids in zip(fields, sample["ids"].T, strict=True):
        masks |= segments.by_novelty(ids, field, layout)
        distinct, codes = np.unique(ids, return_inverse=True)
        if len(distinct) <= segments.MOST_VALUES:
            values = [tokens.get(one, "") for one in distinct.tolist()]
            named = (ids >= layout.reserved) | (ids == field.start)
            found = segments.by_value(field.name, codes, values)
            masks |= {name: mask for name, mask in found if named[mask].all()}

    def metrics(rows: segments.Mask) -> dict[str, Any]:
        own = {name: values[rows] for name, values in sample.items()}
        return head.results(own["logits"], own, split).summary(bool(layout.schema.named_labels))

    return {
        name: metrics(mask)
        for name, mask in masks.items()
        if name == "all" or FEWEST_ROWS <= mask.sum() < len(mask)
    }
