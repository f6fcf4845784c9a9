"""A time reads alike however it is written, and whatever its neighbours are."""

import datetime

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from pipeline.columns import times
from schemas.columns import Column
from tests.logs import (
    parquet,
    read,
    save,
    schema_of,
)

TIMES = pd.to_datetime(["2024-01-31 13:05", "2024-02-01 00:00"])


TIMED = schema_of("label: y\nfeatures: [timestamp: t]")


@pytest.mark.parametrize(
    "cells",
    [
        *(
            TIMES.strftime(spelling).tolist()
            for spelling in [
                "%Y-%m-%dT%H:%M:%SZ",
                "%Y-%m-%d %H:%M",
                "%Y/%m/%d %H:%M",
                "%d.%m.%Y %H:%M",
                "%m/%d/%Y %H:%M",
                "%m/%d/%Y %I:%M %p",
                "%b %d, %Y %H:%M",
                "%Y%m%d%H%M",
                "%Y%m%d%H%M%S",
                "%Y%m%d%H%M%S000",
                "%Y%m%dT%H%M%SZ",
                "%d/%b/%Y:%H:%M:%S +0000",
                "%a %b %d %H:%M:%S UTC %Y",
                "%A, %d %B %Y %H:%M:%S GMT",
                "%Y-%m-%d %H:%M:%S.000 UTC",
                "%d.%m.%y %H:%M",
            ]
        ),
        ["2024-01-31T14:05:00+01:00", "2024-02-01"],
        ["1706706300", "1706745600"],
        ["1706706300000", "1706745600000"],
    ],
    ids=lambda cells: cells[0],
)
def test_spellings_of_a_time(tmp_path, cells):
    path = save(tmp_path, "y\tt\n" + "".join(f"1\t{cell}\n" for cell in [*cells, ""]))
    assert read(path, TIMED) == (
        {"label": [1] * 3, "seconds/t": [1706706300, 1706745600, None]},
        [],
    )


def test_a_spreadsheets_day_numbers_are_not_taken_for_seconds(tmp_path):
    path = save(tmp_path, "y,t\n1,45322.5451388889\n0,45323\n")
    assert "give its `format`" in str(read(path, TIMED)[1][0])
    for name, expected in (
        ("spreadsheet", [1706706300, 1706745600]),
        ("seconds", [45322.5451388889, 45323]),
    ):
        schema = schema_of(f"label: y\nfeatures: [{{timestamp: t, format: {name}}}]")
        assert read(path, schema)[0]["seconds/t"] == expected


def test_a_date_that_reads_in_two_ways_asks_for_its_format(tmp_path):
    _, bad = read(save(tmp_path, "y,t\n1,01/02/2024\n0,03/04/2024\n"), TIMED, max_bad_rows=9)
    assert [row.line for row in bad] == [2, 3]
    assert "give its `format`" in str(bad[0])


def seconds(*dates):
    return [pd.Timestamp(date).timestamp() for date in dates]


@pytest.mark.parametrize(
    ("cells", "dates"),
    [
        (["14102100", "14102223"], ["2014-10-21 00:00", "2014-10-22 23:00"]),
        (["2024013112", "2024020100"], ["2024-01-31 12:00", "2024-02-01"]),
        (
            ["20130606000500250", "20130607235959000"],
            ["2013-06-06 00:05:00.25", "2013-06-07 23:59:59"],
        ),
        (
            ["2024-01-31-13", "2024/01/31 14", "2024-01-31 1:5:3"],
            ["2024-01-31 13:00", "2024-01-31 14:00", "2024-01-31 01:05:03"],
        ),
        (
            ["1706706300000", "1706745600000", "1"],
            ["2024-01-31 13:05", "2024-02-01", "1970-01-01 00:00:01"],
        ),
        (["24-01-31", "24-02-01"], ["2024-01-31", "2024-02-01"]),
        (["31012024", "1022024"], ["2024-01-31", "2024-02-01"]),
    ],
    ids=str,
)
def test_the_format_that_most_cells_have_is_chosen(tmp_path, cells, dates):
    path = save(tmp_path, "y,t\n" + "".join(f"1,{cell}\n" for cell in cells))
    assert read(path, TIMED)[0]["seconds/t"] == pytest.approx(seconds(*dates), abs=0.003, rel=0)


def test_counters_that_resemble_dates_stay_counters(tmp_path):
    columns, _ = read(save(tmp_path, "y,t\n1,19700105\n1,19700199\n"), TIMED)
    assert columns["seconds/t"] == [19700105, 19700199]


@pytest.mark.parametrize("odd", ["0", "20241332", "-1", "soon"])
def test_one_odd_cell_moves_no_other_date(tmp_path, odd):
    path = save(tmp_path, f"y,t\n1,20240131\n1,{odd}\n0,20240201\n")
    columns, bad = read(path, TIMED, max_bad_rows=1)
    assert (columns["seconds/t"], [row.line for row in bad]) == (
        seconds("2024-01-31", "2024-02-01"),
        [3],
    )
    marked = schema_of(f"label: y\nfeatures: [{{timestamp: t, missing: '{odd}'}}]")
    assert read(path, marked)[0]["seconds/t"][1] is None


@pytest.mark.parametrize(
    ("settling", "expected"), [("31/01/2024", "2024-04-03"), ("01/31/2024", "2024-03-04")]
)
def test_the_order_of_day_and_month_is_settled_once_however_late(tmp_path, settling, expected):
    path = save(tmp_path, "y,t\n" + "1,03/04/2024\n" * 60_000 + f"0,{settling}\n")
    columns, bad = read(path, TIMED, chunk_bytes=50_000)
    assert (set(columns["seconds/t"][:-1]), bad) == ({*seconds(expected)}, [])


def test_a_date_in_the_other_order_is_a_bad_row(tmp_path):
    path = save(tmp_path, "y,t\n1,30/01/2024\n1,31/01/2024\n1,01/31/2024\n")
    assert "is not a time in the column's format, day_first" in str(read(path, TIMED)[1][0])


def test_sparks_far_dates_do_not_wrap_around(tmp_path):
    last = pa.array([datetime.datetime(9999, 12, 31)], pa.timestamp("us"))
    path = save(tmp_path, parquet({"y": [1], "t": last}, use_deprecated_int96_timestamps=True))
    assert read(path, TIMED)[0]["seconds/t"] == [253_402_214_400]


SPELLINGS = [
    "%Y-%m-%d %H:%M:%S",
    "%d/%m/%Y %I:%M:%S %p",
    "%b %d, %Y %H:%M:%S",
    "%Y%m%d%H%M%S",
    "%Y-%m-%dT%H:%M:%S+00:00",
    "%s",
]


@given(
    st.lists(
        st.tuples(st.integers(2 * 10**8, 2 * 10**9), st.sampled_from(SPELLINGS)),
        min_size=1,
        max_size=8,
    )
)
def test_each_cell_reads_as_the_time_that_strftime_wrote(moments):
    cells = [
        str(moment)
        if spelling == "%s"
        else datetime.datetime.fromtimestamp(moment, datetime.UTC).strftime(spelling)
        for moment, spelling in moments
    ]
    assume(all(moment < 19 * 10**8 for moment, spelling in moments if spelling == "%s"))
    found = times.parse(pa.array(cells), Column("t", "seconds", format="day_first"))
    assert found.tolist() == [moment for moment, _ in moments]
