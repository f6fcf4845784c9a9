"""Guesses what kind of feature a column is, with the parsers that will read it."""

import dataclasses
import functools
import time
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline.columns import dates, numerals, times, tokens
from pipeline.columns.arrays import matches
from pipeline.drafting import integers, leaks, list_guess, names
from pipeline.drafting.sampled import Guess, Sampled
from schemas.columns import Column

Floats = NDArray[np.float64]

ONE_PER_ROW, MOSTLY = 0.95, 0.9
MOST_MARKERS = 20
YEAR = 365 * dates.DAY
EPOCHS = (6e8, 2.1e9)  # From 1989 to 2036.


def guess(column: Sampled, kind: pa.DataType, decimal: str | None, keep_all: bool) -> Guess:
    """`kind` is the type that the column's file gives it."""
    if not len(column.text):
        unusable = pa.types.is_nested(kind)
        return Guess(
            None, f"Left out: no feature takes {kind}." if unusable else "Left out: always missing."
        )
    numbers = numerals.from_text(column.text, decimal)
    if not keep_all and (reason := leaks.reason(column, numbers)):
        return Guess(None, f"Left out: {reason}.")
    stored = pa.types.is_nested(kind)
    if (stored or list_guess.joins_ids(column.name, column.text)) and (
        listed := list_guess.guess(column, stored)
    ):
        return listed
    if names.is_version(column.name):
        return _token(column, "")
    return (
        _time(column, numbers)
        or _number(column, numbers, keep_all)
        or list_guess.guess(column, False)
        or _token(column, "")
    )


def _markers(column: Sampled, values: Floats) -> dict[str, Any] | None:
    """The `missing` key for the values that were not read, or None if they are too many."""
    unread = np.isinf(values)
    words = unread.sum() <= 3 and not matches(column.text, r"[1-9]")[unread].any()
    if not np.isfinite(values).any() or column.share(unread) > (MOSTLY if words else 0.02):
        return None
    commonest = np.flatnonzero(unread)[np.argsort(-column.rows[unread], kind="stable")]
    return (
        {"missing": column.text.take(commonest[:MOST_MARKERS]).to_pylist()} if unread.any() else {}
    )


def _time(column: Sampled, numbers: Floats) -> Guess | None:
    name, named, read = column.name, names.is_time(column.name), np.isfinite(numbers)
    numeric = column.share(read) > 0.5
    if not numeric and column.share(matches(column.text, r"\d[-/., ]|\dT\d")) < 0.5:
        return None
    if not named and column.share(matches(column.text, r"^(\d\.\d+|\d+\.\d)\.\d\d$")) > 0.2:
        return None  # Versions, like 8.13.20.
    cells, plain = column.text.take(column.indices), Column(name, "seconds")
    spelling = times.detect(cells, plain, clock=False)
    if spelling is None:
        readable = (
            numeric
            or column.share(np.isfinite(dates.from_text(column.text, ("day_first",)))) > MOSTLY
        )
        choices = "its `format`" if numeric else "`format: day_first` or `format: month_first`"
        doubt = f"Left out: its dates read in several ways. As a timestamp, it needs {choices}."
        return Guess(None, doubt) if readable and (named or not numeric) else None
    if spelling == "seconds":
        first, last = times.SPREADSHEET_DAYS
        if "date" in names.words(name) and ((numbers >= first) & (numbers < last))[read].all():
            spelling = "spreadsheet"
        elif names.words(name) in (["timestamp"], ["time", "stamp"], ["ts"]) and read.all():
            return Guess(
                None, "Only orders the rows, since it is no date.", {"format": spelling}, "time"
            )
        else:
            return None
    seconds = times.parse(column.text, dataclasses.replace(plain, format=spelling))
    seconds[read & (numbers <= 0)] = np.inf  # These stand in for no time.
    if numeric and not _are_times(column, numbers, seconds, spelling, named):
        return None
    if (markers := _markers(column, seconds)) is None:
        return None
    options = ({} if spelling == times.ISO else {"format": spelling}) | markers
    doubt = "A guess from its values; if these are ids, make it categorical. " * (
        numeric and not named
    )
    known = seconds[np.isfinite(seconds)]
    found = functools.partial(
        Guess, "timestamp", role="time", times=(float(np.ptp(known)), len(known))
    )
    if len(seconds) > 2 and not (known % dates.DAY).any():
        return found(doubt + "Gives the weekday.", options | {"parts": ["weekday"]})
    return found(doubt + "Gives the hour and the weekday.", options)


def _are_times(
    column: Sampled, numbers: Floats, seconds: Floats, spelling: str, named: bool
) -> bool:
    """Whether numbers that could be times are more likely that than ids."""
    plausible = column.share((seconds > EPOCHS[0]) & (seconds < EPOCHS[1])) / max(
        column.share(numbers > 0), 1e-9
    )
    if named and names.words(column.name)[-1:] != ["id"]:
        return plausible > 0.5
    if spelling == "epoch":  # Ids of 16 or 19 digits are far commoner than such times.
        distinctive = numbers[np.isfinite(numbers)].max() < 1e3 * EPOCHS[1]
        known = seconds[np.isfinite(seconds)]
        scattered = len(known) and np.ptp(known) > 5 * YEAR and (known % 3600).any()
        recur = 10 * len(known) < column.rows.sum()
        distinctive &= not (scattered and (recur or known.max() > time.time() + YEAR))
    else:
        distinctive = spelling.startswith("%Y%m%d") or (
            spelling == "%y%m%d%H" and len(numbers) > 20
        )
    return bool(distinctive and plausible > 0.99 and not names.whole_numbers(column.name))


def _number(column: Sampled, numbers: Floats, keep_all: bool) -> Guess | None:
    markers, read = (
        _markers(column, np.where(np.abs(numbers) > 3e38, np.inf, numbers)),
        np.isfinite(numbers),
    )
    if markers is None or matches(column.text, "(?i)^(true|false)$").any():
        return None
    if (numbers[read] % 1).any():
        return Guess("numeric", f"{column.facts}.", markers)
    ordered = numbers[column.indices]
    counts_rows = len(ordered) >= 20 and column.present.all() and (ordered[1:] > ordered[:-1]).all()
    kind, why = integers.kind(column, numbers)
    if keep_all and len(numbers) >= ONE_PER_ROW * len(ordered) and not names.is_entity(column.name):
        return Guess("numeric", f"{column.facts}.", markers)
    if (
        counts_rows
        and not names.is_entity(column.name)
        and names.whole_numbers(column.name) != "numeric"
    ):
        return Guess(None, "Left out: it counts the rows.", role="key")
    if kind == "categorical":
        return _token(column, f" Ids, {why}.")
    return Guess("numeric", f"{column.facts}. A quantity, {why}.", markers)


def _token(column: Sampled, why: str) -> Guess:
    rows = column.rows.sum()
    if rows >= 20 and len(column.text) >= ONE_PER_ROW * rows and not names.is_entity(column.name):
        role = "key" if names.is_event(column.name) and column.present.all() else None
        return Guess(None, "Left out: id-like, with a new value in nearly every row.", role=role)
    if (lost := tokens.rounded(column.text)) is not None and column.share(lost) > 0.01:
        return Guess(
            None, "Left out: these ids have been through a float, and may have lost digits."
        )
    return Guess("categorical", f"{column.facts}.{why}", list_guess.case_option(column.text))
