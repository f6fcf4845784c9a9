import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.drafting.draft import draft
from pipeline.prepare import prepare
from schemas.errors import UserError
from schemas.features import Numeric
from schemas.format.layout import Layout
from schemas.settings import DataSettings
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


@pytest.mark.parametrize(
    "write", [list, np.array, json.dumps, ",".join, " ".join, ";".join, "^".join]
)
def test_lists_are_found_however_they_are_written(tmp_path, write):
    lists = [[f"t{row % 7}", f"t{row % 5}"][: 1 + row % 2] for row in range(70)]
    _, _, (columns, _) = drafted(tmp_path, tags=[write(one) for one in lists])
    assert columns["token/tags"] == [[*one, ""][:2] for one in lists]


@pytest.mark.parametrize(
    ("spelling", "order"),
    [
        ("%m/%d/%Y %I:%M %p", "month_first"),
        ("%d.%m.%y", "day_first"),
        ("%d-%m-%Y %H:%M:%S", "day_first"),
    ],
)
def test_the_order_of_day_and_month_is_written_down_or_asked_for(tmp_path, spelling, order):
    days = pd.date_range("2024-01-02", periods=29).strftime(spelling)
    assert drafted(tmp_path, seen=days)[1].time_column.format == order
    assert "`format: day_first` or" in drafted(tmp_path, seen=days[:10], a=["p"] * 10)[0]


def test_blank_labels_blank_times_prices_and_namibia(tmp_path):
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
    assert columns["number/price"][:2] == [1.5, 2]
    assert "# time: seen  # Not used, since 50% of rows lack it" in text


def test_partitioned_parquet_has_the_columns_of_its_folders(tmp_path):
    frame = pd.DataFrame({"y": [0, 1] * 3, "city": ["a b"] * 3 + ["c/d"] * 3, "n": [0.5] * 6})
    frame.to_parquet(tmp_path / "log", partition_cols=["city"])
    schema = logs.schema_of(draft(str(tmp_path / "log"), "y"))
    assert logs.read(tmp_path / "log", schema)[0]["token/city"] == frame["city"].tolist()


def kinds(schema):
    return {one.columns[0]: type(one).__name__ for one in schema.features}


@pytest.mark.parametrize(
    ("click", "other"),
    [
        ("click:1", "click:0"),
        ("click", "no click"),
        ("Clicked", "NotClicked"),
        ("1", "-1"),
        ("buy", "view"),
        ("50000+.", "- 50000."),
        ("ok", "non-click"),
        ("hit", "miss"),
    ],
)
@pytest.mark.parametrize("rate", [0.2, 0.8])
def test_the_words_of_a_label_decide_which_is_the_click(tmp_path, click, other, rate):
    clicked = np.arange(100) < 100 * rate
    text, _, (columns, _) = drafted(tmp_path, y=np.where(clicked, click, other), a=["p", "q"] * 50)
    assert columns["label"] == clicked.tolist()
    assert f"{rate:.2%} of rows are clicks" in text


def test_a_label_that_is_a_toss_up_is_asked_about(tmp_path):
    with pytest.raises(UserError, match=r"which values of 'y' are clicks.*'A' \(50%\).*--positive"):
        drafted(tmp_path, y=["A", "B"] * 20, a=["p"] * 40)
    schema = logs.schema_of(draft(tmp_path / "log", "y", positive=["b"]))
    assert logs.read(tmp_path / "log", schema)[0]["label"] == [0, 1] * 20


def test_columns_that_follow_a_click_are_left_out_and_strong_features_stay(tmp_path):
    random = np.random.default_rng(0)
    strong = random.random(3000) < 0.1
    clicked = random.random(3000) < np.where(strong, 0.8, 0.15)
    bought = clicked & (random.random(3000) < 0.1)
    columns = {
        "purchase": bought.astype(int),
        "dwell_seconds": clicked * (random.random(3000) < 0.6) * random.integers(1, 99, 3000),
        "basket": np.where(bought, "a|b", ""),
        "skip_reason": np.where(~clicked & (random.random(3000) < 0.5), "scrolled", ""),
        "state": np.where(
            clicked & (random.random(3000) < 0.6), "opened", random.choice(["sent", "queued"], 3000)
        ),
        "top_slot": strong.astype(int),
    }
    assert list(kinds(drafted(tmp_path, y=clicked, **columns)[1])) == ["top_slot"]


def test_nameless_ids_are_not_numbers_and_nameless_quantities_are(tmp_path):
    random, rows = np.random.default_rng(0), 20_000
    ranked = random.zipf(1.2, rows) % 500
    columns = {
        "a": random.integers(0, 3000, rows),
        "b": random.permutation(400)[random.zipf(1.3, rows) % 400],
        "c": ranked,
        "d": random.integers(5040, 5047, rows),
        "e": random.geometric(0.05, rows),
        "f": random.integers(18, 80, rows),
    }
    logit = random.normal(size=500)[ranked] + (columns["f"] - 50) / 30 - 1
    _, schema, _ = drafted(tmp_path, y=random.random(rows) < 1 / (1 + np.exp(-logit)), **columns)
    assert [name for name, _ in schema.of_kind(Numeric)] == ["e", "f"]


def test_a_small_sample_keeps_its_users_and_groups_by_them(tmp_path):
    ids = np.random.default_rng(0).permutation(10**5)[:60]
    _, schema, _ = drafted(tmp_path, user_id=ids, ip=ids + 1, request_id=[f"r{one}" for one in ids])
    assert kinds(schema) == {"user_id": "Categorical", "ip": "Categorical"}
    assert (schema.key, schema.group) == ("request_id", "user_id")


@pytest.mark.parametrize(
    ("name", "unit"), [("x", 1), ("event_ts", 1000), ("x", 1000), ("created", 1)]
)
def test_epoch_numbers_are_the_time_even_with_a_blank(tmp_path, name, unit):
    moments = 1_700_000_000 + np.random.default_rng(0).integers(0, 10**6, 99)
    text, schema, (columns, _) = drafted(tmp_path, **{name: ["", *map(str, moments * unit)]})
    assert (schema.split, schema.time.column) == ("time", name)
    assert columns[f"seconds/{name}"] == [None, *moments]
    assert "Rows without a time train" in text


def test_prices_weighted_items_padding_and_letter_case(tmp_path):
    random = np.random.default_rng(0)
    _, _, (columns, bad) = drafted(
        tmp_path,
        price=["1,234", "#N/A", *(f"{one:,}" for one in random.integers(1, 9999, 98))],
        tags=["f:0.5|c:2", *(f"a:{x:.3f}" + "|b:1" * int(x > 0.5) for x in random.random(99))],
        hist=["0|0|0|4", "0|5|6|7"] * 50,
        city=["Paris", "PARIS", "Rome", "rome"] * 25,
        code=["aB3x", "Ab3X"] * 50,
        home=["New York", "San Francisco Bay"] * 50,
    )
    assert (columns["number/price"][:2], bad) == ([1234, None], [])
    assert (columns["token/tags"][0], columns["weights/tags"][0]) == (["f", "c"], [0.5, 2])
    assert columns["token/hist"][0] == ["4", "", "", ""]
    assert [len(set(columns[f"token/{name}"])) for name in ("city", "code", "home")] == [2, 2, 2]


def test_rows_that_the_sample_misses_do_not_stop_prepare(tmp_path):
    lines = [f"{row % 3 == 0:d},{row % 97 / 4},2024-01-{1 + row % 28:02}" for row in range(6000)]
    lines[5000:5004] = "1,unknown,2024-01-05", "0,1.5,0000-00-00", ",2.5,2024-01-05", "1,3"
    path = logs.save(tmp_path, "\n".join(["y,price,seen", *lines]))
    text = draft(path, "y", rows=400)
    manifest = prepare(path, tmp_path / "data", schema=logs.save(tmp_path, text, "schema"))
    assert kinds(manifest.log_schema) == {"price": "Numeric", "seen": "Timestamp"}
    assert (manifest.rows["rejected"], sum(manifest.rows.values())) == (2, 6000)


NAMES = st.sampled_from(
    ["a b", "a_b", "A B", "null", "x1..3", "é#:", "a\nb", "id", "time", "2024", "user", "'", "tags"]
)
CELLS = st.sampled_from(
    [
        "",
        "1",
        "007",
        "2.5",
        "1,234",
        "?",
        "x",
        "X",
        "a|b",
        "[1, 2]",
        "1e+20",
        "2024-01-31",
        "01/02/2024",
        "1700000000",
        "$3",
        "inf",
        "1e39",
        "t:1|u:2",
        "0.5|0.25",
        "\U0001f600",
        "-",
    ]
)


@given(
    st.dictionaries(NAMES, st.lists(CELLS, min_size=1, max_size=3), min_size=1, max_size=4),
    st.sampled_from(",;\t"),
)
@settings(max_examples=150)
def test_every_draft_reads_its_own_log(tmp_path_factory, choices, separator):
    random = np.random.default_rng(0)
    columns = {name: random.choice(cells, 30) for name, cells in choices.items()}
    frame = pd.DataFrame({"y": np.arange(30) % 2, "fixed": "p"} | columns)
    path = logs.save(tmp_path_factory.mktemp("log"), frame.to_csv(index=False, sep=separator))
    schema = logs.schema_of(draft(path, "y"))
    Layout(schema, DataSettings())
    found, bad = logs.read(path, schema, max_bad_rows=schema.max_bad_rows)
    assert len(bad) <= schema.max_bad_rows
    assert len(found["label"]) + len(bad) == 30


def test_stray_and_unclear_labels_do_not_turn_most_rows_into_clicks(tmp_path):
    _, schema, (columns, _) = drafted(tmp_path, y=[-1, *[0, 0, 1] * 100], a=["p"] * 301)
    assert (sum(columns["label"]), schema.max_bad_rows) == (100, 1)
    with pytest.raises(UserError, match="pass --positive"):
        drafted(tmp_path, y=["open", "bounced", *["sent"] * 8], a=["p"] * 10)


def test_joined_ids_are_lists_and_say_nothing_about_the_decimal_sign(tmp_path):
    _, _, (columns, _) = drafted(
        tmp_path,
        tag=["39,68", "12"] * 20,
        hist_ids=["101 205", "307"] * 20,
        price=["5.179", "2.125"] * 20,
    )
    assert (columns["token/tag"][0], columns["token/hist_ids"][0]) == (["39", "68"], ["101", "205"])
    assert columns["number/price"][1] == 2.125


def test_the_events_time_is_chosen_over_other_dates_and_over_ids_like_times(tmp_path):
    random = np.random.default_rng(0)
    moments = 1_700_000_000 + random.integers(0, 10**6, 3000)
    _, schema, _ = drafted(
        tmp_path,
        x=random.choice(random.integers(10**9, 17 * 10**8, 200), 3000),
        app_ver=random.choice(["8.13.20", "9.1.22"], 3000),
        os_version=random.choice(["10.1", "10.10"], 3000),
        created_at=random.integers(10**9, 17 * 10**8, 3000),
        date=pd.to_datetime(moments, unit="s").strftime("%Y%m%d"),
        time_ms=moments * 1000,
    )
    assert schema.time.column == "time_ms"
    assert [name for name, kind in kinds(schema).items() if kind == "Categorical"] == [
        "x",
        "app_ver",
        "os_version",
    ]


def test_a_column_that_no_feature_takes_is_left_out(tmp_path):
    path = logs.save(tmp_path, logs.parquet({"y": [0, 1], "a": ["p", "q"], "box": [[[1]], [[2]]]}))
    assert "box  # Left out: no feature takes list<" in draft(path, "y")
