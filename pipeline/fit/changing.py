"""Changes an earlier folder's vocabulary file. The graph reads it, so nothing else changes."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from pipeline.fit import vocabulary
from pipeline.fit.earlier import Earlier
from schemas.files import storage
from schemas.format.id_map import IdMap
from schemas.format.layout import Layout
from schemas.format.manifest import VOCABULARY_FILE
from schemas.format.vocabulary import blocks
from schemas.graph.transform import open_transform


def extend(frequent: Iterable[pa.Table], layout: Layout, earlier: Earlier, draft: str) -> IdMap:
    """Appends the frequent tokens that it does not know, while there is room."""
    manifest, found = earlier.manifest, _looked_up(frequent, layout, earlier)
    room = [
        space.max_size and max(0, space.max_size - manifest.vocabulary_sizes[space.name])
        for space in layout.spaces
    ]
    added = vocabulary.rank(found.filter(np.asarray(found["id"]) < layout.reserved), room)
    known = storage.read(f"{earlier.folder}/{VOCABULARY_FILE}")
    storage.write(f"{draft}/{VOCABULARY_FILE}", known + vocabulary.as_lines(added["key"]))
    rows = manifest.table_rows + len(added)
    id_map = IdMap(rows, np.arange(manifest.table_rows, rows), np.asarray(added["id"]))
    id_map.save_extended(earlier.folder, draft)
    return id_map


def renew(frequent: Iterable[pa.Table], layout: Layout, earlier: Earlier, draft: str) -> None:
    """Keeps the census's frequent tokens, the last seen first. New ones take the freed lines."""
    found, limits = _looked_up(frequent, layout, earlier), [one.max_size for one in layout.spaces]
    chosen = vocabulary.rank(found, limits, by=("seen", "recent"))
    places = np.asarray(chosen["id"]) - layout.reserved
    added = chosen.filter(places < 0)
    lines, spaces = zip(*blocks(f"{earlier.folder}/{VOCABULARY_FILE}", layout), strict=True)
    given = [at for at, space in enumerate(layout.spaces) if not space.learned]
    stays = np.isin(np.concatenate(spaces), given)
    stays[0] = stays[places[places >= 0]] = True

    count, free = len(stays), np.flatnonzero(~stays)
    taken, spare = np.append(free, count + np.arange(len(added)))[: len(added)], free[len(added) :]
    blanks = pa.array([b"(free %d)" % line for line in spare.tolist()], pa.binary())
    order = np.arange(count + len(added) + len(spare) - len(free))
    order[np.append(taken, spare)] = count + np.arange(len(taken) + len(spare))
    renewed = pa.chunked_array([*lines, *added["key"].chunks, blanks]).take(order)
    storage.write(f"{draft}/{VOCABULARY_FILE}", vocabulary.as_lines(renewed))
    rows = layout.reserved + len(order)
    IdMap(rows, layout.reserved + taken, np.asarray(added["id"])).save_renewed(draft)


def _looked_up(frequent: Iterable[pa.Table], layout: Layout, earlier: Earlier) -> pa.Table:
    """Counted tokens as the file's `key`s, with the `id` that each has there."""
    transform, found = open_transform(earlier.folder, layout, earlier.manifest.formats), []
    for table in frequent:
        columns = vocabulary.columns_of(np.asarray(table["space"]), layout)
        tokens = {"tokens": np.asarray(table["token"]), "token_columns": columns}
        keys = pa.array(transform.keys(tokens).numpy(), pa.binary())
        ids = transform.lookup(tokens)["token_ids"].numpy()
        found.append(table.drop("token").append_column("key", keys).append_column("id", [ids]))
    return pa.concat_tables(found)
