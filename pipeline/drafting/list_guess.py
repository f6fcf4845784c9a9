"""Guesses whether a column holds lists or vectors, and how they are written."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pipeline.columns import lists, literals, numerals, tokens
from pipeline.columns.arrays import as_mask, distinct, matches
from pipeline.drafting import names
from pipeline.drafting.preview import JOINT
from pipeline.drafting.sampled import Guess, Sampled
from schemas.columns import Column

SEPARATORS = ["|", "\x02", ";", ",", " ", "^", "#", "&", "+", "/", ">", "~", ":", "_", "-"]
WEIGHT_SEPARATORS = [":", "=", "\x03"]
PADDINGS = ["0", "-1", "<pad>", "[PAD]", "PAD", "pad"]
MOST_ITEMS = 50


def guess(column: Sampled, stored_as_lists: bool) -> Guess | None:
    bracketed = (
        column.share(matches(column.text, r"^\[")) > 0.5
        and literals.items(column.text[0].as_py()) is not None
    )
    if stored_as_lists or bracketed:
        return _describe(column, JOINT, certain=True)
    if joins_ids(column.name, column.text):
        return _describe(column, "," if matches(column.text, ",").any() else " ", certain=True)
    for separator in SEPARATORS:
        joined = column.share(as_mask(pc.match_substring(column.text, separator)))
        certain = separator in "|\x02" or (separator in ";, ^" and names.is_list(column.name))
        if joined > (0 if certain and names.is_list(column.name) else 0.05) and (
            found := _describe(column, separator, certain)
        ):
            return found
    return None


def joins_ids(name: str, text: pa.Array) -> bool:
    """Whether cells like `39,68` and `101 205` are lists, where they could pass for numbers."""
    joined = text.filter(matches(text, r"^\d+([, ] ?\d+)+$"))
    if not len(joined) or matches(text, r"^(\d+([, ] ?\d+)*)?$").mean() < 0.9:
        return False
    named = names.whole_numbers(name)
    no_numbers = np.isinf(numerals.from_text(joined, ".")).sum()
    return names.is_list(name) or named == "categorical" or (not named and no_numbers > 1)


def _describe(column: Sampled, separator: str, certain: bool) -> Guess | None:
    items, lengths = lists.split(column.text, separator)
    items, options = tokens.as_text(items), dict[str, Any]()
    if separator not in ("|", JOINT):
        options["separator"] = separator
    numbers, sizes = numerals.from_text(items, None), set(lengths[lengths > 0])
    all_numbers = not np.isinf(numbers).any()
    if (
        len(sizes) == 1
        and all_numbers
        and separator != ":"
        and (numbers[np.isfinite(numbers)] % 1).any()
    ):
        return Guess("numeric", "A vector.", {"length": int(sizes.pop())} | options)
    for joint in WEIGHT_SEPARATORS:
        weighted = Column(column.name, "token", weight_separator=joint)
        if (
            len(items)
            and joint != separator
            and matches(items, weighted.weighted_item).mean() > 0.9
        ):
            items, options["weight_separator"] = lists.without_weights(items, weighted)[0], joint
            break
    # Names and prose hold these signs too, but their pieces do not recur.
    recur = 2 * len(distinct(items)[0]) <= len(column.text)
    all_ids = all_numbers or matches(items, r"^[A-Za-z_]{0,4}\d+(-\d)?$").all()
    varied = len(sizes) > 1 or max(sizes, default=0) > 3 or "weight_separator" in options
    if not (certain or (varied and (recur or (all_ids and separator in "; ^")))):
        return None
    comment, longest = column.facts + ".", int(lengths.max())
    if len(sizes) == 1 and longest > 2 and (padding := _padding(items, longest)):
        options["missing"], in_front = padding
        comment += f" {options['missing']} is taken for padding."
        options |= {"keep": "last"} if in_front else {}
    elif longest > MOST_ITEMS and names.is_history(column.name):
        options["keep"], comment = "last", comment + " Its newest items are taken to be the last."
    options |= case_option(distinct(items)[0])
    return Guess("list", comment, {"max_length": min(max(longest, 1), MOST_ITEMS)} | options)


def _padding(items: pa.Array, length: int) -> tuple[str, bool] | None:
    """The token that fills lists up to one length, and whether it stands in front."""
    for token in PADDINGS:
        pads = as_mask(pc.equal(items, token)).reshape(-1, length).astype(np.int8)
        for in_front in True, False:
            breaks_run = np.diff(pads, axis=1) == (1 if in_front else -1)
            if pads.any(axis=1).mean() > 0.05 and not breaks_run.any():
                return token, in_front
    return None


def case_option(text: pa.Array) -> dict[str, bool]:
    """`lowercase`, if words occur in several letter cases. Ids like `aB` and `Ab` are no words."""
    lower = pc.utf8_lower(text)
    _, groups = distinct(lower)
    twins = (np.bincount(groups)[groups] > 1) & ~matches(lower, "^(true|false)$")
    styles = (pc.utf8_lower, pc.utf8_upper, pc.utf8_title, pc.utf8_capitalize)
    if not twins.any():
        return {}
    styled = np.logical_or.reduce([as_mask(pc.equal(text, style(text))) for style in styles])
    worded = matches(text, r"\pL\pL")
    return {"lowercase": True} if (styled & worded)[twins].mean() > 0.8 else {}
