"""Numbers read alike however they are written."""

import datetime

import pyarrow as pa
import pytest

from tests.logs import SMALL, parquet, read, save, schema_of


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234.5", "1,234", "12"], [1234.5, 1234, 12]),
        (["1.234,5", "1.234", "0,25"], [1234.5, 1234, 0.25]),
        (["1 234", "−2", "N/A"], [1234, -2, None]),
        (["$1,234.50", "-$2", "(4.25)", "US$ 3", "#N/A"], [1234.5, -2, -4.25, 3, None]),
        (["1.234,50 €", "2 EUR", "50%"], [1234.5, 2, 0.5]),
        (["₹1,23,456.5", "7"], [123456.5, 7]),
    ],
)
def test_local_spellings_of_numbers(tmp_path, cells, expected):
    path = save(tmp_path, "".join(f"1\t{cell}\ta\tb\n" for cell in cells))
    assert read(path, SMALL)[0]["number/n"] == expected


def test_a_number_that_reads_in_two_ways_is_not_guessed(tmp_path):
    _, (bad,) = read(save(tmp_path, '1,"1,234",a,b\n1,5,a,b\n'), SMALL, max_bad_rows=1)
    assert "set `decimal`" in str(bad)


@pytest.mark.parametrize("blank", ["-nan", "+NaN", "NAN", "nan(ind)", "n/a", "<NA>"])
def test_a_missing_number_is_missing_in_tidy_and_untidy_chunks(tmp_path, blank):
    for neighbour in "2", "$2":
        path = save(tmp_path, f"1,{blank},a,b\n1,{neighbour},a,b\n")
        assert read(path, SMALL)[0]["number/n"] == [None, 2]


def test_missing_markers_apply_to_their_own_column(tmp_path):
    schema = schema_of("label: y\nfeatures: [{numeric: a, missing: [-1, '-']}, numeric: b]")
    columns, bad = read(save(tmp_path, "y,a,b\n1,-1.0,-1\n0,-,2\n1,3,-\n"), schema, max_bad_rows=1)
    assert (columns["number/a"], columns["number/b"]) == ([None, None], [-1, 2])
    assert (bad[0].line, bad[0].column) == (4, "b")


def test_a_decimal_comma_below_the_first_lines_does_not_shrink_thousands(tmp_path):
    path = save(tmp_path, "1\t1.234\ta\tb\n" * 200 + "1\t1.234,5\ta\tb\n")
    assert "set `decimal`" in str(read(path, SMALL)[1][0])


@pytest.mark.parametrize("unit", ["s", "ms", "ns"])
def test_a_duration_is_seconds_in_any_unit(tmp_path, unit):
    cells = pa.array([datetime.timedelta(minutes=2), None], pa.duration(unit))
    path = save(tmp_path, parquet({"y": [1, 0], "n": cells}))
    assert read(path, schema_of("label: y\nfeatures: [numeric: n]"))[0]["number/n"] == [120, None]
