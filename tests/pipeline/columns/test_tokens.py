"""An id is the same token however its file stores it."""

import uuid
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from tests.logs import (
    SMALL,
    parquet,
    read,
    save,
    schema_of,
)


def test_tokens_that_look_like_numbers_stay_apart(tmp_path):
    tokens = ["00001e10", "1e10", "00000123", "123", "NA", "null", "12345678901234567890"]
    columns, _ = read(save(tmp_path, "".join(f"1,1,{token},b\n" for token in tokens)), SMALL)
    assert columns["token/a"] == tokens


@pytest.mark.parametrize("ids", [[349, None, 10**15], [349.0, float("nan"), 1e15]])
def test_an_id_stored_as_a_number_is_the_same_token(tmp_path, ids):
    path = save(tmp_path, parquet({"y": [1, 0, 1], "n": [1, 2, 3], "a": ids, "b": [None] * 3}))
    assert read(path, SMALL)[0]["token/a"] == ["349", "", "1000000000000000"]


def test_no_break_spaces_around_a_cell_are_dropped(tmp_path):
    columns, _ = read(save(tmp_path, "1,\u00a02,\u00a0à\u00a0,b\u00a0c\n"), SMALL)
    assert list(columns.values()) == [[1], [2], ["à"], ["b\u00a0c"]]


def test_booleans_are_the_same_tokens_however_they_are_saved(tmp_path):
    frame = pd.DataFrame({"y": [1, 0], "a": [True, False]})
    schema = schema_of("label: y\nfeatures: [categorical: a]")
    for content in frame.to_csv(sep="\t"), frame.to_csv().upper(), frame.to_parquet():
        assert read(save(tmp_path, content), schema)[0]["token/a"] == ["true", "false"]


ONE = schema_of("label: y\nfeatures: [categorical: a]")
ID = uuid.UUID("c8c8c8c8-0000-4000-8000-00000000ffff")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (
            pa.array([Decimal(7), Decimal(0), Decimal(10**20)], pa.decimal128(38, 10)),
            ["7", "0", str(10**20)],
        ),
        (pa.array(["7.0000000000", "7.50", "v1.0"]), ["7", "7.50", "v1.0"]),
        (pa.array(["1e+05", "1.2345678E7", "1.25E1"]), ["100000", "12345678", "1.25E1"]),
        (pa.array([ID.bytes, None], pa.binary(16)), [str(ID), ""]),
        (pa.array([ID.bytes, None], pa.uuid()), [str(ID), ""]),
        (pa.array([b"text", b"\xff\x01", ID.bytes]), ["text", "ff01", str(ID)]),
        (
            pa.array(pd.to_datetime(["2024-01-31 00:00", "2024-01-31 13:05"])),
            ["2024-01-31", "2024-01-31 13:05:00"],
        ),
        (pa.array(pd.to_datetime(["2024-01-31 13:05"], utc=True)), ["2024-01-31 13:05:00"]),
        (pa.array(["2024-01-31 13:05:00+00:00"]), ["2024-01-31 13:05:00"]),
        (pa.array([2**60 + 1]), [str(2**60 + 1)]),
    ],
    ids=lambda value: str(getattr(value, "type", "")),
)
def test_a_stored_id_is_the_token_that_text_would_give(tmp_path, cells, expected):
    path = save(tmp_path, parquet({"y": [1] * len(cells), "a": cells}))
    assert read(path, ONE) == ({"label": [1] * len(cells), "token/a": expected}, [])


@pytest.mark.parametrize(
    "content",
    [
        parquet({"y": [1, 1], "a": [5.0, 2.0**60]}),
        parquet({"y": [1, 1], "a": pa.array([5, 2**24], pa.float32())}),
        pd.DataFrame({"y": [1, 1], "a": [5.0, 2.0**60]}).to_csv(index=False),
        "y,a\n1,5\n1,1.23457E+11\n",
        "y,a\n1,5\n1,1.23456789012345677E18\n",
    ],
    ids=["float64", "float32", "pandas", "spreadsheet", "spark"],
)
def test_an_id_that_a_float_has_rounded_is_a_bad_row(tmp_path, content):
    columns, (bad,) = read(save(tmp_path, content), ONE)
    assert columns["token/a"] == ["5"]
    assert "may have lost digits" in str(bad)


def test_a_marker_matches_every_spelling_of_its_token(tmp_path):
    schema = schema_of("label: y\nmissing: ['False', '-1.0']\nfeatures: [categorical: a]")
    path = save(tmp_path, "y,a\nFalse,False\n1,false\n1,-1.0\n1,-1\n1,True\n")
    assert read(path, schema) == (
        {"label": [0, 1, 1, 1, 1], "token/a": ["", "", "", "", "true"]},
        [],
    )


def test_letter_case_is_joined_only_on_request(tmp_path):
    path = save(tmp_path, "y,a\n1,Köln\n1,KÖLN\n")
    lowered = schema_of("label: y\nfeatures: [{categorical: a, lowercase: true}]")
    assert read(path, lowered)[0]["token/a"] == ["köln", "köln"]
    assert read(path, ONE)[0]["token/a"] == ["Köln", "KÖLN"]
