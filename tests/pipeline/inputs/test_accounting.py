"""Every file of the input is read, named as left out, or stops the job; and none is read twice."""

import functools
import gzip
import json
import os
import shutil
import struct
import zlib

import deltalake
import numpy as np
import pandas as pd
import pytest

from pipeline import summary
from pipeline.inputs import containers
from pipeline.prepare import prepare
from pipeline.read.blocks import Reader
from schemas.errors import UserError
from schemas.files import storage
from tests.logs import parquet, save, tar, zipped

SCHEMA = "label: click\nfeatures: [categorical: [user, item], numeric: price]"


def day(number, rows=40):
    random = np.random.default_rng(number)
    user, item, price = random.integers(0, 99, (3, rows))
    return pd.DataFrame({"click": np.arange(rows) % 2, "user": user, "item": item, "price": price})


def text(frame, **options):
    return frame.to_csv(index=False, **options)


@pytest.fixture
def logs(tmp_path):
    """A folder of two days."""
    for number in 1, 2:
        save(tmp_path / "logs", text(day(number)), f"day{number}.csv")
    return tmp_path / "logs"


@pytest.fixture
def run(tmp_path, logs):
    schema = save(tmp_path, SCHEMA, "schema.yaml")
    return lambda path=logs, **more: prepare(
        path, tmp_path / "data", schema=schema, split="none", **more
    )


UNREADABLE_DAYS = {
    "renamed label": (text(day(3).rename(columns={"click": "clicked"})), "no column 'click'"),
    "no header": (text(day(3), header=False), "does not fit the schema"),
    "renamed features": (
        text(day(3).set_axis(["click", "u", "i", "p"], axis=1)),
        "no column 'user'",
    ),
    "all renamed": (text(day(3).set_axis(["c", "u", "i", "p"], axis=1)), "does not fit the schema"),
    "renamed parquet": (
        day(3).set_axis(["c", "u", "i", "p"], axis=1).to_parquet(),
        "no column 'user'",
    ),
    "empty": ("", "is empty"),
    "zeros": (bytes(500), "only zero bytes"),
    "error page": ("<html>Denied</html>\n", "no separator"),
    "lz4": (b"\x04\x22\x4d\x18" + bytes(30), "LZ4"),
}


@pytest.mark.parametrize("name", ["day3.csv", "march/latest.csv"])
@pytest.mark.parametrize("kind", UNREADABLE_DAYS)
def test_a_day_that_cannot_be_read_stops_the_job(logs, run, tmp_path, kind, name):
    content, cause = UNREADABLE_DAYS[kind]
    save(logs, content, name)
    with pytest.raises(UserError, match=f"{name}.*{cause}"):
        run()
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize(
    ("name", "orient"), [("day3.json", "columns"), ("wednesday.json", "records")]
)
def test_a_day_that_is_one_json_document_stops_the_job(logs, run, name, orient):
    save(logs, day(3).to_json(orient=orient, indent=1), name)
    with pytest.raises(UserError, match=f"{name} is one JSON document"):
        run()


def test_a_day_without_its_label_stops_the_job_in_an_archive_too(run, tmp_path):
    members = {"day1.csv": text(day(1)), "day2.csv": text(day(2).drop(columns="click"))}
    with pytest.raises(UserError, match=r"day2\.csv is unlabelled"):
        run(save(tmp_path, tar(members)))


@pytest.mark.parametrize("pattern", ["", "/*", "/**/*.csv"])
def test_a_broken_link_stops_the_job(logs, run, pattern):
    (logs / "day3.csv").symlink_to("gone.csv")
    with pytest.raises(UserError, match=r"day3\.csv is a broken link"):
        run(f"{logs}{pattern}")


def test_a_folder_that_cannot_be_listed_stops_the_job(logs, run, monkeypatch):
    (logs / "march").mkdir()
    scandir = os.scandir

    def denying(path):  # Permissions do not bind the root user, whom CI may run as.
        if str(path).endswith("march"):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", denying)
    with pytest.raises(UserError, match=r"cannot list .*march: Permission denied"):
        run()


def test_every_day_is_read_and_everything_else_is_named(logs, run, tmp_path):
    save(logs, containers.zstd.compress(text(day(3)).encode()), "day3.csv.zst")
    save(logs, text(day(4)), "license_renewals.csv")
    save(logs, day(5).to_json(orient="records", lines=True), "day5.json")
    save(tmp_path, text(day(6)), "elsewhere/day6.csv")
    (logs / "linked").symlink_to(tmp_path / "elsewhere")
    others = {
        "readme.txt": "About",
        "notes.txt": "Ask the ads team about March.\nIt is odd.\n",
        "_SUCCESS": "",
        "part-00007": "",
        "meta.json": '{\n "days": 6\n}',
        "items.csv": "item,colour\n1,red\n2,blue\n",
        "test.csv": text(day(7).drop(columns="click")),
    }
    for name, content in others.items():
        save(logs, content, name)
    (logs / "latest.csv").symlink_to("day2.csv")
    (logs / "loop").symlink_to(logs)
    os.link(logs / "day1.csv", logs / "first.csv")
    manifest = run()
    assert manifest.rows["train"] == sum(table.rows for table in manifest.tables) == 6 * 40
    names = {os.path.basename(file.name) for file in manifest.left_out}
    assert names == {*others, "latest.csv", "loop", "first.csv"}
    assert all(f"left out: {logs}/{name} " in summary.prepared(manifest) for name in names)


def test_a_glob_takes_the_folders_that_it_matches(logs, run):
    save(logs, text(day(3)), "day3/part-0.csv")
    assert run(f"{logs}/day*").rows["train"] == 3 * 40


COPIES = {
    "day2.csv.bak": text(day(2)),
    "day2.csv.gz": gzip.compress(text(day(2)).encode()),
    "day2.parquet": day(2).sample(frac=1, random_state=0).to_parquet(index=False),
    "day2 (1).csv": text(day(2).assign(price=[0, *day(2)["price"][1:]])),
    "tuesday.parquet": parquet(day(2).astype({"price": float})),
    "sorted.csv": text(day(2).sort_values("user")),
    "export.tsv": text(day(2)[:25], sep="\t"),
    "all.csv": text(pd.concat([day(2), day(3)])),
    "all.tar.gz": tar({"copy.csv": text(day(2))}),
}


@pytest.mark.parametrize("name", COPIES)
def test_a_copy_of_a_day_is_not_read_twice(logs, run, name):
    save(logs, COPIES[name], name)
    with pytest.raises(UserError, match="holds both") as refusal:
        run()
    assert f"{logs}/day2.csv" in str(refusal.value)
    assert f"{logs}/{name}" in str(refusal.value)


def test_days_that_merely_begin_alike_are_both_read(logs, run):
    save(logs, text(pd.concat([day(2)[:20], day(3)])), "day3.csv")
    assert run().rows["train"] == 40 + 40 + 60


@pytest.mark.parametrize("make", [os.symlink, os.link, shutil.copy])
def test_the_training_file_is_no_test_file_under_another_name(logs, run, tmp_path, make):
    make(logs / "day1.csv", tmp_path / "held out.csv")
    with pytest.raises(UserError, match=r"held out\.csv"):
        run(logs / "day1.csv", test_input=tmp_path / "held out.csv")


@pytest.mark.parametrize("pattern", ["", "/*/*.parquet"])
def test_a_delta_table_is_read_without_its_dead_files(run, tmp_path, pattern):
    table = tmp_path / "my table"
    deltalake.write_deltalake(table, day(1).assign(item="a b"), partition_by="item")
    deltalake.write_deltalake(table, day(2, 30).assign(item="a b"), mode="overwrite")
    deltalake.write_deltalake(table, day(3, 7).assign(item="c"), mode="append")
    manifest = run(f"{table}{pattern}", min_count=1)
    assert (manifest.rows["train"], manifest.vocabulary_sizes["item"]) == (37, 2)
    assert sum("no longer part" in file.reason for file in manifest.left_out) == 1


def test_a_delta_table_with_rows_marked_as_deleted_is_refused(run, tmp_path):
    table, vectors = tmp_path / "table", tmp_path / "vectors.bin"
    deltalake.write_deltalake(table, day(1), configuration={"delta.enableDeletionVectors": "true"})
    assert run(table, min_count=1).rows["train"] == len(day(1))

    # Row 3, as the Delta protocol stores it: a magic number, then a 64-bit Roaring bitmap.
    bitmap = struct.pack("<IQIIIHHIH", 1681511377, 1, 0, 12346, 1, 0, 0, 16, 3)
    size, checksum = struct.pack(">I", len(bitmap)), struct.pack(">I", zlib.crc32(bitmap))
    vectors.write_bytes(b"\x01" + size + bitmap + checksum)
    vector = {"storageType": "p", "pathOrInlineDv": vectors.as_uri(), "offset": 1}
    vector |= {"sizeInBytes": len(bitmap), "cardinality": 1}
    log = table / "_delta_log"
    actions = map(json.loads, (log / f"{0:020}.json").read_text().splitlines())
    (added,) = (action["add"] for action in actions if "add" in action)
    removed = {"remove": {"path": added["path"], "dataChange": True}}
    marked = {"add": added | {"deletionVector": vector}}
    (log / f"{1:020}.json").write_text(f"{json.dumps(removed)}\n{json.dumps(marked)}\n")
    with pytest.raises(UserError, match="deletion vectors or column mapping"):
        run(table, min_count=1)


@pytest.mark.parametrize("chunk_bytes", [20_000, 1 << 20])
def test_an_input_that_is_cut_short_meanwhile_stops_the_job(
    run, tmp_path, monkeypatch, chunk_bytes
):
    lines = text(day(1, 20_000)).splitlines(keepends=True)
    path, read = save(tmp_path, "".join(lines)), Reader._read

    def cutting(reader, source, member):
        os.truncate(path, len("".join(lines[:10_000])))
        return read(reader, source, member)

    monkeypatch.setattr(Reader, "_read", cutting)
    monkeypatch.setattr(
        "pipeline.preparation.Reader", functools.partial(Reader, chunk_bytes=chunk_bytes)
    )
    with pytest.raises(UserError, match="log changed while it was being read"):
        run(path)
    assert not storage.names(str(tmp_path / "data"))


def test_a_file_dated_1970_does_not_count_as_changing(logs, run):
    os.utime(logs / "day1.csv", (0, 0))
    assert run().rows["train"] == 80


def test_a_json_day_may_lack_a_key_but_not_rename_it(logs, run):
    def lines(frame):
        return frame.to_json(orient="records", lines=True)

    save(logs, lines(day(3).drop(columns="price")), "day3.jsonl")
    assert run().rows["train"] == 120
    save(logs, lines(day(3).rename(columns={"price": "cost"})), "day3.jsonl")
    with pytest.raises(UserError, match=r"day3\.jsonl has no column 'price'"):
        run(overwrite=True)


def test_archives_whose_members_share_a_name_and_few_values_are_no_copies(run, tmp_path):
    for number in 1, 2:
        save(tmp_path, zipped({"data.csv": text(day(number, 300) % 3)}), f"zips/day{number}.zip")
    assert run(tmp_path / "zips").rows["train"] == 600
