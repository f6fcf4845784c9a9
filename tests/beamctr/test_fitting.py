import pickle
import shutil
from unittest import mock

import pandas as pd
import pyarrow as pa
import pytest
from sklearn.metrics import roc_auc_score

import beamctr
from tests import logs

QUICK = {"model": "lr", "epochs": 2}


def test_the_command_shows_and_saves_its_draft_and_takes_it_back_edited(shop, tmp_path):
    fit = "-m", "beamctr", "fit", shop.log, "--output", tmp_path, "--model", "lr", "--min_count", 2
    fit += "--epochs", 3
    done = logs.run(*fit, "--label", "clicked")
    assert done.returncode == 0, done.stderr
    draft = (tmp_path / "schema.yaml").read_text()
    assert done.stdout.startswith(draft)
    assert beamctr.load(tmp_path).run.test["auc"] > 0.7

    (tmp_path / "schema.yaml").write_text(draft.replace("  - categorical: city", "#"))
    assert "--overwrite" in logs.run(*fit, "--schema", tmp_path / "schema.yaml").stderr
    assert logs.run(*fit, "--schema", tmp_path / "schema.yaml", "--overwrite").returncode == 0
    model = beamctr.load(tmp_path)
    assert ("city" in model.schema.input_columns, model.trained_on.settings.min_count) == (False, 2)


def test_a_path_a_frame_and_a_table_give_one_model(shop, new):
    scores = [
        beamctr.fit(rows, label="clicked", **QUICK).predict(new[0].assign(weight=1))
        for rows in (shop.log, shop.frame, pa.table(shop.frame))
    ]
    assert scores[0].tolist() == scores[1].tolist() == scores[2].tolist()


def test_typed_columns_and_ready_made_test_rows(shop):
    frame = shop.frame[["item", "price", "tags"]].assign(clicked=shop.frame["clicked"] == "1")
    frame["tags"], frame["item"] = frame["tags"].str.split("|"), frame["item"].astype(int)
    model = beamctr.fit(frame[:3000], "clicked", test_input=frame[3000:], **QUICK)
    auc = roc_auc_score(frame["clicked"][3000:], model.predict(frame[3000:]))
    assert 0.75 < auc == pytest.approx(model.run.test["auc"], abs=1e-4)


def test_a_bare_export_loads_and_its_pickle_outlives_it(shop, new, tmp_path):
    export = shutil.copytree(shop.run / "export", tmp_path / "export")
    pickles = [pickle.dumps(beamctr.load(folder)) for folder in (export, export / "1")]
    shutil.rmtree(export)
    for pickled in pickles:
        twice = pickle.loads(pickle.dumps(pickle.loads(pickled)))
        assert twice.predict(new[0]) == pytest.approx(new[1], abs=1e-6)


def test_edits_to_a_draft_are_never_lost(shop, tmp_path):
    (tmp_path / "schema.yaml").write_text("mine")
    with pytest.raises(beamctr.UserError, match="differs from the new draft"):
        beamctr.fit(shop.log, "clicked", output=tmp_path, **QUICK)
    beamctr.fit(shop.log, "clicked", output=tmp_path, overwrite=True, **QUICK)
    assert (tmp_path / "schema.1.yaml").read_text() == "mine"


CALLER = """
import logging, os, random, sys
import numpy as np
import beamctr

def state():
    loggers = [logging.root, logging.getLogger("beamctr"), logging.getLogger("apache_beam")]
    ours = {name: value for name, value in os.environ.items() if "KERAS" in name or "TF_CPP" in name}
    return random.getstate(), np.random.get_state()[1].tolist(), ours, [(one.level, one.handlers[:]) for one in loggers]

random.seed(5)
np.random.seed(5)
before = state()
model = beamctr.fit(sys.argv[1], label="clicked", hidden=4, epochs=1)
try:
    beamctr.prepare(sys.argv[2], "data", schema=sys.argv[3])
except beamctr.UserError as error:
    print(error.__cause__, error)
import tensorflow as tf
assert tf.compat.v1.get_seed(None) == (None, None)
assert state() == before, [now for now, then in zip(state(), before) if now != then][-1]
"""


def test_the_api_prints_nothing_and_leaves_the_callers_process_as_it_was(shop, tmp_path):
    bad = logs.save(tmp_path, shop.log.read_text() + "too,short\n")
    done = logs.run(
        "-c", CALLER, shop.log, bad, shop.schema, cwd=tmp_path, env={"KERAS_BACKEND": "jax"}
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith(f"None {bad}, line 4002: the row has 2 fields")


def test_an_interrupted_fit_of_a_frame_resumes_and_mends_its_data(
    shop, tmp_path, monkeypatch, caplog
):
    frame = shop.frame[["clicked", "item"]].assign(band=pd.cut(shop.frame.index % 9, 3))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr("trainer.train.finish", mock.Mock(side_effect=KeyboardInterrupt))
        beamctr.fit(frame, "clicked", output=tmp_path, **QUICK)
    (tmp_path / "data/train/part-00000.tfrecord").write_bytes(b"")
    with caplog.at_level("INFO", "beamctr"):
        model = beamctr.fit(frame, "clicked", output=tmp_path, **QUICK)
    assert "Resuming from step" in caplog.text
    assert model.trained_on.vocabulary_sizes["band"] == 3
    assert not (tmp_path / ".tables").exists()


def test_what_only_a_draft_uses_is_refused_beside_a_schema(shop):
    with pytest.raises(beamctr.UserError, match="are for a draft"):
        beamctr.fit(shop.log, schema=shop.schema, positive=0)
