"""Turns a column of any type into numbers, however they are written."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline.columns import tokens
from pipeline.columns.arrays import distinct, matches, whole
from pipeline.columns.faults import Faults
from schemas.columns import Column
from schemas.format.tidying import NUMBER

# What always marks a missing number or time, in any letter case.
NO_NUMBER = [
    "nan",
    "NaN",
    "-nan",
    "NA",
    "N/A",
    "#N/A",
    "<NA>",
    "NaT",
    "null",
    "NULL",
    "None",
    r"\N",
]
NOT_A_NUMBER = "is not a finite number within the range of float32"
TWO_READINGS = "could have a decimal or a thousands sign; set `decimal` in the schema"

PLAIN = rf"^{NUMBER}$"
GROUPED = r"^[+-]?[1-9]\d{0,2}(,\d\d)*(,\d{3})+(\.\d*)?$"
DECIMAL_COMMA = r"^[+-]?((\d*|[1-9]\d{0,2}(\.\d{3})+),\d+([eE][+-]?\d+)?|[1-9]\d{0,2}(\.\d{3})+)$"
THOUSANDS_OR_DECIMAL = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
_CURRENCY = r"[\s\x{a0}]*(?:[a-z]{0,2}\p{Sc}|usd|eur|gbp|chf|jpy|cny|inr)[\s\x{a0}]*"
_LOCAL_SPELLINGS = [
    ("^true$", "1"),
    ("^false$", "0"),
    ("\u2212", "-"),
    (r"^\((.*)\)$", r"-\1"),  # As accountants write a negative amount.
    (rf"^([+-]?){_CURRENCY}(.*\d)$|^(.*\d){_CURRENCY}$", r"\1\2\3"),
    ("[ '\u2019\u00a0\u202f](\\d{3})", r"\1"),
]
_PERCENT = r"[\s\x{a0}]*%$"


def is_numeric(kind: pa.DataType) -> bool:
    return bool(
        pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind)
    )


def numbers(cells: Any, column: Column, decimal: str | None) -> NDArray[np.float32]:
    """A column as floats: NaN where it is missing, and infinite where it is no number.

    `decimal` settles the cells that read in two ways, like `1,234`.
    """
    if pa.types.is_floating(cells.type):
        values = cells.to_numpy(zero_copy_only=False)
    elif is_numeric(cells.type):
        values = whole(cells).cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    else:
        found, indices = distinct(cells)
        text = tokens.from_text(tokens.as_text(found), column)
        for sign, marker in (r"\+?", np.inf), ("-", -np.inf):
            if marker in column.missing_numbers:
                text = pc.replace_substring_regex(text, rf"(?i)^{sign}inf(inity)?$", "")
        values = from_text(text, decimal)[indices]
    with np.errstate(over="ignore"):
        floats: NDArray[np.float32] = values.astype(np.float32, copy=False)
        for marker in column.missing_numbers:
            # Text that is no number is infinite here too, and must stay a fault.
            if np.isfinite(np.float32(marker)) or is_numeric(cells.type):
                floats = np.where(floats == np.float32(marker), np.float32("nan"), floats)
    return floats


def checked(cells: Any, column: Column, decimal: str | None, faults: Faults) -> NDArray[np.float32]:
    """The same, with a fault for each cell that is no number."""
    values = numbers(cells, column, decimal)
    if (wrong := np.isinf(values)).any():
        found, indices = distinct(cells)
        doubtful = matches(_bare(tokens.as_text(found)), THOUSANDS_OR_DECIMAL)[indices]
        faults.check(wrong & doubtful, column.name, TWO_READINGS)
        faults.check(wrong & ~doubtful, column.name, NOT_A_NUMBER)
    return values


def is_blank(text: pa.Array) -> NDArray[np.bool_]:
    """Where trimmed text says that there is no number."""
    words = "|".join(map(re.escape, NO_NUMBER))
    return matches(text, rf"(?i)^({words}|[+-]?nan(\(\w*\))?)?$")


def from_text(text: pa.Array, decimal: str | None) -> NDArray[np.float64]:
    absent, readable, scale = is_blank(text), matches(text, PLAIN), np.ones(1)
    if decimal == "," or not (readable | absent).all():
        scale = np.where(matches(text, _PERCENT), 0.01, 1.0)
        text = _with_a_point(_bare(text), decimal)
        readable = matches(text, PLAIN)
    values = pc.if_else(readable, text, "inf").cast(pa.float64()).to_numpy()
    return np.where(absent, np.nan, values * scale)


def decimal_signs(cells: Iterable[str]) -> tuple[set[str], str | None]:
    """The decimal signs that some cells clearly use, and one that reads in two ways, if any."""
    text = _bare(tokens.as_text(pa.array(sorted(set(cells)), pa.string())))
    doubtful = matches(text, THOUSANDS_OR_DECIMAL)
    clear = text.filter(~doubtful & matches(text, "[.,]"))
    forms = {".": f"{PLAIN}|{GROUPED}", ",": DECIMAL_COMMA}
    signs = {sign for sign, form in forms.items() if matches(clear, form).any()}
    return signs, text.filter(doubtful)[0].as_py() if doubtful.any() else None


def _bare(text: pa.Array) -> pa.Array:
    """Numbers without their currency or percent sign, and without spaces between thousands."""
    text = pc.replace_substring_regex(pc.utf8_lower(text), _PERCENT, "")
    for pattern, replacement in _LOCAL_SPELLINGS:
        text = pc.replace_substring_regex(text, pattern, replacement)
    return text


def _with_a_point(text: pa.Array, decimal: str | None) -> pa.Array:
    """Numbers with a decimal point and no thousands signs. What stays in doubt is unreadable."""
    doubtful = matches(text, THOUSANDS_OR_DECIMAL)
    grouped = matches(text, GROUPED) & (~doubtful | (decimal == "."))
    local = matches(text, DECIMAL_COMMA) & (~doubtful | (decimal == ","))
    if not decimal and local.any():  # The file has decimal commas that its first lines lacked.
        text = pc.if_else(doubtful, "?", text)
    swapped = pc.replace_substring(pc.replace_substring(text, ".", ""), ",", ".")
    return pc.if_else(
        local, swapped, pc.if_else(grouped, pc.replace_substring(text, ",", ""), text)
    )
