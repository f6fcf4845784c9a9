"""The Python API scores any table as the export does."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from pipeline.predictor import Predictor
from schemas.errors import UserError
from tests import logs
from trainer.train import train


def test_the_python_api_takes_each_kind_of_table(shop, new):
    (frame, expected), predictor = new, Predictor(shop.run)
    typed = frame.assign(
        item=frame["item"].astype(float),
        price=pd.to_numeric(frame["price"]),
        seen=pd.to_datetime(frame["seen"]),
        tags=frame["tags"].str.split("|"),
    ).rename(columns=str.upper)
    for rows in frame, typed, pa.table(typed), typed.to_dict("list"), typed.to_dict("records"):
        assert predictor.predict(rows) == pytest.approx(expected, abs=1e-6)
    assert predictor.predict(frame.iloc[3].to_dict()) == pytest.approx(expected[3:4], abs=1e-6)
    assert predictor.predict([]).tolist() == []
    with pytest.raises(UserError, match="no column 'item'"):
        predictor.predict(frame.drop(columns="item"))
    with pytest.raises(UserError, match="row 0, column price: 'free' is not a finite number"):
        predictor.predict(frame.assign(price="free"))


def test_ranking_joins_one_context_to_many_candidates(shop, new):
    predictor, frame = Predictor(shop.run), new[0][:50]
    context, candidates = frame.iloc[0].to_dict(), frame[["item", "price"]]
    expected = predictor.predict(pd.DataFrame([context] * 50).assign(**candidates))
    ranking = predictor.rank(context, candidates, top_k=5)
    assert ranking.probabilities == pytest.approx(np.sort(expected)[::-1][:5], abs=1e-6)
    assert expected[ranking.order] == pytest.approx(ranking.probabilities, abs=1e-6)


def test_a_rows_score_does_not_depend_on_how_its_neighbours_are_given(shop, new):
    (frame, expected), predictor = new, Predictor(shop.run)
    for name, separator in ("tags", "|"), ("words", " "):
        cells = [
            cell.split(separator) if at % 2 and cell else cell
            for at, cell in enumerate(frame[name])
        ]
        mixed = frame.to_dict("list") | {name: cells}
        assert predictor.predict(mixed) == pytest.approx(expected, abs=1e-6)
    written = frame.assign(tags=frame["tags"].str.split("|").map(str))
    for rows in frame.to_dict(), written:
        assert predictor.predict(rows) == pytest.approx(expected, abs=1e-6)
    with pytest.raises(UserError, match="'item' takes one value per row"):
        predictor.predict(frame.iloc[0].to_dict() | {"item": ["4", "5"]})


def test_a_context_is_one_row_in_any_form(shop, new):
    (frame, expected), predictor = new, Predictor(shop.run)
    frame, expected = frame[frame["seen"] != ""], expected[frame["seen"] != ""]
    row, first = frame.iloc[0], frame[:1]
    timed = row.to_dict() | {"seen": np.datetime64(pd.Timestamp(row["seen"]), "s")}
    assert predictor.predict(row) == pytest.approx(expected[:1], abs=1e-6)
    for context in row, first, first.to_dict("list"), pa.table(first), timed:
        ranking = predictor.rank(context, first[["item"]])
        assert ranking.probabilities == pytest.approx(expected[:1], abs=1e-6)
    with pytest.raises(UserError, match="must be one row"):
        predictor.rank(frame[:2], first[["item"]])


def test_a_number_beside_text_keeps_its_value_where_decimals_have_commas(tmp_path):
    schema = "label: y\ndecimal: ','\nfeatures: [numeric: price]"
    logs.prepared(tmp_path, schema, {"price": [f"{n},5" for n in range(0, 2000, 10)]})
    train(tmp_path / "data", tmp_path / "run", model="lr", epochs=1)
    model = Predictor(tmp_path / "run")
    assert model.predict({"price": [1.234, "3,5"]}) == pytest.approx(
        model.predict({"price": [1.234, 3.5]})
    )
