"""Small synthetic logs, and ways to read results back that do not go through the trainer."""

import collections
import io
import json
import os
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import tensorflow as tf
import yaml

from pipeline.columns.wanted import Wanted
from pipeline.inputs import sources
from pipeline.prepare import prepare
from pipeline.read import deciding, rows
from pipeline.read.blocks import Reader
from pipeline.runners.engine import Engine
from schemas.schema import Schema
from trainer.training.loop import Loop, State
from trainer.training.run_folder import RunFolder
from trainer.training.setup import build, configure
from trainer.training.team import Team

ROOT = Path(__file__).parent.parent

SHOP_SCHEMA = """
label: clicked
key: impression
weight: weight
group: user
split: time
missing: "?"
features:
  - categorical: user
  - categorical: [item, last item]
    shared: item
  - categorical: city
    hash_buckets: 50
  - categorical: device
    vocabulary: [phone, desk]
  - list: tags
    max_length: 3
    weights: tag_weights
  - list: words
    separator: " "
    max_length: 2
    pooling: max
  - numeric: price
    scale: [min_max, log]
    buckets: [quantile, log]
    quantiles: 4
  - numeric: position
    length: 2
    scale: z_score
    buckets: []
  - timestamp: seen
  - cross: [item, device]
    hash_buckets: 100
  - cross: [price, seen:weekday, user]
    hash_buckets: 64
"""


class Shop(NamedTuple):
    frame: pd.DataFrame
    folder: Path

    log = property(lambda self: self.folder / "log.csv")
    schema = property(lambda self: self.folder / "schema.yaml")
    data = property(lambda self: self.folder / "data")
    run = property(lambda self: self.folder / "run")


class Metered(Engine):
    """Keeps our counters among each job's Beam metrics."""

    def __init__(self, flags=()):
        super().__init__(flags)
        self.counters = []

    def execute(self, stage, job, scratch):
        found = super().execute(stage, job, scratch).metrics().query()["counters"]
        self.counters.append(collections.Counter())
        for one in found:
            if one.key.metric.namespace == "beamctr":
                self.counters[-1][one.key.metric.name] += one.attempted


def shop_rows(count, seed=0, first_item=0):
    """Rows as text. Even items, cheap ones and the tag t0 draw clicks."""
    random = np.random.default_rng(seed)
    items = first_item + random.zipf(1.3, count) % 60
    price = np.round(random.lognormal(2, 1, count), 2)
    tags = [random.choice(8, random.integers(5), replace=False) for _ in range(count)]
    logit = 2.0 * (items % 2 == 0) - np.log(price) + 1 + np.array([0 in one for one in tags])
    seen = pd.to_datetime(1_700_000_000 + random.integers(0, 10**6, count), unit="s")
    columns = {
        "impression": [f"k{seed}-{row}" for row in range(count)],
        "clicked": (random.random(count) < 1 / (1 + np.exp(-logit))).astype(int),
        "weight": random.integers(1, 4, count),
        "user": [f"u{one}" for one in random.zipf(1.2, count) % 500],
        "item": items,
        "last item": np.where(random.random(count) < 0.2, "?", random.integers(0, 90, count)),
        "city": random.choice(["Köln", "São Paulo", "New York, NY", ""], count),
        "device": random.choice(["phone", "desk", "tv"], count),
        "tags": ["|".join(f"t{tag}" for tag in one) for one in tags],
        "tag_weights": ["|".join(str(1 + tag / 2) for tag in one) for one in tags],
        "words": [" ".join(random.choice(list("abc"), random.integers(4))) for _ in range(count)],
        "price": np.where(random.random(count) < 0.1, "", price),
        "position": [
            f"{x:.2f}|{y:.2f}" if x < 1.5 else "" for x, y in random.normal(size=(count, 2))
        ],
        "seen": np.where(random.random(count) < 0.05, "", seen.strftime("%Y-%m-%d %H:%M:%S")),
        "unused": "x",
    }
    return pd.DataFrame(columns).astype(str)


def shop_request(frame):
    """Rows of `shop_rows` as the typed cells that the export takes."""

    def lists(texts, separator, blank):
        cells = [text.split(separator) if text else [] for text in texts]
        width = max(map(len, cells))
        return [one + [blank] * (width - len(one)) for one in cells]

    seconds = (pd.to_datetime(frame["seen"]) - pd.Timestamp(0)).dt.total_seconds()
    tokens = {name: frame[name].tolist() for name in ("user", "item", "city", "device")}
    cells = tokens | {
        "last_item": frame["last item"].tolist(),
        "tags": lists(frame["tags"], "|", ""),
        "tag_weights": np.array(lists(frame["tag_weights"], "|", "0"), np.float32),
        "words": lists(frame["words"], " ", ""),
        "price": np.array([text or "nan" for text in frame["price"]], np.float32),
        "position": np.array([(t or "nan|nan").split("|") for t in frame["position"]], np.float32),
        "seen": seconds.to_numpy(),
    }
    return {
        name: tf.constant(v, None if isinstance(v, np.ndarray) else tf.string)
        for name, v in cells.items()
    }


def schema_of(text):
    return Schema.parse(yaml.load(text, yaml.BaseLoader), "schema")


def read(path, schema, *, training=True, max_bad_rows=0, chunk_bytes=1 << 20, how=rows.read):
    """A file's typed rows, as lists with None for NaN, and its bad rows. It runs no Beam job."""
    files, _ = sources.find({None: [str(path)]})
    formats = deciding.formats(Wanted(schema, training), files, fitting=True)
    wanted = Wanted(schema, training, formats)
    reader, columns, bad = Reader(wanted, 10_000, chunk_bytes), {}, []
    for source in files:
        for span in reader.spans(source):
            for block in reader.blocks(span, []):
                parsed = how([block], wanted, max_bad_rows)
                bad += parsed.bad
                for name, values in parsed.table.to_pydict().items():
                    if name != "key" or not training:
                        columns.setdefault(name, []).extend(None if v != v else v for v in values)
    return columns, bad


def prepared(folder, schema, train, valid=None, **settings):
    """Prepares dicts of columns, with every row of `train` training."""
    folder.mkdir(exist_ok=True)
    (folder / "schema.yaml").write_text(schema)
    for name, columns in {"train": train, "valid": valid or train}.items():
        frame = pd.DataFrame(columns)
        frame.insert(0, "y", frame.pop("y") if "y" in frame else np.arange(len(frame)) % 2)
        if name == "valid" and valid is None:  # With the same labels, they would be a copy.
            frame["y"] = 1 - frame["y"]
        frame.to_csv(folder / f"{name}.csv", index=False, lineterminator="\r\n")
    settings = {"schema": folder / "schema.yaml", "valid_input": folder / "valid.csv"} | settings
    return prepare(folder / "train.csv", folder / "data", **settings)


def records(folder, split):
    """The packed records of a split, decoded with protobuf and NumPy alone."""
    manifest = json.loads((Path(folder) / "manifest.json").read_text())
    parts = {}
    for shard in manifest["shards"][split]:
        for record in tf.data.TFRecordDataset(f"{folder}/{shard['path']}").as_numpy_iterator():
            for name, feature in tf.train.Example.FromString(record).features.feature.items():
                parts.setdefault(name, []).append(feature.bytes_list.value[0])
    kinds = {"ids": "<i4", "group": "<i8"}
    lists = {
        name: np.frombuffer(b"".join(parts.pop(name)), "<i4") for name in [*parts] if "/" in name
    }
    found = {
        name: np.frombuffer(b"".join(blocks), kinds.get(name, "<f4")).reshape(
            manifest["rows"][split], -1
        )
        for name, blocks in parts.items()
    }
    for at, field in enumerate(f for f in manifest["fields"] if f["kind"] in ("items", "ages")):
        padded = np.full((len(found["ids"]), field["width"]), field["start"], np.int32)
        padded[np.arange(field["width"]) < lists[f"lengths/{at}"][:, None]] = lists[f"items/{at}"]
        found["ids"] = np.hstack([found["ids"], padded])
    return found


def vocabulary(folder):
    """The id of each (vocabulary, token), by the documented numbering."""
    manifest = json.loads((Path(folder) / "manifest.json").read_text())
    lines = (Path(folder) / "transform_fn/assets/vocabulary").read_bytes().decode().split("\n")[:-1]
    first = manifest["table_rows"] - len(lines)
    return {tuple(line.split("\t", 1)): first + at for at, line in enumerate(lines) if at}


def weights(run):
    """The exported weights and their optimizer state."""
    name = json.loads((Path(run) / "metrics.json").read_text())["checkpoint"]
    with np.load(Path(run) / name) as archive:
        return {key: archive[key] for key in archive if key != "state.json"}


def start(*arguments, env=None, **options):
    """Starts Python on the source tree, in a process of its own."""
    command = [sys.executable, *map(str, arguments)]
    env = os.environ | {"PYTHONPATH": str(ROOT)} | (env or {})
    pipe = subprocess.PIPE
    return subprocess.Popen(command, env=env, stdout=pipe, stderr=pipe, text=True, **options)


def run(*arguments, **options):
    process = start(*arguments, **options)
    try:
        out, err = process.communicate(timeout=600)
    finally:
        process.kill()
    return subprocess.CompletedProcess(arguments, process.returncode, out, err)


def snapshot(folder):
    """Every visible file's content."""
    files = [
        path for path in Path(folder).rglob("*") if ".beamctr" not in path.relative_to(folder).parts
    ]
    return {str(path.relative_to(folder)): path.read_bytes() for path in files if path.is_file()}


def fit(data, team=None, **settings):
    """Trains without writing anything. Returns the learner and the loop's state."""
    team, state = team or Team.create("auto"), State()
    config = configure(settings, data)
    learner = build(data, config, team)
    Loop(learner, data, config, team, RunFolder("")).train(state)
    return learner, state


def tar(members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, text in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(as_bytes(text))
            archive.addfile(entry, io.BytesIO(as_bytes(text)))
    return buffer.getvalue()


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return buffer.getvalue()


def parquet(columns, **options):
    buffer = io.BytesIO()
    pyarrow.parquet.write_table(pa.table(columns), buffer, row_group_size=2, **options)
    return buffer.getvalue()


def save(folder, content, name="log"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(as_bytes(content))
    return path


def as_bytes(content):
    return content if isinstance(content, bytes) else content.encode()


SMALL_TEXT = (
    "columns: [y, n, a, b]\nlabel: y\nmissing: '?'\nfeatures: [numeric: n, categorical: [a, b]]\n"
)


SMALL = schema_of(SMALL_TEXT)
HEADER, BODY = "y,n,a,b\n", "1,260,x,é\n0,,349,\n1,-1.5,x y,z\n"
CLEAN = {
    "label": [1, 0, 1],
    "number/n": [260, None, -1.5],
    "token/a": ["x", "349", "x y"],
    "token/b": ["é", "", "z"],
}
