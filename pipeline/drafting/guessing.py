"""Guesses what kind of feature a column is, with the parsers that will read it."""

import numpy as np
import pyarrow as pa

from pipeline.columns import numerals, tokens
from pipeline.columns.arrays import matches
from pipeline.drafting import integers, leaks, list_guess, names, time_guess
from pipeline.drafting.sampled import Floats, Guess, Sampled

ONE_PER_ROW = 0.95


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
        time_guess.guess(column, numbers)
        or _number(column, numbers, keep_all)
        or list_guess.guess(column, False)
        or _token(column, "")
    )


def _number(column: Sampled, numbers: Floats, keep_all: bool) -> Guess | None:
    markers = column.markers(np.where(np.abs(numbers) > 3e38, np.inf, numbers))
    read = np.isfinite(numbers)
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
