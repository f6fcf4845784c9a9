"""Files as people have them read like clean ones, and bad ones name their cause."""

import bz2
import csv
import gzip
import io
import tarfile
import zipfile

import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from schemas.errors import UserError
from tests.logs import read, schema_of

TEXT = (
    "columns: [y, n, a, b]\nlabel: y\nmissing: '?'\nfeatures: [numeric: n, categorical: [a, b]]\n"
)
SCHEMA = schema_of(TEXT)
HEADER, BODY = "y,n,a,b\n", "1,260,x,é\n0,,349,\n1,-1.5,x y,z\n"
CLEAN = {
    "label": [1, 0, 1],
    "number/n": [260, None, -1.5],
    "token/a": ["x", "349", "x y"],
    "token/b": ["é", "", "z"],
}


def tar(members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, text in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text.encode())
            archive.addfile(entry, io.BytesIO(text.encode()))
    return buffer.getvalue()


def zipped(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return buffer.getvalue()


def parquet(columns):
    buffer = io.BytesIO()
    pyarrow.parquet.write_table(pa.table(columns), buffer, row_group_size=2)
    return buffer.getvalue()


UNLABELLED = "5,p,q\n6,r,s\n"
FORMS = {
    "no header": BODY,
    "header": HEADER + BODY,
    "tabs": BODY.replace(",", "\t"),
    "pipes": (HEADER + BODY).replace(",", "|"),
    "semicolons and decimal commas": (HEADER + BODY).replace(",", ";").replace(".", ","),
    "crlf": BODY.replace("\n", "\r\n"),
    "cr": (HEADER + BODY).replace("\n", "\r"),
    "bom": "\ufeff" + HEADER + BODY,
    "bom without header": "\ufeff" + BODY,
    "no last newline": BODY[:-1],
    "blank lines": "\n" + HEADER + "\n  \n" + BODY.replace("\n", "\n\n"),
    "empty rows": HEADER + ",,,\n" + BODY + ",,,\n,,,\n",
    "title": "Clicks, as of Monday\n\n" + HEADER + BODY,
    "padded title": "Report,,,\n" + HEADER + BODY,
    "title without header": "Click report\n" + BODY,
    "separator hint": "sep=,\n" + HEADER + BODY,
    "spaces": (HEADER + BODY).replace(",", ", "),
    "trailing separator": BODY.replace("\n", ",\n"),
    "case, order and extras": "B,extra,A ,N,Y\né,1,x,260,1\n,2,349,,0\nz,3,x y,-1.5,1\n",
    "quoted": '"y","n","a","b"\n"1","260","x","é"\n"0","","349",""\n"1","-1.5","x y","z"\n',
    "spaces and quotes": 'y, n, a, b\n1, 260, "x", "é"\n0, , "349", ""\n1, -1.5,  "x y", z\n',
    "pandas": ",y,n,a,b\n0,1.0,260.0,x,é\n1,0.0,nan,349.0,\n2,1.0,-1.5,x y,z\n",
    "words and markers": HEADER + "TRUE,2.6e2,x,é\nfalse, ?,349,?\nYes,-1.5,x y,z\n",
    "joined with cat": HEADER + BODY[:10] + HEADER + BODY[10:],
    "gzip": gzip.compress(BODY.encode()),
    "two gzips": gzip.compress(BODY[:10].encode()) + gzip.compress(BODY[10:].encode()),
    "bzip2": bz2.compress(BODY.encode()),
    "tar": tar({"readme.txt": "About", "test.txt": UNLABELLED, "train.txt": BODY}),
    "tar with a folder": tar({"./d/train.txt": BODY, "d/._train.txt": "\0", "d/t": UNLABELLED}),
    "zip": zipped({"day_10.csv": BODY[10:], "day_2.csv": HEADER + BODY[:10], "notes.txt": "Hi"}),
    "parquet": parquet(
        {
            "Y": [True, False, True],
            "n": [260, None, -1.5],
            "a": ["x", "349", "x y"],
            "b": pa.array(["é", None, "z"]).dictionary_encode(),
        }
    ),
}


def save(tmp_path, content):
    path = tmp_path / "log"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.mark.parametrize("chunk_bytes", [7, 1 << 20])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_like_the_clean_file(tmp_path, form, chunk_bytes):
    assert read(save(tmp_path, FORMS[form]), SCHEMA, chunk_bytes=chunk_bytes) == (CLEAN, [])


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named_as_the_cause_and_reads_once_declared(tmp_path, encoding):
    path = save(tmp_path, (HEADER + BODY).encode(encoding))
    try:
        problem = str(read(path, SCHEMA)[1][0])
    except UserError as error:
        problem = str(error)
    assert "encoding" in problem
    assert read(path, schema_of(f"{TEXT}encoding: {encoding}")) == (CLEAN, [])


def test_an_archive_in_a_declared_encoding_passes_over_an_unlabelled_member(tmp_path):
    path = save(tmp_path, tar({"test": "n,a,b\n1,x,z\n", "train": HEADER + "1,2,x,z\n"}))
    assert read(path, schema_of(f"{TEXT}encoding: cp1252"))[0]["number/n"] == [2]


def test_a_folder_reads_in_natural_order_without_its_clutter(tmp_path):
    for name, text in {
        "day_10": BODY[10:],
        "day_2": BODY[:10],
        "_SUCCESS": "",
        "README": "Hi",
    }.items():
        (tmp_path / name).write_text(text)
    assert read(tmp_path, SCHEMA) == read(tmp_path / "day_*", SCHEMA) == (CLEAN, [])


CELLS = st.text('ab,"\n\r é\t', max_size=6)


@given(
    rows=st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=12),
    size=st.integers(1, 80),
    all_quoted=st.booleans(),
)
def test_text_written_by_the_csv_module_reads_back_at_any_block_size(
    tmp_path_factory, rows, size, all_quoted
):
    path = tmp_path_factory.mktemp("csv") / "log"
    with path.open("w", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL if all_quoted else csv.QUOTE_MINIMAL)
        writer.writerows([("y", "n", "a", "b"), *((1, at, *row) for at, row in enumerate(rows))])
    columns, bad = read(path, SCHEMA, chunk_bytes=size)
    assert (columns["number/n"], bad) == (list(range(len(rows))), [])
    found = list(zip(columns["token/a"], columns["token/b"], strict=True))
    assert found == [(a.strip(), b.strip()) for a, b in rows]


def test_a_quote_in_mid_cell_is_a_plain_character(tmp_path):
    columns, _ = read(
        save(tmp_path, '1,1,5" disk,a\n0,2,b,"c\nd"\n1,3,e,f\n'), SCHEMA, chunk_bytes=9
    )
    assert (columns["token/a"], columns["token/b"]) == (['5" disk', "b", "e"], ["a", "c\nd", "f"])


def test_tokens_that_look_like_numbers_stay_apart(tmp_path):
    tokens = ["00001e10", "1e10", "00000123", "123", "NA", "null", "12345678901234567890"]
    columns, _ = read(save(tmp_path, "".join(f"1,1,{token},b\n" for token in tokens)), SCHEMA)
    assert columns["token/a"] == tokens


@pytest.mark.parametrize("ids", [[349, None, 10**15], [349.0, float("nan"), 1e15]])
def test_an_id_stored_as_a_number_is_the_same_token(tmp_path, ids):
    path = save(tmp_path, parquet({"y": [1, 0, 1], "n": [1, 2, 3], "a": ids, "b": [None] * 3}))
    assert read(path, SCHEMA)[0]["token/a"] == ["349", "", "1000000000000000"]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("-1,1,a,b", "line 7, column y: '-1' is not a label"),
        ("2,1,a,b", "line 7, column y: '2' is not a label"),
        (",1,a,b", "line 7, column y: '' is not a label"),
        ("1,inf,a,b", "line 7, column n: 'inf' is not a finite number"),
        ("1,1e39,a,b", "line 7, column n: '1e39' is not a finite number"),
        ("1,many,a,b", "line 7, column n: 'many' is not a finite number"),
        ("1,1,a", "line 7: the row has 3 fields where 4 are expected"),
        ("1,1,a,b,c", "line 7: the row has 5 fields where 4 are expected"),
        ("1,1,a\rb,c", "line 7: the row has a line end of another kind"),
    ],
)
@pytest.mark.parametrize("chunk_bytes", [11, 1 << 20])
def test_a_bad_row_is_set_aside_with_its_place(tmp_path, row, message, chunk_bytes):
    path = save(tmp_path, f'Title\n{HEADER}1,1,"two\nlines",b\n\n0,2,a,b\n{row}\n0,3,a,b\n')
    columns, (bad,) = read(path, SCHEMA, max_bad_rows=1, chunk_bytes=chunk_bytes)
    assert f"{path}, {message}" in str(bad)
    assert columns["number/n"] == [1, 2, 3]


def test_a_malformed_first_row_is_not_taken_for_a_title(tmp_path):
    _, (bad,) = read(save(tmp_path, "1,2\n" + BODY), SCHEMA, max_bad_rows=1)
    assert bad.line == 1


LONG = gzip.compress("".join(f"1,{row},a{row},b\n" for row in range(20_000)).encode())
LONG_TAR = tar({"train.txt": gzip.decompress(LONG).decode()})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (UNLABELLED, "is unlabelled"),
        ("n,a,b\n" + UNLABELLED, "is unlabelled"),
        ("y,n,a,bb\n" + BODY, r"has no column 'b' \(it has 'bb'\)"),
        ('{"y": 1, "n": 2, "a": "x", "b": "z"}\n', "is JSON"),
        ("y,n,a,b,B\n1,2,3,4,5\n".replace("b,B", "b,b"), "2 columns named 'b'"),
        ("p,q,r,s,t,u,v\n1,2,3,4,5,6,7\n", "7 fields where the schema lists 4. Is --schema right"),
        (BODY.replace(",", "^"), "found no separator"),
        (BODY + '1,2,a,"b\n' + BODY, "line 4: a quote opens here and does not close"),
        (BODY + '1,2,"red,b\n' + BODY + '1,2,27",b\n', "line 4: a quote opens here"),
        ("1\t2,5\ta\tb\n1\t0.5\ta\tb\n1\t1.125\ta\tb\n", "could have a decimal"),
        ("5,p,q,\n6,r,s,\n", "is unlabelled"),
        (BODY + "x" * (5 << 20), "line 4 is longer than the limit of 4 MiB"),
        (BODY * 9000 + "x" * (5 << 20) + "\n", "line 27001 is longer than the limit"),
        ("y,n,a,b" + ",c" * 10_000 + "\n", "the limit is 10,000"),
        ("y;n;a;b\n1;1.234;a;b\n", "could have a decimal or a thousands sign"),
        (LONG[: len(LONG) * 6 // 10], "log is cut short"),
        (LONG[:-8] + b"\0\0\0\0" + LONG[-4:], "log is cut short, damaged"),
        (LONG_TAR[: len(LONG_TAR) * 6 // 10], "log:train.txt is cut short"),
        (LONG_TAR[:-8] + b"\0\0\0\0" + LONG_TAR[-4:], "log.* is cut short, damaged"),
        (FORMS["parquet"][:-20], "log is cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 70 else "file",
)
def test_a_file_that_cannot_be_read_names_the_cause(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        read(save(tmp_path, content), SCHEMA)


def test_a_wrong_declared_separator_is_named(tmp_path):
    with pytest.raises(UserError, match="separated by ',', but the schema's separator is ';'"):
        read(save(tmp_path, BODY), schema_of(TEXT + "separator: ;"))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234.5", "1,234", "12"], [1234.5, 1234, 12]),
        (["1.234,5", "1.234", "0,25"], [1234.5, 1234, 0.25]),
        (["1 234", "−2", "N/A"], [1234, -2, None]),
    ],
)
def test_local_spellings_of_numbers(tmp_path, cells, expected):
    path = save(tmp_path, "".join(f"1\t{cell}\ta\tb\n" for cell in cells))
    assert read(path, SCHEMA)[0]["number/n"] == expected


def test_a_number_that_reads_in_two_ways_is_not_guessed(tmp_path):
    _, (bad,) = read(save(tmp_path, '1,"1,234",a,b\n1,5,a,b\n'), SCHEMA, max_bad_rows=1)
    assert "set `decimal`" in str(bad)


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
        ("seconds", [45322.545, 45323]),
    ):
        schema = schema_of(f"label: y\nfeatures: [{{timestamp: t, format: {name}}}]")
        assert read(path, schema)[0]["seconds/t"] == expected


def test_no_break_spaces_around_a_cell_are_dropped(tmp_path):
    columns, _ = read(save(tmp_path, "1,\u00a02,\u00a0à\u00a0,b\u00a0c\n"), SCHEMA)
    assert list(columns.values()) == [[1], [2], ["à"], ["b\u00a0c"]]


def test_a_date_that_reads_in_two_ways_asks_for_its_format(tmp_path):
    _, bad = read(save(tmp_path, "y,t\n1,01/02/2024\n0,03/04/2024\n"), TIMED, max_bad_rows=9)
    assert [row.line for row in bad] == [2, 3]
    assert "give its `format`" in str(bad[0])


@pytest.mark.parametrize(
    ("label", "cells", "expected"),
    [
        ("{column: y, at_least: 4}", ["3.5", "4", "5"], [0, 1, 1]),
        ("{column: y, positive: [Click, buy]}", ["click", "view", "BUY"], [1, 0, 1]),
    ],
)
def test_label_rules(tmp_path, label, cells, expected):
    path = save(tmp_path, "y,a\n" + "".join(f"{cell},a\n" for cell in cells))
    schema = schema_of(f"label: {label}\nfeatures: [categorical: a]")
    assert read(path, schema)[0]["label"] == expected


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


def test_booleans_are_the_same_tokens_however_they_are_saved(tmp_path):
    frame = pd.DataFrame({"y": [1, 0], "a": [True, False]})
    schema = schema_of("label: y\nfeatures: [categorical: a]")
    for content in frame.to_csv(sep="\t"), frame.to_csv().upper(), frame.to_parquet():
        assert read(save(tmp_path, content), schema)[0]["token/a"] == ["true", "false"]


def test_a_row_of_empty_cells_keeps_its_place_when_scores_have_no_keys(tmp_path):
    columns, _ = read(save(tmp_path, "n,a,b\n1,p,q\n,,\n\n2,r,s\n"), SCHEMA, training=False)
    assert columns["number/n"] == [1, None, 2]


def test_numbers_that_resemble_dates_are_judged_as_a_column(tmp_path):
    columns, _ = read(save(tmp_path, "y,t\n1,19700105\n1,19700199\n"), TIMED)
    assert columns["seconds/t"] == [19700105, 19700199]
    _, bad = read(save(tmp_path, "y,t\n1,2024013112\n1,2024020100\n"), TIMED)
    assert "give its `format`" in str(bad[0])


def test_a_linked_folder_is_not_passed_over_in_silence(tmp_path):
    save(tmp_path, BODY)
    (tmp_path / "february").symlink_to(tmp_path)
    with pytest.raises(UserError, match="february is a link to a folder"):
        read(tmp_path, SCHEMA)
