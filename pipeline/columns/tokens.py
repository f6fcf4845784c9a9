"""Turns a column of any type into tokens, working on its distinct values."""

import contextlib
import functools
import itertools
import re
import uuid
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline.columns.arrays import all_bytes, distinct, matches
from pipeline.columns.faults import Faults
from schemas.columns import Column
from schemas.format import tidying

EMPTY = pa.scalar("")
SPELLED_BOOLEANS = pa.array(list(tidying.BOOLEANS))
ROUNDED = r"^-?(\d(\.\d+)?[eE]\+\d+|\d\.\d+E\d+|(9\d{15}|\d{17,})\.0)$"
ROUNDED_ID = "is an id that has been through a float, and may have lost digits; keep ids as text"
CONTROL = r"[\x00-\x08\x0e-\x1f]"


def tokens(cells: Any, column: Column, faults: Faults) -> pa.DictionaryArray:
    """A column as tokens. Two entries of the dictionary may be equal after tidying."""
    values, indices = distinct(cells)
    text = as_text(values)
    if (lost := rounded(text)) is not None:
        faults.check(lost[indices], column.name, ROUNDED_ID)
    return dictionary_array(from_text(text, column), indices)


def from_text(text: pa.Array, column: Column) -> pa.Array:
    """Trimmed text as tokens, with "" for the missing markers."""
    text = tidy(text, column)
    return pc.if_else(pc.is_in(text, _markers(column)), EMPTY, text) if column.missing else text


def rounded(text: pa.Array) -> NDArray[np.bool_] | None:
    """Which values are large numbers as a float writes them, or None if that is none."""
    data = all_bytes(text)
    if b"+" not in data and b"." not in data:
        return None
    if (found := matches(text, ROUNDED)).any():
        found = found & ~matches(text, tidying.EXACT_SCIENTIFIC)
    return found if found.any() else None


def tidy(text: pa.Array, column: Column) -> pa.Array:
    """Applies `schemas.format.tidying` to trimmed text."""
    data = all_bytes(text)
    if b".0" in data or b":" in data:
        text = pc.replace_substring_regex(text, *tidying.ADDED_ZEROS[column.tidying])
    if column.tidying > 1 and (b"e+" in data or (b"E" in data and b"." in data)):
        text = _written_out(text)
    if column.lowercase:
        for letter, lower in tidying.SPECIAL_CASES.items():
            text = pc.replace_substring(text, letter, lower)
        return pc.utf8_lower(text)
    if (b"T" in data or b"F" in data) and (found := pc.is_in(text, SPELLED_BOOLEANS)).true_count:
        text = pc.if_else(found, pc.ascii_lower(text), text)
    return text


def _written_out(text: pa.Array) -> pa.Array:
    if not (scientific := matches(text, tidying.EXACT_SCIENTIFIC)).any():
        return text
    numbers = np.asarray(pc.if_else(scientific, text, "0.5").cast(pa.float64()))
    return pc.if_else(numbers % 1 == 0, pa.array(numbers.astype(np.int64)).cast(pa.string()), text)


@functools.lru_cache(maxsize=1 << 14)
def _markers(column: Column) -> pa.Array:
    markers = pa.array(column.missing, pa.string())
    return tidy(as_text(markers), column) if column.tidying > 1 else markers


def as_text(values: pa.Array) -> pa.Array:
    """Values as trimmed text, with "" for a null. Whole floats read as integers."""
    kind = values.type
    if kind == pa.string():
        text = values
    elif pa.types.is_floating(kind):
        text = _floats_as_text(values)
    elif pa.types.is_decimal(kind):  # Arrow writes a zero with many places as 0E-10.
        text = pc.replace_substring_regex(values.cast(pa.string()), r"^0E-\d+$", "0")
    elif kind == pa.uuid():
        text = pa.array([one and str(one) for one in values.to_pylist()], pa.string())
    elif "binary" in str(kind):
        text = _binary_as_text(values)
    else:
        text = values.cast(pa.string())
    return pc.utf8_trim(text.fill_null(EMPTY) if text.null_count else text, tidying.SPACES)


def bytes_as_text(value: bytes) -> str:
    """Text as it is, a binary id of 16 bytes as a UUID, and any other in hexadecimal."""
    with contextlib.suppress(UnicodeDecodeError):
        if not re.search(CONTROL, text := value.decode()):
            return text
    return str(uuid.UUID(bytes=value)) if len(value) == 16 else value.hex()


def _binary_as_text(values: pa.Array) -> pa.Array:
    with contextlib.suppress(pa.ArrowInvalid):
        text = values.cast(pa.string())
        if not pc.match_substring_regex(text, CONTROL).true_count:
            return text
    return pa.array([bytes_as_text(one or b"") for one in values.to_pylist()], pa.string())


def _floats_as_text(values: pa.Array) -> pa.Array:
    numbers = values.to_numpy(zero_copy_only=False)
    is_whole = np.isfinite(numbers) & (numbers == np.floor(numbers))
    exact = is_whole & (np.abs(numbers) < 2.0 ** (np.finfo(numbers.dtype).nmant + 1))
    integers = pa.array(np.where(exact, numbers, 0).astype(np.int64)).cast(pa.string())
    text = pc.if_else(exact, integers, values.cast(pa.string()))
    if (large := is_whole & ~exact).any():
        written = pa.array([f"{number:.16e}" for number in numbers[large]], pa.string())
        text = pc.replace_with_mask(text, large, written)
    return pc.if_else(np.isnan(numbers), EMPTY, text)


def dictionary_array(text: pa.Array, indices: NDArray[np.integer]) -> pa.DictionaryArray:
    """Tokens with the narrowest indices that will do, which keeps the scratch files small."""
    narrow = np.int8 if len(text) < 2**7 else np.int16 if len(text) < 2**15 else np.int32
    return pa.DictionaryArray.from_arrays(indices.astype(narrow, copy=False), text, safe=False)


def divided(joined: pa.DictionaryArray, columns: int) -> list[pa.DictionaryArray]:
    """Equally long columns that lie end to end, each with a dictionary of only its own tokens."""
    size = len(joined.dictionary)
    edges = size * np.arange(columns + 1)
    codes = joined.indices.to_numpy().reshape(columns, -1) + edges[:-1, None]
    pairs, places = np.unique(codes, return_inverse=True)
    text, starts = joined.dictionary.take(pairs % size), np.searchsorted(pairs, edges)
    indices = pa.array((places.reshape(codes.shape) - starts[:-1, None]).astype(np.int16).ravel())
    rows, ends = codes.shape[1], starts.tolist()
    return [
        pa.DictionaryArray.from_arrays(
            indices.slice(at * rows, rows), text.slice(start, end - start), safe=False
        )
        for at, (start, end) in enumerate(itertools.pairwise(ends))
    ]
