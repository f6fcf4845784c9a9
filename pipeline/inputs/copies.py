"""Finds tables that hold the same rows, whatever their names, forms and compression."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from pipeline import seeded
from pipeline.columns.arrays import whole
from pipeline.seeded import Hashes
from schemas.errors import UserError

HEAD_ROWS, SUMMED_COLUMNS = 8, 3
FEWEST_DISTINCT = 10  # Tables with fewer different rows can be alike by chance.
_FORM = re.compile(
    r"(\.(csv|tsv|txt|parquet|jsonl?|ndjson|gz|bz2|xz|zstd?|bak|backup|orig|old|tmp)|~"
    r"|[ _-]+(copy|backup|bak|old)| ?\(\d\))+$",
    re.IGNORECASE,
)


class Clues(NamedTuple):
    """What is cheap to know of a table, and equal in its copies."""

    head: str  # The hashes of its first rows.
    total: int  # The sum of its rows' hashes in a few columns, whatever their order.


def own_columns(typed: pa.Table) -> list[str]:
    """Those that a log always has. Only some of its forms have keys, and some jobs read extras."""
    return [name for name in typed.column_names if name != "key" and not name.startswith("extra/")]


def row_hashes(typed: pa.Table) -> Hashes:
    hashes = np.zeros(len(typed), np.uint64)
    for name in sorted(own_columns(typed)):
        cells = whole(typed[name])
        width = getattr(cells.type, "list_size", 0)
        cells = cells.flatten() if width else cells
        own = _hashes(cells).reshape(-1, width or 1)
        hashes = seeded.mix(hashes + (own * seeded.mix(np.arange(width or 1), 0)).sum(axis=1), 0)
    return hashes


def _hashes(cells: pa.Array) -> Hashes:
    if not hasattr(cells, "dictionary"):
        return pd.util.hash_array(np.asarray(cells), categorize=False)
    if len(cells.dictionary) > len(cells):
        return _hashes(cells.dictionary_decode())
    return _hashes(cells.dictionary).take(cells.indices)


def refuse(clues: dict[str, Clues], hashes_of: Callable[[str], Hashes]) -> None:
    """Stops if a table repeats another's rows. Only tables that share a clue are compared."""
    for names in _groups((clue.head, name) for name, clue in clues.items()):
        _refuse_beginnings({name: hashes_of(name) for name in names})
    for names in _groups((str(clue.total), name) for name, clue in clues.items()):
        _refuse_beginnings({name: np.sort(hashes_of(name)) for name in names})
    for names in _groups((_FORM.sub("", name), name) for name in clues):
        rows = {name: np.sort(hashes_of(name)) for name in names}
        varied = {name for name in names if 2 * len(np.unique(rows[name])) > len(rows[name])}
        for name, other in itertools.permutations(names, 2):
            overlaps = {name, other} <= varied and np.isin(rows[name], rows[other]).mean() > 0.5
            if overlaps or np.array_equal(rows[name], rows[other]):
                raise _repeated(name, other)


def _refuse_beginnings(rows: dict[str, Hashes]) -> None:
    # In this order, a table comes just before those that begin with all of its rows.
    ordered = sorted((hashes.tobytes(), name) for name, hashes in rows.items())
    for (start, name), (more, other) in itertools.pairwise(ordered):
        if more.startswith(start) and len(np.unique(rows[name])) >= FEWEST_DISTINCT:
            raise _repeated(name, other)


def _groups(pairs: Iterable[tuple[str, str]]) -> list[list[str]]:
    groups = defaultdict(list)
    for key, name in pairs:
        groups[key].append(name)
    return [names for names in groups.values() if len(names) > 1]


def _repeated(name: str, other: str) -> UserError:
    return UserError(
        f"the input holds both {name} and {other}, which repeats its rows; name only one of them"
    )
