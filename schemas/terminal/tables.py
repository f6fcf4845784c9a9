"""Tables for the terminal."""

from collections.abc import Sequence
from typing import Any


def cell(value: Any) -> str:
    """A value as tables show it: counts with thousands signs, and metrics to four places."""
    if isinstance(value, str):
        return value
    if isinstance(value, list | tuple):
        return "-".join(map(cell, value))
    return "-" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:.4f}"


def percent(share: float | None, places: int = 1) -> str:
    return "-" if share is None else f"{share:.{places}%}"


def table(rows: Sequence[Sequence[Any]], left: Sequence[int] = (0,)) -> str:
    """Rows in aligned columns. Those at the positions in `left` are aligned to the left."""
    columns = []
    for position, column in enumerate(zip(*rows, strict=True)):
        cells = list(map(cell, column))
        align, width = str.ljust if position in left else str.rjust, max(map(len, cells))
        columns.append([align(one, width) for one in cells])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))
