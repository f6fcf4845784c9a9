"""The two forms of a TFRecord. Both hold the tensors of `Layout.tensors` in a tf.train.Example.

A `packed` record holds several rows: each feature is the little-endian bytes of a
[rows, width] tensor. An `example` record holds one row, as ordinary int64 and float lists.
"""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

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


def pack(tensors: dict[str, NDArray[Any]], edges: Iterable[int]) -> Iterator[bytes]:
    """A packed record of the rows between each two edges."""
    example = tf.train.Example()
    slots = {name: example.features.feature[name].bytes_list.value for name in tensors}
    for start, end in itertools.pairwise(edges):
        for name, slot in slots.items():
            slot[:] = [tensors[name][start:end].tobytes()]
        yield example.SerializeToString(deterministic=True)


def decode(records: tf.Tensor, layout: Layout, form: str) -> dict[str, tf.Tensor]:
    """The rows of a vector of records, as [rows, width] tensors."""
    tensors = layout.tensors
    if form == "example":
        parsed = tf.io.parse_example(records, feature_spec(layout))
        return {name: tf.cast(parsed[name], tensors[name].dtype) for name in tensors}
    packed = tf.io.parse_example(
        records, dict.fromkeys(tensors, tf.io.FixedLenFeature([], tf.string))
    )
    return {
        name: tf.reshape(tf.io.decode_raw(tf.strings.reduce_join(packed[name]), dtype), [-1, width])
        for name, (dtype, width) in tensors.items()
    }
