import gzip

import numpy as np
import pandas as pd
import pytest
import yaml

from pipeline.prepare import prepare
from schemas.errors import UserError
from tests import events

LOG = pd.DataFrame(
    {"number": [1, 2, 3, 4], "y": [0, 1, 0, 1], "shop": list("abab"), "item": [7, 7, 8, None]}
)
TABLE = "shop,item,price\na,7,1.5\nb,7,2\nb,8,9\n,8,4\n,8,5\n"


def prepared(folder, files, join, log=LOG):
    features = [{"categorical": "item"}, {"numeric": "price", "scale": "log"}]
    join = {"table": next(iter(files)), "by": ["shop", "item"]} | join
    schema = {"label": "y", "weight": "number", "join": [join], "features": features}
    for name, content in {"log.csv": log.to_csv(index=False).encode(), **files}.items():
        (folder / "in" / name).parent.mkdir(exist_ok=True, parents=True)
        (folder / "in" / name).write_bytes(content)
    (folder / "in/schema.yaml").write_text(yaml.safe_dump(schema))
    return prepare(folder / "in", folder / "data", schema=folder / "in/schema.yaml", split="none")


@pytest.mark.parametrize(
    ("files", "join"),
    [
        ({"t.csv": b"Prices, 2024\n\nSHOP;Item;Price\r\na;7.0;1,5\r\n\r\nb; 7;2\r\n"}, {}),
        (
            {"t.gz": gzip.compress("a::7::é::1.5\nb::7::ü::2\n".encode("latin-1"))},
            {"columns": ["shop", "item", "x", "price"], "separator": "::", "encoding": "latin-1"},
        ),
        (
            {"t.jsonl": b'{"s":"a","id":7,"price":1.5}\n{"s":"b","id":"7","price":2}\n'},
            {"by": {"shop": "s", "item": "id"}},
        ),
        ({"t/1.csv": TABLE.encode(), "t/2.csv": b"item,shop,price\n9,c,3\n"}, {"table": "t"}),
    ],
    ids=["a spreadsheet's", "no header", "other names", "a folder"],
)
def test_a_table_joins_however_it_is_written_and_is_no_part_of_the_log(tmp_path, files, join):
    manifest = prepared(tmp_path, files, join)
    prices = np.expm1(events.records(tmp_path / "data")["price:log"])
    np.testing.assert_allclose(prices, [1.5, 2, 0, 0], rtol=1e-5)
    assert manifest.unmatched == (2,)
    assert sum(file.reason == "is a side table" for file in manifest.left_out) == len(files)


@pytest.mark.parametrize(
    ("table", "join", "message"),
    [
        (TABLE + "b,7.0,3\n", {}, r"t.csv has several rows with the shop, item 'b, 7'"),
        (TABLE.replace("item", "itme"), {}, "has no column 'item'"),
        (TABLE.replace("price", "cost"), {}, "no column 'price'|none of the schema's columns"),
        (TABLE + "c,1,dear\n", {}, "t.csv, line 7, column price"),
        ("shop,item,price\n", {}, "has no rows"),
        (TABLE, {"table": "none.csv"}, "join: no file matches"),
        (TABLE, {"provides": ["y"]}, "cannot provide 'y'"),
    ],
)
def test_a_mistake_in_a_table_is_named(tmp_path, table, join, message):
    with pytest.raises(UserError, match=message):
        prepared(tmp_path, {"t.csv": table.encode()}, join)


def test_a_changed_table_is_another_job(tmp_path):
    before = prepared(tmp_path, {"t.csv": TABLE.encode()}, {})
    (tmp_path / "in/t.csv").write_text(TABLE + "a,8,3\n")
    schema = tmp_path / "in/schema.yaml"
    after = prepare(
        tmp_path / "in", tmp_path / "data", schema=schema, split="none", overwrite="if changed"
    )
    assert (before.unmatched, after.unmatched) == ((2,), (1,))
