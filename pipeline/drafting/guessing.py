"""Guesses what kind of feature a column of text is."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pipeline.columns import literals

ID_NAME = re.compile(
    r"(?i:(^|[\W_])((id|zip|code)s?|user|item|product|movie|customer|campaign|ad|site|sku)\d*$)"
    r"|[a-z](I[dD]|Item|Product|Movie)\d*$"
)
AMOUNT_NAME = re.compile(r"(?i:(^|[\W_])count$|(^|_)(n|num|per)_)|[a-z](Count$|Per[A-Z])")
TIME_NAME = re.compile(r"time|date|hour$|_at$|^ts$", re.IGNORECASE)
DATE = r"\d{1,4}[-/.]\d{1,2}[-/.]\d{2,4}([ T]\d{1,2}:\d\d.*)?"
YEAR_LAST = r"\d\d?([-/.])\d\d?\1(\d\d)?\d\d(?:([ T])\d\d?:\d\d(:\d\d)?( ?[AaPp][Mm])?)?"
WITH_UNIT = r"[$€£¥] ?[\d.,]+|[\d.,]+ ?[$€£¥%]|-?\d+ days .*"
ONE_PER_ROW, GIVEN_AWAY, BETTER_AS_CODES = 0.95, 0.97, 0.05
FLOAT32_INTEGERS = 2**24


class Guess(NamedTuple):
    """A column's kind of feature, or None if it should be left out, with the reason."""

    kind: str | None
    comment: str
    options: tuple[tuple[str, Any], ...] = ()


def as_numbers(cells: pd.Series) -> pd.Series:
    return pd.to_numeric(cells.str.replace(",", "."), errors="coerce").astype(float)


def guess(name: str, cells: pd.Series, clicks: pd.Series) -> Guess:
    """`cells` are trimmed, and "" where they are missing."""
    present = cells[cells != ""]
    if present.empty:
        return Guess(None, "Left out: always missing.")
    numbers, distinct = as_numbers(present), present.nunique()
    numeric = bool(numbers.notna().all())
    whole = numeric and bool((numbers % 1 == 0).all())
    facts = f"{distinct:,} distinct"
    facts += f", {(cells == '').mean():.0%} missing" if len(present) < len(cells) else ""
    sizes = numbers.reindex(cells.index)
    by_size = [sizes, -sizes] if numeric else []
    if max(_auc(one, clicks) for one in [_others_rate(cells, clicks), *by_size]) >= GIVEN_AWAY:
        return Guess(None, "Left out: it gives the label away.")
    if found := _time(name, present, numbers) or (not numeric and _list(present, facts)):
        return found
    if present.str.fullmatch(WITH_UNIT).all():
        return Guess(None, "Left out: save these numbers without their unit, as numeric.")
    amount = numeric and bool(AMOUNT_NAME.search(name))
    named_id = bool(ID_NAME.search(name)) and not amount
    counts_rows = whole and numbers.is_monotonic_increasing and distinct == len(cells)
    unique = len(present) >= 20 and distinct >= ONE_PER_ROW * len(present)
    if unique and (not numeric or named_id or counts_rows or numbers.abs().min() > 2**53):
        return Guess(None, "Left out: id-like, with a new value in nearly every row.")
    if amount or (numeric and not (whole and (named_id or _are_codes(present, numbers, clicks)))):
        return Guess("numeric", facts + ". If these are codes, make it categorical." * whole)
    return Guess("categorical", facts + ", id-like" * named_id)


def _time(name: str, present: pd.Series, numbers: pd.Series) -> Guess | None:
    def fits(spelling: str) -> bool:
        return bool(pd.to_datetime(present, format=spelling, errors="coerce").notna().all())

    if TIME_NAME.search(name) and present.str.fullmatch(r"\d{8}").all() and fits("%y%m%d%H"):
        return Guess("timestamp", "Read as YYMMDDHH.", (("format", "%y%m%d%H"),))
    epoch = TIME_NAME.search(name) and (numbers > 1e8).all()
    if not (epoch or present.str.fullmatch(DATE).all()):
        return None
    comment = "Gives the hour and the weekday."
    # The order of day and month is written down, since a later file may not show it.
    spellings = list(filter(fits, _day_and_month_orders(present.iloc[0])))
    if len(spellings) == 2:
        comment = 'Reads in two ways: add `format: "{}"` or `format: "{}"`.'.format(*spellings)
    return Guess("timestamp", comment, (("format", spellings[0]),) if len(spellings) == 1 else ())


def _day_and_month_orders(example: str) -> list[str]:
    if not (parts := re.fullmatch(YEAR_LAST, example)):
        return []
    sign, century, gap, second, noon = parts.groups()
    clock = f"{gap}{'%I' if noon else '%H'}:%M{':%S' if second else ''}" if gap else ""
    rest = ("%Y" if century else "%y") + clock + (f"{noon[:-2]}%p" if noon else "")
    return [sign.join([*order, rest]) for order in (("%d", "%m"), ("%m", "%d"))]


def _list(present: pd.Series, facts: str) -> Guess | None:
    options: tuple[tuple[str, Any], ...] = ()
    if literals.items(present.iloc[0]) is not None:
        items = present.map(literals.items).dropna()
    else:
        joined = (one for one in "|;," if present.str.contains(one, regex=False).mean() > 0.05)
        separator = next(joined, "")
        if not separator:
            return None
        items = present.str.split(separator, regex=False)
        if separator != "|":  # Prose has these too, but its pieces do not recur.
            options = (("separator", separator),)
            if 2 * items.explode().str.strip().nunique() > present.nunique():
                return None
    lengths, flat = items.map(len), as_numbers(items.explode().astype("string"))
    if lengths.nunique() == 1 and flat.notna().all() and (flat % 1 != 0).any():
        return Guess("numeric", "A vector.", (("length", int(lengths.iloc[0])), *options))
    return Guess("list", facts, (("max_length", int(np.clip(lengths.max(), 1, 50))), *options))


def _are_codes(present: pd.Series, numbers: pd.Series, clicks: pd.Series) -> bool:
    """Whether whole numbers are padded, are long and recur, or tell more by value than by size."""
    recur = 2 * present.nunique() < len(present)
    if present.str.match(r"0\d").any() or (recur and numbers.abs().min() > FLOAT32_INTEGERS):
        return True
    if not recur:
        return False
    sizes, clicks = numbers.rank(pct=True) * 16 // 1, clicks[present.index]
    by_value, by_size = (_auc(_others_rate(one, clicks), clicks) for one in (present, sizes))
    return by_value > max(by_size, 0.5) + BETTER_AS_CODES


def _others_rate(cells: pd.Series, clicks: pd.Series) -> pd.Series:
    """The click rate of the other rows with each row's value."""
    groups = clicks.groupby(cells.to_numpy())
    return ((groups.transform("sum") - clicks) / (groups.transform("size") - 1)).fillna(
        clicks.mean()
    )


def _auc(scores: pd.Series, clicks: pd.Series) -> float:
    positives, negatives = int(clicks.sum()), int((~clicks).sum())
    above = scores.rank(na_option="top")[clicks].sum() - positives * (positives + 1) / 2
    return float(above / max(1, positives * negatives))
