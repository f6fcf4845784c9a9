"""Divides rows by a column: into new and known ids, and by its commonest values."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from schemas.format.layout import Field, Layout

MOST_VALUES = 10

Mask = NDArray[np.bool_]


def by_novelty(ids: NDArray[Any], field: Field, layout: Layout) -> Iterator[tuple[str, Mask]]:
    """For a field's ids. A new id is one that the model's vocabulary lacks."""
    known, name = ids >= layout.reserved, field.name
    if not layout.spaces[layout.token_spaces[field.source]].hashed:
        yield f"{name} is known", known
        yield f"{name} is new", ~known & (ids != field.start)


def by_value(name: str, codes: NDArray[Any], values: Any) -> Iterator[tuple[str, Mask]]:
    """For rows that have the text `values[code]`."""
    counts = np.bincount(codes)
    commonest = np.argsort(-counts, kind="stable")[:MOST_VALUES]
    for code in commonest[counts[commonest] > 0].tolist():
        yield f"{name} = {values[code]}" if values[code] else f"{name} is missing", codes == code
    if (others := ~np.isin(codes, commonest)).any():
        yield f"{name} is any other", others
