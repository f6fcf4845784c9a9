"""A prepared folder as a tf.data.Dataset, for a model that beamctr does not train."""

import os

import tensorflow as tf

from schemas.errors import UserError
from trainer.data import Data, widened


def dataset(
    data: str | os.PathLike[str],
    split: str = "train",
    *,
    batch_size: int = 1024,
    shuffle: bool | None = None,
    seed: int = 0,
) -> tf.data.Dataset:
    """Each row of a split once, in batches that hold the records' tensors by name.

    By default only the training rows are shuffled, and in another order on each pass.
    """
    if batch_size < 1:
        raise UserError(f"batch_size must be at least 1, not {batch_size}")
    prepared = Data.open(os.fspath(data))
    prepared.require_rows(split)
    prepared.check(split)
    if not (split == "train" if shuffle is None else shuffle):
        return prepared.evaluation(split, batch_size)
    numbers = tf.data.Dataset.random(seed, rerandomize_each_iteration=True).take(1)
    rows = numbers.flat_map(prepared.shuffling(split, seed))
    return rows.rebatch(batch_size).map(widened).prefetch(2)
