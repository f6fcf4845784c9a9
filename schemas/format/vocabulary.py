"""The vocabulary file, whose line `i` is the token with the id `reserved + i`.

A line is `VOCABULARY<tab>token`. One without a tab matches no token: the first line, since
TensorFlow cannot load an empty file, and any that `update` has freed.
"""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from schemas.files import storage
from schemas.format.layout import Layout

ESCAPES = {"\\": "\\\\", "\n": "\\n", "\r": "\\r"}
NO_SPACE = -1


def prefix(name: str) -> str:
    """A vocabulary's name in its keys, where the first tab ends it."""
    return name.replace("\t", "\\t")


def blocks(path: str, layout: Layout) -> Iterator[tuple[pa.Array, NDArray[np.int32]]]:
    """The file's lines, some at a time, and the position of each one's vocabulary."""
    escaped = (prefix(space.name).translate(str.maketrans(ESCAPES)) for space in layout.spaces)
    names = pa.array(escaped, pa.binary())
    with storage.reader(path) as file:
        while block := file.read(16 << 20) + file.readline():
            lines = pc.split_pattern(pa.array([block[:-1]]), b"\n").flatten()
            named = pc.list_element(pc.split_pattern(lines, b"\t", max_splits=1), 0)
            found = pc.if_else(pc.equal(named, lines), None, pc.index_in(named, names))
            yield lines, np.asarray(found.fill_null(NO_SPACE))


def tokens(path: str, layout: Layout, ids: NDArray[np.integer]) -> dict[int, str]:
    """The tokens of those of the `ids` that have one."""
    found, first, plain = {}, layout.reserved, {written: sign for sign, written in ESCAPES.items()}
    for lines, _ in blocks(path, layout):
        own = np.unique(ids[(first <= ids) & (ids < first + len(lines))])
        for one, line in zip(own.tolist(), lines.take(own - first).to_pylist(), strict=True):
            found[one] = re.sub(
                r"\\.", lambda sign: plain[sign[0]], line.decode().split("\t", 1)[1]
            )
        first += len(lines)
    return found


def spaces(path: str, layout: Layout) -> NDArray[np.int32]:
    """The position of each line's vocabulary."""
    return np.concatenate([own for _, own in blocks(path, layout)])
