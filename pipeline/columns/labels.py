"""Turns columns into labels, by the schema's rule for each."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline.columns import numerals, tokens
from pipeline.columns.arrays import as_mask, distinct
from pipeline.columns.faults import Faults
from schemas.columns import Column
from schemas.labels import NO, YES, Label

Values = NDArray[np.float32]


def values(
    cells: Any,
    label: Label,
    missing: tuple[str, ...],
    decimal: str | None,
    faults: Faults,
    optional: bool = False,
) -> Values:
    """A number as it is, or 1 for each click. A blank is a fault, or NaN if it is `optional`.

    A marker in `missing` is a blank, unless the rule itself names it.
    """
    name = label.column
    if label.at_least is not None or not label.binary:
        found = numerals.numbers(cells, Column(name, "number", missing), decimal)
        wrong = np.isinf(found) if optional else ~np.isfinite(found)
        faults.check(wrong, name, numerals.NOT_A_NUMBER)
        if label.at_least is None:
            return found
        return np.where(np.isnan(found), found, found >= np.float32(label.at_least))

    written, indices = distinct(cells)
    column = Column(name, "token", lowercase=True)
    text = tokens.tidy(tokens.as_text(written), column)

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
    allowed = known | (blank | numerals.is_blank(text)) if optional else known
    faults.check(~allowed[indices], name, f"is not a label {expected}")
    return np.where(known, clicked, np.nan).astype(np.float32)[indices]


def following(own: Values, before: Values, label: Label, faults: Faults) -> Values:
    """A label that is possible only after another. Where that one is 0, a blank is 0 too."""
    reason = f"is a positive, in a row without {label.after}, which the schema puts it after"
    faults.check((own == 1) & (before == 0), label.column, reason)
    return np.where(before == 0, before, own)
