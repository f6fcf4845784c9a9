"""Turns a column of any type into seconds since 1970, however its dates are written."""

import contextlib
import re
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pandas.tseries.api import guess_datetime_format

from pipeline.columns import numerals
from pipeline.columns.arrays import as_mask, whole
from pipeline.columns.tokens import EMPTY, tokens

PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
MAX_SPELLINGS = 8
COMPACT = r"^(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d(\d{4}|\d{6})?$"  # 20240131, 202401311200
COMPACT_HOURS = r"^20\d\d(0[1-9]|1[0-2])[0-3]\d[0-2]\d$"  # Or else epoch seconds in the 2030s.
# The formats for plain numbers: the number at 1 January 1970, and the seconds in a unit.
COUNTS = {"seconds": (0, 1), "spreadsheet": (25_569, 86_400)}
SPREADSHEET_DAYS = (32_874, 73_051)  # From 1990 to 2100.

Seconds = NDArray[np.floating]


def seconds(column: Any, missing: Sequence[str], spelling: str | None, clock: bool) -> Seconds:
    """A column as epoch seconds: NaN where it is missing, and infinite where it is no clear time.

    A time without a zone is UTC. Without `clock` only the order matters, and so the unit does not.
    """
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("ms"))
    if pa.types.is_timestamp(column.type):
        return _from_timestamps(whole(column))
    if not (spelling or missing) and len(column) and re.match(r"\d{4}-", str(column[0])):
        with contextlib.suppress(pa.ArrowInvalid):  # Times seldom repeat, so try them as they are.
            return _from_timestamps(whole(column).cast(pa.timestamp("us")))
    encoded = tokens(column, missing)
    text = encoded.dictionary
    present = ~as_mask(pc.is_in(text, pa.array([EMPTY.as_py(), "NaT", *numerals.NO_NUMBER])))
    values = np.full(len(text), np.nan)
    if present.any():
        values[present] = _read(text.filter(present), spelling)
        first, last = SPREADSHEET_DAYS
        if clock and not spelling and ((values >= first) & (values < last))[present].all():
            values[present] = np.inf  # A spreadsheet's days, or else seconds on 1 January 1970.
    return values[encoded.indices.to_numpy()]


def _from_timestamps(stamps: pa.Array) -> Seconds:
    counts: Seconds = stamps.cast(pa.int64()).to_numpy(zero_copy_only=False)
    return counts / PER_SECOND[stamps.type.unit]


def _read(text: pa.Array, spelling: str | None) -> Seconds:
    if spelling in COUNTS:
        origin, unit = COUNTS[spelling]
        return np.round((numerals.numbers(text, (), None) - origin) * unit, 3)
    if spelling:
        return _strptime(text, spelling)
    values = np.full(len(text), np.inf)
    epoch = as_mask(pc.match_substring_regex(text, numerals.PLAIN))
    if pc.match_substring_regex(text, COMPACT).false_count == 0:
        return _dates(text)
    if pc.match_substring_regex(text, COMPACT_HOURS).false_count == 0:
        return values
    values[epoch] = text.filter(epoch).cast(pa.float64()).to_numpy()
    for _ in "milli", "micro", "nano":  # 1e11 seconds would lie in the year 5138.
        values = np.where(np.abs(values) >= 1e11, values / 1000, values)
    if not epoch.all():
        values[~epoch] = _dates(text.filter(~epoch))
    return values


def _dates(text: pa.Array) -> Seconds:
    for zone in None, "UTC":
        try:
            return _from_timestamps(text.cast(pa.timestamp("us", zone)))
        except pa.ArrowInvalid:
            continue
    values = _strptime(text, "ISO8601")
    untried = np.isinf(values)
    for _ in range(MAX_SPELLINGS):
        if not untried.any():
            break
        first = int(untried.argmax())
        readings = [_strptime(text, spelling) for spelling in _spellings(text[first].as_py())]
        readings.sort(key=lambda reading: np.isinf(reading).sum())
        untried[first] = False
        if readings:
            best, rival = readings[0], readings[-1]
            # Day first and month first may read equally many dates. Then neither is a safe guess.
            doubtful = (best != rival) & (np.isinf(best).sum() == np.isinf(rival).sum())
            values = np.where(np.isinf(values) & ~doubtful, best, values)
            untried &= np.isinf(best) & np.isinf(rival)
    return values


def _spellings(example: str) -> list[str]:
    plain = re.sub(r" ?[AaPp][Mm]$", "", example)  # pandas guesses wrongly at a 12-hour clock.
    with warnings.catch_warnings(action="ignore"):
        orders = [False] if example[:4].isdigit() else [False, True]
        guesses = {guess_datetime_format(plain, dayfirst=order) or "" for order in orders} - {""}
    suffix = example[len(plain) : -2] + "%p"
    return [one if plain == example else one.replace("%H", "%I") + suffix for one in guesses]


def _strptime(text: pa.Array, spelling: str) -> Seconds:
    stamps = pd.to_datetime(text.to_pandas(), format=spelling, errors="coerce", utc=True)
    values = _from_timestamps(whole(pa.array(stamps)))
    return np.where(np.isnan(values), np.inf, values)
