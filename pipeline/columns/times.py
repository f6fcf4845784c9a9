"""Turns a column of any type into seconds since 1970.

Most spellings of a time explain themselves. A column's format settles the others: which of the
day and the month comes first, and what a bare number counts. `detect` chooses it once, so that
`parse` reads each cell without looking at its neighbours.
"""

import contextlib
import re
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.columns import dates, numerals, tokens
from pipeline.columns.arrays import distinct, matches, whole
from pipeline.columns.dates import DAY, ORDERS, Seconds
from schemas.columns import Column
from schemas.format.tidying import LARGEST_SECONDS, SMALLER_UNITS

ISO = "iso"  # The format of a column that has only spellings that explain themselves.
PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
SMALLEST_EPOCH = 1e8  # In 1973. A smaller number is more likely to count something else.
SPREADSHEET_1970, SPREADSHEET_DAYS = 25_569, (32_874, 73_051)  # The days from 1990 to 2100.
# As epoch times, these would all lie before 1977.
PLAINLY_PACKED = ["%Y%m%d", "%Y%m%d%H%M", "%Y%m%d%H%M%S", "%Y%m%d%H%M%S%L"]
PACKED_HOURS = "%Y%m%d%H"  # Or else epoch seconds in the 2030s.
PACKED = [
    *PLAINLY_PACKED,
    PACKED_HOURS,
    "%y%m%d%H",
    "%d%m%Y",
    "%m%d%Y",
    "%y%m%d",
    "%d%m%y",
    "%m%d%y",
    "%Y%m",
]


def detect(cells: Any, column: Column, clock: bool = True) -> str | None:
    """The format that most of these cells have, or None if they leave it in doubt.

    Without `clock` only the order of the times matters, and so their unit does not.
    """
    if pa.types.is_temporal(cells.type):
        return ISO
    found, indices = distinct(cells)
    text = tokens.from_text(tokens.as_text(found), column)
    numbers = numerals.from_text(text, ".")
    rows = np.where(np.isnan(numbers), 0, np.bincount(indices, minlength=len(text)))
    numeric = np.isfinite(numbers)
    if not rows.any():
        return None
    if 2 * rows[numeric].sum() > rows.sum():
        return _detect_numbers(numbers[numeric], rows[numeric], clock)
    return _detect_order(text.filter(~numeric), rows[~numeric])


def parse(cells: Any, column: Column) -> Seconds:
    """Epoch seconds: NaN where a cell is missing, and infinite where it is no clear time.

    A time without a zone is UTC.
    """
    spelling, cells = column.format or ISO, whole(cells)
    if pa.types.is_date(cells.type):
        cells = cells.cast(pa.timestamp("ms"))
    if pa.types.is_timestamp(cells.type):
        seconds = _from_timestamps(cells)
    elif "%" in spelling and spelling not in PACKED:
        seconds = _from_cells(cells, column, spelling)
    elif numerals.is_numeric(cells.type):
        numbers = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        seconds = _from_numbers(numbers, spelling)
    else:
        quick = _tidy_cells(cells, spelling) if len(cells) and not column.missing else None
        seconds = _from_cells(cells, column, spelling) if quick is None else quick
    if column.missing:  # A marker matches however its time is written.
        markers = _from_text(pa.array(column.missing), spelling)
        seconds = np.where(np.isin(seconds, markers[np.isfinite(markers)]), np.nan, seconds)
        if numerals.is_numeric(cells.type):
            seconds[np.isin(cells.to_numpy(zero_copy_only=False), column.missing_numbers)] = np.nan
    return seconds


def _detect_numbers(numbers: Seconds, rows: Any, clock: bool) -> str | None:
    numbers, rows = numbers[numbers > 0], rows[numbers > 0]  # 0 and -1 stand in for no time.
    fitting = {one: rows[np.isfinite(dates.from_digits(numbers, one))].sum() for one in PACKED}
    best = [one for one in PACKED if fitting[one] == max(fitting.values())]
    if 2 * fitting[best[0]] > rows.sum():
        return best[0] if len(best) == 1 or best[0] in PLAINLY_PACKED else None
    if not rows.any():
        return None if clock else "seconds"
    in_smaller_units = 2 * rows[numbers >= 1000 * SMALLEST_EPOCH].sum() > rows.sum()
    if in_smaller_units or rows[numbers >= SMALLEST_EPOCH].sum() >= 0.99 * rows.sum():
        return "epoch"
    first, last = SPREADSHEET_DAYS
    days = 2 * rows[(numbers >= first) & (numbers < last)].sum() > rows.sum()
    return None if clock and days and numbers.max() < last else "seconds"


def _detect_order(text: pa.Array, rows: Any) -> str | None:
    def merit(*orders: str) -> tuple[int, int]:
        """The rows that read. Of two orders that read as many, a log's has the fewer years."""
        seconds = dates.from_text(text, orders)
        read = np.isfinite(seconds)
        years = np.unique(seconds[read].astype(np.int64).astype("M8[s]").astype("M8[Y]"))
        return int(rows[read].sum()), -len(years)

    plain = merit()
    if plain[0] == rows.sum():
        return ISO
    (best, order), (rival, _), _ = sorted(((merit(one), one) for one in ORDERS), reverse=True)
    return ISO if best[0] == plain[0] else order if best > rival else None


def _tidy_cells(cells: pa.Array, spelling: str) -> Seconds | None:
    """Times seldom repeat, so a column of plain ISO times or numbers is converted as it is."""
    with contextlib.suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        if re.match(r"\d{4}-", first := str(cells[0])):
            zone = "UTC" if re.search(r"Z$|:.*[+-]", first) else None
            return _from_timestamps(cells.cast(pa.timestamp("us", zone)))
        if first[:1].isdecimal():
            return _from_numbers(cells.cast(pa.float64()).to_numpy(zero_copy_only=False), spelling)
    return None


def _from_cells(cells: pa.Array, column: Column, spelling: str) -> Seconds:
    found, indices = distinct(cells)
    text = tokens.as_text(found)
    seconds = np.full(len(text), np.nan)
    present = ~numerals.is_blank(tokens.from_text(text, column))
    if present.any():
        text = text.filter(present)
        quick = None if "%" in spelling else _tidy_cells(text, spelling)
        seconds[present] = _from_text(text, spelling) if quick is None else quick
    return seconds[indices]


def _from_text(text: pa.Array, spelling: str) -> Seconds:
    seconds = np.full(len(text), np.inf)
    if "%" in spelling and spelling not in PACKED:
        whole_numbers = pc.replace_substring_regex(text, r"^(\d+)\.0$", r"\1").to_pandas()
        stamps = pd.to_datetime(whole_numbers, format=spelling, errors="coerce", utc=True)
        seconds = np.nan_to_num(_from_timestamps(whole(pa.array(stamps))), nan=np.inf)
    unread, numeric = np.isinf(seconds), matches(text, numerals.PLAIN)
    if spelling == "spreadsheet":  # Which may write a decimal comma.
        numeric |= matches(text, r"^\d+,\d+$")
    if (rows := unread & numeric).any():
        numbers = pc.replace_substring(text.filter(rows), ",", ".").cast(pa.float64())
        seconds[rows] = _from_numbers(numbers.to_numpy(), spelling)
    if (rows := unread & ~numeric).any():
        orders = (spelling,) if spelling in ORDERS else () if "%" in spelling else tuple(ORDERS)
        seconds[rows] = dates.from_text(text.filter(rows), orders)
    return seconds


def _from_timestamps(stamps: pa.Array) -> Seconds:
    counts: Seconds = stamps.cast(pa.int64()).to_numpy(zero_copy_only=False)
    return counts / PER_SECOND[stamps.type.unit]


def _from_numbers(numbers: Seconds, spelling: str) -> Seconds:
    if spelling == "seconds":
        return numbers.copy()
    seconds = numbers
    for _ in range(SMALLER_UNITS):
        seconds = np.where(np.abs(seconds) >= LARGEST_SECONDS, seconds / 1000, seconds)
    if spelling == "spreadsheet":
        days = np.round((numbers - SPREADSHEET_1970) * DAY, 3)
        return np.where(numbers < SMALLEST_EPOCH, days, seconds)
    if spelling != "epoch":
        hours = np.isfinite(dates.from_digits(numbers, PACKED_HOURS))
        seconds[hours | (numbers < SMALLEST_EPOCH)] = np.inf
    readings = [dates.from_digits(numbers, packed) for packed in PLAINLY_PACKED]
    if spelling in PACKED:
        if spelling != PACKED_HOURS:  # A mistyped date of its length is not an epoch time.
            seconds[np.floor(np.log10(np.fmax(numbers, 1))) + 1 == dates.digits(spelling)] = np.inf
        readings.append(dates.from_digits(numbers, spelling, last_year=9999))
    for reading in readings:
        seconds = np.where(np.isfinite(reading), reading, seconds)
    return seconds


def durations_as_seconds(cells: Any) -> Any:
    """A column as it is, unless it holds durations, whose unit varies with their source."""
    if not pa.types.is_duration(cells.type):
        return cells
    return pa.array(_from_timestamps(whole(cells)), from_pandas=True)
