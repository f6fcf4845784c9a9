"""Reads dates that are written as text, or packed into the digits of a number."""

import calendar
import datetime
import functools
import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from pipeline.columns.arrays import as_mask, distinct

Seconds = NDArray[np.float64]

DAY = 86_400
# Where the year, the month and the day are in a date like 01/02/24.
ORDERS = {"day_first": (2, 1, 0), "month_first": (2, 0, 1), "year_first": (0, 1, 2)}
DIGITS = {"Y": 4, "y": 2, "m": 2, "d": 2, "H": 2, "M": 2, "S": 2, "L": 3}  # L is milliseconds.

_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:size]: at for at, name in enumerate(_NAMES.split(), 1) for size in (3, 4, 9)}
_FILLERS = re.compile(r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th)\b|\b(at|of)\b")
_BARE_CLOCKS = [  # ISO 8601 allows 13, 1305 and 130500.
    (r"^(\d{4}[-/]?\d\d[-/]?\d\d)[ t_-](\d\d)(z|[+-]\d\d:?\d\d)?$", r"\1 \2:00\3"),
    (r"^(\d{4}-\d\d-\d\d)[ t_-](\d\d)-(\d\d)-(\d\d)$", r"\1 \2:\3:\4"),
    (r"^(\d{4}-?\d\d-?\d\d)[ t_](\d\d)(\d\d)(z|[+-].*)?$", r"\1 \2:\3\4"),
    (r"^(\d{4}-?\d\d-?\d\d)[ t_](\d\d)(\d\d)(\d\d)", r"\1 \2:\3:\4"),
]
_CLOCK = (
    r"^(?P<date>.*?)[ t:,_]+(?P<hour>\d\d?):(?P<minute>\d\d?)"
    r"(?::(?P<second>\d\d?)(?:[.,](?P<fraction>\d+))?)?[ \x{202f}]*(?:(?P<half>[ap])\.?m\.?)?"
    r" ?(?:z|utc|gmt)?(?:(?P<sign>[+-])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d)?)?"
    r"(?: utc)?(?P<year> \d{4})?$"
)


def from_text(text: pa.Array, orders: tuple[str, ...]) -> Seconds:
    """Epoch seconds, or infinity. A date like 01/02/2024 must have one reading by the `orders`."""
    text = pc.utf8_lower(text)
    if not pc.all(pc.match_substring(text, ":")).as_py():
        for pattern, replacement in _BARE_CLOCKS:
            text = pc.replace_substring_regex(text, pattern, replacement)
    clock = pc.extract_regex(text, _CLOCK)

    def part(name: str) -> pa.Array:
        return pc.struct_field(clock, name).fill_null("")

    def number(name: str, prefix: str = "0") -> Seconds:
        return np.asarray(pc.binary_join_element_wise(prefix, part(name), "").cast(pa.float64()))

    days = pc.binary_join_element_wise(part("date"), part("year"), "")
    written, indices = distinct(pc.if_else(clock.is_valid(), days, text))
    midnights = np.array([_midnight(day, orders) for day in written.to_pylist()], float)[indices]
    hour, minute, second = number("hour"), number("minute"), number("second")
    morning, afternoon = (as_mask(pc.equal(part("half"), half)) for half in "ap")
    valid = (hour <= np.where(morning | afternoon, 12, 23)) & (minute < 60) & (second <= 60)
    hour = np.where(morning | afternoon, hour % 12 + 12 * afternoon, hour)
    zone = 3600 * number("zone_hours") + 60 * number("zone_minutes")
    zone *= np.where(as_mask(pc.equal(part("sign"), "-")), -1, 1)
    seconds = midnights + 3600 * hour + 60 * minute + second - zone + number("fraction", "0.")
    return np.where(valid, seconds, np.inf)


@functools.lru_cache(maxsize=1 << 16)
def _midnight(text: str, orders: tuple[str, ...]) -> float:
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", _FILLERS.sub(" ", text))
    parts = re.findall(r"[^-/., ]+", text) + ["1"] * bool(re.fullmatch(r"\d{4}-\d\d", text))
    if len(parts) != 3:
        return np.inf
    if len(parts[0]) == 4 and parts[0].isdecimal():
        orders = ("year_first",)
    elif named := [at for at in (0, 1) if parts[at] in _MONTHS]:
        orders = ("day_first" if named[0] else "month_first",)
    elif "." in text:  # Nobody puts a short year first with dots.
        orders = tuple(order for order in orders if order != "year_first")
    readings = {_date(*(parts[at] for at in ORDERS[order])) for order in orders} - {np.inf}
    return readings.pop() if len(readings) == 1 else np.inf


def _date(year: str, month: str, day: str) -> float:
    try:
        full = _full_year(int(year)) if len(year) == 2 else int(year) * (len(year) == 4)
        return calendar.timegm(
            datetime.date(full, _MONTHS.get(month) or int(month), int(day)).timetuple()
        )
    except (ValueError, OverflowError):
        return np.inf


def _full_year(short: Any) -> Any:
    return short + 1900 + 100 * (short < 69)  # As strptime has it.


def digits(spelling: str) -> int:
    return sum(DIGITS[code] for code in spelling.split("%")[1:])


def from_digits(numbers: Seconds, spelling: str, last_year: int = 2099) -> Seconds:
    """Numbers like 20240131 as epoch seconds, or infinity. `spelling` is like `%Y%m%d`."""
    codes, size = spelling.split("%")[1:], digits(spelling)
    shortest = size - (1 if codes[0] in "Yy" else 2)  # A number loses a day's leading zero.
    fits = (numbers >= 10.0**shortest) & (numbers < 10.0**size)
    seconds = np.full(len(numbers), np.inf)
    if not fits.any():
        return seconds
    rest, part = numbers[fits].astype(np.int64), dict[str, Any](d=1, H=0, M=0, S=0, L=0)
    valid = rest == numbers[fits]
    for code in reversed(codes):
        rest, part[code] = np.divmod(rest, 10 ** DIGITS[code])
    year = part["Y"] if "Y" in part else _full_year(part["y"])
    months = (12 * (year - 1970) + part["m"] - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (part["d"] - 1)
    valid &= (year >= 1900) & (year <= last_year) & (part["m"] >= 1) & (part["m"] <= 12)
    valid &= (days.astype(months.dtype) == months) & (part["H"] < 24) & (part["M"] < 60)
    clock = 3600 * part["H"] + 60 * part["M"] + part["S"] + part["L"] / 1000
    seconds[fits] = np.where(valid & (part["S"] <= 60), DAY * days.astype(np.int64) + clock, np.inf)
    return seconds
