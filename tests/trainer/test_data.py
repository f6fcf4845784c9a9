import shutil
from collections import Counter

import numpy as np
import pytest

from schemas.errors import UserError
from tests import logs
from trainer.data import Data, Worker
from trainer.train import train

SCHEMA = "label: y\nweight: row\nfeatures: [categorical: a]"


@pytest.fixture(scope="module", params=[[1000, 10], [1010], [505, 505]], ids=str)
def data(request, tmp_path_factory):
    """Shards of the given sizes. A row's weight is its number."""
    folder, sizes = tmp_path_factory.mktemp("shards"), np.cumsum([0, *request.param])
    (folder / "logs").mkdir()
    for at, separator in zip(range(len(sizes) - 1), ",;", strict=False):  # Which keeps them apart.
        rows = ["y,row,a", *(f"{row % 2},{row},a" for row in range(sizes[at], sizes[at + 1]))]
        (folder / f"logs/{at}").write_text("\n".join(rows).replace(",", separator))
    (folder / "schema.yaml").write_text(SCHEMA)
    manifest = logs.prepare(
        folder / "logs", folder / "data", schema=folder / "schema.yaml", split="none"
    )
    assert [shard.rows for shard in manifest.shards["train"]] == request.param
    return Data.open(str(folder / "data"))


def numbers(dataset):
    return [int(row) for batch in dataset.as_numpy_iterator() for row in batch["weight"][:, 0]]


def test_each_epoch_has_every_row_in_a_new_order_and_resumes_exactly(data):
    stream = numbers(data.training(100, 11, seed=3).take(22))
    first, second = stream[:1010], stream[1100:2110]
    assert sorted(first) == sorted(second) == list(range(1010))
    assert first != second
    assert numbers(data.training(100, 11, seed=3, start=15).take(7)) == stream[1500:]


def test_workers_read_disjoint_halves_and_evaluate_each_row_once(data):
    workers = [Worker(index, 2) for index in range(2)]
    trained = [
        row for one in workers for row in numbers(data.training(101, 5, 0, worker=one).take(5))
    ]
    scored = [row for one in workers for row in numbers(data.evaluation("train", 4096, one))]
    assert Counter(trained) == Counter(scored) == Counter(range(1010))


def test_rows_sorted_by_label_train_as_well_as_unsorted_ones(tmp_path, monkeypatch):
    monkeypatch.setattr("pipeline.read.chunk.MAX_CHUNK_ROWS", 7000)
    monkeypatch.setattr("trainer.data.WINDOW_BYTES", 20_000)
    frame = logs.shop_rows(35_000)[["clicked", "item", "price", "user"]].rename(
        columns={"clicked": "y"}
    )
    schema, aucs = "label: y\nfeatures: [categorical: [item, user], numeric: price]", []
    for name, rows in {
        "unsorted": frame[:30_000],
        "sorted": frame[:30_000].sort_values("y"),
    }.items():
        manifest = logs.prepared(
            tmp_path / name, schema, rows.to_dict("list"), frame[30_000:].to_dict("list")
        )
        assert len(manifest.shards["train"]) > 3
        _, state = logs.fit(Data.open(str(tmp_path / name / "data")), epochs=1, hidden=16)
        aucs.append(state.validations[-1]["auc"])
    assert aucs[1] == pytest.approx(aucs[0], abs=0.003)
    assert aucs[0] > 0.75


@pytest.mark.parametrize("damage", ["missing", "cut short", "corrupt"])
def test_a_damaged_shard_is_named_and_the_earlier_run_stays(shop, tmp_path, damage):
    shutil.copytree(shop.data, tmp_path / "data")
    shutil.copytree(shop.run, tmp_path / "run")
    shard = tmp_path / "data/train/part-00000.tfrecord"
    content = shard.read_bytes()
    shard.unlink()
    if damage != "missing":
        shard.write_bytes(content[:9000] + (b"?" * 8 + content[9008:]) * (damage == "corrupt"))
    with pytest.raises(UserError, match=f"train/part-00000.tfrecord is {damage}"):
        train(tmp_path / "data", tmp_path / "run", model="lr", overwrite=True)
    assert logs.snapshot(tmp_path / "run") == logs.snapshot(shop.run)
