"""Turns a column into clicks, by the schema's rule for its label."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline.columns import numerals, tokens
from pipeline.columns.arrays import as_mask, distinct
from pipeline.columns.faults import Faults
from schemas.columns import Column
from schemas.schema import NO, YES, Label


def clicks(
    cells: Any, label: Label, missing: tuple[str, ...], decimal: str | None, faults: Faults
) -> NDArray[np.int8]:
    """1 for each click. A marker in `missing` is no label, unless the rule itself names it."""
    name = label.column
    if label.at_least is not None:
        values = numerals.numbers(cells, Column(name, "number", missing), decimal)
        faults.check(~np.isfinite(values), name, numerals.NOT_A_NUMBER)
        return (values >= np.float32(label.at_least)).astype(np.int8)

    found, indices = distinct(cells)
    column = Column(name, "token", lowercase=True)
    text = tokens.tidy(tokens.as_text(found), column)

    def among(*words: str) -> NDArray[np.bool_]:
        spelled = tokens.tidy(tokens.as_text(pa.array(words, pa.string())), column)
        return as_mask(pc.is_in(text, spelled))

    blank = among("", *missing)
    if label.positive:
        clicked = among(*label.positive)
        others = among(*label.negative) | (blank & ("" in label.negative))
        known = clicked | (others if label.negative else ~blank)
        expected = f"({', '.join(label.positive + (label.negative or ('any other value',)))})"
    else:
        numbers = numerals.from_text(text, decimal)
        clicked = among(*YES) | (numbers == 1)
        known, expected = clicked | among(*NO) | (numbers == 0), "(0 or 1)"
        if (~known & np.isfinite(numbers) & (numbers > 1)).any():
            expected += f"; for a rating or a count, write `label: {{column: {name}, at_least: N}}`"
        elif (~known & ~blank).any():
            expected += f"; for other values, write `label: {{column: {name}, positive: [VALUE]}}`"
    faults.check(~known[indices], name, f"is not a label {expected}")
    return clicked.astype(np.int8)[indices]
