"""Delimited text loses and invents no row, however it is quoted or damaged."""

import csv
import io

import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from pipeline.columns.wanted import Wanted
from pipeline.inputs import sources
from pipeline.read import rows
from pipeline.read.blocks import Reader
from schemas.errors import UserError
from schemas.schema import Schema
from tests.logs import (
    BODY,
    HEADER,
    SMALL,
    read,
    save,
    schema_of,
)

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
    columns, bad = read(path, SMALL, chunk_bytes=size)
    assert (columns["number/n"], bad) == (list(range(len(rows))), [])
    found = list(zip(columns["token/a"], columns["token/b"], strict=True))
    assert found == [(a.strip(), b.strip()) for a, b in rows]


def test_a_quote_in_mid_cell_is_a_plain_character(tmp_path):
    columns, _ = read(
        save(tmp_path, '1,1,5" disk,a\n0,2,b,"c\nd"\n1,3,e,f\n'), SMALL, chunk_bytes=9
    )
    assert (columns["token/a"], columns["token/b"]) == (['5" disk', "b", "e"], ["a", "c\nd", "f"])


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
    columns, (bad,) = read(path, SMALL, max_bad_rows=1, chunk_bytes=chunk_bytes)
    assert f"{path}, {message}" in str(bad)
    assert columns["number/n"] == [1, 2, 3]


def test_a_malformed_first_row_is_not_taken_for_a_title(tmp_path):
    _, (bad,) = read(save(tmp_path, "1,2\n" + BODY), SMALL, max_bad_rows=1)
    assert bad.line == 1


def test_a_row_of_empty_cells_keeps_its_place_when_scores_have_no_keys(tmp_path):
    columns, _ = read(save(tmp_path, "n,a,b\n1,p,q\n,,\n\n2,r,s\n"), SMALL, training=False)
    assert columns["number/n"] == [1, None, 2]


@pytest.mark.parametrize("later", ['"ab"', '27"', '",x"', '""', "none"])
@pytest.mark.parametrize("chunk_bytes", [999, 1 << 20])
def test_a_line_torn_inside_quotes_swallows_no_rows(tmp_path, later, chunk_bytes):
    lines = [f"1,{row},a,b" for row in range(2000)]
    lines[500], lines[1500] = '1,500,"to', f"1,1500,{later},b"
    with pytest.raises(UserError, match="line 501: a quote opens here"):
        read(save(tmp_path, "\n".join(lines)), SMALL, max_bad_rows=9, chunk_bytes=chunk_bytes)


@pytest.mark.parametrize(
    "text",
    [
        "12 Main St\nSpringfield, IL",
        "a, b\nc, d\ne",
        "Total\n3, or so",
        "Main St\n5, Elm Road, 1\nUK\nEarth",
    ],
)
def test_prose_over_several_lines_is_one_cell(tmp_path, text):
    schema = schema_of("label: y\nfeatures: [categorical: [user, note]]")
    frame = pd.DataFrame({"user": ["u1", "u2"], "note": [text, "x"], "y": [1, 0]})
    assert read(save(tmp_path, frame.to_csv(index=False)), schema)[0]["token/note"] == [text, "x"]


@pytest.mark.parametrize("short", [3, 28])
def test_trimmed_tabs_are_named_as_the_cause(tmp_path, short):
    full = "\t".join(["1"] * 40) + "\n"
    path = save(tmp_path, full * (30 - short) + (full[:-5] + "\n") * short)
    try:
        problem = str(read(path, Schema.load("criteo"))[1][0])
    except UserError as error:
        problem = str(error)
    assert "tabs at the ends of lines have been trimmed" in problem


def test_short_rows_after_long_ones_do_not_overfill_a_chunk(tmp_path):
    path = save(tmp_path, f"1,1,{'x' * 4000},b\n" * 300 + "1,1,a,b\n" * 100_000)
    (source,), _ = sources.find({None: [str(path)]})
    counts = [block.data.records for block in Reader(Wanted(SMALL, True), 1000).blocks(source, [])]
    assert (sum(counts), max(counts)) == (100_300, 1250)


NUMBERS = st.sampled_from(
    [
        "",
        "1",
        " 2.5",
        "-nan",
        "NA",
        "1e3",
        "?",
        "-0",
        "NAN",
        ".5",
        "+7",
        "0x10",
        "inf",
        "1_0",
        "Null",
    ]
)
WORDS = st.sampled_from(
    ["", "a", " b ", "7.0", "True", "?", '"c,d"', '"e\nf"', '"g""h"', "é", 'i"j']
)


@given(
    st.lists(
        st.tuples(st.sampled_from(["0", "1", "yes", " 1.0"]), NUMBERS, WORDS, WORDS),
        min_size=1,
        max_size=6,
    ),
    st.sampled_from(["\n", "\r\n"]),
)
@settings(max_examples=200)
def test_a_chunk_reads_the_same_quickly_and_carefully(tmp_path_factory, cells, end):
    path = save(
        tmp_path_factory.mktemp("csv"), HEADER + "".join(",".join(row) + end for row in cells)
    )
    assert read(path, SMALL, max_bad_rows=9) == read(
        path, SMALL, max_bad_rows=9, how=rows.read_carefully
    )


def damaged(line, how, at):
    at = 1 + at % (len(line) - 1)
    return {"torn": line[:at], "headless": line[at:], "holed": line[:at] + line[at + 1 :]}.get(
        how, line[:at] + how + line[at:]
    )


@given(
    count=st.integers(20, 60),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC]),
    damage=st.dictionaries(
        st.integers(0, 19),
        st.tuples(
            st.sampled_from(["torn", "headless", "holed", '"', ",", "\0", "\r"]), st.integers(0, 40)
        ),
        min_size=1,
        max_size=3,
    ),
    size=st.sampled_from([60, 1 << 20]),
)
@settings(max_examples=500)
def test_every_record_of_a_damaged_file_is_written_or_rejected(
    tmp_path_factory, count, quoting, damage, size
):
    text = io.StringIO()
    cells = [
        (row % 2, row, ["a", "b,c", 'd"e'][row % 3], ["f, g", "h"][row % 2]) for row in range(count)
    ]
    csv.writer(text, quoting=quoting, lineterminator="\n").writerows(cells)
    lines = text.getvalue().splitlines()
    for row, (how, at) in damage.items():
        lines[row] = damaged(lines[row], how, at)
    assume(all(line.strip('", ') for line in lines))  # A line with nothing left is no record.
    path = save(tmp_path_factory.mktemp("csv"), HEADER + "\n".join(lines))
    try:
        columns, bad = read(path, SMALL, max_bad_rows=99, chunk_bytes=size)
    except UserError as refusal:
        assert f"{path}, line" in str(refusal)  # noqa: PT017
        return
    assert len(columns["label"]) + len(bad) == count
    assert set(range(count)) - set(damage) <= set(columns["number/n"])


def test_sparse_first_rows_are_no_titles(tmp_path):
    schema = schema_of("columns: [y, a, b, c]\nlabel: y\nfeatures: [categorical: [a, b, c]]")
    assert read(save(tmp_path, "true,,,\nfalse,p,q,r\n"), schema)[0]["label"] == [1, 0]
    assert read(save(tmp_path, "Report,,,\nfalse,p,q,r\n"), schema)[0]["label"] == [0]
    scored, _ = read(save(tmp_path, "shoes,,\nboots,,\nhat,p,q\n"), schema, training=False)
    assert scored["token/a"] == ["shoes", "boots", "hat"]


def test_a_repeated_header_is_no_row_however_it_is_spelled(tmp_path):
    schema = schema_of("label: {column: y, positive: click}\nfeatures: [categorical: [a, b]]")
    assert read(save(tmp_path, 'y,a,b\nclick,x,p\n"Y","A","B"\nview,z,q\n'), schema)[0][
        "label"
    ] == [1, 0]
    with pytest.raises(UserError, match="line 3 repeats the header in another order"):
        read(save(tmp_path, "y,a,b\nclick,x,p\ny,b,a\nview,q,z\n"), schema)
