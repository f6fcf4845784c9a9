import pytest

from schemas.drafting import draft
from schemas.errors import UserError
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
