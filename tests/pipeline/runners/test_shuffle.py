import itertools

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.runners.engine import Engine
from pipeline.runners.scratch import Scratch
from pipeline.runners.shuffle import Shuffle
from pipeline.seeded import token_hashes


@pytest.mark.parametrize("by_reference", [True, False], ids=["files", "bytes"])
@pytest.mark.parametrize(("slices", "rounds"), [(1, 1), (5, 1), (3, 2)])
def test_every_row_arrives_once_in_order_with_all_of_its_key(
    tmp_path, slices, rounds, by_reference
):
    shuffle = Shuffle(Scratch(str(tmp_path)), "merge", 7, slices, rounds, by_reference)
    random, rows = np.random.default_rng(0), []
    for source, size in enumerate([50, 0, 1, 80, 3, 20, 40]):
        keys = pa.array(random.integers(0, 40, size)).cast(pa.string())
        table = pa.table({"key": keys, "row": len(rows) + np.arange(size)})
        shuffle.save(source, table, token_hashes(keys))
        rows += table.to_pylist()

    def job(pipeline):
        shuffle.regroup(pipeline | beam.Create(list("3160524")), lambda _, table: table.to_pylist())

    Engine().execute("merge", job, str(tmp_path))
    parts = shuffle.results()
    assert sum(map(bool, parts)) == slices**rounds
    for part in parts:
        keys = {row["key"] for row in part}
        assert part == [row for row in rows if row["key"] in keys]
    assert sum(map(len, parts)) == len(rows)
    hashes = [token_hashes(pa.array([row["key"] for row in part])) for part in parts]
    assert all(one.max() < later.min() for one, later in itertools.pairwise(hashes))


def test_a_partition_that_lacks_a_source_is_not_merged(tmp_path):
    shuffle = Shuffle(Scratch(str(tmp_path)), "merge", 2, 1, 1, True)
    shuffle.save(0, pa.table({"key": ["a"]}), np.zeros(1, np.uint64))
    with pytest.raises(RuntimeError, match="delivered 1 of 2 slices"):
        Engine().execute("merge", lambda job: shuffle.regroup(job | beam.Create(["0"]), print), "")


@pytest.mark.parametrize("rows", [10**3, 10**8, 10**9, 10**11])
def test_a_source_is_cut_into_few_slices_and_partitions_stay_small(tmp_path, rows):
    shuffle = Shuffle.plan(Scratch(str(tmp_path)), "merge", 1, rows, local=False)
    assert shuffle.slices * shuffle.rounds <= 512
    assert rows / shuffle.parts <= 2_500_000


def test_a_job_that_is_resumed_on_another_runner_keeps_its_partitions(tmp_path):
    plans = [Shuffle.plan(Scratch(str(tmp_path)), "merge", 1, 10, local) for local in (True, False)]
    assert [(plan.parts, plan.by_reference) for plan in plans] == [(1, True), (1, False)]


@given(st.lists(st.text(max_size=5), min_size=1, max_size=20))
def test_a_token_has_one_hash_whatever_its_neighbours(tokens):
    alone = [token_hashes(pa.array([token]))[0] for token in tokens]
    assert token_hashes(pa.array(["x", *tokens])[1:]).tolist() == alone


def test_tokens_with_a_long_common_prefix_spread_evenly():
    urls = pa.array([f"https://shop.example/items/{n}/details" for n in range(50_000)])
    assert np.bincount((token_hashes(urls) >> np.uint64(60)).astype(int)).max() < 1.5 * 50_000 / 16
