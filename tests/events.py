"""A small synthetic event log with side tables, and its features worked out row by row in pandas."""

import math

import numpy as np
import pandas as pd

import beamctr
from schemas.format.manifest import SPLITS, Manifest

HOUR, DAY, START = 3600, 86_400, 1_700_006_400
WINDOWS = {"6h": 6 * HOUR, "2d": 2 * DAY, "all": math.inf}
KEYS = [["user"], ["item"], ["user", "category"]]

# The weight numbers the rows, so that a record can be traced to its row.
SCHEMA = """
label: clicked
time: time
weight: number
join:
  - {table: items.csv, by: item}
  - {table: brands.parquet, by: {brand: name}}
features:
  - categorical: [item, category, country]
  - {list: tags, max_length: 2}
  - {numeric: price, scale: log}
  - counts: [user, item, [user, category]]
    windows: [6h, 2d, all]
    scale: log
  - {history: item, of: user, when: clicked, with: [category, tags], max_length: 4}
"""


def tables():
    """Items 0 to 29 have a row, and brands a and b."""
    random, ids = np.random.default_rng(0), np.arange(30)
    items = pd.DataFrame(
        {
            "item": ids.astype(str),
            "category": np.where(ids % 7, [f"c{one % 3}" for one in ids], ""),
            "brand": random.choice(list("abc"), 30),
            "tags": ["|".join(random.choice(list("xyz"), one % 4, False)) for one in ids],
            "price": ids * 1.5,
        }
    )
    return items, pd.DataFrame({"name": ["a", "b"], "country": ["se", "no"]})


def log(count, seed=0, days=8):
    """Shuffled rows with many tied times, a few blank keys, and coin flips for labels."""
    random = np.random.default_rng(seed)
    blank = lambda values: np.where(random.random(count) < 0.03, "", values)  # noqa: E731
    return pd.DataFrame(
        {
            "number": 1 + np.arange(count),
            "time": START + HOUR * random.integers(0, 24 * days, count),
            "user": blank([f"u{one}" for one in random.zipf(1.4, count) % 25]),
            "item": blank(random.integers(0, 33, count).astype(str)),
            "clicked": random.integers(0, 2, count),
        }
    )


def write(folder, rows, schema=SCHEMA):
    """Returns the arguments of `prepare`."""
    items, brands = tables()
    folder.mkdir(exist_ok=True)
    rows.to_csv(folder / "log.csv", index=False)
    items.to_csv(folder / "items.csv", index=False)
    brands.to_parquet(folder / "brands.parquet")
    (folder / "schema.yaml").write_text(schema)
    paths = {"inputs": "log.csv", "output": "data", "schema": "schema.yaml"}
    return {key: folder / name for key, name in paths.items()} | {"min_count": 1}


def joined(rows):
    items, brands = tables()
    wide = rows.merge(items, "left", "item").merge(brands, "left", left_on="brand", right_on="name")
    return wide.fillna(dict.fromkeys(["category", "country", "tags"], ""))


def expected(rows, period, prior):
    """Each row's added columns, as the export takes them. `rows` have the rank of their `split`."""
    rows, found = joined(rows), []
    cells = {name: column.to_numpy() for name, column in rows.items()}
    for row in rows.to_dict("records"):
        cutoff = row["time"] // period * period if period else row["time"]
        past = (cells["time"] < cutoff) & (cells["split"] <= row["split"])
        for key in KEYS:
            same = past & np.all([cells[name] == row[name] for name in key], axis=0)
            known = all(row[name] for name in key) or np.nan
            for window, length in WINDOWS.items():
                clicks = cells["clicked"][same & (cells["time"] >= cutoff - length)]
                row[f"{'+'.join(key)}:count:{window}"] = known * len(clicks)
                rate = (clicks.sum() + 10 * prior) / (len(clicks) + 10)
                row[f"{'+'.join(key)}:rate:{window}"] = known * rate
        own = (
            past & (cells["user"] == row["user"]) & (cells["clicked"] == 1) & (cells["item"] != "")
        )
        places = sorted(np.flatnonzero(own & bool(row["user"])), key=lambda at: cells["time"][at])
        places = places[::-1][:4]
        for suffix, name in {"": "item", ":category": "category", ":tags": "tags"}.items():
            row[f"user:clicked:item{suffix}"] = list(cells[name][places])
        row["user:clicked:item:age"] = list(row["time"] - cells["time"][places])
        found.append(row)
    return pd.DataFrame(found)


def records(data):
    """A prepared folder's rows in the log's order: `split`, each number, and each field's ids."""
    manifest, parts = Manifest.load(data), []
    for rank, split in enumerate(SPLITS):
        for batch in (
            beamctr.dataset(data, split).as_numpy_iterator() if manifest.rows[split] else ()
        ):
            part = {"number": batch["weight"][:, 0].astype(int), "split": rank}
            part |= {name: batch["numbers"][:, at] for at, name in enumerate(manifest.numbers)}
            for field in manifest.layout.fields:
                part[field.name] = batch["ids"][:, field.slot :][:, : field.width].tolist()
            parts.append(pd.DataFrame(part))
    return pd.concat(parts).sort_values("number", ignore_index=True)


def assert_equal(found, wanted, data, ranges_from=None):
    """`found` are records of the folder `data`. Numbers stay within those of `ranges_from`."""
    layout = Manifest.load(data).layout
    training = wanted[wanted.split == 0] if ranges_from is None else ranges_from
    for number in layout.numbers:
        values, within = wanted[number.column].astype(float), training[number.column]
        logs = np.log1p(values.clip(within.min(), within.max())).fillna(0)
        np.testing.assert_allclose(found[number.name], logs, rtol=1e-5, err_msg=number.name)
    lines = (data / "transform_fn/assets/vocabulary").read_text().splitlines()
    ids = {tuple(line.split("\t")): layout.reserved + at for at, line in enumerate(lines)}

    for field in layout.of_kind("token", "list", "items"):
        space, rows = field.name.rpartition(":")[2], []
        for cell in wanted[field.name]:
            tokens = [*cell, "", "", "", ""][:4] if field.kind == "items" else [cell]
            if space == "tags":
                tokens = [one for item in tokens for one in [*item.split("|"), ""][:2]]
            rows.append([ids.get((space, one), field.start + bool(one)) for one in tokens])
        assert found[field.name].tolist() == rows, field.name
    (field,) = layout.of_kind("ages")
    buckets = [
        [int(age).bit_length() for age in [*ages, 0, 0, 0, 0][:4]] for ages in wanted[field.name]
    ]
    assert found[field.name].tolist() == (field.start + np.array(buckets)).tolist()
