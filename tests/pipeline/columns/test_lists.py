"""Lists, with their weights and padding."""

import pytest

from tests.logs import parquet, read, save, schema_of


def test_lists_read_alike_from_text_and_from_parquet(tmp_path):
    schema = schema_of("label: y\nfeatures: [{list: a, max_length: 2, weights: w}]")
    expected = {
        "label": [1] * 3,
        "token/a": [["7", "8"], ["", ""], ["9", ""]],
        "weights/a": [[1, 2], [1, 1], [0.5, 1]],
    }
    text = save(tmp_path, "y,a,w\n1,7|8|9,1|2|3\n1,,\n1,|9,4|0.5\n")
    assert read(text, schema) == (expected, [])
    lists = {"y": [1] * 3, "a": [[7, 8, 9], None, [None, 9]], "w": [[1, 2, 3], [], [4, 0.5]]}
    assert read(save(tmp_path, parquet(lists)), schema) == (expected, [])
    _, (bad,) = read(save(tmp_path, "y,a,w\n1,7|8,1\n"), schema)
    assert "is not one number for each item" in str(bad)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("missing: 0", [["4", ""], ["5", "6"]]),
        ("missing: 0, keep: last", [["4", ""], ["6", "7"]]),
        ("keep: last", [["0", "4"], ["6", "7"]]),
    ],
)
def test_a_padded_list_keeps_the_items_that_matter(tmp_path, keys, expected):
    schema = schema_of(f"label: y\nfeatures: [{{list: a, max_length: 2, {keys}}}]")
    assert read(save(tmp_path, "y,a\n0,0|0|0|4\n1,0|5|6|7\n"), schema)[0]["token/a"] == expected


def test_items_may_carry_their_own_weights(tmp_path):
    schema = schema_of("label: y\nfeatures: [{list: a, max_length: 3, weight_separator: ':'}]")
    columns, _ = read(save(tmp_path, "y,a\n1,f:0.5|x:y:2|plain\n"), schema)
    assert (columns["token/a"], columns["weights/a"]) == ([["f", "x:y", "plain"]], [[0.5, 2, 1]])


def test_stored_items_that_hold_the_separator_stay_whole(tmp_path):
    schema = schema_of("label: y\nfeatures: [{list: a, max_length: 2}]")
    path = save(tmp_path, parquet({"y": [1], "a": [["sport|golf", "news"]]}))
    assert read(path, schema)[0]["token/a"] == [["sport|golf", "news"]]
