"""Guesses whether a column holds times, and how they are spelled."""

import dataclasses
import time
from typing import Any

import numpy as np

from pipeline.columns import dates, times
from pipeline.columns.arrays import matches
from pipeline.drafting import names
from pipeline.drafting.sampled import MOSTLY, Floats, Guess, Sampled
from schemas.columns import Column

YEAR = 365 * dates.DAY
EPOCHS = (6e8, 2.1e9)  # From 1989 to 2036.
LIKE_A_DATE = r"\d[-/., ]|\dT\d"
LIKE_A_VERSION = r"^(\d\.\d+|\d+\.\d)\.\d\d$"  # 8.13.20


def guess(column: Sampled, numbers: Floats) -> Guess | None:
    """None for a column of something else. `numbers` are its values, read as numbers."""
    name, named, read = column.name, names.is_time(column.name), np.isfinite(numbers)
    numeric = column.share(read) > 0.5
    if not numeric and column.share(matches(column.text, LIKE_A_DATE)) < 0.5:
        return None
    if not named and column.share(matches(column.text, LIKE_A_VERSION)) > 0.2:
        return None
    cells, plain = column.text.take(column.indices), Column(name, "seconds")
    spelling = times.detect(cells, plain, clock=False)
    if spelling is None:
        return _ambiguous(column, numeric) if named or not numeric else None
    if spelling == "seconds":
        first, last = times.SPREADSHEET_DAYS
        if "date" in names.words(name) and ((numbers >= first) & (numbers < last))[read].all():
            spelling = "spreadsheet"
        elif names.words(name) in (["timestamp"], ["time", "stamp"], ["ts"]) and read.all():
            comment = "Only orders the rows, since it is no date."
            return Guess(None, comment, {"format": spelling}, "time")
        else:
            return None
    seconds = times.parse(column.text, dataclasses.replace(plain, format=spelling))
    seconds[read & (numbers <= 0)] = np.inf  # These stand in for no time.
    if numeric and not _are_times(column, numbers, seconds, spelling, named):
        return None
    if (markers := column.markers(seconds)) is None:
        return None
    options = ({} if spelling == times.ISO else {"format": spelling}) | markers
    return _timestamp(seconds, options, doubtful=numeric and not named)


def _timestamp(seconds: Floats, options: dict[str, Any], doubtful: bool) -> Guess:
    known = seconds[np.isfinite(seconds)]
    comment = "Gives the hour and the weekday."
    if len(seconds) > 2 and not (known % dates.DAY).any():
        comment, options = "Gives the weekday.", options | {"parts": ["weekday"]}
    if doubtful:
        comment = f"A guess from its values; if these are ids, make it categorical. {comment}"
    return Guess("timestamp", comment, options, "time", (float(np.ptp(known)), len(known)))


def _ambiguous(column: Sampled, numeric: bool) -> Guess | None:
    """For values that settle on no spelling: what the user must choose, if they are dates."""
    if numeric:
        choices = "its `format`"
    elif column.share(np.isfinite(dates.from_text(column.text, ("day_first",)))) > MOSTLY:
        choices = "`format: day_first` or `format: month_first`"
    else:
        return None
    return Guess(
        None, f"Left out: its dates read in several ways. As a timestamp, it needs {choices}."
    )


def _are_times(
    column: Sampled, numbers: Floats, seconds: Floats, spelling: str, named: bool
) -> bool:
    """Whether numbers that could be times are more likely that than ids."""
    recent = (seconds > EPOCHS[0]) & (seconds < EPOCHS[1])
    plausible = column.share(recent) / max(column.share(numbers > 0), 1e-9)
    if named and names.words(column.name)[-1:] != ["id"]:
        return plausible > 0.5
    if spelling == "epoch":  # Ids of 16 or 19 digits are far commoner than such times.
        distinctive = bool(numbers[np.isfinite(numbers)].max() < 1e3 * EPOCHS[1])
        known = seconds[np.isfinite(seconds)]
        scattered = len(known) and np.ptp(known) > 5 * YEAR and (known % 3600).any()
        recur = 10 * len(known) < column.rows.sum()
        distinctive &= not (scattered and (recur or known.max() > time.time() + YEAR))
    else:
        hours = spelling == "%y%m%d%H" and len(numbers) > 20
        distinctive = hours or spelling.startswith("%Y%m%d")
    return bool(distinctive and plausible > 0.99 and not names.whole_numbers(column.name))
