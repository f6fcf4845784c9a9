"""The lines of scores.csv."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.columns import numerals
from pipeline.columns.arrays import as_mask, text_buffers, whole


def header(names: Sequence[str]) -> bytes:
    return lines([pa.array([name]) for name in names])


def lines(columns: Sequence[Any]) -> bytes:
    """CSV lines, in which a null is an empty cell."""
    cells = [_cell(whole(column)) for column in columns]
    joined = pc.binary_join_element_wise(*cells, ",")
    joined = pc.if_else(pc.equal(joined, ""), '""', joined)  # Readers skip a line that is empty.
    return text_buffers(pc.binary_join_element_wise(joined, "", "\n"))[1].tobytes()


def _cell(values: pa.Array) -> pa.Array:
    text = values.cast(pa.string()).fill_null("")
    if not pa.types.is_string(values.type):
        return text
    # A spreadsheet would run a cell that starts like a formula. An apostrophe keeps it text.
    formula = as_mask(pc.match_substring_regex(text, r"^[=+\-@\t\r]"))
    if formula.any():
        formula &= np.logical_not(as_mask(pc.match_substring_regex(text, numerals.PLAIN)))
        text = pc.if_else(formula, pc.binary_join_element_wise("'", text, ""), text)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(text, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(text, r'[,;"\t\r\n]'), quoted, text)
