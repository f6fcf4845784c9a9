"""A row scores the same alone, among others, from a file, through Predictor and through the export."""

import datetime

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline import summary
from pipeline.predictor import Predictor
from pipeline.prepare import prepare
from pipeline.scoring import score
from schemas.errors import UserError
from tests import logs
from trainer.train import train

SCHEMA = """
label: y
missing: ["False", "-1.0"]
features:
  - categorical: item
  - {categorical: ctx.city, lowercase: true, missing: none}
  - {list: tags, max_length: 2, keep: last, missing: "0"}
  - {list: terms, max_length: 2, weight_separator: ":"}
  - numeric: price
  - {timestamp: [day, packed, millis], missing: "0"}
"""


def moment(*fields):
    return datetime.datetime(*fields, tzinfo=datetime.UTC).timestamp()


def same(*texts):
    return {text: text for text in texts}


# Each cell as a file has it, and as the export takes it.
CELLS = {
    "item": same(
        "7",
        "7.0",
        " 7.00",
        "7e+00",
        "8.0E0",
        "7.5E0",
        "8",
        "True",
        "true",
        "False",
        "false",
        "-1",
        "-1.0",
        "",
        "new",
    ),
    "ctx.city": same(
        "Paris", "PARIS", "İzmir", "izmir", "ΟΔΟΣ", "οδος", "None", "STRAẞE", "straße", ""
    ),
    "tags": same(
        "a",
        "a|b",
        "0|0|b",
        "c|a|b",
        " a | c ",
        "",
        "0",
        "a||7.0",
        "['a', 'b']",
        '["c", null]',
        "[7. 0.]",
        "[]",
        "['b' 'a']",
    ),
    "terms": same("a:0.5", "a:2|b:0.25", "b", "b:1e-1|c:3|a:9", "x:y:2", ""),
    "price": {
        "1.5": 1.5,
        "1,234": 1234,
        "1,234.5": 1234.5,
        "$3": 3,
        "-nan": np.nan,
        "": np.nan,
        "-1": np.nan,
        "1e9": 1e9,
    },
    "day": {
        "03/04/2024 05:00": moment(2024, 4, 3, 5),
        "31/01/2024 17:00": moment(2024, 1, 31, 17),
        "2024-03-04T09:00:00Z": moment(2024, 3, 4, 9),
        "0": 0,
        "": np.nan,
    },
    "packed": {"20240131": moment(2024, 1, 31), "20240203": moment(2024, 2, 3), "0": np.nan},
    "millis": {
        "1706706300000": 1706706300000,
        "1706900000000": 1706900000,
        "1706000000": 1706000000,
    },
}
ROWS = st.lists(
    st.fixed_dictionaries({name: st.sampled_from(list(cells)) for name, cells in CELLS.items()}),
    min_size=1,
    max_size=5,
)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A model whose score depends on every column."""
    folder, random = tmp_path_factory.mktemp("meaning"), np.random.default_rng(0)
    usual = CELLS | {"price": [*CELLS["price"]][:-1]}
    frame = pd.DataFrame({name: random.choice(list(cells), 600) for name, cells in usual.items()})
    frame.assign(y=random.integers(0, 2, 600)).to_csv(folder / "log", index=False)
    prepare(folder / "log", folder / "data", schema=logs.save(folder, SCHEMA, "schema"))
    train(folder / "data", folder / "run", model="fm", epochs=1, initial_deviation=0.1)
    return folder / "run"


@pytest.fixture(scope="module")
def predictor(run):
    return Predictor(run)


@pytest.fixture(scope="module")
def serve(run):
    model = tf.saved_model.load(str(run / "export/1"))

    def serve(rows, lists=lambda cell: [cell]):
        request = {}
        for name, spec in model.signatures["serving_default"].structured_input_signature[1].items():
            cells = [
                CELLS[column][row[column]] for row in rows for column in [name.replace("_", ".")]
            ]
            if spec.shape.rank == 2:
                cells = tf.ragged.constant(list(map(lists, cells)), tf.string).to_tensor("")
            request[name] = tf.convert_to_tensor(cells, spec.dtype)
        return model.signatures["serving_default"](**request)["probability"].numpy()

    return serve


@given(ROWS)
def test_a_row_scores_the_same_alone_among_others_and_in_the_export(predictor, serve, rows):
    alone = pytest.approx([predictor.predict(row)[0] for row in rows], abs=1e-6)
    assert predictor.predict(pd.DataFrame(rows)) == alone
    assert serve(rows) == alone
    assert serve(rows, lambda cell: cell.split("|")) == alone


@given(st.lists(ROWS, min_size=3, max_size=3), st.sampled_from(["csv", "parquet", "json"]))
@settings(max_examples=8)
def test_a_row_scores_the_same_from_a_file(tmp_path_factory, run, predictor, batches, form):
    frame, folder = (
        pd.DataFrame([row for rows in batches for row in rows]),
        tmp_path_factory.mktemp("file"),
    )
    written = {
        "csv": frame.to_csv(index=False),
        "parquet": frame.to_parquet(),
        "json": frame.to_json(orient="records", lines=True),
    }
    score(run, logs.save(folder, written[form]), folder / "scores.csv")
    alone = [predictor.predict(row)[0] for row in frame.to_dict("records")]
    assert pd.read_csv(folder / "scores.csv")["probability"].tolist() == pytest.approx(
        alone, abs=1e-6
    )


FIRST = {name: next(iter(cells)) for name, cells in CELLS.items()}


def test_each_column_moves_the_score(predictor):
    for name, cells in CELLS.items():
        assert len(set(predictor.predict([FIRST | {name: cell} for cell in cells]))) > 2, name


def test_python_values_keep_their_meaning_beside_values_of_other_types(predictor):
    when = datetime.datetime(2024, 4, 3, 5)
    days = [when, int(moment(2024, 4, 3, 5)), "03/04/2024 05:00", pd.Timestamp(when, tz="UTC")]
    rows = [
        FIRST | {"day": day, "item": item}
        for day, item in zip(days, [7, 7.0, "7", b"7"], strict=True)
    ]
    assert predictor.predict(rows).tolist() == pytest.approx(
        [predictor.predict(FIRST)[0]] * 4, abs=1e-6
    )


def test_a_nested_value_is_its_flat_column(predictor):
    nested = {name: cell for name, cell in FIRST.items() if "." not in name} | {
        "ctx": {"city": "Paris"}
    }
    for rows in nested, [nested], pd.DataFrame([nested]):
        assert predictor.predict(rows) == pytest.approx(predictor.predict(FIRST))


def test_ids_that_pandas_has_turned_into_floats_are_refused(predictor):
    with pytest.raises(UserError, match=r"row 0, column item: .* may have lost digits"):
        predictor.predict(pd.DataFrame([FIRST] * 2).assign(item=[2**60 + 1, None]))


def test_lists_sent_as_text_survive_the_padding_of_servings_batching(predictor, serve):
    """Serving pads a request's tensor with its first value. Text has one width, and needs none."""
    rows = [FIRST | {"tags": "a"}, FIRST | {"tags": "c|a|b"}]
    assert serve(rows) == pytest.approx(predictor.predict(rows), abs=1e-6)
    assert serve(rows, lambda cell: ["", *cell.split("|")]) == pytest.approx(serve(rows), abs=1e-6)


def test_a_number_beyond_its_training_range_scores_as_its_edge_and_shows_as_drift(
    run, predictor, tmp_path
):
    rows = [FIRST | {"price": price} for price in ("1234.5", "1e9", "3e38", "2")]
    edge, *beyond, _ = predictor.predict(rows)
    assert beyond == pytest.approx([edge] * 2, abs=1e-6)
    scored = score(
        run, logs.save(tmp_path, pd.DataFrame(rows).to_csv(index=False)), tmp_path / "scores"
    )
    (line,) = [
        line
        for line in summary.drift(scored.rates, scored.training_rates).splitlines()
        if line.startswith("price")
    ]
    assert line.endswith("50.0%  <- changed")
