"""Synthetic logs in shapes other than Criteo's."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

SHOP = """
label: clicked
features:
  - categorical: [user, item, shop, city, device]
  - {list: [tags, history], max_length: 5}
  - numeric: [price, rating, age]
  - timestamp: seen
  - cross: [city, item]
  - cross: [device, shop, seen:hour]
"""
EVENTS = """
label: clicked
time: time
join: [{table: items.csv, by: item}]
features:
  - categorical: [user, item, category]
  - numeric: price
  - {counts: [user, item, [user, category]], windows: [7d, all]}
  - {history: item, of: user, when: clicked, max_length: 50}
"""
HISTORIES = """
label: clicked
time: time
freshness: live
features:
  - categorical: [user, item, category]
  - {history: item, of: user, with: category, max_length: 50}
"""
SHOP_CELLS = 15  # Per row: ten single values, and two lists of 2.5 items on average.


def _tokens(random: np.random.Generator, rows: int, prefix: str, values: int) -> pa.Array:
    ranks = np.floor(values ** random.random(rows)).astype(np.int64)
    return pc.binary_join_element_wise(prefix, pa.array(ranks).cast(pa.string()), "")


def _save(folder: Path, name: str, columns: dict[str, object], schema: str) -> None:
    pyarrow.csv.write_csv(pa.table(columns), folder / f"{name}.csv")  # Every text cell is quoted.
    (folder / f"{name}.yaml").write_text(schema)


def write_all(folder: Path, rows: int) -> None:
    """shop.csv and shop.parquet, and the smaller urls.csv, wide.csv and narrow.csv."""
    random = np.random.default_rng(0)
    sizes = {"user": 10**6, "item": 10**5, "shop": 3000, "city": 500, "device": 5}
    columns = {name: _tokens(random, rows, f"{name} ", size) for name, size in sizes.items()}
    columns |= {name: random.lognormal(2, 1, rows).round(2) for name in ("price", "rating", "age")}
    columns["clicked"] = (random.random(rows) < 0.1).astype(np.int8)
    columns["seen"] = pa.array(1_700_000_000 + random.integers(0, 10**6, rows), pa.timestamp("s"))
    for name, size in ("tags", 200), ("history", 10**5):
        offsets = np.append(0, np.cumsum(random.integers(0, 6, rows))).astype(np.int32)
        columns[name] = pa.ListArray.from_arrays(offsets, _tokens(random, offsets[-1], "t", size))
    pyarrow.parquet.write_table(pa.table(columns), folder / "shop.parquet", row_group_size=250_000)
    joined = {name: pc.binary_join(columns[name], "|") for name in ("tags", "history")}
    _save(folder, "shop", columns | joined, SHOP)

    few, prefix = rows // 4, "https://магазин.example/каталог/" + "раздел/" * 10
    urls = {"page": _tokens(random, few, prefix, 10**6), "visit": random.permutation(few)}
    schema = "label: y\nfeatures: [categorical: [page, visit]]"
    _save(folder, "urls", urls | {"y": np.arange(few) % 2}, schema)

    for name, count in ("wide", 150), ("narrow", 20):
        cells = {
            f"{kind}{at}": random.integers(0, 50, 1000) for kind in "cn" for at in range(count)
        }
        schema = f"label: y\nfeatures: [categorical: c0..{count - 1}, numeric: n0..{count - 1}]"
        _save(folder, name, cells | {"y": np.arange(1000) % 2}, schema)


def write_events(folder: Path, rows: int) -> None:
    """log.csv, over 30 days in no order, and items.csv. There is a user and an item for every 20
    rows. One user has a tenth of the rows, and an item's share falls with its rank."""
    random, size = np.random.default_rng(0), rows // 20
    folder.mkdir()
    items = {
        "item": np.arange(size),
        "category": _tokens(random, size, "c", 1000),
        "price": random.lognormal(2, 1, size).round(2),
    }
    pyarrow.csv.write_csv(pa.table(items), folder / "items.csv")
    events = {
        "time": 1_700_006_400 + random.integers(0, 30 * 86_400, rows),
        "user": random.integers(1, size, rows) * (random.random(rows) >= 0.1),
        "item": np.floor(size ** random.random(rows)).astype(np.int64),
        "clicked": (random.random(rows) < 0.25).astype(np.int8),
    }
    _save(folder, "log", events, EVENTS)


def write_histories(folder: Path, rows: int) -> None:
    """histories.csv, in which each user has 500 rows, so that nine histories in ten are full."""
    random = np.random.default_rng(0)
    item = np.floor(20_000 ** random.random(rows)).astype(np.int64)
    events = {
        "time": 1_700_006_400 + np.arange(rows),
        "user": random.integers(0, rows // 500, rows),
        "item": item,
        "category": item % 200,
        "clicked": (random.random(rows) < 0.25).astype(np.int8),
    }
    _save(folder, "histories", events, HISTORIES)
