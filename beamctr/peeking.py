"""Prepared rows as a person can read them."""

import calendar
import os
from typing import Any

import numpy as np
import pandas as pd

from schemas.errors import UserError
from schemas.format import vocabulary
from schemas.format.layout import Field, Layout
from schemas.format.manifest import VOCABULARY_FILE
from schemas.terminal import quiet
from trainer.data import Data


@quiet.quietly()
def peek(data: str | os.PathLike[str], split: str = "train", rows: int = 5) -> pd.DataFrame:
    """A split's first rows: labels, each field's tokens or buckets, and the scaled numbers."""
    if rows < 1:
        raise UserError(f"rows must be at least 1, not {rows}")
    prepared = Data.open(os.fspath(data))
    prepared.require_rows(split)
    prepared.check(split)
    layout, columns = prepared.manifest.layout, dict[str, Any]()
    with prepared.naming_damage():
        batch = next(
            prepared.evaluation(split, min(rows, prepared.rows(split))).as_numpy_iterator()
        )
    columns |= zip(
        layout.schema.named_labels or layout.schema.label_columns, batch["label"].T, strict=True
    )
    if layout.schema.weight:
        columns[layout.schema.weight] = batch["weight"][:, 0]
    path = f"{prepared.folder}/{VOCABULARY_FILE}"
    tokens = vocabulary.tokens(path, layout, batch.get("ids", np.zeros(0, int)))
    for field in layout.fields:
        own = batch["ids"][:, field.slot : field.slot + field.width].tolist()
        cells = [
            [tokens.get(one) or _reserved(one, field, layout) for one in ids if one != field.start]
            for ids in own
        ]
        listed = field.kind in ("list", "items", "ages")
        columns[field.name] = cells if listed else [next(iter(one), None) for one in cells]
    if layout.numbers:
        columns |= zip((number.name for number in layout.numbers), batch["numbers"].T, strict=True)
    return pd.DataFrame(columns)


def _reserved(one: int, field: Field, layout: Layout) -> str:
    """What an id in a field's own range stands for."""
    bucket = one - field.start - 1
    if field.kind == "time":
        return f"{bucket:02}:00" if field.form == "hour" else calendar.day_name[bucket]
    if field.kind == "ages":
        return f"under {2 ** (bucket + 1):,} s"
    if field.kind == "bucket":
        return f"bucket {bucket}"
    if field.kind == "cross" or layout.spaces[layout.token_spaces[field.source]].hashed:
        return f"(hash {bucket})"
    return f"(OOV {bucket})" if field.buckets > 1 else "(OOV)"
