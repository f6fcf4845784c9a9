import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.columns.literals import items


@given(st.lists(st.text("a1 ,'\"[]()\\\n|é😀", max_size=5) | st.none(), max_size=4))
def test_lists_of_text_read_back_from_python_and_json(values):
    for cell in repr(values), json.dumps(values), json.dumps(values, ensure_ascii=False):
        assert items(cell) == [value or "" for value in values]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        (str(np.array(["a b", "c"])), ["a b", "c"]),
        (str(np.arange(40)), list(map(str, range(40)))),
        (str(np.array([1, np.nan, -2.5])), ["1", "", "-2.5"]),
        (str([np.str_("a)"), np.int64(3)]), ["a)", "3"]),
        ("[New York, null, 7]", ["New York", "", "7"]),
        ("[sale]|[new]", None),
        ("[sale] shoes", None),
    ],
)
def test_other_ways_of_writing_a_list(cell, expected):
    assert items(cell) == expected
