import functools
import gzip
import json
import tarfile

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_transform as tft

from pipeline import preparation, prepare
from pipeline.read.blocks import Reader
from pipeline.runners.engine import Engine
from pipeline.synthetic import archive as synthetic
from schemas.errors import UserError
from schemas.format.manifest import SPLITS, Manifest
from tests import logs
from tests.logs import tar

# A row's weight is its number, which shows where each row went.
SCHEMA = "columns: [y, row, a, t]\nlabel: y\nweight: row\nsplit: time\nfeatures: [categorical: a]\n"


def lines(rows):
    return "".join(f"{row % 4 == 0:d},{row},a{row * row % 53},{row * 7 % 10}\n" for row in rows)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Prepares text in many small chunks and partitions, and returns each split's row numbers."""
    monkeypatch.setattr("pipeline.read.chunk.MAX_CHUNK_ROWS", 150)
    monkeypatch.setattr("pipeline.runners.shuffle.PARTITION_ROWS", 40)
    monkeypatch.setattr(preparation, "Reader", functools.partial(Reader, chunk_bytes=4000))

    def run(content, name="data", schema=SCHEMA, **settings):
        (tmp_path / "schema.yaml").write_text(schema)
        (tmp_path / "log").write_bytes(content if isinstance(content, bytes) else content.encode())
        prepare.prepare(
            tmp_path / "log", tmp_path / name, schema=tmp_path / "schema.yaml", **settings
        )
        found = {split: logs.records(tmp_path / name, split) for split in SPLITS}
        return [one["weight"][:, 0].astype(int).tolist() if one else [] for one in found.values()]

    return run


@pytest.mark.parametrize("rows", [999, 1001])
def test_a_time_split_keeps_file_order_and_every_row(run, tmp_path, rows):
    train, valid, test = run(lines(range(rows))[:-1])
    assert train != sorted(train) == list(range(rows * 8 // 10))
    assert valid + test == list(range(rows * 8 // 10, rows))
    assert len(test) == rows - rows * 9 // 10
    manifest = Manifest.load(str(tmp_path / "data"))
    assert len(manifest.shards["train"]) > 4
    assert max(shard.rows for shard in manifest.shards["train"]) < 200
    tokens, counts = np.unique([f"a{row * row % 53}" for row in train], return_counts=True)
    assert {token for _, token in logs.vocabulary(tmp_path / "data")} == set(
        tokens[counts >= manifest.settings.min_count]
    )
    assert sorted(path.name for path in (tmp_path / "data/.beamctr").iterdir()) == [
        "files.json",
        "lock",
    ]


def test_a_time_column_decides_the_split_with_ties_in_file_order(run):
    found = run(lines(range(995)), schema=SCHEMA.replace("split: time", "time: t"))
    order = sorted(range(995), key=lambda row: row * 7 % 10)
    assert list(map(sorted, found)) == [
        sorted(order[:796]),
        sorted(order[796:895]),
        sorted(order[895:]),
    ]


def test_a_random_split_is_the_same_for_any_workers_chunks_and_member_order(run, tmp_path):
    settings = {"split": "random", "max_vocabulary": 9}
    plain = run(lines(range(1000)), engine=Engine(["--direct_num_workers=1"]), **settings)
    archive = tar({"day_10": lines(range(300, 1000)), "day_2": lines(range(300))})
    packed = run(archive, "packed", engine=Engine(["--direct_num_workers=3"]), **settings)
    assert list(map(sorted, plain)) == list(map(sorted, packed))
    assert logs.vocabulary(tmp_path / "data") == logs.vocabulary(tmp_path / "packed")
    assert sorted(row for split in plain for row in split) == list(range(1000))
    assert [len(split) for split in plain] == pytest.approx([800, 100, 100], abs=35)
    assert min(plain[2]) < 100


def test_a_ready_made_test_file_leaves_validation_to_be_cut(run, tmp_path):
    (tmp_path / "test").write_text(lines(range(500, 520)))
    train, valid, test = run(lines(range(100)), test_input=tmp_path / "test")
    assert (sorted(train), valid, test) == (
        list(range(90)),
        list(range(90, 100)),
        list(range(500, 520)),
    )


def test_max_rows_stops_before_later_faults(run):
    content = gzip.compress((lines(range(205)) + "bad\n" + lines(range(200_000))).encode())
    train, valid, test = run(content[: len(content) // 2], max_rows=205, split="none")
    assert (sorted(train), valid, test) == (list(range(205)), [], [])


def test_bad_rows_stop_the_job_or_are_set_aside_up_to_a_limit(run, tmp_path):
    text = lines(range(500)) + "2,1,a,1\n" + lines(range(500, 900)) + "1,2\n"
    with pytest.raises(UserError, match=r"log, line 501, column y: '2' .* --max_bad_rows"):
        run(text)
    with pytest.raises(UserError, match=r"more than 1 rows are malformed; one is .* line 902"):
        run(text, max_bad_rows=1)
    assert not logs.snapshot(tmp_path / "data")
    assert sorted(row for split in run(text, max_bad_rows=2) for row in split) == list(range(900))
    assert Manifest.load(str(tmp_path / "data")).rows["rejected"] == 2
    rejected = map(json.loads, (tmp_path / "data/rejected.jsonl").read_text().splitlines())
    assert [(row["line"], row["text"]) for row in rejected] == [(501, "2,1,a,1"), (902, "1,2")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("y,row,a,t\n", "found no training rows"),
        (tar({"test.txt": "1,a,1\n"}), "found no training rows: .*test.txt is unlabelled"),
        (lines([1]), "no training rows are left of 1"),
    ],
    ids=["header", "archive", "one row"],
)
def test_having_no_training_rows_is_said(run, content, message):
    with pytest.raises(UserError, match=message):
        run(content)


def test_thinning_drops_training_negatives_only(run):
    train, valid, test = run(lines(range(1000)), keep_negatives=0.25)
    assert valid + test == list(range(800, 1000))
    assert set(range(0, 800, 4)) < set(train)
    assert len(train) - 200 == pytest.approx(150, abs=30)


def test_example_records_parse_with_the_saved_spec_and_train_alike(shop, tmp_path):
    from trainer.data import Data

    manifest = prepare.prepare(
        shop.log, tmp_path, schema=shop.schema, min_count=3, oov_buckets=2, records="example"
    )
    spec = tft.TFTransformOutput(str(tmp_path)).transformed_feature_spec()
    examples = tf.data.TFRecordDataset(str(tmp_path / manifest.shards["test"][0].path))
    parsed = tf.io.parse_example(next(iter(examples.batch(10_000))), spec)
    packed = logs.records(shop.data, "test")
    assert set(parsed) == set(packed)
    assert all(np.array_equal(parsed[name], packed[name]) for name in packed)
    batches = [
        next(iter(Data.open(str(one)).training(3200, 1, 0))) for one in (tmp_path, shop.data)
    ]
    first, second = (sorted(batch["ids"].numpy().tolist()) for batch in batches)
    assert first == second


def test_a_newer_format_is_refused_by_name(shop, tmp_path):
    manifest = json.loads((shop.data / "manifest.json").read_text())
    (tmp_path / "manifest.json").write_text(json.dumps(manifest | {"format_version": 99, "new": 1}))
    with pytest.raises(UserError, match="format version 99, from a newer release"):
        Manifest.load(str(tmp_path))


def test_the_sample_has_the_real_layout_and_rates(tmp_path):
    synthetic.write_archive(str(tmp_path / "a.tar.gz"), 30_000, click_rate=0.1)
    with tarfile.open(tmp_path / "a.tar.gz") as archive:
        assert archive.getnames() == ["readme.txt", "test.txt", "train.txt"]
        test, train = (
            [line.split("\t") for line in archive.extractfile(name).read().decode().splitlines()]
            for name in ("test.txt", "train.txt")
        )
    assert ({len(row) for row in test}, {len(row) for row in train}) == ({39}, {40})
    cells = np.array(train)
    assert len(cells) == 30_000
    assert (cells[:, 0] == "1").mean() == pytest.approx(0.1, abs=0.007)
    assert (cells[:, [1, 12, 35, 14]] == "").mean(0) == pytest.approx(
        [0.454, 0.765, 0.763, 0], abs=0.01
    )
    assert cells[:, 2].astype(int).min() == -3
    assert len(set(cells[:, 22])) == 3 < 10_000 < len(set(cells[:, 16]))


def test_rows_without_a_time_train_and_are_remarked_on(run, tmp_path):
    train, _, _ = run(lines(range(95)) + "1,95,a,\n" * 5, schema=SCHEMA + "time: t")
    assert train.count(95) == 5
    assert Manifest.load(str(tmp_path / "data")).notes[:1] == (
        "5 rows have no time, and count as the earliest",
    )


def test_keys_in_two_splits_are_counted(run, tmp_path):
    text = "".join(
        f"{row % 2},{row},b,{'' if row % 10 == 0 else row % 850}\n" for row in range(1000)
    )
    run(text, schema=SCHEMA + "key: t")
    (note,) = Manifest.load(str(tmp_path / "data")).notes
    assert note.startswith("135 validation or test rows have a training row's key")


def test_lists_that_would_be_nearly_all_padding_are_refused(tmp_path):
    long = "1," + "|".join(map(str, range(1000))) + "\n"
    path = logs.save(tmp_path, "y,a\n" + long * 300 + "0,1|2\n" * 1_000_000)
    schema = logs.save(tmp_path, "label: y\nfeatures: [{list: a, max_length: 1000}]", "schema")
    with pytest.raises(UserError, match="lower `max_length`"):
        prepare.prepare(path, tmp_path / "data", schema=schema)
