"""Encodes a chunk's rows with the fitted graph, and writes them as records."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import tensorflow as tf
from numpy.typing import NDArray
from tfx_bsl.coders.example_coder import RecordBatchToExamples

from pipeline.columns.typed import hashes
from pipeline.encode import drift, graph_inputs
from pipeline.encode.graph_inputs import Columns
from pipeline.encode.past_ids import past_ids, past_lists
from schemas.format.layout import PAST_IDS, Layout
from schemas.format.manifest import Range, Totals
from schemas.format.outcomes import Moments, negatives
from schemas.graph.transform import Transform, as_tensors
from schemas.schema import Schema

Tensors = dict[str, NDArray[Any]]


Rows = NDArray[np.intp]


class Encoder:
    """Encodes rows of one chunk, whose distinct tokens it looks up once."""

    def __init__(
        self, table: Columns, rows: int, transform: Transform, layout: Layout, packed: bool
    ) -> None:
        self._layout, self._roles = layout, _roles(table, layout.schema)
        self._encode = transform.encode_own if packed else transform.encode
        self._inputs = graph_inputs.row_inputs(
            table,
            rows,
            layout,
            lambda tokens: transform.lookup_joined(as_tensors(tokens)),
            past_lists if packed else past_ids,
        )
        self._lists: Any = self._inputs.pop(PAST_IDS, []) if packed else []

    def encode(
        self, rows: Rows, ranges: tuple[Range, ...], first_added: int | None
    ) -> tuple[Tensors, list[pa.ListArray], drift.Tallies]:
        """For packed records, histories come apart from the other tensors, as lists."""
        inputs = {name: values.take(rows, axis=0) for name, values in self._inputs.items()}
        encoded, lists = self._encode(as_tensors(inputs)), [one.take(rows) for one in self._lists]
        tensors = {name: np.asarray(tensor) for name, tensor in encoded.items()}
        tensors |= {name: values.take(rows, axis=0) for name, values in self._roles.items()}
        tally = drift.tally(inputs, self._layout, ranges, first_added, lists)
        return {name: tensors[name] for name in self._layout.tensors}, lists, tally

    def totals(self, rows: Rows, keep_negatives: float) -> Totals:
        """Of rows among which that share of the negatives is left."""
        labels, values = self._layout.schema.labels, self._roles["label"][rows].astype(float)
        given = self._roles.get("weight")
        weights = np.ones(len(rows)) if given is None else given[rows, 0].astype(float)
        clicked = (values[:, [one.binary for one in labels.values()]][:, :1] == 1).any(axis=1)
        unthinned = weights
        if keep_negatives < 1:
            unthinned = np.where(negatives(values, labels), weights / keep_negatives, weights)
        filled, counted = np.nan_to_num(values), unthinned[:, None] * ~np.isnan(values)
        sums = (one.sum(axis=0) for one in (counted, counted * filled, counted * filled * filled))
        return Totals(
            clicks=int(clicked.sum()),
            weight=weights.sum(),
            click_weight=weights[clicked].sum(),
            labels=[Moments(weight=w, total=t, squares=s) for w, t, s in zip(*sums, strict=True)],
        )


def _roles(table: Columns, schema: Schema) -> Tensors:
    tensors: Tensors = {"label": graph_inputs.labels(table, schema)}
    if "weight" in table:
        tensors["weight"] = graph_inputs.floats(table["weight"])
    if "group" in table:
        text, indices = graph_inputs.token_column(table["group"])
        tensors["group"] = hashes(text)[indices]
    return tensors


def as_examples(tensors: Tensors) -> Iterable[bytes]:
    columns = {
        name: pa.LargeListArray.from_arrays(
            np.arange(0, tensor.size + 1, tensor.shape[1]),
            tensor.ravel().astype(np.int64 if tensor.dtype.kind == "i" else np.float32),
        )
        for name, tensor in tensors.items()
    }
    return list(RecordBatchToExamples(pa.record_batch(columns)))


def write_records(path: str, serialized: Iterable[bytes]) -> None:
    try:
        with tf.io.TFRecordWriter(path) as writer:
            for record in serialized:
                writer.write(record)
    except tf.errors.OpError as error:
        raise OSError(error.message.rpartition("; ")[2]) from None
