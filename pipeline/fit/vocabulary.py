"""Ranks counted tokens into the vocabulary file, in the order that tft.vocabulary gives."""

import re
import uuid
from collections.abc import Sequence
from typing import Any

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf
import tensorflow_transform.beam as tft_beam
from numpy.typing import NDArray

from pipeline.columns.arrays import text_buffers
from pipeline.runners.scratch import Scratch
from schemas.files import storage
from schemas.format.layout import Layout
from schemas.format.manifest import VOCABULARY
from schemas.format.vocabulary import ESCAPES

PLACEHOLDER = b"(no token)"
COUNTED_KEYS = pa.schema({"key": pa.binary(), "space": pa.int32(), "count": pa.int64()})


class RankTokens(tft_beam.experimental.PTransformAnalyzer):
    """The vocabulary analyzer. tft.vocabulary passes each token through Beam, five times slower."""

    def __init__(self, layout: Layout, batches: int) -> None:
        super().__init__()
        self._batches = batches
        self._limits = [space.max_size if space.learned else None for space in layout.spaces]

    def expand(self, batches: beam.PCollection[Any]) -> beam.PCollection[str]:
        names = beam.pvalue.AsList(batches | beam.Map(self._save))
        return batches.pipeline | beam.Create([None]) | beam.Map(self._write, names)

    def _save(self, batch: tuple[NDArray[Any], ...]) -> str:
        """The name of a file with a batch's tokens, or an empty one if it has none."""
        if not len(counted := counted_keys(*batch)):
            return ""
        Scratch(self.base_temp_dir).save(name := uuid.uuid4().hex, counted)
        return name

    def _write(self, _: None, names: list[str]) -> str:
        if len(names) != self._batches:
            raise RuntimeError(f"the runner delivered {len(names)} of {self._batches} batches")
        load = Scratch(self.base_temp_dir).load
        tables = storage.each(self.base_temp_dir, load, filter(None, names))
        ranked = rank(pa.concat_tables([COUNTED_KEYS.empty_table(), *tables]), self._limits)
        path = f"{self.base_temp_dir}/{uuid.uuid4().hex}/{VOCABULARY}"
        storage.write(path, PLACEHOLDER + b"\n" + as_lines(ranked["key"]))
        return path


def escape(keys: tf.Tensor) -> tf.Tensor:
    """Keys as lines of the file."""

    def escaped() -> tf.Tensor:
        result = keys
        for sign, written in ESCAPES.items():
            result = tf.strings.regex_replace(result, re.escape(sign), re.escape(written))
        return result

    plain = tf.strings.regex_full_match(tf.strings.reduce_join(keys), r"[^\\\n\r]*")
    return tf.cond(plain, lambda: keys, escaped)


def counted_keys(keys: NDArray[Any], spaces: NDArray[Any], counts: NDArray[Any]) -> pa.Table:
    seen = counts > 0
    columns = [pa.array(keys[seen], pa.binary()), spaces[seen].astype(np.int32), counts[seen]]
    return pa.table(columns, schema=COUNTED_KEYS)


def rank(
    counted: pa.Table, limits: Sequence[int | None], by: Sequence[str] = ("count",)
) -> pa.Table:
    """Each vocabulary's commonest tokens first, up to its limit; ties go in descending order."""
    order = [("space", "ascending"), *((name, "descending") for name in [*by, "key"])]
    ranked = counted.sort_by(order)
    spaces = np.asarray(ranked["space"])
    places = np.arange(len(spaces)) - np.searchsorted(spaces, np.arange(len(limits)))[spaces]
    room = np.array([len(spaces) if limit is None else limit for limit in limits], np.int64)
    return ranked.filter(places < room[spaces])


def as_lines(keys: pa.ChunkedArray) -> bytes:
    ended = pc.binary_join_element_wise(keys, b"", b"\n")
    return b"".join(text_buffers(part)[1].tobytes() for part in ended.chunks if len(part))


def columns_of(spaces: NDArray[Any], layout: Layout) -> NDArray[np.int32]:
    """A token column that uses each of these vocabularies."""
    return np.unique(layout.token_spaces, return_index=True)[1].astype(np.int32)[spaces]
