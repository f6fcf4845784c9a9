"""Writes guesses about a file's columns down as a schema to be checked."""

import json
import re
from typing import Any

import numpy as np
import pandas as pd

from pipeline.drafting.guessing import as_numbers, guess
from pipeline.drafting.preview import preview
from schemas.errors import UserError
from schemas.schema import NO, YES

MARKERS = ("?", "NA", "N/A", "null", "NULL", "None", "nan", "NaN", r"\N")
CLICK_WORDS = re.compile(r"1(\.0)?$|true|yes|click|t$|y$|>|pos", re.IGNORECASE)
WORDS = ("NA", "None")  # Missing as numbers, but as tokens they may well mean something.


def draft(path: str, label: str, rows: int = 100_000, encoding: str = "utf-8") -> str:
    """The text of a schema for a file."""
    found = preview(path, label, rows, encoding)
    text = {name: _as_text(found.frame[name]) for name in found.frame}
    markers = [one for one in MARKERS if any((cells == one).any() for cells in text.values())]
    text = {name: _without(markers, cells) for name, cells in text.items()}
    label_lines, clicks = _label(found.label, text.pop(found.label))
    guesses = {name: guess(name, cells, clicks.astype(bool)) for name, cells in text.items()}

    lines = [
        f"# Drafted from {len(clicks):,} rows. Check each guess; docs/schema.md has every key."
    ]
    if not found.header:
        lines += ["header: false", f"columns: {_quoted(list(found.frame))}"]
    if encoding != "utf-8":
        lines.append(f"encoding: {_quoted(encoding)}")
    if declared := [marker for marker in markers if marker not in WORDS]:
        lines.append(f"missing: {_quoted(declared)}  # In every column.")
    lines += label_lines
    if keys := [name for name, one in guesses.items() if "id-like" in one.comment and not one.kind]:
        lines.append(f"key: {_quoted(keys[0])}  # Carried through to scores.")
    times = [name for name, one in guesses.items() if one.kind == "timestamp"]
    if complete := [name for name in times if (text[name] != "").all()]:
        lines += [f"time: {_quoted(complete[0])}", "split: time"]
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


def _without(markers: list[str], cells: pd.Series) -> pd.Series:
    """The cells with "" for markers. Among tokens, the `WORDS` stay."""
    marked = cells.isin(markers)
    has_tokens = not cells[~marked & (cells != "")].str.contains(r"^[-+.]?\d").all()
    return cells.mask(marked & ~(cells.isin(WORDS) & has_tokens), "")


def _label(name: str, cells: pd.Series) -> tuple[list[str], pd.Series]:
    counts, numbers = cells[cells != ""].value_counts(), as_numbers(cells)
    head = ["label:", f"  column: {_quoted(name)}"]
    if len(counts) == 1 and (cells == "").any() and CLICK_WORDS.match(counts.index[0]):
        positive = [f"  positive: {_quoted(list(counts.index))}"]
        return [*head, *positive, '  negative: [""]  # A guess: blank is no click.'], cells != ""
    if len(counts) < 2:
        raise UserError(f"the label {name!r} has {len(counts)} value(s) in {len(cells):,} rows")
    if counts.index.str.lower().isin(YES + NO).all():
        return [f"label: {_quoted(name)}"], cells.str.lower().isin(YES)
    numeric = numbers[cells != ""].notna().all()
    if numeric and numbers.dropna().isin([0, 1]).all():
        return [f"label: {_quoted(name)}"], numbers == 1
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
