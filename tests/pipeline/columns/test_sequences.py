import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import beamctr
from pipeline.columns.faults import Faults
from pipeline.columns.sequences import lined_up
from tests import logs
from trainer.train import train

NOW = 1_700_000_000


def read(order="oldest_first", **cells):
    (past,) = logs.schema_of(f"""
        label: y
        time: time
        features:
          - categorical: [item, shop]
          - {{sequence: [a, b], target: [item, shop], times: t, max_length: 3, order: {order}}}
    """).pasts
    raw, faults = {name: pa.array(one) for name, one in cells.items()}, Faults()
    typed = lined_up(raw, past, np.full(len(raw["a"]), float(NOW)), None, faults)
    return [typed[column.key].to_pylist() for column in past.inputs], faults


token = st.sampled_from(["", "x", "y", "7"])
rows = st.lists(st.lists(st.tuples(token, token, st.integers(-2, 9)), max_size=6), min_size=1)


@given(rows, st.sampled_from(["oldest_first", "newest_first"]), st.booleans())
def test_parallel_lists_stay_lined_up_with_the_newest_first(rows, order, as_text):
    def cells(values):
        lists = [[values(*one) for one in row] for row in rows]
        return ["|".join(one) for one in lists] if as_text else pa.array(lists, pa.list_(pa.utf8()))

    (a, b, ages), faults = read(
        order,
        a=cells(lambda a, b, age: a),
        b=cells(lambda a, b, age: b),
        t=cells(lambda a, b, age: str(NOW - age)),
    )
    assert not faults
    for at, row in enumerate(rows):
        kept = [one for one in row if one[0] and one[2] >= 0]
        kept = [*(kept[::-1] if order == "oldest_first" else kept), *[("", "", np.nan)] * 3][:3]
        np.testing.assert_equal(list(zip(a[at], b[at], ages[at], strict=True)), kept)


def test_lists_of_different_lengths_are_a_bad_row():
    _, ((wrong, column, reason),) = read(a=["x|y", "x|y", "x|y"], b=["p|q", "p", ""])
    assert (wrong.tolist(), column) == ([False, True, False], "b")
    assert reason == "is not one item for each of a"


@pytest.mark.parametrize("model", ["deepfm", "din"])
def test_attention_finds_the_target_and_the_export_reads_lists_as_files_do(
    sequences, tmp_path, model
):
    run = train(sequences / "data", tmp_path, model=model, epochs=4, hidden=[32], dropout=0)
    assert run.test["auc"] > (0.92 if model == "deepfm" else 0.85)  # DIN knows no ages.
    frame = pd.read_csv(sequences / "log.csv", dtype=str, keep_default_na=False)[10_800:]
    scores = beamctr.load(tmp_path).predict(frame)
    assert scores.mean() == pytest.approx(run.test["mean_prediction"], abs=1e-5)

    def padded(name):
        return np.array([[*cell.split("|"), *[""] * 8][:8] for cell in frame[name]])

    seen = pd.DataFrame(padded("seen")).apply(pd.to_numeric).to_numpy()
    request = {name: tf.constant(frame[name].tolist()) for name in ("item", "shop")}
    request |= {name: tf.constant(padded(name)) for name in ("recent", "recent_shops")}
    request["recent_age"] = tf.constant(frame[["time"]].to_numpy(float) - seen, tf.float32)
    serve = tf.saved_model.load(str(tmp_path / run.export)).signatures["serving_default"]
    np.testing.assert_allclose(serve(**request)["probability"], scores, atol=1e-5)
