"""Turns a column of lists into the fixed slots of a record: tokens with weights, or a vector."""

from collections.abc import Container
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline.columns import literals, numerals, tokens
from pipeline.columns.arrays import all_bytes, any_per_row, as_mask, distinct, whole
from pipeline.columns.faults import Faults
from pipeline.columns.tokens import EMPTY
from schemas.columns import Column

Lengths = NDArray[np.int64]


def split(
    cells: Any, separator: str, splits_items: bool = False, markers: Container[str] = ()
) -> tuple[pa.Array, Lengths]:
    """The items of a column of lists, joined or in brackets, and how many each row has."""
    lists = whole(cells)
    if not pa.types.is_nested(lists.type):
        text, blank = tokens.as_text(lists), pa.scalar(None, pa.string())
        lists = pc.split_pattern(pc.if_else(pc.equal(text, EMPTY), blank, text), separator)
        if pc.starts_with(text, "[").true_count:
            written, indices = distinct(text)
            parsed = (
                None if one in markers else literals.items(one) for one in written.to_pylist()
            )
            bracketed = pa.array(parsed, lists.type)
            lists = pc.coalesce(bracketed.take(indices), lists)
    items = pc.list_flatten(lists)
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy().astype(np.int64)
    if splits_items and holds_separator(items, separator):
        pieces = pc.split_pattern(tokens.as_text(items), separator)
        ends = np.asarray(pieces.offsets)[np.append(0, np.cumsum(lengths))]
        return pc.list_flatten(pieces), np.diff(ends).astype(np.int64)
    return items, lengths


def holds_separator(items: pa.Array, separator: str) -> bool:
    if items.type not in (pa.string(), pa.large_string()):
        return False
    return separator.encode() in all_bytes(items) and bool(
        pc.match_substring(items, separator).true_count
    )


def vector(cells: Any, column: Column, decimal: str | None, faults: Faults) -> pa.Array:
    items, lengths = split(cells, column.separator)
    values, fits = numerals.numbers(items, column, decimal), lengths == column.items
    absent = (lengths == 0) | ((lengths == 1) & any_per_row(np.isnan(values), lengths))
    faults.check(~fits & ~absent, column.name, f"is not a vector of {column.items} numbers")
    faults.check(any_per_row(np.isinf(values), lengths), column.name, numerals.NOT_A_NUMBER)
    vectors = np.full((len(lengths), column.items), np.nan, np.float32)
    vectors[fits] = values[np.repeat(fits, lengths)].reshape(-1, column.items)
    return pa.FixedSizeListArray.from_arrays(vectors.ravel(), column.items)


def token_list(
    cells: Any, weight_cells: Any, column: Column, decimal: str | None, faults: Faults
) -> dict[str, pa.Array]:
    """The typed columns of a list: its tokens and, if it has any, their weights."""
    items, lengths = split(cells, column.separator, column.splits_items, column.missing)
    weights = np.full(len(items), np.nan, np.float32)
    if column.weight_separator:
        items, weights = without_weights(items, column)
    elif column.weights:
        given, counts = split(weight_cells, column.separator)
        values = numerals.numbers(given, Column(column.weights, "number"), decimal)
        weights[np.repeat(counts == lengths, lengths)] = values[
            np.repeat(counts == lengths, counts)
        ]
    encoded = item_tokens(items, lengths, column, faults)
    source = _kept(encoded, lengths, column)
    slots = padded(encoded, source, column.items)
    if not column.weighted:
        return {column.key: slots}
    weights = np.append(weights, np.float32(1)).take(source)
    unusable = np.asarray(~np.isfinite(weights).reshape(-1, column.items).all(axis=1))
    reason = f"is not one number for each item of {column.name}"
    faults.check(unusable, column.weights or column.name, reason)
    weighted = pa.FixedSizeListArray.from_arrays(weights, column.items)
    return {column.key: slots, column.weights_key: weighted}


def item_tokens(
    items: pa.Array, lengths: Lengths, column: Column, faults: Faults
) -> pa.DictionaryArray:
    item_faults = Faults()
    encoded = tokens.tokens(items, column, item_faults)
    for wrong, name, reason in item_faults:
        faults.check(any_per_row(wrong, lengths), name, f"has an item that {reason}")
    return encoded


def padded(items: pa.DictionaryArray, source: Lengths, width: int) -> pa.FixedSizeListArray:
    """Lists with the item at `source` in each slot, or with "" for -1."""
    text = pa.concat_arrays([items.dictionary, pa.array([""])])
    slots = np.append(items.indices.to_numpy().astype(np.int32), np.int32(len(text) - 1))
    return pa.FixedSizeListArray.from_arrays(
        tokens.dictionary_array(text, slots.take(source)), width
    )


def without_weights(items: pa.Array, column: Column) -> tuple[pa.Array, NDArray[np.float32]]:
    """Items like `sale:0.5` as their tokens and their weights. One without a weight weighs 1."""
    text = tokens.as_text(items)
    found = pc.extract_regex(text, column.weighted_item)
    weights = pc.struct_field(found, "weight").cast(pa.float32()).fill_null(1)
    return pc.coalesce(pc.struct_field(found, "item"), text), weights.to_numpy()


def _kept(items: pa.DictionaryArray, lengths: Lengths, column: Column) -> Lengths:
    """Each slot's index among the items, of those that are kept and not missing; -1 is padding."""
    indices, width = items.indices.to_numpy(), column.items
    present, counts = np.arange(len(indices)), lengths
    if not (named := as_mask(pc.not_equal(items.dictionary, EMPTY))).all():
        present = np.flatnonzero(named.take(indices))
        counts = np.diff(np.searchsorted(present, np.cumsum(lengths)), prepend=0)
    if counts.max(initial=0) > width:
        ends = np.cumsum(counts)
        first_kept = np.maximum(ends - counts, ends - width) if column.keeps_last else ends - counts
        places = np.arange(len(present)) - np.repeat(first_kept, counts)
        present, counts = present[(places >= 0) & (places < width)], np.minimum(counts, width)
    shifts = np.arange(len(counts)) * width - (np.cumsum(counts) - counts)
    source = np.full(len(lengths) * width, -1)
    source[np.arange(len(present)) + np.repeat(shifts, counts)] = present
    return source
