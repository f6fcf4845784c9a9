"""The two forms of a TFRecord. Both hold the tensors of `Layout.tensors` in a tf.train.Example.

A `packed` record holds several rows: each feature is the little-endian bytes of a
[rows, width] tensor. An `example` record holds one row, as ordinary int64 and float lists.

Histories and sequences are mostly padding, so a packed record leaves them out of `ids`. For each
of their fields it has the rows' `lengths/N` and their `items/N` end to end, both as int32.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf
from numpy.typing import NDArray

from schemas.format.layout import Layout

RECORD_ROWS = 256


def feature_spec(layout: Layout) -> dict[str, tf.io.FixedLenFeature]:
    """What parses an `example` record."""
    return {
        name: tf.io.FixedLenFeature([width], tf.float32 if dtype == "float32" else tf.int64)
        for name, (dtype, width) in layout.tensors.items()
    }


def pack(
    tensors: dict[str, NDArray[Any]], lists: Sequence[pa.ListArray], edges: Iterable[int]
) -> Iterator[bytes]:
    """A packed record of the rows between each two edges. `lists` are the past fields' ids."""
    example, ends = tf.train.Example(), {}
    for at, one in enumerate(lists):
        ends[f"items/{at}"] = offsets = np.asarray(one.offsets)
        tensors = tensors | {
            f"lengths/{at}": np.diff(offsets),
            f"items/{at}": np.asarray(one.values),
        }
    slots = {name: example.features.feature[name].bytes_list.value for name in tensors}
    for rows in itertools.pairwise(edges):
        for name, slot in slots.items():
            start, end = ends[name][list(rows)] if name in ends else rows
            slot[:] = [tensors[name][start:end].tobytes()]
        yield example.SerializeToString(deterministic=True)


def decode(records: tf.Tensor, layout: Layout, form: str) -> dict[str, tf.Tensor]:
    """The rows of a vector of records, as [rows, width] tensors."""
    tensors = layout.tensors
    if form == "example":
        parsed = tf.io.parse_example(records, feature_spec(layout))
        return {name: tf.cast(parsed[name], tensors[name].dtype) for name in tensors}
    pasts = layout.past_fields
    names = [
        *tensors,
        *(f"{kind}/{at}" for at in range(len(pasts)) for kind in ("lengths", "items")),
    ]
    packed = tf.io.parse_example(
        records, dict.fromkeys(names, tf.io.FixedLenFeature([], tf.string))
    )

    def values(name: str, dtype: str = "int32") -> tf.Tensor:
        return tf.io.decode_raw(tf.strings.reduce_join(packed[name]), dtype)

    rows = {
        name: tf.reshape(
            values(name, dtype), [-1, layout.first_past_slot if name == "ids" else width]
        )
        for name, (dtype, width) in tensors.items()
    }
    padded = [
        tf.RaggedTensor.from_row_lengths(
            values(f"items/{at}"), values(f"lengths/{at}"), validate=False
        ).to_tensor(field.start, shape=[None, field.width])
        for at, field in enumerate(pasts)
    ]
    return rows | ({"ids": tf.concat([rows["ids"], *padded], axis=1)} if pasts else {})
