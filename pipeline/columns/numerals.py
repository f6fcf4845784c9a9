"""Turns a column of any type into numbers, however they are written."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline.columns.arrays import as_mask, whole
from pipeline.columns.tokens import distinct_text
from pipeline.read.text.dialect import THOUSANDS_OR_DECIMAL

NO_NUMBER = ["nan", "NaN", "NA", "N/A", "#N/A", "null", "NULL", "None", r"\N"]
PLAIN = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
GROUPED = r"^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$"
DECIMAL_COMMA = r"^[+-]?(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?([eE][+-]?\d+)?$"


def numbers(column: Any, missing: Sequence[str], decimal: str | None) -> NDArray[np.floating]:
    """A column as floats: NaN where it is missing, and infinite where it is no number."""
    kind = column.type
    values: NDArray[np.floating]
    if pa.types.is_floating(kind):
        values = column.to_numpy(zero_copy_only=False)
    elif pa.types.is_integer(kind) or pa.types.is_boolean(kind) or pa.types.is_decimal(kind):
        values = whole(column).cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    else:
        text, indices = distinct_text(column, missing)
        values = _read(text, decimal)[indices]
    return values


def _read(text: pa.Array, decimal: str | None) -> NDArray[np.floating]:
    lower = pc.utf8_lower(text)
    absent = as_mask(pc.is_in(lower, pa.array(["", *(word.lower() for word in NO_NUMBER)])))
    readable = pc.match_substring_regex(text, PLAIN)
    if decimal == "," or not (as_mask(readable) | absent).all():
        text = _standard(lower, decimal)
        readable = pc.match_substring_regex(text, PLAIN)
    values = pc.if_else(readable, text, "inf").cast(pa.float64()).to_numpy()
    return np.where(absent, np.nan, values)


def _standard(text: pa.Array, decimal: str | None) -> pa.Array:
    """Rewrites local spellings. Unless `decimal` settles it, `1,234` is left unreadable."""
    for pattern, replacement in [
        ("^true$", "1"),
        ("^false$", "0"),
        ("^\u2212", "-"),
        ("[ '\u2019\u00a0\u202f](\\d{3})", r"\1"),
    ]:
        text = pc.replace_substring_regex(text, pattern, replacement)
    grouped = as_mask(pc.match_substring_regex(text, GROUPED))
    local = as_mask(pc.match_substring_regex(text, DECIMAL_COMMA))
    if decimal:
        grouped, local = grouped & (decimal == "."), local & (decimal == ",")
    else:
        clear = ~as_mask(pc.match_substring_regex(text, THOUSANDS_OR_DECIMAL))
        grouped, local = grouped & clear & ~local, local & clear
    swapped = pc.replace_substring(pc.replace_substring(text, ".", ""), ",", ".")
    text = pc.if_else(grouped, pc.replace_substring(text, ",", ""), text)
    return pc.if_else(local, swapped, text)
