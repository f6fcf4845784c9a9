import shutil

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from pipeline.prepare import prepare
from schemas.errors import UserError
from schemas.settings import read_config
from trainer.data import Data
from trainer.report import metric_rows
from trainer.search import ladder, plan
from trainer.train import train
from trainer.training.run_folder import RunFolder
from trainer.training.setup import configure

SMALL = {"hidden": 32, "batch_size": 1024}


@pytest.fixture(scope="module")
def searched(tastes):
    return train(tastes[0] / "data", tastes[0] / "run")


def test_the_default_learns_tastes_and_says_what_it_tried(tastes, searched):
    assert searched.test["auc"] > 0.5 + 0.75 * (tastes[1] - 0.5)
    (chosen,) = (trial for trial in searched.search if trial.chosen)
    assert chosen == min(searched.search, key=lambda trial: trial.logloss * (1 - trial.auc))
    assert (chosen.logloss, chosen.step) == (searched.valid["logloss"], searched.exported_step)
    assert searched.train_seconds == pytest.approx(
        sum(trial.seconds for trial in searched.search), rel=0.05
    )
    assert f"Exported step {chosen.step:,}" in metric_rows.trained(searched, "run")
    assert "chosen" in (tastes[0] / "run/report.html").read_text()
    logged = EventAccumulator(str(tastes[0] / "run/tensorboard")).Reload().Tensors("valid/logloss")
    assert len(logged) == chosen.settings["epochs"]


def test_its_config_repeats_the_choice_without_a_search(tastes, searched, tmp_path):
    again = train(tastes[0] / "data", tmp_path, config=tastes[0] / "run/config.yaml")
    assert (again.search, again.test) == ((), searched.test)


def test_given_settings_are_never_searched(tastes, tmp_path, monkeypatch):
    monkeypatch.setattr(ladder, "MOST_TRIALS", 2)
    given = {"table_l2": 2.5}
    fixed = {"embedding_optimizer": given, "wide_optimizer": given, "dropout": 0.05}
    run = train(tastes[0] / "data", tmp_path, **fixed, **SMALL)
    assert len(run.search) > 1
    assert {(one.settings["table_l2"], one.settings["dropout"]) for one in run.search} == {
        (2.5, 0.05)
    }
    assert len({str(one.settings) for one in run.search}) == len(run.search)


def test_the_searched_values_reach_an_optimizer_that_the_user_names(tastes):
    data, given = Data.open(str(tastes[0] / "data")), {"embedding_optimizer": "adam"}
    changes = ladder.longer_run(configure(given, data), data, strength=10, epochs=5)
    optimizer = configure(given, data, changes=changes).embedding_optimizer
    assert (optimizer.name, optimizer.rate, optimizer.table_l2) == ("adam", 0.001, 2.5)


def test_a_large_log_and_a_tiny_one_are_not_searched(tastes, shop, monkeypatch):
    assert plan.choosing_rows(Data.open(str(tastes[0] / "data")))
    assert not plan.choosing_rows(Data.open(str(shop.data)))
    monkeypatch.setattr(plan, "MOST_CELLS", 1000)
    assert not plan.choosing_rows(Data.open(str(tastes[0] / "data")))


def test_a_killed_search_goes_on_to_the_same_result(tastes, tmp_path, monkeypatch):
    monkeypatch.setattr(ladder, "MOST_TRIALS", 2)
    unbroken, saved, save = (
        train(tastes[0] / "data", tmp_path / "one", **SMALL),
        [],
        RunFolder.save_checkpoint,
    )
    assert not unbroken.search[0].chosen

    def mortal_save(folder, variables, state):
        save(folder, variables, state)
        saved.append((folder.path, state["step"]))
        if len(saved) in (1, 5):
            raise KeyboardInterrupt

    def mortal_finish(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(RunFolder, "save_checkpoint", mortal_save)
    with monkeypatch.context() as patch:
        patch.setattr("trainer.train.finish", mortal_finish)
        for _ in range(3):
            with pytest.raises(KeyboardInterrupt):
                train(tastes[0] / "data", tmp_path / "two", **SMALL)
            if len(saved) == 5:  # In a later trial.
                shutil.copytree(tmp_path / "two", tmp_path / "three")
    with pytest.raises(UserError, match="unfinished run with another config"):
        train(tastes[0] / "data", tmp_path / "three", batch_norm=False, **SMALL)
    run = train(tastes[0] / "data", tmp_path / "two", **SMALL)
    assert len(saved) == len(set(saved))  # No step was taken twice.
    assert run.test == unbroken.test
    assert [one.logloss for one in run.search] == [one.logloss for one in unbroken.search]


@pytest.mark.parametrize("form", ["packed", "example"])
def test_held_out_rows_and_the_others_are_each_training_row_once(shop, tmp_path, form):
    prepare(shop.log, tmp_path, schema=shop.schema, split="none", records=form)
    data = Data.open(str(tmp_path))

    def rows(batches):
        return [
            tuple(row)
            for batch in batches.as_numpy_iterator()
            for row in np.hstack([batch["ids"], batch["numbers"]])
        ]

    held = rows(data.holding_out().evaluation("valid", 1000))
    others = rows(data.holding_out().shuffling("train", 0)(np.int64(0)))
    assert 300 < len(held) < 600
    assert sorted(held + others) == sorted(rows(data.evaluation("train", 1000)))


def test_without_validation_rows_it_chooses_on_some_and_trains_on_all(
    tastes, tmp_path, monkeypatch
):
    monkeypatch.setattr(ladder, "MOST_TRIALS", 1)
    prepare(
        tastes[0] / "log.csv", tmp_path / "data", schema=tastes[0] / "schema.yaml", split="none"
    )
    run = train(tmp_path / "data", tmp_path / "run", **SMALL)
    assert (run.valid, run.search[-1].chosen) == (None, True)
    assert run.exported_step == run.steps == 5 * -(-30_000 // 1024) > run.search[-1].step
    assert run.train_seconds > sum(one.seconds for one in run.search)
    assert read_config(str(tmp_path / "run/config.yaml"))["epochs"] == "5"
