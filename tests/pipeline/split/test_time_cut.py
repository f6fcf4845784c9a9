from unittest import mock

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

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
    before = np.concatenate(
        [time_cut.precedes(c, cut.time, ties) for c, ties in zip(chunks, cut.ties, strict=True)]
    )
    assert set(np.flatnonzero(before)) == set(np.argsort(times, kind="stable")[:rank])
