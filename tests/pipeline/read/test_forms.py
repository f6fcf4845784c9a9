"""Files as people have them read like clean ones, and bad ones name their cause."""

import bz2
import gzip
import json

import pyarrow as pa
import pyarrow.parquet
import pytest

from pipeline.inputs.containers import zstd
from schemas.errors import UserError
from tests.logs import (
    BODY,
    CLEAN,
    HEADER,
    SMALL,
    SMALL_TEXT,
    parquet,
    read,
    save,
    schema_of,
    tar,
    zipped,
)

JSON_LINES = """{"y": 1, "n": 260, "a": "x", "b": "\\u00e9", "extra": [{}]}
{"y": false, "a": 349, "b": null}
{"b": "z", "a": "x y", "n": "-1.5", "y": 1}
"""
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
    "zstd": zstd.compress(BODY.encode()),
    "tar in zstd": zstd.compress(gzip.decompress(tar({"test.txt": UNLABELLED, "train.txt": BODY}))),
    "two colons": BODY.replace(",", "::"),
    "two bars and quotes": (HEADER + BODY).replace(",", "||").replace("x y", '"x y"'),
    "hive": BODY.replace(",", "\x01"),
    "json lines": JSON_LINES,
    "json lines in gzip, with crlf and blank lines": gzip.compress(
        JSON_LINES.replace("\n", "\r\n\r\n").encode()
    ),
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


@pytest.mark.parametrize("chunk_bytes", [7, 1 << 20])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_like_the_clean_file(tmp_path, form, chunk_bytes):
    assert read(save(tmp_path, FORMS[form]), SMALL, chunk_bytes=chunk_bytes) == (CLEAN, [])


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named_as_the_cause_and_reads_once_declared(tmp_path, encoding):
    path = save(tmp_path, (HEADER + BODY).encode(encoding))
    try:
        problem = str(read(path, SMALL)[1][0])
    except UserError as error:
        problem = str(error)
    assert "encoding" in problem
    assert read(path, schema_of(f"{SMALL_TEXT}encoding: {encoding}")) == (CLEAN, [])


def test_an_archive_in_a_declared_encoding_passes_over_an_unlabelled_member(tmp_path):
    path = save(tmp_path, tar({"test": "n,a,b\n1,x,z\n", "train": HEADER + "1,2,x,z\n"}))
    assert read(path, schema_of(f"{SMALL_TEXT}encoding: cp1252"))[0]["number/n"] == [2]


def test_a_folder_reads_in_natural_order_without_its_clutter(tmp_path):
    for name, text in {
        "day_10": BODY[10:],
        "day_2": BODY[:10],
        "_SUCCESS": "",
        "README": "Hi",
    }.items():
        (tmp_path / name).write_text(text)
    assert read(tmp_path, SMALL) == read(tmp_path / "day_*", SMALL) == (CLEAN, [])


LONG = gzip.compress("".join(f"1,{row},a{row},b\n" for row in range(20_000)).encode())
LONG_TAR = tar({"train.txt": gzip.decompress(LONG).decode()})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (UNLABELLED, "is unlabelled"),
        ("n,a,b\n" + UNLABELLED, "is unlabelled"),
        ("y,n,a,bb\n" + BODY, r"has no column 'b' \(it has 'bb'\)"),
        ('[\n{\n"y": 1,\n"n": 2\n}\n]\n', "is one JSON document"),
        (
            '{"y": 1, "n": 2, "a": "x", "c": "z"}\n{"y": 1, "aa": 2}\n'.replace(
                '"a"', '"x"'
            ).replace('"n"', '"m"'),
            "has no column 'n'",
        ),
        ("1 |i n:0 m:6 |c a3 b7\n-1 |i n:8 |c a0\n", "Vowpal Wabbit's format"),
        ("1 0:4:1 1:7:1 2:5:1\n" * 200 + "0 0:4:1 1:8:1 2:3:1 3:3:1\n", "libffm's format"),
        ("1 'one|u a b\n-1 'two|u c\n", "Vowpal Wabbit's format"),
        ("1 1:4 7:1\n0 2:1 5:0.5 6:1 9:1 10:1\n0 3:1\n", "libsvm's format"),
        (zipped({"[Content_Types].xml": "<a/>", "xl/workbook.xml": "<a/>"}), "is a spreadsheet"),
        (b"Obj\x01" + bytes(50), "is an Avro file"),
        (
            "a,y,n,b\n".join(["x,1,2,z\n", "w,0,3,z\n"]),
            "header on line 2, below what looks like a row",
        ),
        (zstd.compress(gzip.decompress(LONG))[:-2000], "log is cut short"),
        ("y,n,a,b,B\n1,2,3,4,5\n".replace("b,B", "b,b"), "2 columns named 'b'"),
        ("p,q,r,s,t,u,v\n1,2,3,4,5,6,7\n", "7 fields where the schema lists 4. Is --schema right"),
        (BODY.replace(",", "^"), "has no separator that we know"),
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
        read(save(tmp_path, content), SMALL)


def test_a_wrong_declared_separator_is_named(tmp_path):
    with pytest.raises(UserError, match="separated by ',', but the schema's separator is ';'"):
        read(save(tmp_path, BODY), schema_of(SMALL_TEXT + "separator: ;"))


@pytest.mark.parametrize("separator", ["::", "|~|", "§", " -- "])
def test_a_longer_separator_is_plain_text_inside_quotes(tmp_path, separator):
    text = f'1,2,"p{separator}q",a:b\n0,,c,\n'.replace(",", separator)
    columns, bad = read(save(tmp_path, text), schema_of(f"{SMALL_TEXT}separator: '{separator}'"))
    assert (columns["token/a"], columns["token/b"], bad) == (
        [f"p{separator}q", "c"],
        ["a:b", ""],
        [],
    )
    assert columns["number/n"] == [2, None]


NESTED = [
    {"y": 1, "ctx": {"os": "x", "screen": {"width": 3}}, "seen": [{"id": 7}, {"id": 8}]},
    {"y": 0, "ctx": None, "seen": None},
]


@pytest.mark.parametrize(
    "content",
    [parquet(pa.Table.from_pylist(NESTED)), "\n".join(map(json.dumps, NESTED))],
    ids=["parquet", "json"],
)
def test_nested_columns_are_named_by_their_path(tmp_path, content):
    features = "categorical: ctx.os, numeric: ctx.screen.width, {list: seen.id, max_length: 2}"
    assert read(save(tmp_path, content), schema_of(f"label: y\nfeatures: [{features}]"))[0] == {
        "label": [1, 0],
        "token/ctx.os": ["x", ""],
        "number/ctx.screen.width": [3, None],
        "token/seen.id": [["7", "8"], ["", ""]],
    }


@pytest.mark.parametrize("chunk_bytes", [900, 1 << 20])
def test_json_values_keep_their_meaning_beside_values_of_other_types(tmp_path, chunk_bytes):
    ids = [2**60 + 1] * 3000 + [0.5, "2024-01-31", None, 2**70]
    lines = [json.dumps({"y": 1, "n": 1, "a": one, "b": "2024-01-31"}) for one in ids]
    path = save(tmp_path, "\n".join([*lines, '{"y": 1, "n"', "[1]"]))
    columns, bad = read(path, SMALL, max_bad_rows=2, chunk_bytes=chunk_bytes * 50)
    assert columns["token/a"] == ["" if one is None else str(one) for one in ids]
    assert set(columns["token/b"]) == {"2024-01-31"}
    assert [row.line for row in bad] == [3005, 3006]


def test_an_odd_json_value_spoils_only_its_own_row(tmp_path):
    lines = [
        {"y": 1, "n": n, "a": a, "b": "z"}
        for n, a in [(5, 1e-5), ({}, "x"), (6, [1]), ({"k": 1}, "x"), (7, [])]
    ]
    columns, bad = read(save(tmp_path, "\n".join(map(json.dumps, lines))), SMALL, max_bad_rows=2)
    assert (columns["number/n"], columns["token/a"]) == ([5, None, 7], ["0.00001", "x", ""])
    assert [(row.line, row.column) for row in bad] == [(3, "a"), (4, "n")]


def test_a_json_key_may_change_its_letter_case_in_a_joined_file(tmp_path):
    text = '{"y": 1, "n": 1, "a": "x", "b": "z"}\n' * 3000
    assert set(read(save(tmp_path, text + text.replace('"a"', '"A"')), SMALL)[0]["token/a"]) == {
        "x"
    }


def test_a_null_line_where_arrow_would_start_a_block_is_a_bad_row(tmp_path):
    line = '{"y":1,"n":1,"b":"z","a":"%s"}\n' % ("x" * 99)
    path = save(tmp_path, line * ((1 << 20) // len(line)) + "null\n" + line)
    assert len(line) == 128
    assert [row.line for row in read(path, SMALL, chunk_bytes=1 << 22)[1]] == [8193]
