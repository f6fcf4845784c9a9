"""Counts the training rows' tokens and numbers in Arrow, for tf.Transform to decide on."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline.columns import tokens
from pipeline.columns.arrays import as_mask, whole
from pipeline.encode import graph_inputs
from pipeline.encode.graph_inputs import Columns
from schemas.format.layout import Layout

TOKEN_COUNTS = pa.schema({"space": pa.int16(), "token": pa.string(), "count": pa.int64()})
VALUE_COUNTS = pa.schema({"source": pa.int32(), "value": pa.float32(), "count": pa.int64()})


def count_tokens(table: Columns, training: NDArray[np.bool_], layout: Layout) -> pa.Table:
    """How often each token of each learned vocabulary occurs in the training rows."""
    counted = [TOKEN_COUNTS.empty_table()]
    rows = slice(None) if training.all() else np.flatnonzero(training)
    for field in graph_inputs.token_fields(table, layout):
        if layout.spaces[space := layout.token_spaces[field.source]].learned:
            text, indices = graph_inputs.token_column(table[f"token/{field.name}"])
            counts = np.bincount(indices[rows].ravel(), minlength=len(text))
            counted.append(_counted(space, text, counts, minimum=1))
    return pa.concat_tables(counted)


def count_numbers(table: Columns, training: NDArray[np.bool_], layout: Layout) -> pa.Table:
    """The distinct values of each number in the training rows, NaN among them, with counts."""
    counted = [VALUE_COUNTS.empty_table()]
    rows = slice(None) if training.all() else np.flatnonzero(training)
    for source, column in enumerate(graph_inputs.raw_numbers(table, layout)):
        values, counts = np.unique(column[rows], return_counts=True)
        columns = [np.full(len(values), source, np.int32), values, counts]
        counted.append(pa.table(columns, schema=VALUE_COUNTS))
    return pa.concat_tables(counted)


def frequent(counts: pa.Table, layout: Layout) -> pa.Table:
    """Adds counts up, and keeps the tokens that reach their vocabulary's minimum."""
    merged, kept = counts.combine_chunks(), [TOKEN_COUNTS.empty_table()]
    spaces = np.asarray(merged["space"])
    order = np.argsort(spaces, kind="stable")
    # One small hash table after another is much quicker than one for all the vocabularies.
    for space, rows in enumerate(np.split(order, np.cumsum(np.bincount(spaces))[:-1])):
        if len(rows):
            encoded = pc.dictionary_encode(whole(merged["token"]).take(rows))
            totals = np.bincount(encoded.indices, np.asarray(merged["count"])[rows])
            kept.append(_counted(space, encoded.dictionary, totals, layout.spaces[space].min_count))
    return pa.concat_tables(kept)


def _counted(space: int, text: pa.Array, counts: NDArray[Any], minimum: int) -> pa.Table:
    kept = (counts >= minimum) & as_mask(pc.not_equal(text, tokens.EMPTY))
    columns = [
        np.full(kept.sum(), space, np.int16),
        text.filter(kept),
        counts[kept].astype(np.int64),
    ]
    return pa.table(columns, schema=TOKEN_COUNTS)


def ranges(counted: pa.Table, layout: Layout) -> list[list[float]]:
    """Each raw number's smallest and largest value, from `count_numbers`; NaN if it has none."""
    lows, highs = np.full((2, len(layout.raw_numbers)), np.nan, np.float32)
    np.fmin.at(lows, np.asarray(counted["source"]), np.asarray(counted["value"]))
    np.fmax.at(highs, np.asarray(counted["source"]), np.asarray(counted["value"]))
    return [lows.tolist(), highs.tolist()]
