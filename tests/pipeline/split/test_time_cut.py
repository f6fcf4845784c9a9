from unittest import mock

import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from pipeline.runners import partitions
from pipeline.split import time_cut


@given(
    st.lists(st.lists(st.integers(0, 9), min_size=1, max_size=30), min_size=1, max_size=5),
    st.data(),
)
def test_the_cut_equals_a_stable_sort(chunks, data):
    chunks = [np.array(chunk, float) for chunk in chunks]
    times = np.concatenate(chunks)
    rank = data.draw(st.integers(0, len(times) - 1))
    with mock.patch.object(time_cut, "STRIDE", 3):
        bracket = time_cut.bracket([time_cut.landmarks(chunk) for chunk in chunks], rank)
    cut = time_cut.cut([time_cut.count(chunk, *bracket) for chunk in chunks], rank)
    before = np.concatenate([cut.precedes(at, chunk) for at, chunk in enumerate(chunks)])
    assert set(np.flatnonzero(before)) == set(np.argsort(times, kind="stable")[:rank])


@given(st.lists(st.text(max_size=5), min_size=1, max_size=20))
def test_a_token_has_one_partition_whatever_its_neighbours(tokens):
    alone = [partitions.of_tokens(pa.array([token]), 97)[0] for token in tokens]
    assert partitions.of_tokens(pa.array(["x", *tokens])[1:], 97).tolist() == alone


def test_tokens_with_a_long_common_prefix_spread_evenly():
    urls = pa.array([f"https://shop.example/items/{n}/details" for n in range(50_000)])
    assert np.bincount(partitions.of_tokens(urls, 16)).max() < 1.5 * 50_000 / 16
