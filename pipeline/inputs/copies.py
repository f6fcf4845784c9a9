"""Finds tables that hold the same rows, whatever their names, forms and compression."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from pipeline import seeded
from pipeline.columns.arrays import whole
from schemas.errors import UserError

Hashes = NDArray[np.uint64]

HEAD_ROWS = 8
FEWEST_DISTINCT = 10  # Tables with fewer different rows can be alike by chance.
_FORM = re.compile(
    r"(\.(csv|tsv|txt|parquet|jsonl?|ndjson|gz|bz2|xz|zstd?|bak|backup|orig|old|tmp)|~"
    r"|[ _-]+(copy|backup|bak|old)| ?\(\d\))+$",
    re.IGNORECASE,
)
_ARCHIVE = re.compile(r"[^/]*\.(tar|tar\.\w+|tgz|zip):")


def row_hashes(typed: pa.Table) -> Hashes:
    """A hash of each typed row. Keys are left out, since only some forms of a log have them."""
    hashes = np.zeros(len(typed), np.uint64)
    for name in sorted(set(typed.column_names) - {"key"}):
        cells = whole(typed[name])
        width = getattr(cells.type, "list_size", 0)
        cells = cells.flatten() if width else cells
        values = np.asarray(cells.dictionary_decode() if hasattr(cells, "dictionary") else cells)
        own = pd.util.hash_array(values, categorize=False).reshape(-1, width or 1)
        hashes = seeded.mix(hashes + (own * seeded.mix(np.arange(width or 1), 0)).sum(axis=1), 0)
    return hashes


def refuse(heads: dict[str, str], hashes_of: Callable[[str], Hashes]) -> None:
    """Stops if a table repeats another's rows. `heads` has a digest of each one's first rows.

    Only tables that begin alike, or whose names differ in no more than their form, are compared.
    """
    for names in _groups((head, name) for name, head in heads.items()):
        # In this order, a table comes just before those that begin with all of its rows.
        ordered = sorted((hashes_of(name).tobytes(), name) for name in names)
        for (rows, name), (more, other) in itertools.pairwise(ordered):
            varied = len(np.unique(np.frombuffer(rows, np.uint64))) >= FEWEST_DISTINCT
            if varied and more.startswith(rows):
                raise _repeated(name, other)
    for names in _groups((_FORM.sub("", _ARCHIVE.sub("", name)), name) for name in heads):
        hashes = {name: np.unique(hashes_of(name)) for name in names}
        for name, other in itertools.permutations(names, 2):
            if np.isin(hashes[name], hashes[other]).mean() > 0.5:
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
