import json

import numpy as np
import pandas as pd
import pytest

from pipeline.drafting.draft import draft
from schemas.errors import UserError
from schemas.features import Numeric
from tests import logs


@pytest.fixture
def frame():
    frame = logs.shop_rows(1000).drop(columns=["tag_weights", "words"])
    frame["revenue"] = frame["clicked"].astype(int) * (1 + frame.index % 7)
    frame["outcome"] = frame["clicked"].map({"0": "left", "1": "bought"})
    return frame.rename(columns={"item": "item_id", "unused": "a: #b"})


@pytest.mark.parametrize("form", ["csv", "semicolons", "parquet"])
def test_the_draft_reads_its_own_file_and_flags_ids_and_leaks(frame, tmp_path, form):
    path = tmp_path / "log"
    if form == "parquet":
        frame.to_parquet(path)
    else:
        path.write_text("Export\n" + frame.to_csv(index=False, sep="," if form == "csv" else ";"))
    text = draft(str(path), "Clicked")
    for name in "revenue", "outcome":
        assert f"# - categorical: {name}  # Left out: it gives the label away" in text
    assert "# - categorical: impression  # Left out: id-like" in text
    schema = logs.schema_of(text)
    kinds = {one.columns[0]: type(one).__name__ for one in schema.features}
    assert kinds["item_id"] == kinds["a: #b"] == "Categorical"
    assert (kinds["price"], kinds["tags"], kinds["seen"]) == ("Numeric", "TokenList", "Timestamp")
    assert (schema.key, schema.missing) == ("impression", ("?",))
    columns, bad = logs.read(path, schema)
    assert (columns["label"], bad) == (frame["clicked"].astype(int).tolist(), [])


def test_a_file_without_a_header_takes_the_label_by_number(tmp_path):
    path = tmp_path / "log.data"
    path.write_text(
        "".join(f"{row % 9}, a{row % 4}, {'>50K' if row % 5 else '<=50K'}\n" for row in range(60))
    )
    with pytest.raises(UserError, match="give the label's number, from 1 to 3"):
        draft(str(path), "income")
    columns, _ = logs.read(path, logs.schema_of(draft(str(path), "3")))
    assert columns["label"] == [int(bool(row % 5)) for row in range(60)]


def drafted(tmp_path, **columns):
    """The draft for these columns, its schema, and the file as that schema reads it."""
    rows = len(next(iter(columns.values())))
    pd.DataFrame({"y": np.arange(rows) % 3 == 0} | columns).to_csv(tmp_path / "log", index=False)
    text = draft(str(tmp_path / "log"), "y")
    return text, logs.schema_of(text), logs.read(tmp_path / "log", logs.schema_of(text))


def test_whole_numbers_are_codes_by_their_name_their_length_or_their_effect(tmp_path):
    random = np.random.default_rng(0)
    place, count, other = random.integers(0, 200, (3, 6000))
    clicked = random.random(6000) < 0.1 + 0.5 * (place % 2) + count / 1000
    columns = {"place": place, "count": count, "last_item": other, "owner": 10**17 + other}
    _, schema, _ = drafted(tmp_path, y=clicked, **columns)
    assert [name for name, _ in schema.of_kind(Numeric)] == ["count"]
    _, schema, _ = drafted(tmp_path, y=clicked, account=10**12 + other, age=count, viewCount=place)
    assert [name for name, _ in schema.of_kind(Numeric)] == ["age", "viewCount"]


@pytest.mark.parametrize("write", [list, np.array, json.dumps, ",".join])
def test_lists_are_found_however_they_are_written(tmp_path, write):
    lists = [[f"t{row % 7}", f"t{row % 5}"][: 1 + row % 2] for row in range(70)]
    _, _, (columns, _) = drafted(tmp_path, tags=[write(one) for one in lists])
    assert columns["token/tags"] == [[*one, ""][:2] for one in lists]


@pytest.mark.parametrize("spelling", ["%m/%d/%Y %I:%M %p", "%d.%m.%y", "%d-%m-%Y %H:%M:%S"])
def test_the_order_of_day_and_month_is_written_down_or_asked_for(tmp_path, spelling):
    days = pd.date_range("2024-01-02", periods=29).strftime(spelling)
    assert drafted(tmp_path, seen=days)[1].time_format == spelling
    assert f'`format: "{spelling}"`' in drafted(tmp_path, seen=days[:10])[0]


def test_blank_labels_blank_times_units_and_namibia(tmp_path):
    text, schema, (columns, bad) = drafted(
        tmp_path,
        y=["1", "", ""] * 10,
        seen=["2024-01-31", ""] * 15,
        country=["NA", "DE"] * 15,
        age=["NA", "30"] * 15,
        price=["$1.50", "$2"] * 15,
    )
    assert (columns["label"][:3], bad, schema.split) == ([1, 0, 0], [], "random")
    assert (columns["token/country"][:2], columns["number/age"][:2]) == (["NA", "DE"], [None, 30])
    assert "price  # Left out: save these numbers without their unit" in text


def test_partitioned_parquet_has_the_columns_of_its_folders(tmp_path):
    frame = pd.DataFrame({"y": [0, 1] * 3, "city": ["a b"] * 3 + ["c/d"] * 3, "n": [0.5] * 6})
    frame.to_parquet(tmp_path / "log", partition_cols=["city"])
    schema = logs.schema_of(draft(str(tmp_path / "log"), "y"))
    assert logs.read(tmp_path / "log", schema)[0]["token/city"] == frame["city"].tolist()
