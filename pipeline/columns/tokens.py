"""Turns a column of any type into tokens, working on its distinct values."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline.columns import literals
from pipeline.columns.arrays import as_mask, whole
from schemas.format.tidying import BOOLEANS, SPACES, WHOLE_FLOAT

EMPTY = pa.scalar("")
SPELLED_BOOLEANS = pa.array(list(BOOLEANS))


def distinct_text(column: Any, missing: Sequence[str] = ()) -> tuple[pa.Array, NDArray[np.int32]]:
    """A column's values as trimmed text, with "" for missing, and an index into them per row."""
    if pa.types.is_dictionary(column.type) or pa.types.is_null(column.type):
        column = column.cast(getattr(column.type, "value_type", pa.string()))
    encoded = pc.dictionary_encode(column, null_encoding="encode")
    parts = getattr(encoded, "chunks", [encoded]) or [whole(encoded)]  # They share a dictionary.
    indices = np.concatenate([part.indices.to_numpy() for part in parts])
    return as_text(parts[0].dictionary, missing), indices


def as_text(values: pa.Array, missing: Sequence[str] = ()) -> pa.Array:
    """Values as trimmed text. Whole floats read as integers, and missing values as ""."""
    text = values if values.type == pa.string() else values.cast(pa.string())
    if pa.types.is_floating(values.type):
        numbers = values.to_numpy(zero_copy_only=False)
        is_whole = (numbers == np.floor(numbers)) & (np.abs(numbers) < 2.0**63)
        integers = pa.array(np.where(is_whole, numbers, 0).astype(np.int64)).cast(pa.string())
        text = pc.if_else(np.isnan(numbers), EMPTY, pc.if_else(is_whole, integers, text))
    text = pc.utf8_trim(text.fill_null(EMPTY) if text.null_count else text, SPACES)
    return pc.if_else(pc.is_in(text, pa.array(missing)), EMPTY, text) if missing else text


def tokens(column: Any, missing: Sequence[str] = ()) -> pa.DictionaryArray:
    """A column as tokens. Two entries of the dictionary may be equal after tidying."""
    text, indices = distinct_text(column)
    if pc.ends_with(text, ".0").true_count:
        text = pc.replace_substring_regex(text, WHOLE_FLOAT, r"\1")
    if (booleans := pc.is_in(text, SPELLED_BOOLEANS)).true_count:
        text = pc.if_else(booleans, pc.ascii_lower(text), text)
    return dictionary_array(as_text(text, missing) if missing else text, indices)


def dictionary_array(text: pa.Array, indices: NDArray[np.integer]) -> pa.DictionaryArray:
    """Tokens with the narrowest indices that will do, which keeps the scratch files small."""
    narrow = np.int8 if len(text) < 2**7 else np.int16 if len(text) < 2**15 else np.int32
    return pa.DictionaryArray.from_arrays(indices.astype(narrow, copy=False), text, safe=False)


def split(column: Any, separator: str) -> tuple[pa.Array, NDArray[np.int64]]:
    """The items of a column of lists, joined or in brackets, and how many each row has."""
    column = whole(column)
    if not pa.types.is_nested(column.type):
        text = as_text(column)
        blank = pa.scalar(None, pa.string())
        column = pc.split_pattern(pc.if_else(pc.equal(text, EMPTY), blank, text), separator)
        if pc.starts_with(text, "[").true_count:
            cells = pc.dictionary_encode(text)
            lists = pa.array(map(literals.items, cells.dictionary.to_pylist()), column.type)
            column = pc.coalesce(lists.take(cells.indices), column)
    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    return pc.list_flatten(column), lengths.astype(np.int64)


def padded(
    items: pa.DictionaryArray, lengths: NDArray[np.int64], width: int
) -> tuple[pa.FixedSizeListArray, NDArray[np.int64]]:
    """The first `width` items of each row that are not missing, padded with "".

    Also returns each slot's index among the items, with -1 for padding.
    """
    indices = items.indices.to_numpy()
    present, counts = np.arange(len(indices)), lengths
    if not (named := as_mask(pc.not_equal(items.dictionary, EMPTY))).all():
        present = np.flatnonzero(named.take(indices))
        counts = np.diff(np.searchsorted(present, np.cumsum(lengths)), prepend=0)
    if counts.max(initial=0) > width:
        places = np.arange(len(present)) - np.repeat(np.cumsum(counts) - counts, counts)
        present, counts = present[places < width], np.minimum(counts, width)
    shifts = np.arange(len(counts)) * width - (np.cumsum(counts) - counts)
    source = np.full(len(lengths) * width, -1)
    source[np.arange(len(present)) + np.repeat(shifts, counts)] = present
    text = pa.concat_arrays([items.dictionary, pa.array([""])])
    slots = np.append(indices.astype(np.int32), np.int32(len(text) - 1)).take(source)
    return pa.FixedSizeListArray.from_arrays(dictionary_array(text, slots), width), source
