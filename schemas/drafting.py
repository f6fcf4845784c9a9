"""Guesses what each column of a file is, and writes that down as a schema to be checked."""

import json
import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from schemas.errors import UserError
from schemas.preview import preview

MARKERS = ("?", "NA", "N/A", "null", "NULL", "None", "nan", "NaN", r"\N")
CLICK_WORDS = re.compile(r"1(\.0)?$|true|yes|click|t$|y$|>|pos", re.IGNORECASE)
ID_NAME = re.compile(r"(?i:(^|[\W_])(id|zip|code)s?\d*$)|[a-z]I[dD]\d*$")
TIME_NAME = re.compile(r"time|date|hour$|_at$|^ts$", re.IGNORECASE)
DATE = r"\d{1,4}[-/.]\d{1,2}[-/.]\d{2,4}([ T]\d{1,2}:\d\d.*)?"
ONE_PER_ROW, GIVEN_AWAY = 0.95, 0.97


class Guess(NamedTuple):
    """A column's kind of feature, or None if it should be left out, with the reason."""

    kind: str | None
    comment: str
    options: tuple[tuple[str, Any], ...] = ()


def draft(path: str, label: str, rows: int = 100_000, encoding: str = "utf-8") -> str:
    """The text of a schema for a file."""
    found = preview(path, label, rows, encoding)
    text = {name: _as_text(found.frame[name]) for name in found.frame}
    markers = [one for one in MARKERS if any((cells == one).any() for cells in text.values())]
    text = {name: cells.mask(cells.isin(markers), "") for name, cells in text.items()}
    label_lines, clicks = _label(found.label, text.pop(found.label))
    guesses = {name: _guess(name, cells, clicks) for name, cells in text.items()}

    lines = [
        f"# Drafted from {len(clicks):,} rows. Check each guess; docs/schema.md has every key."
    ]
    if not found.header:
        lines += ["header: false", f"columns: {_quoted(list(found.frame))}"]
    if encoding != "utf-8":
        lines.append(f"encoding: {_quoted(encoding)}")
    if markers:
        lines.append(f"missing: {_quoted(markers)}")
    lines += label_lines
    for name in [
        name for name, guess in guesses.items() if "id-like" in guess.comment and not guess.kind
    ][:1]:
        lines.append(f"key: {_quoted(name)}  # Carried through to scores.")
    for name in [name for name, guess in guesses.items() if guess.kind == "timestamp"][:1]:
        lines += [f"time: {_quoted(name)}", "split: time"]
    lines.append("features:")
    for name, (kind, comment, options) in guesses.items():
        lines.append(
            f"  {'' if kind else '# '}- {kind or 'categorical'}: {_quoted(name)}  # {comment}"
        )
        lines += [f"    {key}: {_quoted(value)}" for key, value in options]
    return "\n".join(lines) + "\n"


def _quoted(value: Any) -> str:
    """YAML that keeps a name as text. JSON is YAML, and plain words need no quotes."""
    if isinstance(value, list):
        return f"[{', '.join(map(_quoted, value))}]"
    is_word = re.fullmatch(r"[A-Za-z_]\w*", str(value)) and str(value).lower() != "null"
    return str(value) if is_word else json.dumps(value, ensure_ascii=not str(value).isprintable())


def _as_text(cells: pd.Series) -> pd.Series:
    if cells.dtype == object and isinstance(next(iter(cells.dropna()), None), np.ndarray):
        cells = cells.map(lambda items: "|".join(map(str, items)), na_action="ignore")
    return cells.astype("string").fillna("").str.strip()


def _numbers(cells: pd.Series) -> pd.Series:
    return pd.to_numeric(cells.str.replace(",", "."), errors="coerce").astype(float)


def _label(name: str, cells: pd.Series) -> tuple[list[str], pd.Series]:
    counts, numbers = cells[cells != ""].value_counts(), _numbers(cells)
    if len(counts) < 2:
        raise UserError(f"the label {name!r} has {len(counts)} value(s) in these rows; try --rows")
    numeric = numbers[cells != ""].notna().all()
    if numeric and numbers.dropna().isin([0, 1]).all():
        return [f"label: {_quoted(name)}"], numbers == 1
    head = ["label:", f"  column: {_quoted(name)}"]
    if numeric:
        threshold = max(numbers.median(), numbers[numbers > numbers.min()].min())
        clicks = numbers >= threshold
        return [*head, f"  at_least: {threshold:g}  # {clicks.mean():.0%} of rows."], clicks
    if len(counts) > 20:
        raise UserError(f"the label {name!r} has {len(counts):,} values; is it the right column?")
    positive = [one for one in counts.index if CLICK_WORDS.match(one)][:1] or [counts.index[-1]]
    negative = [one for one in counts.index if one not in positive]
    lines = [f"  positive: {_quoted(positive)}  # A guess.", f"  negative: {_quoted(negative)}"]
    return head + lines, cells.isin(positive)


def _guess(name: str, cells: pd.Series, clicks: pd.Series) -> Guess:
    present = cells[cells != ""]
    if present.empty:
        return Guess(None, "Left out: always missing.")
    numbers, distinct = _numbers(present), present.nunique()
    numeric = bool(numbers.notna().all())
    whole = numeric and bool((numbers % 1 == 0).all())
    facts = f"{distinct:,} distinct" + f", {(cells == '').mean():.0%} missing" * (
        len(present) < len(cells)
    )
    if _gives_away(_numbers(cells) if numeric else None, cells, clicks):
        return Guess(None, "Left out: it gives the label away.")
    packed_hours = whole and TIME_NAME.search(name) and (present.str.len() == 8).all()
    if packed_hours and pd.to_datetime(present, format="%y%m%d%H", errors="coerce").notna().all():
        return Guess("timestamp", "Read as YYMMDDHH.", (("format", "%y%m%d%H"),))
    if present.str.fullmatch(DATE).all() or (
        numeric and TIME_NAME.search(name) and numbers.min() > 1e8
    ):
        return Guess("timestamp", "Gives the hour and the weekday.")
    if present.str.contains("|", regex=False).mean() > 0.05:
        items = present.str.split("|")
        lengths, flat = items.str.len(), _numbers(items.explode())
        if lengths.nunique() == 1 and flat.notna().all() and (flat % 1 != 0).any():
            return Guess("numeric", "A vector.", (("length", int(lengths.iloc[0])),))
        return Guess("list", facts, (("max_length", int(min(lengths.max(), 50))),))
    named_id = bool(ID_NAME.search(name))
    counts_rows = whole and numbers.is_monotonic_increasing and distinct == len(cells)
    unique = len(present) >= 20 and distinct >= ONE_PER_ROW * len(present)
    if unique and (not numeric or named_id or counts_rows or numbers.abs().min() > 2**53):
        return Guess(None, "Left out: id-like, with a new value in nearly every row.")
    if numeric and not (whole and (named_id or present.str.match(r"0\d").any())):
        return Guess("numeric", facts + ". If these are codes, make it categorical." * whole)
    return Guess("categorical", facts + ", id-like" * named_id)


def _gives_away(numbers: pd.Series | None, cells: pd.Series, clicks: pd.Series) -> bool:
    """Whether the column alone all but ranks the clicks: by size, or by each value's other rows."""
    groups = clicks.groupby(cells.to_numpy())
    others = (groups.transform("sum") - clicks) / (groups.transform("size") - 1)
    candidates = [others.fillna(clicks.mean()), *([] if numbers is None else [numbers, -numbers])]
    positives, negatives = clicks.sum(), (~clicks).sum()
    rank_sums = [scores.rank(na_option="top")[clicks].sum() for scores in candidates]
    auc = (max(rank_sums) - positives * (positives + 1) / 2) / (positives * negatives)
    return bool(auc >= GIVEN_AWAY)
