"""Guesses which of a label's values are clicks."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from pipeline.columns import numerals, tokens
from pipeline.columns.arrays import whole
from schemas.columns import Column
from schemas.errors import UserError
from schemas.labels import NO, YES

MOST_VALUES = 20
STRAY, MINORITY = 0.01, 0.3  # Shares of the rows.
_NEGATIVE = re.compile(
    "|".join(
        [
            *NO,
            "not?",
            r"non\w*",
            r"no(click|buy|conv)\w*",
            r"un\w+ed",
            r"neg\w*",
            r"dis\w+",
            "<=?",
            "-",
        ]
    )
)
_PASSIVE = re.compile(
    r"view\w*|imp|impr\w*|skip\w*|ignor\w*|shown?|seen|pv|bounce\w*|left|miss|lost|fail\w*|expos\w*"
)
_POSITIVE = re.compile(
    "|".join(
        [
            *YES,
            r"(click|purchas|conver|install|order|lik|pos|fav|subscrib|accept)\w*",
            "clk|buy|bought|cart|tap|hit|won|win|success",
            r">=?|\+",
        ]
    )
)


def guess(
    name: str, cells: Any, positive: Sequence[Any], decimal: str | None
) -> tuple[dict[str, Any], str]:
    """The schema's keys for the label, besides its column, and why they were chosen."""
    text = tokens.tidy(whole(cells), Column(name, "token"))
    counts = Counter({one["values"]: one["counts"] for one in text.value_counts().to_pylist()})
    blank = counts.pop("", 0)
    values, rows = list(counts), counts.total()
    if len(values) == 1 and blank and _polarity(values[0], set()) >= 0:
        return {"positive": values, "negative": [""]}, "A guess: blank is no click."
    if len(values) < 2:
        raise UserError(f"the label {name!r} has {len(values)} value(s) in {len(text):,} rows")
    if np.size(positive):
        return _given(name, values, positive), "As given."
    numbers = numerals.from_text(pa.array(values), decimal)
    weights = np.array(list(counts.values()))
    plain = np.isin(numbers, [0, 1]) | [value.lower() in YES + NO for value in values]
    read = np.isfinite(numbers)
    larger = read & ~plain & (numbers > 0)  # A stray -1 is no label, but a 2 is two clicks.
    if weights[~plain].sum() <= STRAY * rows and plain.sum() > 1 and not larger.any():
        return {}, ""
    if weights[~read].sum() <= STRAY * rows and read.sum() > 1:
        ordered = np.sort(np.repeat(numbers[read], weights[read]))
        threshold = max(ordered[len(ordered) // 2], ordered[ordered > ordered[0]][0])
        if threshold <= 0 < ordered[-1]:
            threshold = ordered[ordered > 0][0]
        return {"at_least": float(threshold)}, "A guess: the larger values are clicks."
    if len(values) > MOST_VALUES:
        raise UserError(f"the label {name!r} has {len(values):,} values; is it the right column?")
    return _by_words(name, counts)


def _given(name: str, values: list[str], positive: Sequence[Any]) -> dict[str, Any]:
    wanted = {str(one).lower() for one in np.atleast_1d(positive)}
    if absent := wanted - {value.lower() for value in values}:
        raise UserError(
            f"the label {name!r} has no value {min(absent)!r}, only {values[:MOST_VALUES]}"
        )
    negative = [value for value in values if value.lower() not in wanted]
    rule = {"positive": [value for value in values if value.lower() in wanted]}
    return rule | ({"negative": negative} if len(negative) <= MOST_VALUES else {})


def _by_words(name: str, counts: Counter[str]) -> tuple[dict[str, Any], str]:
    shared = set.intersection(*(set(_words(value)) for value in counts))
    signs = {value: _polarity(value, shared) for value in counts}
    positive, why = [value for value in counts if signs[value] > 0], "by the words"
    neutral = [value for value in counts if not signs[value]]
    if not positive and min(signs.values()) < 0 and len({one.lower() for one in neutral}) == 1:
        positive = neutral
    by_case = Counter[str]()
    for value, count in counts.items():
        by_case[value.lower()] += count
    rarest, fewest = by_case.most_common()[-1]
    if not any(signs.values()) and len(by_case) == 2 and fewest < MINORITY * counts.total():
        positive, why = [v for v in counts if v.lower() == rarest], "since clicks are the rarer"
    if not 0 < len(positive) < len(counts):
        shares = ", ".join(f"{v!r} ({n / counts.total():.0%})" for v, n in counts.most_common())
        raise UserError(f"which values of {name!r} are clicks? It has {shares}; pass --positive")
    negative = [value for value in counts if value not in positive]
    return {"positive": positive, "negative": negative}, f"A guess, {why}."


def _words(value: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", value).lower()
    return re.findall(r"[^\W\d_]+|\d+|[<>]=?|\+|^-", spaced)


def _polarity(value: str, shared: set[str]) -> int:
    """1 for a click, -1 for none, and 0 if the words that set this value apart do not say."""
    words = [word for word in _words(value) if word not in shared]
    for pattern, sign in (_NEGATIVE, -1), (_POSITIVE, 1), (_PASSIVE, -1):
        if any(map(pattern.fullmatch, words)):
            return sign
    return 0
